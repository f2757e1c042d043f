"""Joining samples into groups. No list of all pairs is kept, since a thousand copies have half a million."""

from enum import IntEnum

import numpy as np
from numpy.typing import ArrayLike

from arrowseg.leaks.samples import Numbers
from arrowseg.model.disjoint_sets import DisjointSets
from arrowseg.storage.selections import Flags

NOBODY = -1


class Reason(IntEnum):
    PHOTO = 0
    PLACE = 1
    # The sample is itself in rival splits.
    SAMPLE = 2


class Links:
    """`wanted` says for any two kinds whether a link between such samples matters."""

    def __init__(self, kinds: Numbers, wanted: Flags) -> None:
        self.kinds = kinds
        self.wanted = wanted
        self.sets = DisjointSets(len(kinds))
        # The first link of each sample.
        fields = [(name, np.int32) for name in ("other", "reason", "frame", "other_frame")]
        self.first = np.full(len(kinds), NOBODY, fields)

    def can_link(self) -> Flags:
        """The samples that are worth a look."""
        is_present = np.bincount(self.kinds, minlength=len(self.wanted)) > 0
        return np.asarray((self.wanted @ is_present)[self.kinds])

    def would_join(self, a: Numbers, b: Numbers) -> Flags:
        return np.asarray(
            self.wanted[self.kinds[a], self.kinds[b]] & (self.sets.find(a) != self.sets.find(b))
        )

    def add(
        self, reason: Reason, a: Numbers, b: Numbers, frames_a: ArrayLike = 0, frames_b: ArrayLike = 0
    ) -> None:
        self.sets.join(a, b)
        for own, other, frames in ((a, b, (frames_a, frames_b)), (b, a, (frames_b, frames_a))):
            rows = np.unique(own, return_index=True)[1]
            rows = rows[self.first["other"][own[rows]] == NOBODY]
            for name, values in zip(self.first.dtype.names or (), (other, reason, *frames), strict=True):
                self.first[name][own[rows]] = np.broadcast_to(values, own.shape)[rows]
