"""A selection's filter, and the rows that DuckDB finds for it."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa

from arrowseg.diagnostics.errors import UsageError, unknown_name
from arrowseg.model.tables import KINDS
from arrowseg.query.engine import Engine, run_sql, scan
from arrowseg.query.params import Params, plain_params
from arrowseg.storage.files import read_table
from arrowseg.storage.manifest import DatasetEntry, File
from arrowseg.storage.selections import PartSelection, RowSet
from arrowseg.storage.snapshot import Snapshot

Names = str | int | Iterable[str | int] | None

_SUBQUERY = re.compile(r"\bfrom\b", re.IGNORECASE)
# What may read a column of blobs: its name, its number, or a pattern. The text 'mask' is a kind.
_BLOBS = re.compile(r"(?<!')\b(mask|data|columns)\b|#", re.IGNORECASE)


@dataclass(frozen=True)
class Filter:
    """A row must pass everything here. `values` pairs keywords with the names that each allows."""

    values: tuple[tuple[str, tuple[str, ...]], ...] = ()
    conditions: tuple[str, ...] = ()
    params: Params = ()

    @property
    def keywords(self) -> set[str]:
        return {keyword for keyword, _ in self.values}

    @property
    def chooses_rows(self) -> bool:
        return bool(self.conditions or self.keywords & {"label", "kind"})

    def on(self, table: str) -> "Filter":
        """The part of the filter that chooses among a dataset's rows of `samples` or `annotations`."""
        if table == "annotations":
            return replace(self, values=tuple(pair for pair in self.values if pair[0] != "dataset"))
        return Filter(tuple(pair for pair in self.values if pair[0] in ("video_id", "split")))

    def datasets(self, snapshot: Snapshot) -> list[DatasetEntry]:
        """The chosen datasets, in stored order."""
        entries = list(snapshot.manifest.datasets)
        for keyword, names in self.values:
            if keyword == "dataset":
                chosen = {snapshot.manifest.dataset(name).name for name in names}
                entries = [entry for entry in entries if entry.name in chosen]
        return entries

    def with_values(self, snapshot: Snapshot, **keywords: Names) -> "Filter":
        """A narrower filter. A dataset, split, label or kind that does not exist is an error."""
        narrowed = self
        for keyword, given in keywords.items():
            if given is not None:
                names = as_names(keyword, given)
                known = set(names) if keyword == "video_id" else narrowed._known(snapshot, keyword)
                for name in names:
                    if name not in known:
                        raise unknown_name(keyword, name, known)
                narrowed = narrowed.narrowed(keyword, names)
        return narrowed

    def narrowed(self, keyword: str, names: tuple[str, ...]) -> "Filter":
        return replace(self, values=(*self.values, (keyword, names)))

    def with_condition(self, condition: str | None, params: Params | None) -> "Filter":
        if condition is None:
            if plain_params(params):
                raise UsageError("params were given, but no SQL condition that could use them.")
            return self
        if not isinstance(condition, str):
            raise UsageError(f"{condition!r} is not SQL text. To choose by name, use video_id= or label=.")
        try:
            duckdb.SQLExpression(f"{condition}\n")
        except duckdb.Error as error:
            raise UsageError(f"{condition!r} is not one SQL condition: {error}") from error
        return replace(
            self, conditions=(*self.conditions, condition), params=_joined(self.params, plain_params(params))
        )

    def _known(self, snapshot: Snapshot, keyword: str) -> set[str]:
        if keyword == "dataset":
            return {entry.name for entry in snapshot.manifest.datasets}
        if keyword == "kind":
            return set(KINDS)
        table = f"{keyword}s"
        files = [file for entry in self.datasets(snapshot) for file in entry.files(table)]
        columns = (read_table(snapshot.backend, file, table, [keyword])[0] for file in files)
        return {name for column in columns for name in column.unique().to_pylist()}

    def __str__(self) -> str:
        def clause(keyword: str, names: tuple[str, ...]) -> str:
            listed = ", ".join(map(repr, names[:5])) + (", ..." if len(names) > 5 else "")
            return f"{keyword} = {listed}" if len(names) == 1 else f"{keyword} IN ({listed})"

        clauses = [clause(keyword, names) for keyword, names in self.values]
        return " AND ".join([*clauses, *(f"({condition})" for condition in self.conditions)]) or "everything"


def as_names(keyword: str, given: Names) -> tuple[str, ...]:
    """One name or several, as text. Whole numbers are welcome, since many ids are."""
    if isinstance(given, pa.Array | pa.ChunkedArray):
        given = given.to_pylist()
    names = list(given) if isinstance(given, Iterable) and not isinstance(given, str | bytes) else [given]
    for name in names:
        if not isinstance(name, str | Integral):
            raise UsageError(f"{keyword} takes text or a list of text, not {name!r}.")
    return tuple(dict.fromkeys(map(str, names)))


