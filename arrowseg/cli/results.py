"""Query results on a terminal, in a pipe or in a file."""

import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

import duckdb

from arrowseg.diagnostics.errors import UsageError
from arrowseg.io.outputs import output_path, staged
from arrowseg.store import Store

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
    store: Store, query: str, output: str, file: str | None, *, overwrite: bool, escape: bool
) -> None:
    if not query.strip():
        raise UsageError("The query is empty. Give SQL, such as 'FROM datasets'.")
    kind = output if file is None else Path(file).suffix.lower().removeprefix(".")
    if file is not None and kind not in _COPY_OPTIONS:
        raise UsageError(f"Cannot tell how to write {file}. End its name with .parquet, .csv or .json.")
    path = None if file is None else output_path(file, overwrite=overwrite, store=store.path, roots=())
    with store._head.engine.errors():
        relation = store.sql(query)
        if relation is None:  # A statement such as COPY has no result.
            return
        relation = _readable(relation, kind, escape=escape)
        if path is not None:
            with staged(path) as workspace:
                _copy(relation, kind, workspace / "out")
        elif kind == "table":
            _print_table(relation)
        else:
            with tempfile.TemporaryDirectory() as folder:
                _copy(relation, kind, Path(folder, "result"))
                with Path(folder, "result").open("rb") as result:
                    _to_stdout(result)


def _to_stdout(result: Any) -> None:
    try:
        shutil.copyfileobj(result, sys.stdout.buffer)
    except BrokenPipeError:
        sys.stdout = None  # The reader, such as `head`, has all it wants, and a last flush would fail too.


def _print_table(relation: duckdb.DuckDBPyRelation) -> None:
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else 10_000
    relation.show(max_rows=_TABLE_ROWS, max_width=width, max_col_width=80)


def _copy(relation: duckdb.DuckDBPyRelation, kind: str, file: Path) -> None:
    target = str(file).replace("'", "''")
    relation.query("result", f"COPY result TO '{target}' ({_COPY_OPTIONS[kind]})")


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
        quoted = name.replace('"', '""')
        columns.append(f'{value} AS "{quoted}"')
    return relation.project(", ".join(columns))
