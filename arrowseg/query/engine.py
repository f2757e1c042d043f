"""DuckDB over one version of a store."""

import ctypes
import os
import threading
import weakref
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import duckdb

from arrowseg.diagnostics.errors import ArrowsegError, UsageError
from arrowseg.query import functions
from arrowseg.query.connections import connect
from arrowseg.query.errors import check_params, translated
from arrowseg.query.interrupts import interruptible, watch
from arrowseg.query.params import Params, as_literals, plain_params
from arrowseg.query.references import blobs_read
from arrowseg.query.statements import defines_sql, is_query, refuse_lost_work
from arrowseg.query.tables import Tables, as_tables
from arrowseg.query.views import Views
from arrowseg.storage.files import check_file
from arrowseg.storage.manifest import File
from arrowseg.storage.snapshot import Snapshot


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

    def connect(self) -> duckdb.DuckDBPyConnection:
        """The caller's own. As plain DuckDB does, it sees data frames and loads installed extensions."""
        with self.errors():
            return self._open().execute(
                "SET GLOBAL python_enable_replacements = true; SET autoload_known_extensions = true"
            )

    def check(self, files: Iterable[File], *, with_blobs: bool = False) -> None:
        """Call it on the files that a query of ours will read, since DuckDB would not see their damage."""
        for file in files:
            check_file(self.snapshot.home, file, with_blobs=with_blobs)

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
                cursor = self._prepared(self._for_changes(statements), lent)
            # A SELECT runs after this has returned, when an error would be DuckDB's and not ours.
            for statement in statements:
                if statement.type.name == "SELECT" or defines_sql(statement):
                    for table in blobs_read(cursor, statement.query):
                        self._views.check(table, with_blobs=True)
            return self.run(cursor, query, values)

    def run(self, cursor: duckdb.DuckDBPyConnection, query: str, params: Params) -> duckdb.DuckDBPyRelation:
        """All SQL with a user's text in it goes through here. Call it inside `errors()`."""
        try:
            return cursor.sql(query, params=as_literals(cursor, query, params) or None)
        except duckdb.InvalidInputException:
            check_params(cursor, query, params)
            raise

    @contextmanager
    def errors(self) -> Iterator[None]:
        """Lets Ctrl-C stop DuckDB, and turns its errors into ours."""
        try:
            with interruptible():
                yield
        except ArrowsegError:
            raise
        except (duckdb.Error, OSError) as error:
            raise translated(error, self.snapshot) from error

    def _for_changes(self, statements: list[duckdb.Statement]) -> duckdb.DuckDBPyConnection:
        """What they make or set must reach no other query."""
        refuse_lost_work(statements)
        return self._open()

    def _open(self) -> duckdb.DuckDBPyConnection:
        self.snapshot.check_files()
        connection = connect(self.snapshot.home)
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
