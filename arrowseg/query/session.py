"""An engine for a prompt or a script, in which what one statement makes or sets serves those after it."""

from collections.abc import Mapping
from typing import Any

import duckdb

from arrowseg.query.engine import Engine
from arrowseg.query.params import Params
from arrowseg.query.statements import gives_rows, places_to_write, refuse_lost_work
from arrowseg.query.tables import OWN_PREFIX, Tables
from arrowseg.storage.snapshot import Snapshot

_NAMES = f"""
WITH columns AS (
    FROM duckdb_columns()
    WHERE NOT internal AND schema_name != 'arrowseg' AND NOT prefix(table_name, '{OWN_PREFIX}'))
SELECT DISTINCT ON (name) name, kind FROM (
    SELECT table_name AS name, 'table' AS kind, 0 AS rank FROM columns
    UNION ALL SELECT column_name, 'column', 1 FROM columns
    UNION ALL SELECT function_name, 'function', 2 FROM duckdb_functions()
        WHERE regexp_matches(function_name, '^[a-z]')
    UNION ALL SELECT upper(keyword_name), 'keyword', 3 FROM duckdb_keywords())
ORDER BY rank, name"""


class SessionEngine(Engine):
    """All its statements share one connection, so each result must be read before the next is asked for."""

    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__(snapshot)
        self._own = self._open()
        self._places: list[duckdb.Statement] = []

    def cursor(self, tables: Mapping[str, Any] | None = None) -> duckdb.DuckDBPyConnection:
        return self._prepared(self._own, tables)

    def sql(self, query: str, params: Params | None = None, tables: Tables | None = None) -> Any:
        """A relation, or None if there are no rows to show."""
        result = super().sql(query, params, tables)
        statements = self._own.extract_statements(query)
        self._places += places_to_write(statements)
        return result if any(map(gives_rows, statements[-1:])) else None

    def names(self) -> dict[str, str]:
        """The tables, columns, functions and keywords that SQL can use now, each with its sort."""
        with self.errors():
            return dict(self.cursor().execute(_NAMES).fetchall())

    def _for_changes(self, statements: list[duckdb.Statement]) -> duckdb.DuckDBPyConnection:
        refuse_lost_work([*self._places, *statements], more_follow=True)
        return self._own
