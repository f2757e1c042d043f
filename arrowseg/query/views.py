"""A version's tables as views that guard themselves.

DuckDB checks no checksums, and a relation can be built on long after `Store.sql` has returned it. So each
view calls back whenever a query is bound to it, by whatever route, and its blobs do when they are read.
"""

import glob
import os
import threading
import uuid
import weakref
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import duckdb
import pyarrow as pa

from arrowseg.diagnostics.errors import StoreError, UsageError
from arrowseg.io.volumes.location import Location
from arrowseg.model.tables import BLOB_COLUMNS, SCHEMAS
from arrowseg.query.tables import OWN_PREFIX, quoted
from arrowseg.storage.files import check_file
from arrowseg.storage.manifest import FILE_TABLES, File
from arrowseg.storage.snapshot import Snapshot, open_snapshot

FORKED = (
    "This result of store.sql was made before the process forked, and DuckDB cannot run it here. "
    "Call store.sql again in this process, or fetch the rows before the fork."
)


def scan(home: Location, files: Sequence[File], condition: str | None = None) -> str:
    """The SQL that reads exactly these files, whatever characters the store's path has.

    A `condition` is worked out when a query is bound, before any file is opened.
    """
    if glob.has_magic(home.address) and "\\" in home.address:
        raise UsageError(f"DuckDB cannot read {home}: it has both \\ and one of *?[. Rename it.")
    folder = glob.escape(home.address)
    paths = "[" + ", ".join(_literal(f"{folder}/{file.path}") for file in files) + "]"
    if condition:
        paths = f"CASE WHEN {condition} THEN {paths} END"
    return f"read_parquet({paths}, hive_partitioning = false)"


class Views:
    """The views of one version, in one process."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        manifest = snapshot.manifest
        self._files = {table: manifest.files(table) for table in FILE_TABLES}
        self._files |= {entry.name: [entry.file] for entry in manifest.tables}
        self._key = f"{os.getpid()} {uuid.uuid4().hex} {manifest.version} {snapshot.home}"
        self.hashed: set[str] = set()
        _views[self._key] = self

    def add_to(self, connection: duckdb.DuckDBPyConnection) -> None:
        _add_functions(connection)
        # Making a view binds it, and damage to one table must not stop queries of the others.
        _this_thread.makes_views = True
        try:
            for table, files in self._files.items():
                if files:
                    connection.execute(f"CREATE VIEW {quoted(table)} AS {self._query(table)}")
                else:
                    _add_constant_view(connection, table, SCHEMAS[table].empty_table())
        finally:
            _this_thread.makes_views = False
        _add_constant_view(connection, "datasets", self._snapshot.datasets_table())

    def check(self, table: str, *, with_blobs: bool) -> None:
        if not self._snapshot.home.writable.checks_itself:
            for file in self._files[table]:
                check_file(self._snapshot.home, file, with_blobs=with_blobs)
            if with_blobs:
                self.hashed.add(table)

    def _query(self, table: str) -> str:
        home, own = self._snapshot.home, f"{_literal(self._key)}, {_literal(table)}"
        rows = scan(home, self._files[table], f"_passes(_table_fault({own}))")
        if home.writable.checks_itself or table not in BLOB_COLUMNS:
            return f"FROM {rows}"
        # The first test is a constant, so hashed blobs cost nothing. The second depends on the row, so it is
        # dropped along with a column that no query needs.
        blob = BLOB_COLUMNS[table]
        is_sound = f"_is_hashed({own}) OR _passes(_blob_faults({own}, {blob} IS NULL))"
        return f"SELECT * REPLACE (CASE WHEN {is_sound} THEN {blob} END AS {blob}) FROM {rows}"


# DuckDB may call a function after its connection has let go of it, so none can be a bound method.
_views: weakref.WeakValueDictionary[str, Views] = weakref.WeakValueDictionary()
_this_thread = threading.local()


@lru_cache(maxsize=4)
def _reopened(key: str) -> Views:
    """An Arrow reader goes on when its relation and its store are gone."""
    _, _, version, location = key.split(" ", 3)
    return Views(open_snapshot(location, int(version)))


def _literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _add_functions(connection: duckdb.DuckDBPyConnection) -> None:
    text, flag = connection.sqltype("VARCHAR"), connection.sqltype("BOOLEAN")
    by_batch: dict[str, Any] = {"type": "arrow"}
    connection.create_function("_table_fault", _table_fault, [text, text], text)
    connection.create_function("_is_hashed", _is_hashed, [text, text], flag)
    connection.create_function("_blob_faults", _blob_faults, [text, text, flag], text, **by_batch)
    # An exception from Python would reach the user with its traceback.
    connection.execute("CREATE MACRO _passes(fault) AS error(nullif(fault, '')) IS NULL")


def _is_hashed(key: str, table: str) -> bool:
    views = _views.get(key)
    return views is not None and table in views.hashed


def _table_fault(key: str, table: str) -> str:
    return "" if getattr(_this_thread, "makes_views", False) else _fault(key, table, with_blobs=False)


def _blob_faults(keys: pa.ChunkedArray, tables: pa.ChunkedArray, rows: pa.ChunkedArray) -> pa.Array:
    return pa.repeat(_fault(keys[0].as_py(), tables[0].as_py(), with_blobs=True), len(rows))


def _fault(key: str, table: str, *, with_blobs: bool) -> str:
    if not key.startswith(f"{os.getpid()} "):
        return FORKED
    try:
        views = _views.get(key) or _reopened(key)
        if not (with_blobs and table in views.hashed):
            views.check(table, with_blobs=with_blobs)
    except StoreError as error:
        return str(error)
    return ""


def _add_constant_view(connection: duckdb.DuckDBPyConnection, name: str, rows: Any) -> None:
    # A view, so that UPDATE fails as it does on the other tables instead of seeming to work.
    connection.execute("CREATE SCHEMA IF NOT EXISTS arrowseg")
    connection.register(f"{OWN_PREFIX}rows", rows)
    connection.execute(f"CREATE TABLE arrowseg.{name} AS FROM {OWN_PREFIX}rows")
    connection.unregister(f"{OWN_PREFIX}rows")
    connection.execute(f"CREATE VIEW main.{name} AS FROM arrowseg.{name}")