def _joined(first: Params, second: Params) -> Params:
    if not isinstance(first, Mapping) and not isinstance(second, Mapping):
        return (*first, *second)
    if not first or not second:
        return dict(second) if isinstance(second, Mapping) and second else first or second
    if isinstance(first, Mapping) and isinstance(second, Mapping) and not first.keys() & second.keys():
        return {**first, **second}
    raise UsageError("The conditions of one selection must all use ?, or all use $names that differ.")


def count_rows(engine: Engine, filter_: Filter) -> int:
    return sum(count for (count,) in _summarise(engine, filter_, "count(*)"))


def count_labels(engine: Engine, filter_: Filter) -> list[tuple[str, str, int]]:
    """The number of rows of each dataset and label, commonest first."""
    return _summarise(engine, filter_, "dataset, label, count(*)", "GROUP BY ALL ORDER BY 3 DESC, 1, 2")


def _summarise(engine: Engine, filter_: Filter, select: str, tail: str = "") -> list[Any]:
    files = [file for entry in filter_.datasets(engine.snapshot) for file in entry.files("annotations")]
    with engine.errors():
        return _run(engine, filter_, "annotations", files, select, tail).fetchall() if files else []


def select_parts(engine: Engine, filter_: Filter) -> list[PartSelection]:
    """For each part with a chosen sample: those samples, and their rows that match."""
    snapshot = engine.snapshot
    parts = [(entry.name, part) for entry in filter_.datasets(snapshot) for part in entry.parts]
    samples = _matches(engine, filter_, "samples", [part.samples for _, part in parts])
    parts = [(name, part) for name, part in parts if samples[part.samples].count]
    rows = _matches(engine, filter_, "annotations", [p.annotations for _, p in parts if p.annotations])
    return [
        PartSelection(
            snapshot.backend,
            name,
            p,
            samples[p.samples],
            rows[p.annotations] if p.annotations else RowSet(0, 0),
        )
        for name, p in parts
    ]


def _matches(engine: Engine, filter_: Filter, table: str, files: list[File]) -> dict[File, RowSet]:
    """DuckDB reads only the filter's columns, and gives row numbers. Blobs are read later, by pyarrow."""
    if not files or filter_.on(table) == Filter():
        return {file: RowSet.everything(file.rows) for file in files}
    with engine.errors():
        result = _run(engine, filter_, table, files, "file_index::BIGINT, file_row_number")
        starts = np.cumsum([0, *((file.rows + 7) // 8 for file in files)])
        bits = np.zeros(starts[-1], np.uint8)
        for batch in result.to_arrow_reader(1 << 17):
            index, row = batch[0].to_numpy(), batch[1].to_numpy()
            np.add.at(bits, starts[index] + (row >> 3), (128 >> (row & 7)).astype(np.uint8))
    return {
        file: RowSet.of(np.unpackbits(bits[start:], count=file.rows).view(bool))
        for file, start in zip(files, starts, strict=False)
    }


def _run(
    engine: Engine, filter_: Filter, table: str, files: list[File], select: str, tail: str = ""
) -> duckdb.DuckDBPyRelation:
    filter_ = filter_.on(table)
    _check_files(engine, filter_, files)
    cursor = engine.cursor()
    clauses = ["true"]
    for number, (keyword, names) in enumerate(filter_.values):
        # The names reach DuckDB as data, never as SQL.
        cursor.register(f"chosen_{number}", pa.table({"name": pa.array(names, pa.string())}))
        clause = f"{keyword} IN (FROM chosen_{number})"
        if keyword == "split":
            clause = (
                f"EXISTS (FROM splits WHERE {clause} "
                f"AND splits.dataset = {table}.dataset AND splits.video_id = {table}.video_id)"
            )
        clauses.append(clause)
    clauses += [f"({condition}\n)" for condition in filter_.conditions]
    source = f"{scan(engine.snapshot.backend, files)} AS {table}"
    query = f"SELECT {select} FROM {source} WHERE\n" + "\nAND ".join(clauses) + f"\n{tail}"
    return run_sql(cursor, query, filter_.params)


def _check_files(engine: Engine, filter_: Filter, files: list[File]) -> None:
    """Check whatever the filter may read. In doubt, a word is taken for a column or a query."""
    manifest, conditions = engine.snapshot.manifest, " ".join(filter_.conditions)
    if _SUBQUERY.search(conditions):
        files = [file for _, file in manifest.all_files()]
    engine.check(files, with_blobs=bool(_BLOBS.search(conditions)))
    if "split" in filter_.keywords:
        engine.check(manifest.files("splits"))
