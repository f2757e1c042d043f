"""Plain Parquet tables with the store's own columns: a folder for each table, and no log."""
