"""Which splits must share nothing. Those are any two, unless one contains the other or both have one use."""

import re
from collections import Counter
from functools import lru_cache
from itertools import product

import numpy as np

from arrowseg.leaks.samples import Samples
from arrowseg.storage.selections import Flags

_USES = re.compile(r"(?<![a-z])(?:mini)?((?:train|val|test)+)(?:ing|id|idation|aug|set)?(?![a-z])")


class SplitRelations:
    """They are judged by whole datasets, whatever is selected."""

    def __init__(self, samples: Samples) -> None:
        self._memberships = samples.memberships
        # By dataset and two splits, how many samples are in both.
        self._shared: Counter[tuple[str, str, str]] = Counter()
        for (dataset, splits), count in zip(samples.memberships, np.bincount(samples.kinds), strict=True):
            self._shared.update({(dataset, a, b): int(count) for a, b in product(splits, repeat=2)})

    def size(self, dataset: str, split: str) -> int:
        return self._shared[dataset, split, split]

    def contains(self, dataset: str, outer: str, inner: str) -> bool:
        """The names overrule the counts twice.

        A `val` that lies wholly in `train` is the worst of leaks. And `trainval` does not become the rival of
        `train` because a few samples were added to that alone.
        """
        shared, size = self._shared[dataset, outer, inner], self.size(dataset, inner)
        if not shared:
            return False
        wider, narrower = uses(outer), uses(inner)
        if wider and narrower and wider.isdisjoint(narrower) and "train" in wider | narrower:
            return False
        return shared == size or (bool(narrower) and narrower < wider and 2 * shared >= size)

    def are_rivals(self, first: tuple[str, str], second: tuple[str, str]) -> bool:
        """Each is a dataset and a split. Splits of one name in several datasets are one split.

        Two that are named for one use, as `train_lowres` and `train_highres` are, may share what they like.
        """
        (_, a), (_, b) = first, second
        if a == b or (len(uses(a)) == 1 and uses(a) == uses(b)):
            return False
        return not any(
            self.contains(dataset, a, b) or self.contains(dataset, b, a) for dataset in (first[0], second[0])
        )

    def rival_kinds(self) -> Flags:
        """For any two kinds of samples, whether a split of one is the rival of a split of the other."""
        splits = sorted({(dataset, split) for dataset, own in self._memberships for split in own})
        is_in = np.zeros((len(self._memberships), len(splits)), bool)
        for kind, (dataset, own) in enumerate(self._memberships):
            is_in[kind] = [name == dataset and split in own for name, split in splits]
        rivals = np.array([self.are_rivals(*pair) for pair in product(splits, repeat=2)], bool)
        return np.asarray(is_in @ rivals.reshape(len(splits), len(splits)) @ is_in.T)


@lru_cache(maxsize=4096)
def uses(split: str) -> frozenset[str]:
    """What its name says that it is for: any of "train", "val" and "test"."""
    words = " ".join(_USES.findall(split.lower()))
    return frozenset(use for use in ("train", "val", "test") if use in words)
