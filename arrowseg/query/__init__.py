"""The DuckDB connection, SQL functions, filters, mask streams and frames."""
