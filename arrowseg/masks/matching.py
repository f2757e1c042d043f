"""Matching predictions to truths in the kernel, and curves of precision.

Predictions are numbered in the order of their turns. Candidates are pairs of a prediction and a truth, sorted
by prediction. A lane is one of up to 64 matchings that run side by side, each on one bit of a word.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from arrowseg.masks import _kernel

_Numbers = NDArray[np.int64]
Lanes = NDArray[np.uint64]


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
