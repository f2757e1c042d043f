"""Joining numbered things into sets, many pairs at a time."""

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[np.int64]


class DisjointSets:
    """Union-find on arrays. A set is known by its lowest number."""

    def __init__(self, count: int) -> None:
        self._parents = np.arange(count)

    def find(self, items: Numbers) -> Numbers:
        roots = self._parents[items]
        while ((above := self._parents[roots]) != roots).any():
            roots = above
        self._parents[items] = roots
        return roots

    def roots(self) -> Numbers:
        return self.find(np.arange(len(self._parents)))

    def join(self, first: Numbers, second: Numbers) -> None:
        while len(first):
            first, second = self.find(first), self.find(second)
            apart = first != second
            first, second = np.minimum(first, second)[apart], np.maximum(first, second)[apart]
            np.minimum.at(self._parents, second, first)
            # One step may hook up a long chain, which each of these halves.
            while ((above := self._parents[self._parents[second]]) != self._parents[second]).any():
                self._parents[second] = above
