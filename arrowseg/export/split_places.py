"""Where each shard's frames lie in their splits, for a writer whose files hold a set number of frames."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from arrowseg.export.chips import ChipPlan
from arrowseg.read.frame_rows import frames_of_each_sample
from arrowseg.storage.selections import PartSelection

Places = dict[str | None, range]


class _Members(NamedTuple):
    """A split's selected samples in one part."""

    rows: NDArray[np.intp]
    # How many of the split's frames come before each of them, and then after the last.
    before: NDArray[np.int64]

    def places(self, span: slice) -> range:
        return range(*self.before[self.rows.searchsorted([span.start, span.stop])].tolist())

    def file_ends(self, size: int) -> NDArray[np.intp]:
        """The rows that follow those samples in which a file ends."""
        return self.rows[np.diff(self.before // size) > 0] + 1


class SplitPlaces:
    """Takes the parts of one dataset in stored order. With no `shard_size`, nothing is counted."""

    def __init__(self, shard_size: int | None, chips: ChipPlan | None) -> None:
        self._chips = chips
        self._size = shard_size or 0
        self._counted = Counter[str | None]()

    def cut(self, selected: PartSelection, spans: Sequence[slice]) -> Iterator[tuple[PartSelection, Places]]:
        """The part's shards. Their ends move to those of files, so that few frames have to be spooled."""
        if not self._size:
            yield from ((piece, {}) for _, piece in selected.cut(spans))
            return
        splits = self._members(selected)
        stops = {self._moved_stop(span, splits) for span in spans[:-1]}
        edges = sorted({0, *stops, selected.samples.size})
        for span, piece in selected.cut([slice(*pair) for pair in pairwise(edges)]):
            yield piece, {split: places for split, own in splits.items() if (places := own.places(span))}

    def _moved_stop(self, span: slice, splits: dict[str | None, _Members]) -> int:
        largest = max(splits.values(), key=lambda own: len(own.places(span)))
        ends = largest.file_ends(self._size)
        # A shard that is much smaller than a file stays so, or too few workers would have work.
        if not len(ends) or 2 * len(largest.places(span)) < self._size:
            return int(span.stop)
        return int(ends[np.abs(ends - span.stop).argmin()])

    def _members(self, selected: PartSelection) -> dict[str | None, _Members]:
        frames = self._chips.counts(selected) if self._chips else frames_of_each_sample(selected)
        owners = selected.owners("splits")
        names = selected.columns("splits", ["split"])[0].combine_chunks().dictionary_encode()
        codes = names.indices.to_numpy()
        rows: dict[str | None, NDArray[np.intp]] = {
            name: owners[codes == code].astype(np.intp)
            for code, name in enumerate(names.dictionary.to_pylist())
        }
        rows[None] = np.setdiff1d(np.arange(len(frames)), owners)
        splits = {}
        for split, own in rows.items():
            splits[split] = _Members(own, np.cumsum(np.append(self._counted[split], frames[own])))
            self._counted[split] = int(splits[split].before[-1])
        return splits
