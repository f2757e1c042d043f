"""Users' own tables, from Arrow, pandas, Polars or DuckDB, and the names that those may have."""

import reprlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import duckdb
import pyarrow as pa

from arrowseg.diagnostics.errors import ArrowsegError, DataError, UsageError, check_type
from arrowseg.model.tables import SCHEMAS
from arrowseg.storage.files import GROUP_ROWS

# Starts the name of whatever else we put beside the tables in SQL.
OWN_PREFIX = "arrowseg_"

Tables = Mapping[str, Any]


def check_table_name(name: object) -> str:
    if not isinstance(name, str) or not name.strip() or not name.isprintable():
        raise UsageError(f"{name!r} cannot name a table. Give a name of printable text.")
    if name.lower() in SCHEMAS or name.lower().startswith(OWN_PREFIX):
        raise UsageError(
            f"A table cannot be named {name!r}: {', '.join(SCHEMAS)} and names that start with {OWN_PREFIX} "
            "are the store's own. Choose another name."
        )
    return name


def is_table(given: object) -> bool:
    """Whether it has named columns, unlike a list or a single column."""
    return isinstance(given, pa.RecordBatchReader | duckdb.DuckDBPyRelation) or (
        hasattr(type(given), "columns") and hasattr(type(given), "__arrow_c_stream__")
    )


def as_batches(given: Any, what: str) -> tuple[list[str], Iterator[pa.RecordBatch]]:
    """A table's column names and its rows. A query or another stream is read only as they are taken."""

    def batches() -> Iterator[pa.RecordBatch]:
        with _reading(what):
            for batch in reader:
                yield from (batch[start : start + GROUP_ROWS] for start in range(0, len(batch), GROUP_ROWS))

    with _reading(what):
        if isinstance(given, duckdb.DuckDBPyRelation):
            reader = given.to_arrow_reader(GROUP_ROWS)
        elif hasattr(given, "__arrow_c_stream__") and not hasattr(type(given), "iloc"):
            reader = (
                given if isinstance(given, pa.RecordBatchReader) else pa.RecordBatchReader.from_stream(given)
            )
        else:
            reader = as_table(given, what).to_reader()
    return reader.schema.names, batches()


@contextmanager
def _reading(what: str) -> Iterator[None]:
    try:
        yield
    except ArrowsegError:
        raise
    except (pa.ArrowException, duckdb.Error, OSError, TypeError, ValueError, OverflowError) as error:
        cause = str(error).partition("\n\nAt:\n")[0]  # A Python function's traceback follows.
        raise DataError(f"{what} cannot be read as a table: {cause}") from error


def as_table(given: Any, what: str) -> pa.Table:
    with _reading(what):
        if isinstance(given, duckdb.DuckDBPyRelation):
            return given.to_arrow_table()
        if hasattr(type(given), "iloc") and is_table(given):
            # An index that has a name is a column, as after groupby. One that has none only numbers the rows.
            return pa.Table.from_pandas(
                given, preserve_index=any(given.index.names)
            ).replace_schema_metadata()
        if isinstance(given, Mapping) or hasattr(given, "__arrow_c_stream__"):
            return pa.table(given)
    raise UsageError(
        f"{what} is {reprlib.repr(given)}. Give an Arrow table, a pandas or Polars DataFrame, the result of "
        "store.sql, or a dict of columns."
    )


def as_tables(tables: Tables | None) -> dict[str, pa.Table]:
    check_type("tables", tables, Mapping | None, "a dict from names to tables")
    return {
        check_table_name(name): as_table(rows, f"The table {name!r}") for name, rows in (tables or {}).items()
    }


def quoted(name: str) -> str:
    """A name as SQL, whatever characters it has."""
    return '"' + name.replace('"', '""') + '"'
