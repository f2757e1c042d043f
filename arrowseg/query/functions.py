"""Placeholder, to be replaced by the SQL functions."""

import duckdb


def register(connection: duckdb.DuckDBPyConnection) -> None:
    pass
