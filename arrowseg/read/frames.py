"""A selection's frames as a sequence."""

import operator
from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import accumulate
from numbers import Integral
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

from arrowseg.diagnostics.errors import UsageError, check_names
from arrowseg.diagnostics.notices import warn
from arrowseg.model.records import Dataset, Label
from arrowseg.read.frame import Frame, decoded_ahead
from arrowseg.read.frame_index import DatasetFacts, DatasetReader, PartIndex
from arrowseg.read.order import Order, order_frames
from arrowseg.storage.selections import PartSelection
from arrowseg.storage.snapshot import Snapshot

_PARTS_KEPT = 512

Transform = Callable[[Frame], Any]


class _Parts:
    """Builds the index of a part when it is first needed. The indexes are not pickled."""

    def __init__(self, selections: Sequence[PartSelection], facts: dict[str, DatasetFacts]) -> None:
        self.selections = selections
        self._facts = facts
        self._readers: dict[str, DatasetReader] = {}
        self.index = lru_cache(maxsize=_PARTS_KEPT)(self._build)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Parts, (self.selections, self._facts)

    def _build(self, number: int) -> PartIndex:
        selected = self.selections[number]
        if selected.dataset not in self._readers:
            self._readers[selected.dataset] = DatasetReader(selected.backend, self._facts[selected.dataset])
        return PartIndex(selected, self._readers[selected.dataset])


class Frames(Sequence[Any]):
    """Frames in the selection's order, from one version of the store.

    It is a map-style dataset as it stands: it pickles small, and works after a fork or a spawn.
    `unlabelled_count` is how many samples were left out because nobody labelled them.
    """

    def __init__(
        self,
        parts: _Parts,
        starts: list[int],
        positions: range | NDArray[np.int64],
        unlabelled_count: int,
        transform: Transform | None,
    ) -> None:
        self._parts = parts
        self._transform = transform
        self._starts = starts
        self._positions = positions
        self.unlabelled_count = unlabelled_count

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
            return Frames(
                self._parts, self._starts, self._positions[key], self.unlabelled_count, self._transform
            )
        if not -len(self._positions) <= operator.index(key) < len(self._positions):
            raise IndexError(f"There is no frame {key}: there are {len(self):,}.")
        frame = self._frame(self._positions[key])
        return frame if self._transform is None else self._transform(frame)

    def __iter__(self) -> Iterator[Any]:
        """The frames in order, with their masks decoded ahead on other cores."""
        frames = map(self._frame, self._positions)
        # A transform mostly crops, and a patch reads only the masks that it meets.
        return decoded_ahead(frames) if self._transform is None else map(self._transform, frames)

    def _frame(self, position: int | np.int64) -> Frame:
        number = bisect_right(self._starts, position) - 1
        index = self._parts.index(number)
        return Frame(index, *index.frames[position - self._starts[number]].tolist())


def frames_of(
    snapshot: Snapshot,
    selections: Sequence[PartSelection],
    order: Order | None,
    *,
    unlabelled_count: int,
    classes: object,
    transform: Transform | None,
) -> Frames:
    if transform is not None and not callable(transform):
        raise UsageError(f"transform is {transform!r}. Give a function that takes a Frame.")
    ids = None if classes is None else _class_ids(snapshot, classes)
    facts = {
        name: DatasetFacts.of(snapshot.backend, snapshot.manifest.dataset(name), snapshot.dataset(name), ids)
        for name in dict.fromkeys(selected.dataset for selected in selections)
    }
    if ids is None:
        _warn_of_disagreeing_ids([fact.dataset for fact in facts.values()])
    parts = _Parts(selections, facts)
    starts = [0, *accumulate(len(parts.index(number).frames) for number in range(len(selections)))]
    positions = range(starts[-1]) if order is None else order_frames(selections, order).positions
    return Frames(parts, starts, positions, unlabelled_count, transform)


def _class_ids(snapshot: Snapshot, classes: Any) -> dict[str, int]:
    ids = (
        {name: number for number, name in enumerate(classes)}
        if isinstance(classes, list | tuple)
        else classes
    )
    if not isinstance(ids, Mapping) or not all(
        isinstance(id_, Integral) and 0 <= int(id_) < 2**63 for id_ in ids.values()
    ):
        raise UsageError(
            f"classes is {classes!r}. Give a dict from labels to ids from 0, or a list of labels."
        )
    known = {
        label.label for entry in snapshot.manifest.datasets for label in snapshot.dataset(entry.name).labels
    }
    check_names("label", ids, known)
    return {name: int(id_) for name, id_ in ids.items()}


def _warn_of_disagreeing_ids(datasets: Sequence[Dataset]) -> None:
    first_use: dict[object, tuple[str, Label]] = {}
    for dataset in datasets:
        for label in dataset.labels:
            for key in (label.label, label.label_id):
                other_dataset, other = first_use.setdefault(key, (dataset.name, label))
                if (other.label, other.label_id) != (label.label, label.label_id):
                    warn(
                        f"These frames mix label ids: {other.label!r} is {other.label_id} in "
                        f"{other_dataset!r}, and {label.label!r} is {label.label_id} in {dataset.name!r}. "
                        "Give classes= for one set of ids, or select one dataset."
                    )
                    return
