"""The chance that each disagreement is the truth's fault, and not the model's.

The model cannot know where the truth is wrong, so there it behaves as it does where they agree. Its own
errors are less confident than that, or gather in some classes, sizes and samples. So each chance is the share
of the disagreements like it that a small, even rate of faults would explain. All is learned from the clues.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from arrowseg.scoring.interface import Flags, Floats, Numbers
from arrowseg.scoring.matches import MATCH_IOU
from arrowseg.scoring.suspects.clues import Clues, Kind

# Faults of one kind for each sound object. The usual rate counts for as much as so many hits, and
# disagreements far beyond the high one are the model's, however sure it is.
_USUAL_RATE, _ASSUMED_HITS, _HIGH_RATE = 0.02, 50, 0.1
# However sure, a model errs this often.
_LEAST_ODDS = 0.002
# Confidences are compared in bands that have as many hits each, and one more under all the hits.
_BANDS = 16
# A count of disagreements may be this many of its standard deviations too low by luck.
_CAUTION = 1.5
# Errors may hide among the faults in any band. A chance in the lowest loses this share.
_TILT = 0.5
# A few disagreements teach nothing. Plain confidence counts for as much as this many.
_FEW = 5
# A group may hold so many times its share of the disagreements, and so many more, before they are a habit.
_UNEVENNESS, _SLACK = 2.0, 1.0
_ROUNDS = 4
# An outline that fits this well is not worth a look.
_GOOD_FIT = 0.75
# What is assumed of fits until there are some: the usual one, their least spread as logits, and their weight.
_USUAL_FIT, _LEAST_SPREAD, _ASSUMED_FITS = 0.85, 0.5, 4
# A fit is odd from this many spreads under the usual.
_ODD = 2.4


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
    return _judged(clues, hits, clues["clearance"], [])


def _wrong_label(clues: Clues, hits: Clues) -> Floats:
    guessed, given = (_counts(hits["label"], clues[name]) for name in ("label", "truth_label"))
    class_count = max(len(np.union1d(hits["label"], clues["truth_label"])), 2)
    confusions = (clues["label"].astype(np.int64) << 32) + clues["truth_label"]
    # Slips go to a like class, or to any. More than that is the model's habit.
    shares = [(confusions, np.minimum(guessed, given) + guessed / class_count)]
    poor_fit = np.quantile(np.concatenate([hits["fit"], [MATCH_IOU]]), 0.1, method="lower")
    fitness = np.minimum(clues["fit"] / poor_fit, 1) ** 2
    return np.asarray(_judged(clues, hits, clues["clearance"] * fitness, shares) * fitness)


def _bad_outline(clues: Clues, oddness: Floats, hits: Clues) -> Floats:
    return _judged(clues, hits, clues["clearance"] * oddness, []) * oddness


def _spurious(clues: Clues, pairs: Clues) -> Floats:
    """With no prediction to judge, it is how surely the model finds other objects like it."""
    missed = np.zeros(len(clues))
    if not len(pairs):
        return missed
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
    return np.asarray(_USUAL_RATE / (_USUAL_RATE + odds))


def _judged(clues: Clues, hits: Clues, weights: Floats, shares: list[tuple[NDArray[Any], Floats]]) -> Floats:
    """By the model's confidence, and by its habits.

    Habits are looked for by class and by size. Each of `shares` adds a way: it gives every clue a
    group, and the number of hits that the group's faults go with.
    """
    groups = [(clues["label"], hits["label"]), (_sizes(clues), _sizes(hits))]
    shares = [*shares, *((own, _counts(theirs, own)) for own, theirs in groups)]
    ordered = np.sort(hits["confidence"])
    ranks, of_hits = (
        ordered.searchsorted(own, "right") / max(len(hits), 1) for own in (clues["confidence"], ordered)
    )
    bands, hit_bands = (np.ceil(own * _BANDS).astype(np.int64) for own in (ranks, of_hits))
    agreeing, fairness = np.bincount(hit_bands, minlength=_BANDS + 1), np.ones(len(clues))
    # A habit would pass for a high rate of faults, so the rate is found again without it.
    for _ in range(_ROUNDS):
        rate, by_band = _fault_shares(np.bincount(bands, weights * fairness, _BANDS + 1), agreeing)
        found, fairness = by_band[bands], np.ones(len(clues))
        for own, exposure in shares:
            # What a narrower habit explains is not held against a wider group.
            left = found * weights * fairness
            others = _counts(own, own, left) - left
            allowed = _UNEVENNESS * rate * exposure + _SLACK
            fairness *= (allowed / np.maximum(others, allowed)) ** 2
    found = found * (1 - _TILT * (1 - ranks)) / np.hypot(1, rate / _HIGH_RATE)
    trust = weights.sum() / (weights.sum() + _FEW)
    plain = _from_0_to_1(clues["confidence"], ordered)
    return np.asarray((trust * found + (1 - trust) * plain**2) * fairness)


def _from_0_to_1(confidences: Floats, others: Floats) -> Floats:
    """A results file may have logits or percentages."""
    both = np.concatenate([confidences, others, [0, 1]])
    return np.asarray((confidences - both.min()) / np.ptp(both))


def _fault_shares(against: NDArray[Any], agreeing: Numbers) -> tuple[float, Floats]:
    """The rate of faults, and their share of the disagreements in each band of confidence."""
    # The surest bands hold the fewest errors. Take as many of them as give the least rate, noise and all.
    above, hits_above = (
        against[::-1].cumsum() + _USUAL_RATE * _ASSUMED_HITS,
        agreeing[::-1].cumsum() + _ASSUMED_HITS,
    )
    rate = float(((above + _CAUTION * np.sqrt(above)) / hits_above).min())
    odds = _never_rising(against, agreeing + _ASSUMED_HITS / _BANDS / 4)
    return rate, rate / (np.maximum(odds, rate) + _LEAST_ODDS)


def _never_rising(parts: Floats, wholes: NDArray[Any]) -> Floats:
    """The ratios, with neighbours pooled until none is above the one before: an isotonic regression."""
    first, last = np.triu_indices(len(parts))
    pooled = np.full((len(parts), len(parts)), -np.inf)
    tops, bottoms = (np.append(0, own.cumsum()) for own in (parts, wholes))
    pooled[first, last] = (tops[last + 1] - tops[first]) / (bottoms[last + 1] - bottoms[first])
    highest = np.maximum.accumulate(pooled[:, ::-1], axis=1)[:, ::-1]
    return np.asarray(np.minimum.accumulate(highest, axis=0).diagonal())


def _oddness(pairs: Clues) -> Floats:
    """From 0 to 1: how far each fit lies under the model's usual ones for that size and class."""
    values = _logit(pairs["fit"])
    usual = np.median(np.append(values, [_logit(np.array(_USUAL_FIT))] * _ASSUMED_FITS))
    gaps = values - usual
    for groups in (_sizes(pairs), pairs["label"]):
        gaps = gaps - _shrunk_medians(groups, gaps)
    # The fits of small objects stray further.
    strays = np.abs(gaps)
    stray = np.median(np.append(strays, [0] * _ASSUMED_FITS))
    spread = np.maximum(1.4826 * (stray + _shrunk_medians(_sizes(pairs), strays - stray)), _LEAST_SPREAD)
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
    return np.asarray(totals[found] * (np.concatenate([keys, [0]])[found] == asked))
