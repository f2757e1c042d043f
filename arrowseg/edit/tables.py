"""Saving and dropping the user's own tables."""

from collections import Counter
from typing import Any

import duckdb
import pyarrow as pa

from arrowseg.diagnostics.errors import DataError, UsageError, unknown_name
from arrowseg.diagnostics.reports import counted
from arrowseg.model.names import folder_name
from arrowseg.query.connections import connect
from arrowseg.query.engine import Engine
from arrowseg.query.tables import as_table, check_table_name
from arrowseg.query.views import scan
from arrowseg.storage.files import GROUP_ROWS, FileWriter
from arrowseg.storage.manifest import USER_TABLES
from arrowseg.storage.snapshot import Snapshot
from arrowseg.storage.transaction import Transaction

# The name is also that of a folder in `current/`.
_LONGEST_NAME = 200
# Polars gives these, and a slice of one keeps the memory of the whole.
_PLAIN_TYPES = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}


def save_table(engine: Engine, name: str, rows: Any) -> Snapshot:
    base = engine.snapshot
    _check_name(base, name)
    with engine.errors(), Transaction(base, "save_table") as transaction:
        if isinstance(rows, duckdb.DuckDBPyRelation):
            batches = rows.to_arrow_reader(GROUP_ROWS)
        else:
            batches = as_table(rows, f"The table {name!r}").to_reader(GROUP_ROWS)
        schema = _stored_schema(name, batches.schema)
        try:
            with FileWriter(transaction.staging, USER_TABLES, schema) as writer:
                for batch in batches:
                    writer.write(batch.cast(schema))
            assert writer.file is not None
            # Every query of the store has a view of the table, so one that DuckDB cannot read would stop them
            # all.
            with connect(base.home) as connection:
                connection.execute(f"FROM {scan(base.home, [writer.file])} LIMIT 1")
        except (pa.ArrowException, duckdb.Error) as error:
            raise DataError(f"The table {name!r} cannot be stored: {error}. Convert that column.") from error
        summary = f"saved {name!r} with {counted(writer.rows, 'row')}"
        return transaction.commit((), lambda newest: {}, summary, tables={name: writer.file})


def drop_table(base: Snapshot, name: str) -> Snapshot:
    if name not in (names := [entry.name for entry in base.manifest.tables]):
        raise unknown_name("table of yours", name, names)
    with Transaction(base, "drop_table") as transaction:
        return transaction.commit((), lambda newest: {}, f"dropped {name!r}", tables={name: None})


def _check_name(base: Snapshot, name: str) -> None:
    folder = folder_name(check_table_name(name))
    if len(folder.encode()) > _LONGEST_NAME:
        raise UsageError(f"A table's name may have {_LONGEST_NAME} bytes. Shorten {name[:30]!r}...")
    for entry in base.manifest.tables:
        if entry.name != name and folder_name(entry.name).lower() == folder.lower():
            raise UsageError(
                f"The name {name!r} cannot be told from that of the table {entry.name!r}. Use that, or "
                "another."
            )


def _stored_schema(name: str, schema: pa.Schema) -> pa.Schema:
    if not schema.names or not all(column and "\0" not in column for column in schema.names):
        raise DataError(f"The table {name!r} needs at least one column, and a name for each.")
    if repeated := [column for column, count in Counter(map(str.lower, schema.names)).items() if count > 1]:
        raise DataError(
            f"The table {name!r} has several columns named {repeated[0]!r}, in any case. Rename one."
        )
    return pa.schema([(field.name, _PLAIN_TYPES.get(field.type, field.type)) for field in schema])
