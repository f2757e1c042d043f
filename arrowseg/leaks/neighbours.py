"""Each signature's nearest few, from a forest of random projections.

A tree halves the signatures until few are left, and only those are compared. It halves a crowd of near-alike
photos as well as any other, where the buckets of a hash would overflow.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from arrowseg.leaks.likeness import may_be_copies
from arrowseg.leaks.samples import Numbers
from arrowseg.storage.selections import Flags

_TREES, _LEAF, _NEAREST = 8, 96, 4
# A neighbour's key is its squared distance, shifted by this, plus its number.
_NUMBER_BITS = 32
_NONE = np.iinfo(np.int64).max
_ROWS_AT_ONCE = 1 << 16


def near_pairs(signatures: NDArray[Any], among: Numbers, is_asked: Flags, families: Numbers) -> Numbers:
    """Rows of two numbers, the lower first: each that `is_asked` with its nearest of other families.

    Signatures must be in the order of their digests. That is as good as random, and the same everywhere.
    """
    best = np.full((len(signatures), _NEAREST), _NONE)
    for tree in range(_TREES if len(among) > _LEAF else 1):
        for leaf in _leaves(signatures["pattern"], among, tree):
            if is_asked[leaf].any():
                _offer(best, leaf, signatures[leaf], families[leaf])
    own, place = np.nonzero((best != _NONE) & is_asked[:, None])
    pairs = np.column_stack([own, best[own, place] & (1 << _NUMBER_BITS) - 1])
    return np.unique(np.sort(pairs, axis=1), axis=0)


def _leaves(patterns: NDArray[np.int16], members: Numbers, tree: int) -> Iterator[Numbers]:
    if len(members) <= _LEAF:
        yield members
        return
    one, other = patterns[members[2 * tree : 2 * tree + 2]].astype(np.float32)
    pieces = np.split(members, range(_ROWS_AT_ONCE, len(members), _ROWS_AT_ONCE))
    along = np.concatenate([np.einsum("ai,i->a", patterns[own], one - other) for own in pieces])
    # Each tree cuts at another share, or else all would part two crowds of equal size.
    cut = len(members) * (3 * _TREES + 2 * tree) // (8 * _TREES)
    for half in np.split(members[np.argsort(along, kind="stable")], [cut]):
        yield from _leaves(patterns, np.sort(half), tree)


def _offer(best: Numbers, leaf: Numbers, signatures: NDArray[Any], families: Numbers) -> None:
    patterns = signatures["pattern"].astype(np.float32)
    # BLAS would start threads, which cost more than so small a product.
    products = np.einsum("ai,bi->ab", patterns, patterns)
    distances = np.add.outer(products.diagonal(), products.diagonal()) - 2 * products
    is_candidate = may_be_copies(signatures, distances) & np.not_equal.outer(families, families)
    if len(rows := np.flatnonzero(is_candidate.any(axis=1))):
        keys = np.where(is_candidate[rows], distances[rows].astype(np.int64) << _NUMBER_BITS | leaf, _NONE)
        keys = np.sort(np.hstack([best[leaf[rows]], keys]), axis=1)[:, : 2 * _NEAREST]
        keys[:, 1:][keys[:, 1:] == keys[:, :-1]] = _NONE
        best[leaf[rows]] = np.sort(keys, axis=1)[:, :_NEAREST]
