"""Dealing units out to splits, so that the samples and each class are shared as asked.

A unit is some samples that stay together. Dealing them in turn, by their rarest class, comes near. Passes of
Kernighan and Lin's search then improve on it. No sum goes through BLAS, so every machine gives one result.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import permutations

import numpy as np
from numpy.typing import NDArray

from arrowseg.leaks.samples import Numbers

_Floats = NDArray[np.float64]

# The column that counts samples. The others count classes.
SAMPLES = 0

# A class costs the squares of its shares' errors, times the units that have it, since more can come nearer.
_MOST_WEIGHT = 20
# What it costs that a split lacks a class, beside that split's share.
_LACKING = 1.5
# Samples may miss their share by half a usual unit, but by no more than this part of it. Beyond that each
# costs more than all classes can gain.
_MOST_SLACK, _STEEP = 0.1, 64
# The search is among a pool of units, and a pass among the likeliest of those.
_POOL, _OF_A_CLASS, _IN_A_PASS = 4096, 48, 512
_MOST_PASSES, _PATIENCE = 64, 12
# Less than this may be rounding.
_NO_GAIN = 1e-7


@dataclass(frozen=True)
class Counts:
    """A sparse matrix of units by columns, in that order. Every unit has an entry for `SAMPLES`."""

    units: Numbers
    columns: Numbers
    amounts: _Floats

    @cached_property
    def starts(self) -> Numbers:
        return np.append(np.flatnonzero(self.columns == SAMPLES), len(self.units))

    @cached_property
    def sizes(self) -> _Floats:
        return self.amounts[self.starts[:-1]]

    def of(self, chosen: Numbers) -> "Counts":
        lengths = np.diff(self.starts)[chosen]
        entries = np.repeat(self.starts[chosen] - lengths.cumsum() + lengths, lengths) + np.arange(
            lengths.sum()
        )
        return Counts(
            np.repeat(np.arange(len(chosen)), lengths), self.columns[entries], self.amounts[entries]
        )

    def by_split(self, splits: Numbers, shape: tuple[int, ...]) -> _Floats:
        """(splits, columns): the sums, if each unit is in its split."""
        cells = splits[self.units] * shape[1] + self.columns
        return np.bincount(cells, self.amounts, shape[0] * shape[1]).reshape(shape).astype(np.float64)


def balance(counts: Counts, fixed: _Floats, shares: _Floats) -> Numbers:
    """Each unit's split. `fixed` is what each split has of each column already.

    The units' order is the only chance in it, and settles all ties.
    """
    totals = np.maximum(fixed.sum(axis=0) + np.bincount(counts.columns, counts.amounts, fixed.shape[1]), 1)
    splits = _dealt(counts, np.maximum(shares * totals[SAMPLES] - fixed[:, SAMPLES], 0))
    if len(shares) == 1:
        return splits
    weights = np.bincount(counts.columns, minlength=len(totals)).clip(1, _MOST_WEIGHT).astype(np.float64)
    search = _Search(
        fixed + counts.by_split(splits, fixed.shape), totals, shares, weights, np.median(counts.sizes)
    )
    pool = _pool(counts, totals)
    splits[pool] = search.improved(counts.of(pool), splits[pool])
    return splits


def _pool(counts: Counts, totals: _Floats) -> Numbers:
    """The units that the search may move: some of each class, those with most of one, and some at random."""
    order = np.argsort(counts.columns, kind="stable")
    ranks = np.arange(len(order)) - counts.columns[order].searchsorted(counts.columns[order])
    holds = np.maximum.reduceat(counts.amounts / totals[counts.columns], counts.starts[:-1])
    heaviest = np.argsort(-holds, kind="stable")[:_POOL]
    return np.unique(
        np.concatenate([counts.units[order[ranks < _OF_A_CLASS]], heaviest, np.arange(len(holds))[:_POOL]])
    )


def _dealt(counts: Counts, wanted: _Floats) -> Numbers:
    """Each goes to the split that is furthest behind."""
    spread = np.bincount(counts.columns)
    rarest = np.minimum.reduceat(spread[counts.columns] * len(spread) + counts.columns, counts.starts[:-1])
    order = np.argsort(rarest, kind="stable")
    shares = (wanted / wanted.sum()).tolist()
    behind, turns = [0.0] * len(shares), []
    for size in counts.sizes[order].tolist():
        behind = [own + share * size for own, share in zip(behind, shares, strict=True)]
        turns.append(behind.index(max(behind)))
        behind[turns[-1]] -= size
    return np.array(turns, np.int64)[np.argsort(order)]


class _Search:
    def __init__(
        self, held: _Floats, totals: _Floats, shares: _Floats, weights: _Floats, usual_size: float
    ) -> None:
        # What each split has of each column.
        self._held = held
        self._totals = totals
        self._weights = weights
        self._shares = shares
        # How many samples each should have, in whole numbers by the largest remainders.
        self._sizes, rests = np.divmod(shares * totals[SAMPLES], 1)
        self._sizes[np.argsort(-rests, kind="stable")[: int(totals[SAMPLES] - self._sizes.sum())]] += 1
        self._slack = np.minimum(usual_size / 2, _MOST_SLACK * self._sizes) // 1

    def improved(self, counts: Counts, splits: Numbers) -> Numbers:
        in_vain = 0
        for _ in range(_MOST_PASSES):
            if not in_vain:
                units = self._likeliest(counts, splits)
            after = self._pass(counts.of(units), splits[units], in_vain)
            in_vain = in_vain + 1 if (after == splits[units]).all() else 0
            splits[units] = after
            if in_vain >= min(_PATIENCE, len(units)):
                break
        return splits

    def _likeliest(self, counts: Counts, splits: Numbers) -> Numbers:
        """For each way from one split to another, the units that gain most by it."""
        (_, changes), count = self._changes(counts, splits), len(self._shares)
        each = max(_IN_A_PASS // (count * (count - 1)), 2)
        chosen = []
        for source, target in permutations(range(count), 2):
            own = np.flatnonzero(splits == source)
            chosen.append(own[np.argsort(changes[target, own], kind="stable")[:each]])
        return np.unique(np.concatenate(chosen))

    def _pass(self, counts: Counts, splits: Numbers, skipped: int) -> Numbers:
        """Make the best move even if it does harm, which lets two units swap. Then go back to the best.

        The first move is the best but for those of `skipped` units, with which passes have begun in vain.
        """
        best, best_held, splits = splits, self._held.copy(), splits.copy()
        is_moved, above_best, waited = np.zeros(len(splits), bool), 0.0, 0
        while waited < _PATIENCE and not is_moved.all():
            changes, ranks = self._changes(counts, splits)
            ranks[:, is_moved] = np.inf
            unit = np.argsort(ranks.min(axis=0), kind="stable")[0 if is_moved.any() else skipped]
            target = ranks[:, unit].argmin()
            own = slice(*counts.starts[unit : unit + 2])
            self._held[splits[unit], counts.columns[own]] -= counts.amounts[own]
            self._held[target, counts.columns[own]] += counts.amounts[own]
            splits[unit], is_moved[unit] = target, True
            above_best, waited = above_best + changes[target, unit], waited + 1
            if above_best < -_NO_GAIN:
                best, best_held, above_best, waited = splits.copy(), self._held.copy(), 0.0, 0
        self._held = best_held
        return best

    def _changes(self, counts: Counts, splits: Numbers) -> tuple[_Floats, _Floats]:
        """Both are (splits, units): what moving a unit there adds to the cost, and what to choose a move by.

        While the samples are within their slack the choice ignores it, or only small units would ever move.
        """
        leaving = self._change(counts, splits[counts.units], -counts.amounts)
        joining = [self._change(counts, split, counts.amounts) for split in range(len(self._shares))]
        mild, steep = np.stack(joining, axis=1) + leaving[:, None]
        mild[splits, np.arange(len(splits))] = np.inf
        is_within = not self._excess(self._held[:, SAMPLES], np.arange(len(self._shares))).any()
        return mild + steep, mild if is_within else mild + steep

    def _change(self, counts: Counts, splits: Numbers | int, amounts: _Floats) -> _Floats:
        """The mild and the steep cost of adding each unit's amounts to splits, which are given by entry."""
        held, totals = self._held[splits, counts.columns], self._totals[counts.columns]
        shares, after, own = self._shares[splits], held + amounts, counts.starts[:-1]
        costs = amounts * (held + after - 2 * shares * totals) / totals**2 * self._weights[counts.columns]
        costs += (_LACKING + shares) * (np.sign(held) - np.sign(after))
        costs[own] *= len(self._totals)
        whose = np.broadcast_to(splits, held.shape)[own]
        excess = self._excess(after[own], whose) - self._excess(held[own], whose)
        return np.array([np.bincount(counts.units, costs), _STEEP * len(self._totals) * excess])

    def _excess(self, sizes: _Floats, splits: Numbers) -> _Floats:
        """By how many samples these splits would pass their slack. An empty one is worse than any other."""
        beyond = np.maximum(np.abs(sizes - self._sizes[splits]) - self._slack[splits], 0)
        return np.asarray(beyond + (sizes == 0) * 2 * self._totals[SAMPLES])
