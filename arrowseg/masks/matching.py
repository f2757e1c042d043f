"""What the kernel does for scoring: which shapes meet, matching, and curves of precision.

Predictions are numbered in the order of their turns. Candidates are pairs of a prediction and a truth, sorted
by prediction. A lane is one of up to 64 matchings that run side by side, each on one bit of a word.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from arrowseg.diagnostics import limits
from arrowseg.masks import _kernel, zstd
from arrowseg.masks.codecs import Blobs, layout
from arrowseg.masks.runs import Runs

_Numbers = NDArray[np.int64]
Lanes = NDArray[np.uint64]


_PAIRS_IN_A_BLOCK = 1 << 18
# The kernel holds four times this many expanded. So pairs go tile by tile, or a crowd's blobs would be
# expanded again for each.
_BLOBS_IN_A_TILE = 64


def meeting_extents(first: NDArray[np.float64], second: NDArray[np.float64]) -> Iterator[_Numbers]:
    """The pairs that overlap, as (pairs, 2) in one block or more. A block has all those of some of `first`.

    Each side is (N, 6): where a box starts on three axes, and where it ends. Neighbours in `second` should
    lie near each other.
    """
    start, others = 0, _words(second, np.float64)
    while True:
        found = _kernel.meeting_boxes(_words(first[start:], np.float64), others, _PAIRS_IN_A_BLOCK)
        pairs = np.frombuffer(found, np.int64).reshape(-1, 2)
        pairs[:, 0] += start
        yield pairs
        if len(pairs) < _PAIRS_IN_A_BLOCK:
            return
        start = int(pairs[-1, 0]) + 1


def shared_pixels(blobs: Blobs, first: _Numbers, second: _Numbers) -> _Numbers:
    """How many pixels each pair of the blobs shares."""
    pairs, shared = np.column_stack([first, second]), np.empty(len(first), np.int64)
    order = np.lexsort((pairs // _BLOBS_IN_A_TILE).T)
    words = _words(pairs[order], np.int64)
    shared[order] = np.frombuffer(
        _kernel.blob_overlaps(layout(blobs), words, limits.max_pixels(), zstd.decompress), np.int64
    )
    return shared


def compare_stacks(runs: Runs, counts: _Numbers) -> tuple[_Numbers, _Numbers]:
    """Each two `counts` are the masks in two stacks on one frame. In a stack, earlier masks hide later ones.

    Returns how many pixels of each mask show, and (N, 3): a mask of each stack, and pixels where both show.
    A pair may be listed more than once.
    """
    shown, shares = _kernel.compare_stacks(runs.batch, _words(counts, np.int64))
    return np.frombuffer(shown, np.int64), np.frombuffer(shares, np.int64).reshape(-1, 3)


class Candidates(NamedTuple):
    predictions: _Numbers
    truths: _Numbers
    prediction_count: int

    def as_bytes(self) -> tuple[bytes, bytes]:
        starts = np.searchsorted(self.predictions, np.arange(self.prediction_count + 1))
        return _words(starts, np.int64), _words(self.truths, np.int64)


class Verdicts(NamedTuple):
    """For each prediction: the lanes in which it took a truth, those in which that was an ignored one, and
    the candidate that it took in lane 0, or -1."""

    matched: Lanes
    on_ignored: Lanes
    pairs: _Numbers


def match_greedily(
    candidates: Candidates,
    ious: ArrayLike,
    ignored: Lanes,
    is_crowd: NDArray[np.bool_],
    thresholds: ArrayLike,
) -> Verdicts:
    """COCO's rule. `ignored` has the lanes in which each truth does not count."""
    truths = _words(np.column_stack([ignored, is_crowd.astype(np.uint64)]), np.uint64)
    found = _kernel.greedy_matches(
        *candidates.as_bytes(), _words(ious, np.float64), truths, _words(thresholds, np.float64)
    )
    matched, on_ignored, pairs = np.frombuffer(found, np.uint64).reshape(-1, 3).T
    return Verdicts(matched, on_ignored, pairs.astype(np.int64))


def match_most(candidates: Candidates, truth_count: int) -> _Numbers:
    """Each prediction's truth, or -1, in a matching that is the largest for any number of first turns."""
    return np.frombuffer(_kernel.most_matches(*candidates.as_bytes(), truth_count), np.int64)


def precision_curves(
    hits: Lanes, misses: Lanes, truths: ArrayLike, recalls: NDArray[np.float64]
) -> NDArray[np.float64]:
    """(lanes, recalls), for predictions in order of falling score. `truths` counts those of each lane."""
    arrays = (
        _words(hits, np.uint64),
        _words(misses, np.uint64),
        _words(truths, np.int64),
        _words(recalls, np.float64),
    )
    return np.frombuffer(_kernel.precision_curves(*arrays), np.float64).reshape(-1, len(recalls))


def _words(values: ArrayLike, dtype: Any) -> bytes:
    return np.asarray(values, dtype).tobytes()
