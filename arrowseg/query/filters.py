"""A selection's filter: what the user chose, as plain data."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import reduce
from numbers import Integral, Real
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa

from arrowseg.diagnostics.errors import DataError, UsageError, check_type, unknown_name
from arrowseg.geo.circles import Circle
from arrowseg.geo.grids import Bounds
from arrowseg.model.given_columns import typed_column
from arrowseg.model.records import Dataset, Label
from arrowseg.model.tables import KINDS, STATUSES
from arrowseg.query.params import Params, plain_params
from arrowseg.query.tables import OWN_PREFIX, as_table, is_table
from arrowseg.storage.files import read_table
from arrowseg.storage.manifest import DatasetEntry
from arrowseg.storage.snapshot import Snapshot

Names = str | int | Iterable[str | int] | duckdb.DuckDBPyRelation | None
Ids = int | np.integer[Any] | Iterable[int | np.integer[Any]] | duckdb.DuckDBPyRelation | None

_SAMPLE_KEYWORDS = ("video_id", "split")
_ROW_KEYWORDS = ("label", "kind", "status")


@dataclass(frozen=True)
class Draw:
    """Whole samples at random: `count` of them, or else a `fraction`."""

    among: Filter
    count: int | None
    fraction: float | None
    seed: int

    def __str__(self) -> str:
        size = f"{self.fraction:.4g} of the" if self.count is None else f"{self.count:,}"
        return f"{size} samples (seed {self.seed}) of {self.among}"


@dataclass(frozen=True)
class Limit:
    """The first rows."""

    among: Filter
    count: int

    def __str__(self) -> str:
        return f"the first {self.count:,} rows of {self.among}"


@dataclass(frozen=True)
class Condition:
    """SQL text. What it is about is known only once `condition_columns.resolved` has looked."""

    text: str
    params: Params = ()
    # Whether it uses some columns of the sample, and no others.
    chooses_samples: bool = False
    names_status: bool = False


@dataclass(frozen=True)
class Filter:
    """A row must be in `source`, if there is one, and pass everything else here."""

    # Keywords, each with the names that it allows.
    values: tuple[tuple[str, tuple[str, ...]], ...] = ()
    conditions: tuple[Condition, ...] = ()
    boxes: tuple[Bounds, ...] = ()
    # For the conditions and the order to use.
    tables: Mapping[str, pa.Table] = field(default_factory=dict)
    source: Draw | Limit | None = None
    # The terms of an ORDER BY, or else the samples' ids in order. With neither, rows are in stored order.
    order: str | tuple[str, ...] | None = None
    # Whether rejected rows are passed over, as if they had been deleted.
    hides_rejected: bool = False
    # A row must reach into each.
    circles: tuple[Circle, ...] = ()

    @property
    def params(self) -> Params:
        none: Params = ()
        return reduce(_joined, (condition.params for condition in self.conditions), none)

    @property
    def keywords(self) -> set[str]:
        return {keyword for keyword, _ in self.values}

    @property
    def chooses_rows(self) -> bool:
        if self.circles or isinstance(self.source, Limit) or (self.source and self.source.among.chooses_rows):
            return True
        by_condition = not all(condition.chooses_samples for condition in self.conditions)
        return by_condition or not self.keywords.isdisjoint(_ROW_KEYWORDS)

    @property
    def names_status(self) -> bool:
        if "status" in self.keywords or any(condition.names_status for condition in self.conditions):
            return True
        return self.source is not None and self.source.among.names_status

    @property
    def labels(self) -> set[str] | None:
        """The labels that `label=` allows, or None if it was not given."""
        allowed = None if self.source is None else self.source.among.labels
        for keyword, names in self.values:
            if keyword == "label":
                allowed = set(names) if allowed is None else allowed.intersection(names)
        return allowed

    def as_labels(self) -> Filter:
        """For training, scoring and export: without rejected rows, unless it decides on them itself."""
        return self if self.names_status else self._hiding_rejected()

    def _hiding_rejected(self) -> Filter:
        source = self.source and replace(self.source, among=self.source.among._hiding_rejected())
        return replace(self, source=source, hides_rejected=True)

    @property
    def takes_whole_datasets(self) -> bool:
        return not (
            self.source or self.conditions or self.boxes or self.circles or self.keywords - {"dataset"}
        )

    def on(self, table: str) -> Filter:
        """The part of the filter that SQL applies to a dataset's rows of `samples` or `annotations`."""
        of_rows = table == "annotations"
        conditions = tuple(own for own in self.conditions if own.chooses_samples != of_rows)
        keywords = (*_SAMPLE_KEYWORDS, *_ROW_KEYWORDS) if of_rows else _SAMPLE_KEYWORDS
        return Filter(
            tuple(pair for pair in self.values if pair[0] in keywords), conditions, self.boxes, self.tables
        )

    def kept_labels(self, dataset: Dataset) -> list[Label]:
        """The dataset's labels, less those that `label=` leaves out."""
        allowed = self.labels
        return [label for label in dataset.labels if allowed is None or label.label in allowed]

    def datasets(self, snapshot: Snapshot) -> list[DatasetEntry]:
        """The chosen datasets, in stored order."""
        entries = list(snapshot.manifest.datasets)
        for keyword, names in self.values:
            if keyword == "dataset":
                chosen = {snapshot.manifest.dataset(name).name for name in names}
                entries = [entry for entry in entries if entry.name in chosen]
        return entries

    def with_values(self, snapshot: Snapshot, **keywords: Names) -> Filter:
        """A narrower filter. A dataset, split, label, kind or status that does not exist is an error."""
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

    def narrowed(self, keyword: str, names: tuple[str, ...]) -> Filter:
        return replace(self, values=(*self.values, (keyword, names)))

    def with_condition(self, condition: str | None, params: Params | None) -> Filter:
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
        own, earlier = plain_params(params), self.params
        _joined(earlier, own)  # Refuses parameters that cannot go together.
        if isinstance(earlier, Mapping) and (isinstance(own, Mapping) or not own):
            used = {name.lower() for name in re.findall(r"\$(\w+)", condition)}
            own = {name: value for name, value in earlier.items() if str(name).lower() in used} | dict(own)
        return replace(self, conditions=(*self.conditions, Condition(condition, own)))

    def with_tables(self, tables: Mapping[str, pa.Table]) -> Filter:
        for name, rows in tables.items():
            if name in self.tables and self.tables[name] is not rows and not self.tables[name].equals(rows):
                raise UsageError(
                    f"This selection already has another table {name!r}. Give this one a new name."
                )
        return replace(self, tables={**self.tables, **tables})

    def with_ids(self, name: str, ids: Ids) -> Filter:
        """Only the rows with these `annotation_id`s. `name` says what they are."""
        if ids is None:
            return self
        table = f"{OWN_PREFIX}{name}"
        while table in self.tables:
            table += "_"
        chosen = self.with_tables({table: pa.table({"id": _as_ids(ids)})})
        return chosen.with_condition(f"annotation_id IN (FROM {table})", None)

    def with_only_rows(self, name: str, ids: Ids) -> Filter:
        """Some of its rows, which stay chosen when an edit has made them fail its conditions."""
        rows = self._after(None).with_ids(name, ids)
        return rows.narrowed("status", STATUSES) if self.names_status else rows

    def with_box(self, bbox: Any) -> Filter:
        if bbox is None:
            return self
        if len(sides := _finite_numbers(bbox)) == 4:
            west, south, east, north = sides
            if -90 <= south <= north <= 90 and max(abs(west), abs(east)) <= 360:
                # As in GeoJSON, a box that ends before it starts crosses the date line.
                box = Bounds(west, south, east + 360 if east < west else east, north)
                return replace(self, boxes=(*self.boxes, box))
        raise UsageError(f"bbox is {bbox!r}. Give (west, south, east, north) in degrees.")

    def with_circle(self, near: Any) -> Filter:
        if near is None:
            return self
        if len(numbers := _finite_numbers(near)) == 3:
            circle = Circle(*numbers)
            if abs(circle.lon) <= 360 and abs(circle.lat) <= 90 and circle.metres >= 0:
                return replace(self, circles=(*self.circles, circle))
        raise UsageError(f"near is {near!r}. Give (longitude, latitude, metres), the first two in degrees.")

    def with_order(self, terms: str) -> Filter:
        check_type("The order", terms, str, 'SQL text, such as "area DESC"')
        try:
            # Only a list of terms can be followed by another, and then by both of these clauses.
            [_] = duckdb.extract_statements(f"SELECT 1 ORDER BY {terms}\n, 1 LIMIT 1 OFFSET 1")
        except (duckdb.Error, ValueError) as error:
            raise UsageError(f'{terms!r} is not an order. Give SQL such as "area DESC, label".') from error
        return replace(self, order=terms)

    def drawn(self, count: Any, fraction: Any, seed: Any) -> Filter:
        check_type("seed", seed, Integral, "a whole number")
        if (count is None) == (fraction is None):
            raise UsageError("Give a number of samples, as in sample(500), or else a fraction=.")
        if count is not None:
            return self._after(Draw(self, check_count(count), None, int(seed)))
        if not isinstance(fraction, Real) or not 0 <= float(fraction) <= 1:
            raise UsageError(f"fraction is {fraction!r}. Give a number from 0 to 1.")
        return self._after(Draw(self, None, float(fraction), int(seed)))

    def limited(self, count: Any) -> Filter:
        return self._after(Limit(self, check_count(count)))

    def _after(self, source: Draw | Limit | None) -> Filter:
        datasets = tuple(pair for pair in self.values if pair[0] == "dataset")
        return Filter(datasets, tables=self.tables, source=source, order=self.order)

    def _known(self, snapshot: Snapshot, keyword: str) -> set[str]:
        if keyword == "dataset":
            return {entry.name for entry in snapshot.manifest.datasets}
        if keyword == "kind":
            return set(KINDS)
        if keyword == "status":
            return set(STATUSES)
        table = f"{keyword}s"
        files = [file for entry in self.datasets(snapshot) for file in entry.files(table)]
        columns = (read_table(snapshot.home, file, table, [keyword])[0] for file in files)
        return {name for column in columns for name in column.unique().to_pylist()}

    def __str__(self) -> str:
        def clause(keyword: str, names: tuple[str, ...]) -> str:
            listed = ", ".join(map(repr, names[:5])) + (", ..." if len(names) > 5 else "")
            return f"{keyword} = {listed}" if len(names) == 1 else f"{keyword} IN ({listed})"

        clauses = [clause(keyword, names) for keyword, names in self.values]
        if self.source:
            repeated = {clause(*pair) for pair in self.source.among.values}
            clauses = [f"({self.source})", *(text for text in clauses if text not in repeated)]
        clauses += [f"bbox = {tuple(box)}" for box in self.boxes]
        clauses += [f"near = {tuple(circle)}" for circle in self.circles]
        text = (
            " AND ".join([*clauses, *(f"({condition.text})" for condition in self.conditions)])
            or "everything"
        )
        is_new_order = isinstance(self.order, str) and not (
            self.source and self.source.among.order == self.order
        )
        return f"{text} ORDER BY {self.order}" if is_new_order else text


