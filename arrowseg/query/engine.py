"""DuckDB over one version of a store."""

import ctypes
import os
import threading
import weakref
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import duckdb

from arrowseg.diagnostics.errors import ArrowsegError, DataError, StoreError, UsageError
from arrowseg.io.volumes.backend import Backend
from arrowseg.io.volumes.scratch import unused_temporary_path
from arrowseg.query import functions
from arrowseg.query.interrupts import interruptible, watch
from arrowseg.query.params import Params, as_literals, plain_params
from arrowseg.query.references import blobs_read
from arrowseg.query.statements import defines_sql, is_query, refuse_lost_work
from arrowseg.query.tables import Tables, as_tables
from arrowseg.query.views import FORKED, Views
from arrowseg.storage import log
from arrowseg.storage.files import check_file
from arrowseg.storage.manifest import File
from arrowseg.storage.snapshot import Snapshot

_WRONG_CALLS = (duckdb.ParserException, duckdb.BinderException, duckdb.CatalogException)


class Engine:
    """A snapshot's tables as views. The connection opens on first use, and again after a fork."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self._connection: duckdb.DuckDBPyConnection | None = None
        self._views = Views(snapshot)
        self._lock = threading.Lock()
        _engines.add(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return Engine, (self.snapshot,)

    def cursor(self, tables: Mapping[str, Any] | None = None) -> duckdb.DuckDBPyConnection:
        """A connection for one query, so that several results can be open at once. It alone sees `tables`."""
        with self._lock:
            if self._connection is None:
                self._connection = self._open()
            cursor = self._connection.cursor()
        return self._prepared(cursor, tables)

    def check(self, files: Iterable[File], *, with_blobs: bool = False) -> None:
        """Call it on the files that a query of ours will read, since DuckDB would not see their damage."""
        for file in files:
            check_file(self.snapshot.backend, file, with_blobs=with_blobs)

    def sql(
        self, query: str, params: Params | None = None, tables: Tables | None = None
    ) -> duckdb.DuckDBPyRelation:
        if not isinstance(query, str):
            raise UsageError(f"{query!r} is not SQL text.")
        with self.errors():
            lent, values = as_tables(tables), plain_params(params)
            cursor = self.cursor(lent)
            statements = cursor.extract_statements(query)
            if not is_query(statements):
                refuse_lost_work(statements)
                # What it makes or sets must reach no other query.
                cursor = self._prepared(self._open(), lent)
            # A SELECT runs after this has returned, when an error would be DuckDB's and not ours.
            for statement in statements:
                if statement.type.name == "SELECT" or defines_sql(statement):
                    for table in blobs_read(cursor, statement.query):
                        self._views.check(table, with_blobs=True)
            return self.run(cursor, query, values)

    def run(self, cursor: duckdb.DuckDBPyConnection, query: str, params: Params) -> duckdb.DuckDBPyRelation:
        """All SQL with a user's text in it goes through here. Call it inside `errors()`."""
        return cursor.sql(query, params=as_literals(cursor, query, params) or None)

    @contextmanager
    def errors(self) -> Iterator[None]:
        """Turn DuckDB's errors into ours, and blame a missing file where there is one."""
        try:
            with interruptible():
                yield
        except _WRONG_CALLS as error:
            message = _plain(error)
            if 'column "split" not found' in message:
                message += "\nSplits are a table: choose them with split= (--split), or join `splits`."
            raise UsageError(message) from error
        except (duckdb.Error, OSError) as error:
            if isinstance(error, ArrowsegError):
                raise
            if FORKED in str(error):
                raise UsageError(FORKED) from error
            is_of_file = isinstance(error, duckdb.IOException | OSError) or "_data/" in str(error)
            is_of_params = (
                isinstance(error, duckdb.InvalidInputException) and "parameter" in str(error).lower()
            )
            if is_of_params and not is_of_file:
                raise UsageError(_plain(error)) from error
            self.snapshot.check_files()
            if is_of_file:
                hint = "If the store is damaged, `arrowseg validate --deep` names the file."
                raise StoreError(f"{_plain(error)}\n{hint}") from error
            raise DataError(_plain(error)) from error

    def _open(self) -> duckdb.DuckDBPyConnection:
        self.snapshot.check_files()
        connection = connect(self.snapshot.backend)
        _connections[connection] = self._views
        functions.register(connection)
        self._views.add_to(connection)
        return connection

    def _prepared(
        self, cursor: duckdb.DuckDBPyConnection, tables: Mapping[str, Any] | None
    ) -> duckdb.DuckDBPyConnection:
        _connections[cursor] = self._views
        watch(cursor)
        for name, rows in (tables or {}).items():
            cursor.register(name, rows)
        return cursor

    def _abandon(self) -> None:
        self._connection = None
        self._views = Views(self.snapshot)
        self._lock = threading.Lock()


def connect(backend: Backend) -> duckdb.DuckDBPyConnection:
    """A connection that can read the store's files, and that downloads no extension."""
    connection = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            # Otherwise a table's name could resolve to a Python variable of ours.
            "python_enable_replacements": False,
            # The default spills into the working folder.
            "temp_directory": unused_temporary_path(),
            # The cache would keep every mask that a query reads, up to most of the machine's memory.
            "enable_external_file_cache": False,
        }
    )
    if (filesystem := backend.filesystem()) is not None:
        connection.register_filesystem(filesystem)
    return connection


def _plain(error: Exception) -> str:
    """DuckDB's message without the Python traceback that it appends when a function raises."""
    return str(error).partition("\n\nAt:\n")[0].strip()


_engines: weakref.WeakSet[Engine] = weakref.WeakSet()
# A relation keeps its connection, which may so outlive the engine, and still needs the views.
_connections: weakref.WeakKeyDictionary[duckdb.DuckDBPyConnection, Views] = weakref.WeakKeyDictionary()


def _after_fork() -> None:
    # In a forked child, using an inherited connection hangs and closing it crashes, even at exit.
    for connection in _connections:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(connection))
    for engine in _engines:
        engine._abandon()


os.register_at_fork(after_in_child=_after_fork)


class Head:
    """The version that a store and its selections are on."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.engine = Engine(snapshot)

    @property
    def snapshot(self) -> Snapshot:
        return self.engine.snapshot

    def refresh(self) -> None:
        backend = self.snapshot.backend
        self.move(Snapshot(backend, log.read_newest(backend)))

    def move(self, snapshot: Snapshot) -> None:
        """Go on to a later version. Of two threads that commit, the earlier may arrive last."""
        if snapshot.manifest.version > self.snapshot.manifest.version:
            self.engine = Engine(snapshot)
