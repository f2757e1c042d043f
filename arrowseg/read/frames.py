"""A selection's frames as a sequence."""

import operator
from bisect import bisect_right
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import accumulate
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.errors import UsageError, check_names
from arrowseg.diagnostics.notices import Notice
from arrowseg.io.images.windows import ImageCache
from arrowseg.masks.chips import Chipping
from arrowseg.model.class_ids import to_class_ids
from arrowseg.read.chips import ChipAddress, ChipCutter
from arrowseg.read.frame import Frame, decoded_ahead
from arrowseg.read.frame_index import DatasetFacts, DatasetReader, PartIndex
from arrowseg.read.order import Order, order_frames
from arrowseg.storage.selections import PartSelection
from arrowseg.storage.snapshot import Snapshot

_PARTS_KEPT = 512

Transform = Callable[[Frame], Any]


class _Parts:
    """Builds the index of a part when it is first needed. The indexes are not pickled."""

    def __init__(
        self, selections: Sequence[PartSelection], facts: dict[str, DatasetFacts], cutter: ChipCutter | None
    ) -> None:
        self.selections = selections
        self.cutter = cutter
        self._facts = facts
        self._readers: dict[str, DatasetReader] = {}
        self._images = ImageCache()
        self.index = lru_cache(maxsize=_PARTS_KEPT)(self._build)
        self._chip_starts = lru_cache(maxsize=_PARTS_KEPT)(
            lambda number: np.append(0, self.counts(number).cumsum())
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return _Parts, (self.selections, self._facts, self.cutter)

    def counts(self, number: int) -> NDArray[np.int64]:
        """How many items each frame of a part gives."""
        frames = self.index(number).frames
        return (
            self.cutter.chipping.counts(*frames[:, -2:].T) if self.cutter else np.ones(len(frames), np.int64)
        )

    def chip_address(self, number: int, position: int) -> ChipAddress:
        starts = self._chip_starts(number)
        place = int(starts.searchsorted(position, "right")) - 1
        return ChipAddress(self.index(number), place, position - int(starts[place]))

    def _build(self, number: int) -> PartIndex:
        selected = self.selections[number]
        if selected.dataset not in self._readers:
            self._readers[selected.dataset] = DatasetReader(
                selected.home, self._facts[selected.dataset], images=self._images
            )
        return PartIndex(selected, self._readers[selected.dataset])


class Frames(Sequence[Any]):
    """Frames or their chips in the selection's order, from one version of the store.

    It is a map-style dataset as it stands: it pickles small, and works after a fork or a spawn.
    `warnings` counts the samples that were left out, and `unlabelled_count` those that nobody labelled.
    """

    def __init__(
        self,
        parts: _Parts,
        starts: list[int],
        positions: range | NDArray[np.int64],
        warnings: tuple[Notice, ...],
        transform: Transform | None,
    ) -> None:
        self._parts = parts
        self._transform = transform
        self._starts = starts
        self._positions = positions
        self.warnings = warnings
        self.unlabelled_count = sum(
            notice.count for notice in warnings if notice.code == str(Code.UNLABELLED)
        )

    def __repr__(self) -> str:
        left_out = f", leaving out {self.unlabelled_count:,} unlabelled" if self.unlabelled_count else ""
        return f"<Frames: {len(self):,}{left_out}>"

    def __len__(self) -> int:
        return len(self._positions)

    @overload
    def __getitem__(self, key: int) -> Any: ...
    @overload
    def __getitem__(self, key: slice) -> "Frames": ...
    def __getitem__(self, key: int | slice) -> Any:
        if isinstance(key, slice):
            return Frames(self._parts, self._starts, self._positions[key], self.warnings, self._transform)
        if not -len(self._positions) <= operator.index(key) < len(self._positions):
            raise IndexError(f"There is no frame {key}: there are {len(self):,}.")
        frame = self._frame(self._positions[key])
        return frame if self._transform is None else self._transform(frame)

    def __iter__(self) -> Iterator[Any]:
        """The frames in order, with their masks decoded ahead on other cores, or for chips their images."""
        if cutter := self._parts.cutter:
            frames = cutter.chips(self._parts.chip_address(*self._in_part(own)) for own in self._positions)
        else:
            frames = map(self._frame, self._positions)
            # A transform mostly crops, and a patch reads only the masks that it meets.
            frames = decoded_ahead(frames) if self._transform is None else frames
        return frames if self._transform is None else map(self._transform, frames)

    def _frame(self, position: int | np.int64) -> Frame:
        number, position = self._in_part(position)
        if cutter := self._parts.cutter:
            return cutter.chip(self._parts.chip_address(number, position))
        index = self._parts.index(number)
        return Frame(index, *index.frames[position].tolist())

    def _in_part(self, position: int | np.int64) -> tuple[int, int]:
        """The number of an item's part, and its position there."""
        number = bisect_right(self._starts, position) - 1
        return number, int(position) - self._starts[number]


def frames_of(
    snapshot: Snapshot,
    selections: Sequence[PartSelection],
    order: Order | None,
    *,
    labels: Collection[str] | None,
    warnings: tuple[Notice, ...],
    classes: object,
    transform: Transform | None,
    chipping: Chipping | None = None,
) -> Frames:
    """`labels` are those that the selection allows, or None for all."""
    if transform is not None and not callable(transform):
        raise UsageError(f"transform is {transform!r}. Give a function that takes a Frame.")
    ids = None if classes is None else to_class_ids(classes)
    if ids:
        check_names("label", ids, snapshot.class_names())
    facts = {
        name: DatasetFacts.of(snapshot.home, snapshot.manifest.dataset(name), snapshot.dataset(name), ids)
        for name in dict.fromkeys(selected.dataset for selected in selections)
    }
    if ids is None and len(facts) > 1 and (clash := _clash(facts.values(), labels)):
        facts = {name: replace(own, clash=clash) for name, own in facts.items()}
    parts = _Parts(selections, facts, ChipCutter(chipping) if chipping else None)
    starts = [0, *accumulate(int(parts.counts(number).sum()) for number in range(len(selections)))]
    return Frames(
        parts, starts, range(starts[-1]) if order is None else _ordered(parts, order), warnings, transform
    )


def _ordered(parts: _Parts, order: Order) -> NDArray[np.int64]:
    """The items' positions. A frame's chips stay together."""
    frames = order_frames(parts.selections, order).positions
    if parts.cutter is None or not len(frames):
        return frames
    counts = np.concatenate(list(map(parts.counts, range(len(parts.selections)))))
    moves = counts.cumsum()[frames] - counts[frames].cumsum()
    return np.asarray(np.arange(counts.sum()) + np.repeat(moves, counts[frames]))


def _clash(datasets: Iterable[DatasetFacts], allowed: Collection[str] | None) -> str | None:
    """How the datasets' ids disagree, if they do. Only a use of the ids is then an error."""
    ids: dict[str, tuple[int | None, str]] = {}
    names: dict[int | None, tuple[str | None, str]] = {}
    for facts in datasets:
        dataset, like_no_mask = facts.dataset, facts.dataset.like_no_mask()
        classes: dict[int | None, str | None] = {
            label.label_id: label.label
            for label in dataset.labels
            if label.label not in like_no_mask and (allowed is None or label.label in allowed)
        }
        # A label with no rows may have the fill as its id.
        for id_, name in (classes | {facts.fill: None}).items():
            place = f"{'no class' if name is None else repr(name)} is {id_} in {dataset.name!r}"
            other_name, other = names.setdefault(id_, (name, place))
            other_id = id_
            if name is not None and other_name == name:
                other_id, other = ids.setdefault(name, (id_, place))
            if (other_name, other_id) != (name, id_):
                return (
                    f"These frames mix label ids: {other}, and {place}. "
                    "Give frames() classes= for one set of ids, or select one dataset."
                )
    return None
