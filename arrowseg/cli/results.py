"""Query results on a terminal, in a pipe or in a file."""

import re
import shutil
import sys
from collections.abc import Callable, Iterable
from typing import BinaryIO

import duckdb
import pyarrow as pa
from duckdb.sqltypes import DuckDBPyType

from arrowseg.diagnostics.errors import UsageError
from arrowseg.io.volumes.addresses import plain_location
from arrowseg.io.volumes.scratch import Scratch
from arrowseg.query.engine import Engine
from arrowseg.query.output_guard import guarded_output
from arrowseg.query.statements import split_statements
from arrowseg.query.tables import OWN_PREFIX, quoted

_COPY_OPTIONS = {
    "parquet": "FORMAT parquet, COMPRESSION zstd",
    "csv": "FORMAT csv, HEADER",
    "json": "FORMAT json, ARRAY true",
}
_TABLE_ROWS = 1000
_BLOB_TEMPLATES = {"table": "octet_length({0}) || ' bytes'", "csv": "base64({0})", "json": "base64({0})"}
# A cell that starts with one of these would run as a formula, unless it is just a number.
_NO_FORMULA = (
    r"if(regexp_matches({0}, '^[=+@\t\r\n-]') AND try_cast({0} AS DOUBLE) IS NULL, '''' || {0}, {0})"
)
# The types whose text may start with anything. That of a list or a struct starts with a bracket.
_TEXTS = ("varchar", "enum", "variant", "union", "blob")
# In a type's SQL: quoted text, or else a type that DuckDB would write to Parquet as a double.
_HUGE_INTEGER = re.compile(r"""("[^"]*"|'[^']*')|\bU?HUGEINT\b(?! )""")


def run_query(
    engine: Engine, query: str, output: str, file: str | None, *, overwrite: bool, escape: bool
) -> None:
    if not query.strip():
        raise UsageError("The query is empty. Give SQL, such as 'FROM datasets'.")
    kind = output if file is None else _kind_of(file)
    target = None if file is None else guarded_output(engine, file, overwrite=overwrite)
    with engine.errors():
        relation = engine.sql(query)
        if relation is None:  # It gives no rows, or has only comments.
            return
        relation = _as_written(engine, relation, kind, escape=escape)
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


def table_writer(engine: Engine, file: str, *, overwrite: bool) -> Callable[[pa.Table], None]:
    """The file is checked now, so that a wrong one costs no work."""
    kind, target = _kind_of(file), guarded_output(engine, file, overwrite=overwrite)

    def write(table: pa.Table) -> None:
        with engine.errors(), target.one_file() as path:
            relation = engine.sql("FROM result", tables={"result": table})
            _copy(_as_written(engine, relation, kind, escape=True), kind, path)

    return write


def _kind_of(file: str) -> str:
    kind = plain_location(file).suffix.lower().removeprefix(".")
    if kind not in _COPY_OPTIONS:
        raise UsageError(f"Cannot tell how to write {file}. End its name with .parquet, .csv or .json.")
    return kind


def _as_written(
    engine: Engine, relation: duckdb.DuckDBPyRelation, kind: str, *, escape: bool
) -> duckdb.DuckDBPyRelation:
    escape = escape and kind == "csv"
    names = _escaped(engine, relation.columns) if escape else relation.columns
    return relation.project(
        ", ".join(
            f"{_cell(f'#{number}', type_, kind, escape=escape)} AS {quoted(name)}"
            for number, (name, type_) in enumerate(zip(names, relation.types, strict=True), 1)
        )
    )


def run_script(lines: Iterable[str], run: Callable[[str], None]) -> None:
    """Each statement runs as soon as it has come. The last needs no semicolon."""
    text = ""
    for line in lines:
        text += line
        if ";" in line:
            statements, text = split_statements(text)
            for statement in statements:
                run(statement)
                if sys.stdout is None:
                    return
    if split_statements(text)[1]:
        run(text)


def _to_stdout(result: BinaryIO) -> None:
    try:
        shutil.copyfileobj(result, sys.stdout.buffer)
        sys.stdout.flush()
    except BrokenPipeError:
        sys.stdout = None  # The reader, such as `head`, has all it wants, and a last flush would fail too.


def _print_table(relation: duckdb.DuckDBPyRelation) -> None:
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else 10_000
    relation.show(max_rows=_TABLE_ROWS, max_width=width, max_col_width=80)
    sys.stdout.flush()


def _copy(relation: duckdb.DuckDBPyRelation, kind: str, path: str) -> None:
    target = path.replace("'", "''")
    relation.query(f"{OWN_PREFIX}result", f"COPY {OWN_PREFIX}result TO '{target}' ({_COPY_OPTIONS[kind]})")


def _escaped(engine: Engine, names: list[str]) -> list[str]:
    query = f"SELECT list_transform(?, lambda name: {_NO_FORMULA.format('name')})"
    [(escaped,)] = engine.sql(query, [names]).fetchall()
    return list(escaped)


def _cell(value: str, type_: DuckDBPyType, kind: str, *, escape: bool) -> str:
    """SQL for a value as it is written: a blob readable, a number exact, and text safe in a spreadsheet."""
    name = str(type_)
    if kind == "parquet":
        exact = _HUGE_INTEGER.sub(lambda match: match[1] or "DECIMAL(38, 0)", name)
        return value if exact == name else f"{value}::{exact}"
    if name == "BLOB":
        value = _BLOB_TEMPLATES[kind].format(value)
    elif name == "BLOB[]":
        value = f"list_transform({value}, lambda b: {_BLOB_TEMPLATES[kind].format('b')})"
    elif kind == "json" and name in ("FLOAT", "DOUBLE"):
        value = f"if(isfinite({value}), {value}, NULL)"
    return _NO_FORMULA.format(f"{value}::VARCHAR") if escape and type_.id in _TEXTS else value
