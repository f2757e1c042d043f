"""All the samples of some datasets, numbered in stored order, and the splits that each is in."""

from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from arrowseg.model.tables import SAMPLES
from arrowseg.storage.selections import Flags, PartSelection
from arrowseg.storage.snapshot import Snapshot

Numbers = NDArray[np.int64]


class Membership(NamedTuple):
    """What many samples have in common."""

    dataset: str
    splits: frozenset[str]


class Samples:
    def __init__(self, snapshot: Snapshot, datasets: Collection[str]) -> None:
        self.snapshot = snapshot
        self.parts = [
            PartSelection.everything(snapshot.home, entry.name, part)
            for entry in snapshot.manifest.datasets
            if entry.name in datasets
            for part in entry.parts
        ]
        # The number of each part's first sample, and at the end the count of all.
        self.starts: Numbers = np.cumsum([0, *(part.samples.size for part in self.parts)])
        known: dict[Membership, int] = {}
        kinds = [np.zeros(0, np.int64)]
        for part in self.parts:
            own, memberships = _memberships(part)
            kinds.append(np.array([known.setdefault(one, len(known)) for one in memberships])[own])
        # A sample's kind is its place in `memberships`.
        self.kinds: Numbers = np.concatenate(kinds)
        self.memberships = list(known)

    def __len__(self) -> int:
        return len(self.kinds)

    def spans(self) -> Iterator[tuple[PartSelection, slice]]:
        for part, start, stop in zip(self.parts, self.starts, self.starts[1:], strict=False):
            yield part, slice(start, stop)

    def columns(self, names: Sequence[str]) -> pa.Table:
        none = SAMPLES.empty_table().select(names)
        return pa.concat_tables([none, *(part.columns("samples", names) for part in self.parts)])

    @cached_property
    def ids(self) -> pa.Table:
        return self.columns(["dataset", "video_id"])

    def name(self, number: int) -> str:
        return "/".join(column[number].as_py() for column in self.ids.columns)

    def chosen(self, selections: Sequence[PartSelection], *, by_rows: bool) -> Flags:
        flags = np.zeros(len(self), bool)
        spans = {(part.dataset, part.part): span for part, span in self.spans()}
        for own in selections:
            flags[spans[own.dataset, own.part]] = own.samples_with_rows() if by_rows else own.samples.flags()
        return flags


def _memberships(part: PartSelection) -> tuple[Numbers, list[Membership]]:
    """Those that the part has, and which of them is each sample's."""
    owners, splits = part.owners("splits"), part.columns("splits", ["split"])[0]
    names = splits.unique()
    codes = pc.index_in(splits, names).to_numpy()
    ranks = np.arange(len(owners)) - owners.searchsorted(owners)
    kinds = np.zeros(part.samples.size, np.int64)
    sets: list[frozenset[str]] = [frozenset()]
    for rank in range(ranks.max(initial=-1) + 1):
        rows = np.flatnonzero(ranks == rank)
        grown, places = np.unique(kinds[owners[rows]] * len(names) + codes[rows], return_inverse=True)
        kinds[owners[rows]] = len(sets) + places
        sets += [sets[key // len(names)] | {names[key % len(names)].as_py()} for key in grown.tolist()]
    used, kinds = np.unique(kinds, return_inverse=True)
    return kinds, [Membership(part.dataset, sets[kind]) for kind in used]
