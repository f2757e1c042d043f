"""DuckDB: the connection, the SQL functions and the filters."""
