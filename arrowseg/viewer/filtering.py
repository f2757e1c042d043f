"""The rows that a viewer was given, at one version, and what the page's filters leave of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, TypeVar

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from arrowseg.query.condition_columns import resolved
from arrowseg.query.engine import Engine
from arrowseg.query.filter_rows import check_sql, find_order, narrow_parts, select_parts
from arrowseg.query.filters import Filter
from arrowseg.read.order import Order
from arrowseg.selection import Selection, bound_filter, given_filter, head_of
from arrowseg.storage.manifest import Part
from arrowseg.storage.selections import PartSelection
from arrowseg.viewer.calls import apply, calls_of_query
from arrowseg.viewer.messages import Query
from arrowseg.viewer.sample_index import FoundSample, SampleIndex
from arrowseg.viewer.sql_process import SqlProcess

_QUERIES_KEPT = 16
_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Matching:
    parts: Sequence[PartSelection]
    # If so, a sample with no matching row is not on the screen.
    chooses_rows: bool

    @cached_property
    def _by_part(self) -> dict[Part, PartSelection]:
        return {selected.part: selected for selected in self.parts}

    def flags(self, sample: FoundSample) -> NDArray[np.bool_]:
        """Which of a sample's rows match."""
        selected, numbers = self._by_part.get(sample.tables.whole.part), sample.row_numbers
        return selected.annotations.flags()[numbers] if selected else np.zeros(len(numbers), bool)


class Filtering:
    """The selection is the user's own code, and runs as any does. The page's SQL runs locked."""

    def __init__(
        self, selection: Selection, index: SampleIndex, process: SqlProcess, *, keep_empty: bool
    ) -> None:
        self._given = bound_filter(selection)
        self._everything = Selection(head_of(selection), Filter())
        self._process = process
        self._hides_empty = self._given.filter.chooses_rows and not keep_empty
        self.index = index
        self._matching = lru_cache(maxsize=_QUERIES_KEPT)(self._match)
        # Each key of a review tells the session its screen, whose SQL is still the same.
        self.check = lru_cache(maxsize=_QUERIES_KEPT)(self._check)

    def matching(self, query: Query) -> Matching:
        return self._matching(replace(query, rows="", order=""))

    def order(self, query: Query) -> Order | None:
        parts = self.matching(query).parts
        if query.order:
            return self._run(find_order, query, parts)
        return find_order(self._given.engine, self._given.filter, parts)

    def samples(self, matching: Matching, selected: PartSelection) -> NDArray[np.bool_]:
        """Which of a part's samples are on the screen."""
        if not matching.chooses_rows:
            return selected.samples.flags()
        tables = self.index.tables(selected.dataset, selected.part)
        return np.asarray(tables.rows_per_sample(selected.annotations.flags()) > 0)

    @cached_property
    def _parts(self) -> list[PartSelection]:
        return select_parts(self._given.engine, self._given.filter)

    def _run(self, work: Callable[..., _Result], query: Query, *more: Any) -> _Result:
        filter_ = given_filter(apply(self._everything, calls_of_query(query)))
        if query.where or query.order:
            return self._process.run(work, self.index.snapshot, query, filter_, *more)
        return work(self._given.engine, filter_, *more)

    def _check(self, query: Query) -> None:
        self._run(_check, query)

    def _match(self, query: Query) -> Matching:
        parts, chooses_rows = self._run(_narrow, query, self._parts)
        return Matching(parts, chooses_rows or self._hides_empty)


def _check(engine: Engine, filter_: Filter) -> None:
    check_sql(engine, resolved(engine, filter_))


def _narrow(
    engine: Engine, filter_: Filter, parts: Sequence[PartSelection]
) -> tuple[list[PartSelection], bool]:
    filter_ = resolved(engine, filter_)
    return narrow_parts(engine, filter_, parts), filter_.chooses_rows
