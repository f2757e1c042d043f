"""The sample behind a tile, with its rows to draw. In a comparison there are two: truth, then predictions."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from arrowseg.query.engine import Engine
from arrowseg.query.locked import LockedEngine
from arrowseg.read.frame_index import NO_ROWS
from arrowseg.render.style import Color
from arrowseg.selection import Selection, bound_filter
from arrowseg.viewer.messages import Item, Query, Rows
from arrowseg.viewer.sample_index import FoundSample, Library
from arrowseg.viewer.scope import Scope
from arrowseg.viewer.subject import Comparison, Plain, is_truth


class Side(NamedTuple):
    dataset: str
    # None if the predictions lack the sample.
    sample: FoundSample | None
    # Which of the sample's rows pass the filter.
    matches: NDArray[np.bool_]
    # Whether the tile is of this side.
    is_own: bool

    @property
    def records(self) -> NDArray[Any]:
        """Of the rows that pass."""
        if self.sample is None:
            return NO_ROWS
        return self.sample.tables.records(self.sample.row_numbers[self.matches])


class Scopes:
    """A subject's scopes, at the version that its store is on now."""

    def __init__(self, subject: Plain | Comparison) -> None:
        self.subject = subject
        self.selection = lru_cache(maxsize=None)(subject.selection)
        self._version = lru_cache(maxsize=2)(_open_version)
        self._scope = lru_cache(maxsize=5)(self._new_scope)

    def of(self, rows: Rows) -> Scope:
        selection = self.selection(rows)
        # A sample with no truth may still have false positives to show.
        keep_empty = isinstance(self.subject, Comparison) and rows == ""
        return self._scope(selection, bound_filter(selection).engine, keep_empty)

    @property
    def colors(self) -> dict[str, Color]:
        return self.of("predictions").library.colors | self.of("").library.colors

    def sides(self, query: Query, item: Item) -> list[Side]:
        scope = self.of(query.rows)
        sample = scope.library.get(item.dataset, item.sample)
        own = Side(item.dataset, sample, scope.matching(query).flags(sample), is_own=True)
        if not isinstance(self.subject, Comparison):
            return [own]
        if is_truth(query.rows):
            return [own, self._other("predictions", self.subject.scoring.report.predictions, item)]
        return [self._other("", self.subject.scoring.report.truth, item), own]

    def _other(self, rows: Rows, dataset: str, item: Item) -> Side:
        scope = self.of(rows)
        sample = scope.library.find(dataset, item.sample)
        matches = np.zeros(0, bool) if sample is None else scope.matching(Query()).flags(sample)
        return Side(dataset, sample, matches, is_own=False)

    def _new_scope(self, selection: Selection, engine: Engine, keep_empty: bool) -> Scope:
        return Scope(selection, *self._version(engine), keep_empty=keep_empty)


def pictured(sides: list[Side]) -> FoundSample:
    """The sample whose images are shown. It is the truth's, since predictions often have none."""
    return next(side.sample for side in sides if side.sample)


def _open_version(engine: Engine) -> tuple[Library, LockedEngine]:
    return Library(engine.snapshot), LockedEngine(engine.snapshot)
