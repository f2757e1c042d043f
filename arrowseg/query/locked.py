"""An engine for SQL that comes from a web page. It can only read the store."""

import glob
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import duckdb

from arrowseg.diagnostics.errors import ArrowsegError, UsageError
from arrowseg.query.engine import Engine
from arrowseg.query.params import Params
from arrowseg.query.references import syntax_tree

MEMORY_LIMIT = "1GB"
# Each thread has buffers of its own.
_MOST_THREADS = 8

# A SELECT may hold a COPY or a DELETE in its WITH clause, and some table functions write logs to a file.
_READING_NODES = ("SELECT_NODE", "SET_OPERATION_NODE", "CTE_NODE", "RECURSIVE_CTE_NODE")
_TABLE_FUNCTIONS = ("read_parquet", "range", "generate_series", "unnest", "json_each", "json_tree")
ELSEWHERE = "Use Store.sql or `arrowseg sql` for that."


class LockedEngine(Engine):
    """DuckDB opens no file but this version's, and is given nothing but one SELECT, so it writes none."""

    def run(self, cursor: duckdb.DuckDBPyConnection, query: str, params: Params) -> duckdb.DuckDBPyRelation:
        _check_reads_only(syntax_tree(cursor, query))
        return super().run(cursor, query, params)

    @contextmanager
    def errors(self) -> Iterator[None]:
        try:
            with super().errors():
                yield
        except ArrowsegError as error:
            if isinstance(error.__cause__, duckdb.OutOfMemoryException):
                cause = f"needs more than {MEMORY_LIMIT} of memory"
            elif isinstance(error.__cause__, duckdb.PermissionException):
                cause = "reads a file outside the store"
            else:
                raise
            raise UsageError(f"This SQL {cause}, which is past the viewer's limits. {ELSEWHERE}") from error

    def _open(self) -> duckdb.DuckDBPyConnection:
        connection = super()._open()
        location, manifest = self.snapshot.home.address, self.snapshot.manifest
        # DuckDB checks a pattern, and then each file that matches it.
        folders = {location, glob.escape(location)}
        files = [f"{folder}/{file.path}" for folder in folders for _, file in manifest.all_files()]
        connection.execute("SET allowed_paths = ?::VARCHAR[]", [files])
        connection.execute(
            f"SET threads = {min(os.cpu_count() or 1, _MOST_THREADS)}; SET temp_directory = ''; "
            f"SET memory_limit = '{MEMORY_LIMIT}';"
            "SET enable_external_access = false; SET lock_configuration = true"
        )
        return connection


def _check_reads_only(tree: dict[str, Any]) -> None:
    if tree["error"] or len(tree["statements"]) != 1:
        raise UsageError(f"The viewer runs one SELECT and nothing else. {ELSEWHERE}")
    unseen: list[Any] = [tree]
    while unseen:
        node = unseen.pop()
        if isinstance(node, list):
            unseen += node
        elif isinstance(node, dict):
            kind = node.get("type")
            if isinstance(kind, str) and kind.endswith("_NODE") and kind not in _READING_NODES:
                raise UsageError(f"SQL in the viewer can only read. {ELSEWHERE}")
            if kind == "TABLE_FUNCTION" and node["function"]["function_name"] not in _TABLE_FUNCTIONS:
                name = node["function"]["function_name"]
                raise UsageError(f"The viewer does not run the table function {name}. {ELSEWHERE}")
            unseen += node.values()
