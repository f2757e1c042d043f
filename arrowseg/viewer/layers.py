"""The sample behind a tile, with its rows to draw. In a comparison there are two: truth, then predictions."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from arrowseg.paint.style import Color
from arrowseg.query.head import Head
from arrowseg.read.frame_index import NO_ROWS
from arrowseg.selection import Selection, given_filter, head_of
from arrowseg.viewer.filtering import Filtering
from arrowseg.viewer.lists import Lists
from arrowseg.viewer.messages import GridItem, Query, RowSet
from arrowseg.viewer.sample_index import FoundSample, SampleIndex
from arrowseg.viewer.sql_process import SqlProcess
from arrowseg.viewer.viewed import Comparison, Plain


class Layer(NamedTuple):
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


class Filterings:
    """The filtering of each set of rows. It stays at one version, so no list shifts under a reviewer."""

    def __init__(self, viewed: Plain | Comparison, process: SqlProcess, earlier: Lists | None = None) -> None:
        self.viewed = viewed
        self.lists = Lists(viewed, earlier)
        self.selection = cache(self._selection)
        self.of = cache(self._new_filtering)
        self._process = process
        heads = {head_of(self.selection(rows)) for rows in ("", "predictions")}
        self._pinned = {head: Head(head.snapshot, head.open_viewer) for head in heads}
        self._indexes = {head: SampleIndex(pinned.snapshot) for head, pinned in self._pinned.items()}

    @property
    def is_behind(self) -> bool:
        return any(head.snapshot is not pinned.snapshot for head, pinned in self._pinned.items())

    @property
    def colors(self) -> dict[str, Color]:
        return self.of("predictions").index.colors | self.of("").index.colors

    def sides(self, query: Query, item: GridItem) -> list[Layer]:
        filtering = self.of(query.rows)
        sample = filtering.index.get(item.dataset, item.sample)
        own = Layer(item.dataset, sample, filtering.matching(query).flags(sample), is_own=True)
        if not isinstance(self.viewed, Comparison):
            return [own]
        if self.viewed.is_truth(item.dataset, query.rows):
            return [own, self._other("predictions", self.viewed.scoring.report.predictions, item)]
        return [self._other("", self.viewed.scoring.report.truth, item), own]

    def surroundings(self, query: Query, item: GridItem) -> Query:
        """What an open sample shows. A mistake, or an entry of a list, makes sense only beside the rest."""
        if query.rows in ("", "predictions"):
            return query
        is_predicted = isinstance(self.viewed, Comparison) and not self.viewed.is_truth(
            item.dataset, query.rows
        )
        return Query("predictions" if is_predicted else "")

    def _selection(self, rows: RowSet) -> Selection:
        listed = self.lists.find(rows)
        return listed.selection if listed else self.viewed.selection(rows)

    def _other(self, rows: RowSet, dataset: str, item: GridItem) -> Layer:
        filtering = self.of(rows)
        sample = filtering.index.find(dataset, item.sample)
        matches = np.zeros(0, bool) if sample is None else filtering.matching(Query()).flags(sample)
        return Layer(dataset, sample, matches, is_own=False)

    def _new_filtering(self, rows: RowSet) -> Filtering:
        head = head_of(selection := self.selection(rows))
        # A sample with no truth may still have false positives to show.
        keep_empty = isinstance(self.viewed, Comparison) and rows == ""
        pinned = Selection(self._pinned[head], given_filter(selection))
        return Filtering(pinned, self._indexes[head], self._process, keep_empty=keep_empty)


def pictured(sides: list[Layer]) -> FoundSample:
    """The sample whose images are shown. It is the truth's, since predictions often have none."""
    return next(side.sample for side in sides if side.sample)
