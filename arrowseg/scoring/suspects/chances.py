"""The chance that each disagreement is the truth's fault, and not the model's.

The model cannot know where the truth is wrong, so there it behaves as it does where they agree. Its own
errors are less confident than that, or gather in some classes, sizes and frames. So each chance is the share
of the disagreements like it that a small, even rate of faults would explain. All is learned from the clues.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from arrowseg.scoring.interface import Flags, Floats, Numbers
from arrowseg.scoring.matches import MATCH_IOU
from arrowseg.scoring.suspects.clues import Clues, Kind

# Faults of one kind for each sound object: the usual rate, the rates that are tried, and their log's spread.
_USUAL_RATE = 0.02
_RATES = np.geomspace(0.001, 0.3, 18)
_RATE_SPREAD = 1.0
# The model's errors for each hit fall with its sureness: their odds at the top, and how steeply they fall.
_TOP_ODDS = np.geomspace(1e-7, 1, 22)
_STEEPNESS = np.geomspace(1, 48, 16)
# However sure, a model errs this often.
_LEAST_ODDS = 0.002
_LEVELS = np.linspace(0, 1, 33)
# A few disagreements teach nothing. Plain confidence counts for as much as this many.
_FEW = 3
# A group holds this many more disagreements than its share before it is held against them.
_SLACK = 1.0
# An outline that fits this well is not worth a look.
_GOOD_FIT = 0.75
# What is assumed of fits until there are some: the usual one, their least spread as logits, and their weight.
_USUAL_FIT, _LEAST_SPREAD, _ASSUMED_FITS = 0.85, 0.45, 4
# A fit is odd from this many spreads under the usual.
_ODD = 2.2


def chances(clues: Clues, *, worst_hit: float) -> Floats:
    """For each clue. No outline is doubted that fits as well as `worst_hit`."""
    kinds, found = clues["kind"], np.zeros(len(clues))
    paired = np.flatnonzero(kinds == Kind.PAIRED)
    pairs = clues[paired]
    oddness = _oddness(pairs) * (pairs["fit"] < min(worst_hit, _GOOD_FIT))
    hits = pairs[(oddness < 0.5) & (pairs["fit"] >= MATCH_IOU)]
    for kind, rule in ((Kind.UNLABELLED, _missing), (Kind.DISPUTED, _wrong_label)):
        rows = np.flatnonzero((kinds == kind) & (clues["clearance"] > 0))
        found[rows] = rule(clues[rows], hits)
    rows = np.flatnonzero(oddness * pairs["clearance"] > 0.05)
    found[paired[rows]] = _bad_outline(pairs[rows], oddness[rows], hits)
    rows = np.flatnonzero((kinds == Kind.UNFOUND) | (kinds == Kind.TWIN))
    found[rows] = _spurious(clues[rows], pairs)
    return np.asarray(found * clues["clearance"])


def _missing(clues: Clues, hits: Clues) -> Floats:
    groups = [(clues["label"], hits["label"]), (_sizes(clues), _sizes(hits))]
    shares = [(own, _counts(theirs, own)) for own, theirs in groups]
    return _judged(clues, hits, clues["clearance"], shares)


def _wrong_label(clues: Clues, hits: Clues) -> Floats:
    guessed, given = (_counts(hits["label"], clues[name]) for name in ("label", "truth_label"))
    class_count = max(len(np.union1d(hits["label"], clues["truth_label"])), 2)
    confusions = (clues["label"].astype(np.int64) << 32) + clues["truth_label"]
    # Slips go to a like class, or to any. More than that is the model's habit.
    shares = [(confusions, np.minimum(guessed, given) + guessed / class_count), (clues["label"], guessed)]
    poor_fit = np.quantile(np.append(hits["fit"], MATCH_IOU), 0.1, method="lower")
    fitness = np.minimum(clues["fit"] / poor_fit, 1) ** 2
    return np.asarray(_judged(clues, hits, clues["clearance"] * fitness, shares) * fitness)


def _bad_outline(clues: Clues, oddness: Floats, hits: Clues) -> Floats:
    shares = [(clues["label"], _counts(hits["label"], clues["label"]))]
    return _judged(clues, hits, clues["clearance"] * oddness, shares) * oddness


def _spurious(clues: Clues, pairs: Clues) -> Floats:
    """With no prediction to judge, it is how surely the model finds other objects like it."""
    missed = np.zeros(len(clues))
    overall = (len(clues) - 1) / (len(clues) + len(pairs))
    for group in (lambda own: own["truth_label"], _sizes, lambda own: own["sample"]):
        keys = group(clues)
        others = _counts(keys, keys) - 1
        weight = 1 / max(overall, 0.1)
        missed = np.maximum(
            missed, (others + weight * overall) / (others + _counts(group(pairs), keys) + weight)
        )
    # Few models find an object twice, so a twin is a fault unless it is the rule in its class.
    twins = np.where(clues["kind"] == Kind.TWIN, clues["truth_label"], -1)
    twin_share = (_counts(twins, twins) - 1) / (_counts(twins, twins) + _counts(pairs["truth_label"], twins))
    odds = np.where(twins >= 0, twin_share**2, missed + _USUAL_RATE) + _LEAST_ODDS
    return np.asarray(_USUAL_RATE / (_USUAL_RATE + odds) * (len(pairs) > 0))


def _judged(clues: Clues, hits: Clues, weights: Floats, shares: list[tuple[NDArray[Any], Floats]]) -> Floats:
    """By the model's confidence, and by its habits.

    Each of `shares` gives every clue a group, and the number of hits that the group's faults go with.
    """
    sureness, of_hits, plain = _sureness(clues["confidence"], hits["confidence"])
    fairness = np.ones(len(clues))
    # A habit would pass for a high rate of faults, so the rate is fitted again without it.
    for _ in range(3):
        rate, found = _fit(sureness, weights * fairness, of_hits)
        fairness = np.ones(len(clues))
        for groups, exposure in shares:
            others = _counts(groups, groups, found * weights) - found * weights
            expected = rate * exposure
            allowed = expected + np.sqrt(expected) + _SLACK
            fairness = np.minimum(fairness, (allowed / np.maximum(others, allowed)) ** 2)
    trust = weights.sum() / (weights.sum() + _FEW)
    return np.asarray((trust * found + (1 - trust) * plain**3) * fairness)


def _sureness(confidences: Floats, of_hits: Floats) -> tuple[Floats, Floats, Floats]:
    """From 0 to 1, for the clues and for the hits; and the clues' confidences on that scale.

    Half of it is the rank among the hits, which tells 0.999 from 0.99 if the model does.
    """
    both = np.concatenate([confidences, of_hits]).astype(np.float64)
    low, high = both.min(initial=0), both.max(initial=0)
    plain = (both - low) / (max(high, 1 if high > 0.5 else high) - low or 1)
    ranks = (np.sort(of_hits).searchsorted(both, "right") + plain) / (len(of_hits) + 1)
    own, theirs = np.split((plain + ranks) / 2, [len(confidences)])
    return own, theirs, plain[: len(confidences)]


def _fit(sureness: Floats, weights: Floats, of_hits: Floats) -> tuple[float, Floats]:
    """The rate of faults, and their share of the disagreements at each sureness.

    Disagreements to a hit are `rate + top * exp(steepness * (1 - sureness))`. Every curve of a grid counts by
    how well it explains them.
    """
    steps = len(_LEVELS) - 1
    against, agreeing = (
        np.bincount(np.rint(values * steps).astype(np.int64), own, len(_LEVELS))
        for values, own in ((sureness, weights), (of_hits, None))
    )
    rates = _RATES[:, None, None, None]
    odds = rates + _LEAST_ODDS + _TOP_ODDS[:, None, None] * np.exp(_STEEPNESS[:, None] * (1 - _LEVELS))
    logs = (against * np.log(odds) - (against + agreeing) * np.log1p(odds)).sum(axis=-1, keepdims=True)
    logs -= (np.log(rates / _USUAL_RATE) / _RATE_SPREAD) ** 2 / 2
    belief = np.exp(logs - logs.max())
    belief /= belief.sum()
    curve = (belief * rates / odds).sum(axis=(0, 1, 2))
    return float((belief * rates).sum()), np.interp(sureness, _LEVELS, curve)


def _oddness(pairs: Clues) -> Floats:
    """From 0 to 1: how far each fit lies under the model's usual ones for that size and class."""
    values = _logit(pairs["fit"])
    usual = np.median(np.append(values, [_logit(np.array(_USUAL_FIT))] * _ASSUMED_FITS))
    gaps = values - usual
    for groups in (_sizes(pairs), pairs["label"]):
        gaps = gaps - _shrunk_medians(groups, gaps)
    spread = max(1.4826 * float(np.median(np.append(np.abs(gaps), [0] * _ASSUMED_FITS))), _LEAST_SPREAD)
    return np.asarray(1 / (1 + np.exp(2.5 * (gaps / spread + _ODD))))


def _logit(fits: Floats) -> Floats:
    """Softened, so that a fit of 1 or 0 is not infinitely far."""
    return np.asarray(np.log((fits + 0.05) / (1.08 - fits)), np.float64)


def _shrunk_medians(groups: NDArray[Any], values: Floats) -> Floats:
    """The median of each value's group, drawn towards 0 if the group is small."""
    _, places, counts = np.unique(groups, return_inverse=True, return_counts=True)
    middles = values[np.lexsort((values, places))][np.cumsum(counts) - (counts + 1) // 2]
    return np.asarray((middles * (counts - 1) / (counts - 1 + _ASSUMED_FITS))[places])


def _sizes(clues: Clues) -> Numbers:
    """Each step doubles the side."""
    return np.asarray(np.frexp(clues["area"])[1] // 2, np.int64)


def _counts(groups: NDArray[Any], asked: NDArray[Any], weights: Floats | Flags | None = None) -> Floats:
    """How many of `groups` equal each of `asked`."""
    keys, places = np.unique(groups, return_inverse=True)
    totals = np.append(np.bincount(places, weights, len(keys)), 0.0)
    found = keys.searchsorted(asked)
    return np.asarray(totals[found] * (np.append(keys, 0)[found] == asked))
