"""Assigning samples to splits by shares, without parting a group or making a leak."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from numbers import Integral, Real

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from arrowseg.diagnostics.errors import UsageError, check_type
from arrowseg.diagnostics.notices import warn
from arrowseg.diagnostics.reports import counted
from arrowseg.edit.commit import Edit
from arrowseg.edit.split_balance import SAMPLES, Counts, balance
from arrowseg.edit.split_groups import copy_pairs, group_pairs
from arrowseg.edit.splits import check_split_name, set_splits
from arrowseg.leaks.links import Links, Reason
from arrowseg.leaks.photos import link_photos
from arrowseg.leaks.places import link_places
from arrowseg.leaks.rivals import SplitRelations, uses
from arrowseg.leaks.samples import Membership, Numbers, Samples
from arrowseg.parallel.shards import Runner
from arrowseg.query.filter_rows import select_parts
from arrowseg.query.filters import Filter
from arrowseg.storage.selections import Flags

# Three thirds may be written as 0.33.
_SUM_ERROR = 0.0101
# A split's share is nearly met within one sample, or else within both this much and this many times.
_MOST_MISS, _MOST_TIMES = 0.15, 2

# The kinds of samples, and between which a link matters. One that stays in no split is ignored.
_IGNORED, _MOVES, _STAYS = range(3)
_WANTED = np.array([[0, 0, 0], [0, 1, 1], [0, 1, 0]], bool)
_UNCHANGED = -1
# The columns after `SAMPLES`, for those with no row. Then come the classes.
_NEGATIVES, _UNLABELLED, _FIRST_CLASS = range(SAMPLES + 1, SAMPLES + 4)


@dataclass(frozen=True)
class SplitRequest:
    shares: Mapping[str, float]
    group: str | None
    seed: int
    runner: Runner


def assign_splits(edit: Edit, filter_: Filter, request: SplitRequest) -> int:
    shares = _checked(request.shares)
    check_type("seed", request.seed, Integral, "a whole number")
    selections = select_parts(edit.engine, filter_)
    samples = Samples(edit.engine.snapshot, {selected.dataset for selected in selections})
    is_chosen = samples.chosen(selections, by_rows=filter_.chooses_rows)
    plan = _Plan(samples, is_chosen, shares, is_grouped=request.group is not None)
    moving = plan.is_free
    has_split = np.array([bool(own.splits) for own in samples.memberships])[samples.kinds]
    links = Links(np.where(moving, _MOVES, np.where(has_split, _STAYS, _IGNORED)), _WANTED)
    # New samples join their groups in the named splits, selected or not.
    is_named = np.array([not own.splits.isdisjoint(plan.names) for own in samples.memberships])[samples.kinds]
    if request.group is None:
        links.sets.join(*copy_pairs(samples, moving | is_named))
    else:
        links.sets.join(
            *group_pairs(edit.engine, filter_, request.group, samples, is_chosen | is_named, moving)
        )
    link_places(samples, links, request.runner.progress)
    unchecked = link_photos(samples, links, request.runner)
    notes = [*plan.near_misses(), *plan.follow(links)]
    plan.deal(links, int(request.seed))
    count = plan.apply(edit)
    if unchecked.unreadable:
        notes.append(
            f"The photos of {counted(unchecked.unreadable, 'sample')} could not be read, so a copy of one "
            f"may be in another split. For example: {unchecked.errors[0]}"
        )
    for note in notes:
        warn(note)
    edit.commit(f"assigned {counted(count, 'sample')} to {', '.join(map(repr, plan.names))}")
    return count


def _checked(shares: Mapping[str, float]) -> dict[str, float]:
    """By name, so that the order in which they were given does not matter."""
    check_type("shares", shares, Mapping, 'a share for each split, such as {"train": 0.8, "val": 0.2}')
    for name, share in shares.items():
        check_split_name(name)
        if not isinstance(share, Real) or isinstance(share, bool) or not 0 <= float(share) <= 1:
            raise UsageError(f"The share of {name!r} is {share!r}. Give a number from 0 to 1.")
    if abs((total := math.fsum(shares.values())) - 1) > _SUM_ERROR:
        raise UsageError(f"The shares add up to {total:.4g}. Give shares that add up to 1.")
    return {name: float(shares[name]) / total for name in sorted(shares)}


class _Plan:
    def __init__(
        self, samples: Samples, is_chosen: Flags, shares: Mapping[str, float], *, is_grouped: bool
    ) -> None:
        self._samples = samples
        self._is_grouped = is_grouped
        self._is_chosen = is_chosen
        self._named = frozenset(shares)
        self._relations = SplitRelations(samples)
        self.names = [name for name, share in shares.items() if share]
        self._shares = np.array([shares[name] for name in self.names])
        self._splits: dict[str, set[str]] = defaultdict(set)
        for dataset, splits in samples.memberships:
            self._splits[dataset] |= splits
        self._umbrellas = {dataset: self._find_umbrellas(dataset) for dataset in self._splits}
        # Where each sample goes, as a place in `_targets`, which starts with `names`.
        self._goes = np.full(len(samples), _UNCHANGED)
        self._targets = list(self.names)
        # The samples that are still to be given a split.
        self.is_free = self._movable()

    def _find_umbrellas(self, dataset: str) -> frozenset[str]:
        """The other splits that contain all the named ones, as `trainval` does. They hold no sample back."""
        present = [name for name in self.names if name in self._splits[dataset]]
        return frozenset(
            split
            for split in self._splits[dataset] - self._named
            if present and all(self._relations.contains(dataset, split, name) for name in present)
            if not uses(split) or all(uses(name) <= uses(split) for name in self.names)
        )

    def _holding(self, own: Membership) -> frozenset[str]:
        return own.splits - self._named - self._umbrellas[own.dataset]

    def _movable(self) -> Flags:
        if not self._is_chosen.any():
            raise UsageError("The selection has no sample to assign. Widen it.")
        is_held = np.array([bool(self._holding(own)) for own in self._samples.memberships])
        if not (moving := self._is_chosen & ~is_held[self._samples.kinds]).any():
            raise UsageError(f"There is no sample to assign. {self._held_back()}")
        return np.asarray(moving)

    def _held(self) -> list[str]:
        """The splits that hold chosen samples back."""
        kinds = np.unique(self._samples.kinds[self._is_chosen])
        return sorted({split for kind in kinds for split in self._holding(self._samples.memberships[kind])})

    def near_misses(self) -> list[str]:
        """Notes on new splits that may be meant for old ones, as `val` is where the dataset has `valid`."""
        new = [name for name in self.names if not any(name in own for own in self._splits.values())]
        return [
            f"{name!r} is a new split, and the samples of {old!r} stayed there. To assign them too, give it "
            f"a share, as in {old!r}: 0."
            for name, old in product(new, self._held())
            if uses(name) and uses(name) == uses(old)
        ]

    def _held_back(self) -> str:
        held = self._held()
        return (
            f"Samples in {', '.join(map(repr, held))} stay there, since the call does not name it. To assign "
            f"them too, give it a share, as in {held[0]!r}: 0."
            if held
            else ""
        )

    def _ways_out(self) -> str:
        finer = " Or give a finer group." if self._is_grouped else ""
        return (self._held_back() or "Widen the selection.") + finer

    def follow(self, links: Links) -> list[str]:
        """What is linked to a sample that stays goes to that one's split. It returns notes for the user."""
        samples, roots = self._samples, links.sets.roots()
        is_tied = np.isin(roots, roots[self.is_free]) & (links.kinds == _STAYS)
        anchors: dict[int, set[tuple[str, str]]] = defaultdict(set)
        for root, kind in np.unique(np.column_stack([roots, samples.kinds])[is_tied], axis=0).tolist():
            dataset, splits = samples.memberships[kind]
            anchors[root] |= {(dataset, split) for split in splits}
        by_root = np.full(len(samples), _UNCHANGED)
        for root, places in anchors.items():
            if not any(self._relations.are_rivals(*pair) for pair in product(places, repeat=2)):
                # They all lie within each other. The innermost that is named, or else the innermost.
                _, split = min(
                    places, key=lambda own: (own[1] not in self.names, self._relations.size(*own), own)
                )
                self._targets += [split] * (split not in self._targets)
                by_root[root] = self._targets.index(split)
        follows = self.is_free & np.isin(roots, list(anchors))
        self._goes[follows], self.is_free = by_root[roots[follows]], self.is_free & ~follows
        cases = {
            "went to a split that was given no share, to join": self._goes >= len(self.names),
            "stayed as they were, since rival splits have": follows & (self._goes == _UNCHANGED),
        }
        return [
            f"{counted(int(flags.sum()), 'sample')}, such as {samples.name(int(flags.argmax()))}, {what} "
            "samples that they share a photo, a place or a group with."
            for what, flags in cases.items()
            if flags.any()
        ]

    def deal(self, links: Links, seed: int) -> None:
        free = np.flatnonzero(self.is_free)
        if not len(free):
            raise UsageError(
                "There is no sample to assign. Each shares a photo, a place or a group with one that stays "
                f"where it is, itself or through a chain of others. {self._ways_out()}"
            )
        units = _shuffled_units(self._samples, free, links.sets.find(free), seed)
        count = int(units.max()) + 1
        # What the named splits have already is counted as one more unit for each.
        owners = np.full(len(self._samples), _UNCHANGED)
        owners[self._is_chosen] = self._settled()[self._is_chosen]
        owners[owners >= 0] += count
        owners[free] = units
        everything = _counts(self._samples, owners)
        counts = everything.of(np.arange(count))
        fixed = np.zeros((len(self.names), everything.columns.max() + 1))
        rest = slice(len(counts.units), None)
        fixed[everything.units[rest] - count, everything.columns[rest]] = everything.amounts[rest]
        splits = balance(counts, fixed, self._shares)
        self._goes[free] = splits[units]
        sizes = fixed[:, SAMPLES].astype(np.int64) + np.bincount(splits[units], minlength=len(self.names))
        if not _nearly_met(sizes, self._shares):
            got = ", ".join(f"{size:,} in {name!r}" for name, size in zip(self.names, sizes, strict=True))
            cause = self._cause(links, free, units, int(fixed[:, SAMPLES].sum()))
            raise UsageError(f"The shares cannot nearly be met: the samples would be {got}. {cause}")

    def _settled(self) -> Numbers:
        """For the samples that are not dealt out, the named split that each will be in."""
        kept = [
            next((at for at, name in enumerate(self.names) if name in own.splits), _UNCHANGED)
            for own in self._samples.memberships
        ]
        goes = np.where(self._goes == _UNCHANGED, np.array(kept)[self._samples.kinds], self._goes)
        return np.where(goes < len(self.names), goes, _UNCHANGED)

    def _cause(self, links: Links, free: Numbers, units: Numbers, settled: int) -> str:
        largest = free[units == np.bincount(units).argmax()]
        if settled > len(largest):
            return (
                f"{settled:,} of them cannot move, or share a photo, a place or a group with a sample that "
                f"cannot. {self._ways_out()}"
            )
        if len(largest) == 1:
            return "There are too few. Select more samples, or name fewer splits."
        start = (
            f"{len(largest):,} of them, such as {self._samples.name(largest[0])}, must stay together, since"
        )
        reasons = links.first["reason"][largest]
        if (reasons == Reason.PLACE).any():
            return (
                f"{start} their tiles overlap in a chain. Cut chips with no overlap, or assign the scenes "
                "before you cut them."
            )
        if (reasons == Reason.PHOTO).any():
            return f"{start} copies of photos join them. Delete the copies, or give a finer group."
        return f"{start} they are one group. Give a group that has more values."

    def apply(self, edit: Edit) -> int:
        """Also splits that contain a sample's new one get it, or they would become that one's rivals."""
        width = len(self._targets) + 1
        cases, of_sample = np.unique(self._samples.kinds * width + self._goes + 1, return_inverse=True)
        new: list[list[str] | None] = []
        for case in cases.tolist():
            (dataset, old), goes = self._samples.memberships[case // width], case % width - 1
            splits = old
            if goes != _UNCHANGED:
                target, others = self._targets[goes], self._splits[dataset] - self._named
                outer = {split for split in others if self._relations.contains(dataset, split, target)}
                splits = frozenset(
                    {target, *outer, *(self._umbrellas[dataset] if target in self.names else ())}
                )
            new.append(None if splits == old else sorted(splits))
        return sum(set_splits(edit, part, new, of_sample[span]) for part, span in self._samples.spans())


def _nearly_met(sizes: Numbers, shares: NDArray[np.float64]) -> bool:
    wanted = shares * sizes.sum()
    miss = np.abs(sizes - wanted)
    is_near = (miss <= _MOST_MISS * sizes.sum()) & (sizes * _MOST_TIMES >= wanted)
    return bool(((sizes > 0) & ((miss <= 1) | is_near)).all())


def _shuffled_units(samples: Samples, numbers: Numbers, roots: Numbers, seed: int) -> Numbers:
    """Each sample's unit. They are numbered by the hashes of ids, and so not by where those are stored."""
    digests = bytearray()
    for batch in samples.ids.take(numbers).to_batches():
        for dataset, video_id in zip(*(column.to_pylist() for column in batch.columns), strict=True):
            digests += hashlib.blake2b(f"{seed}\0{dataset}\0{video_id}".encode(), digest_size=8).digest()
    order = np.argsort(np.frombuffer(digests, "<u8"), kind="stable")
    _, firsts, units = np.unique(roots[order], return_index=True, return_inverse=True)
    return np.argsort(np.argsort(firsts))[units][np.argsort(order)]


def _counts(samples: Samples, owners: Numbers) -> Counts:
    """What each unit has, given each sample's unit. Classes of one name in several datasets are one."""
    datasets = map(samples.snapshot.dataset, {part.dataset for part in samples.parts})
    labels = sorted({label.label for dataset in datasets for label in dataset.labels})
    width, keys, amounts = _FIRST_CLASS + len(labels), [], []
    for part, span in samples.spans():
        is_counted = part.unrejected().flags()
        rows = part.owners("annotations")[is_counted]
        names = part.columns("annotations", ["label"])[0].filter(is_counted)
        classes = pc.index_in(names, pa.array(labels, pa.string())).to_numpy() + _FIRST_CLASS
        empty = np.flatnonzero(np.bincount(rows, minlength=part.samples.size) == 0)
        is_labelled = part.columns("samples", ["labelled"])[0].to_numpy()[empty]
        own = owners[span] * width
        cells = [
            own + SAMPLES,
            own[rows] + classes,
            own[empty] + np.where(is_labelled, _NEGATIVES, _UNLABELLED),
        ]
        found, sums = np.unique(np.concatenate(cells), return_counts=True)
        keys.append(found[found >= 0])
        amounts.append(sums[found >= 0])
    found, places = np.unique(np.concatenate(keys), return_inverse=True)
    return Counts(*np.divmod(found, width), np.bincount(places, np.concatenate(amounts)).astype(np.float64))
