"""Query results on a terminal, in a pipe or in a file."""

import shutil
import sys
from typing import BinaryIO

import duckdb

from arrowseg.diagnostics.errors import UsageError
from arrowseg.io.addresses import plain_location
from arrowseg.io.scratch import Scratch
from arrowseg.query.engine import Engine
from arrowseg.query.output_guard import guarded_output
from arrowseg.query.tables import OWN_PREFIX, quoted

_COPY_OPTIONS = {
    "parquet": "FORMAT parquet, COMPRESSION zstd",
    "csv": "FORMAT csv, HEADER",
    "json": "FORMAT json, ARRAY true",
}
_TABLE_ROWS = 1000
_BLOB_TEMPLATES = {"table": "octet_length({0}) || ' bytes'", "csv": "base64({0})", "json": "base64({0})"}
# A cell that starts with one of these would run as a formula, unless it is just a number.
_NO_FORMULA = r"if(regexp_matches({0}, '^[=+@\t\r-]') AND try_cast({0} AS DOUBLE) IS NULL, '''' || {0}, {0})"


def run_query(
    engine: Engine, query: str, output: str, file: str | None, *, overwrite: bool, escape: bool
) -> None:
    if not query.strip():
        raise UsageError("The query is empty. Give SQL, such as 'FROM datasets'.")
    kind = output if file is None else plain_location(file).suffix.lower().removeprefix(".")
    if file is not None and kind not in _COPY_OPTIONS:
        raise UsageError(f"Cannot tell how to write {file}. End its name with .parquet, .csv or .json.")
    target = None if file is None else guarded_output(engine, file, overwrite=overwrite)
    with engine.errors():
        relation = engine.sql(query)
        if relation is None:  # A statement such as COPY has no result.
            return
        relation = _readable(relation, kind, escape=escape)
        if target is not None:
            with target.one_file() as path:
                _copy(relation, kind, path)
        elif kind == "table":
            _print_table(relation)
        else:
            with Scratch() as scratch, scratch.new_file() as (result, _):
                _copy(relation, kind, result.address)
                with result.open() as stream:
                    _to_stdout(stream)


def _to_stdout(result: BinaryIO) -> None:
    try:
        shutil.copyfileobj(result, sys.stdout.buffer)
    except BrokenPipeError:
        sys.stdout = None  # The reader, such as `head`, has all it wants, and a last flush would fail too.


def _print_table(relation: duckdb.DuckDBPyRelation) -> None:
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else 10_000
    relation.show(max_rows=_TABLE_ROWS, max_width=width, max_col_width=80)


def _copy(relation: duckdb.DuckDBPyRelation, kind: str, path: str) -> None:
    target = path.replace("'", "''")
    relation.query(f"{OWN_PREFIX}result", f"COPY {OWN_PREFIX}result TO '{target}' ({_COPY_OPTIONS[kind]})")


def _readable(relation: duckdb.DuckDBPyRelation, kind: str, *, escape: bool) -> duckdb.DuckDBPyRelation:
    """The relation with its blobs readable, and its text safe to open in a spreadsheet."""
    blob = _BLOB_TEMPLATES.get(kind)
    templates = (
        {"BLOB": blob, "BLOB[]": f"list_transform({{0}}, lambda b: {blob.format('b')})"} if blob else {}
    )
    if kind == "json":
        templates |= dict.fromkeys(("FLOAT", "DOUBLE"), "if(isfinite({0}), {0}, NULL)")
    if kind == "csv" and escape:
        templates["VARCHAR"] = _NO_FORMULA
    columns = []
    for number, (name, type_) in enumerate(zip(relation.columns, relation.types, strict=True), 1):
        value = templates.get(str(type_), "{0}").format(f"#{number}")
        columns.append(f"{value} AS {quoted(name)}")
    return relation.project(", ".join(columns))