def _finite_numbers(given: Any) -> list[float]:
    """Empty unless it has nothing else."""
    values = list(given) if isinstance(given, Iterable) else []
    are_finite = all(isinstance(value, Real) and math.isfinite(value) for value in values)
    return list(map(float, values)) if are_finite else []


def check_count(count: Any) -> int:
    if not isinstance(count, Integral) or isinstance(count, bool) or not 0 <= int(count) < 2**62:
        raise UsageError(f"{count!r} is not a count. Give a whole number from 0.")
    return int(count)


def as_names(keyword: str, given: Names) -> tuple[str, ...]:
    """One name or several, as text. Whole numbers are welcome, since many ids are."""
    given = _one_column(keyword, given)
    if isinstance(given, pa.Array | pa.ChunkedArray):
        given = given.to_pylist()
    names = list(given) if isinstance(given, Iterable) and not isinstance(given, str | bytes) else [given]
    for name in names:
        if not isinstance(name, str | Integral):
            raise UsageError(f"{keyword} takes text or a list of text, not {name!r}.")
    return tuple(dict.fromkeys(map(str, names)))


def _as_ids(given: Ids) -> pa.Array:
    ids = _one_column("annotation_id", given)
    try:
        if not isinstance(ids, pa.Array | pa.ChunkedArray):
            ids = pa.array([ids] if isinstance(ids, str | bytes) or not isinstance(ids, Iterable) else ids)
        return typed_column(
            "annotation_id", ids.combine_chunks() if hasattr(ids, "chunks") else ids
        ).drop_null()
    except (pa.ArrowException, OverflowError, DataError) as error:
        raise UsageError(
            f"annotation_id takes a whole number, or a list or a column of them. {error}"
        ) from error


def _one_column(keyword: str, given: Any) -> Any:
    """Of a table, the column that has this name or is its only one. Anything else is left as it is."""
    if not is_table(given):
        return given
    rows = as_table(given, keyword)
    if keyword not in rows.column_names and rows.num_columns != 1:
        raise UsageError(
            f"{keyword} was given the columns {', '.join(rows.column_names)}. Give one column, or name "
            f"one {keyword}."
        )
    return rows[keyword if keyword in rows.column_names else 0]


def _joined(first: Params, second: Params) -> Params:
    if not isinstance(first, Mapping) and not isinstance(second, Mapping):
        return (*first, *second)
    if not first or not second:
        return dict(second) if isinstance(second, Mapping) and second else first or second
    if (
        isinstance(first, Mapping)
        and isinstance(second, Mapping)
        and all(first[name] is second[name] for name in first.keys() & second.keys())
    ):
        return {**first, **second}
    raise UsageError("The conditions of one selection must all use ?, or all use $names that differ.")
