"""One sample, three ways: as the source last gave it, as the user has it, and as the source gives it now."""

from collections.abc import Collection, Mapping, Sequence, Set
from dataclasses import dataclass
from typing import NamedTuple, cast

import msgspec
from msgspec.structs import replace

from arrowseg.formats import coverage
from arrowseg.model.annotations import Annotations
from arrowseg.model.records import Label, Sample
from arrowseg.model.tables import REJECTED
from arrowseg.storage.deliveries import Dispute
from arrowseg.storage.marks import (
    NUMBERS,
    Mark,
    Marked,
    Record,
    Row,
    differences,
    digest,
    packed,
    without_ids,
)
from arrowseg.sync.conflicts import ABOUT_SPLITS, Cause, about_row, about_sample
from arrowseg.sync.frames import moved_frames, moved_mark, moved_row
from arrowseg.sync.pairing import is_same_object, pair_objects
from arrowseg.sync.tracks import Tracks

# The fields that say what an object is. On the others, the user and the source need not agree.
_ESSENCE = frozenset({"label", "traits", "shape", "track_id"})


@dataclass(frozen=True)
class Rules:
    """What all the samples of a dataset share."""

    prefer: str | None
    # The checksums of the labels of stuff.
    stuff: Collection[int]
    videos: bool
    labels: Sequence[Label]


class Merged(NamedTuple):
    # None if the user has deleted it, and it stays so.
    sample: Sample | None
    record: Record
    disputes: list[Dispute]
    # Whether the source differs from the last delivery in its labels or splits.
    is_changed: bool


def is_as_delivered(base: Record, theirs: Record) -> bool:
    """A quick test. It fails on what only a closer look shows to be the same, such as another codec."""
    return without_ids(base.objects) == without_ids(theirs.objects) and base == replace(
        theirs, objects=base.objects
    )


def merge(
    base: Record | None, mine: Marked | None, theirs: Marked, disputes: list[Dispute], rules: Rules
) -> Merged:
    """`disputes` are the sample's open ones. There is no `base` if it came in before stores remembered."""
    if mine is None:
        assert base is not None
        return _merge_deleted(base, theirs, disputes, rules)
    state = digest(msgspec.msgpack.encode([without_ids(theirs.record.objects), _size(theirs.sample)]))
    if base and base.refused == state and not (disputes and rules.prefer == "source"):
        return Merged(mine.sample, base, disputes, is_changed=False)
    moves = moved_frames(mine.sample, base or mine.record, theirs, videos=rules.videos)
    objects = _Objects(base, mine, theirs, moves, disputes, rules)
    if objects.has_misfit_edits() and rules.prefer != "source":
        # With no record, every row may be an edit, as a withdrawn one is.
        unknown = packed(mark._replace(is_withdrawn=True) for mark in mine.record.marks())
        record = replace(base or replace(mine.record, objects=unknown), refused=state, is_withdrawn=False)
        others = [own for own in disputes if own.cause != Cause.RESIZED.name]
        new = [] if rules.prefer else [about_sample(mine, Cause.RESIZED)]
        return Merged(mine.sample, record, others + new, is_changed=True)
    objects.merge()
    splits, split_disputes = _splits(base, mine, theirs, disputes, rules.prefer)
    rows = Annotations.of_rows([row.values for row in objects.rows])
    is_marked = mine.sample.labelled and not (base and base.labelled)
    sample = replace(
        theirs.sample,
        labelled=theirs.sample.labelled or is_marked or bool(rows),
        extra=_extra(base, mine, theirs, rows, moves, rules),
        splits=splits,
        annotations=rows,
    )
    record = replace(theirs.record, objects=packed(objects.marks))
    is_changed = objects.is_changed or replace(
        base or mine.record, objects=b"", refused=None, is_withdrawn=False
    ) != replace(record, objects=b"")
    return Merged(sample, record, objects.disputes + split_disputes, is_changed)


def _size(sample: Sample) -> tuple[int, int, int]:
    return sample.width, sample.height, sample.frame_count


def _merge_deleted(base: Record, theirs: Marked, disputes: list[Dispute], rules: Rules) -> Merged:
    moves = {frame: frame for frame in range(base.frame_count)}
    if not rules.videos:
        moves[base.frame_count - 1] = theirs.sample.frame_count - 1
    olds, news = [moved_mark(mark, moves) for mark in base.marks()], theirs.rows()
    pairs = pair_objects(olds, news, {}, rules.stuff)
    kept = {new: olds[old] for new, old in pairs.items()}
    rows = [_with_id(row, kept[at].annotation_id) if at in kept else row for at, row in enumerate(news)]
    changes = [differences(kept[at], row) if at in kept else {"shape"} for at, row in enumerate(news)]
    # The user agrees with whatever the source has removed.
    differs = base.splits != theirs.record.splits or any(own - NUMBERS for own in changes)
    marks = [row.mark if own else kept[at] for at, (row, own) in enumerate(zip(rows, changes, strict=True))]
    record = replace(theirs.record, objects=packed(marks))
    sample, disputes = None, disputes or [Dispute(base.video_id, None, Cause.DELETED_SAMPLE.name)] * differs
    if disputes and rules.prefer == "source":
        sample = replace(theirs.sample, annotations=Annotations.of_rows([row.values for row in rows]))
    return Merged(sample, record, [] if rules.prefer else disputes, record != base)


def _splits(
    base: Record | None, mine: Marked, theirs: Marked, disputes: list[Dispute], prefer: str | None
) -> tuple[Sequence[str], list[Dispute]]:
    """A sample's splits count as one thing, since a mixture could put it in both train and test."""
    old, own, new = base and base.splits, mine.record.splits, theirs.record.splits
    earlier = [dispute for dispute in disputes if dispute.cause in ABOUT_SPLITS]
    if own == new or (old == new and not earlier):
        return mine.sample.splits, []
    if prefer == "source" or (old == own and not earlier):
        return theirs.sample.splits, []
    cause = Cause.SPLITS if base else Cause.SPLITS_DIFFER
    return mine.sample.splits, [] if prefer else earlier or [about_sample(mine, cause)]


def _extra(
    base: Record | None,
    mine: Marked,
    theirs: Marked,
    rows: Annotations,
    moves: Mapping[int, int],
    rules: Rules,
) -> str | None:
    """The source's, with what the user's edits have added to its lists of frames and classes."""
    own, new = mine.sample, theirs.sample
    is_edited = base is None or base.extra != mine.record.extra
    stands = base and base.extra == theirs.record.extra and all(frame == to for frame, to in moves.items())
    extra = own.extra if stands else new.extra
    if is_edited and not stands:
        names = coverage.names_by_id(rules.labels)
        mine_lists, lists = (coverage.class_lists(text, names) for text in (own.extra, extra))
        if mine_lists and lists:
            mine_only = set(rows.label).difference(new.annotations.label)
            lists = lists._replace(
                searched=lists.searched | (mine_lists.searched & mine_only),
                incomplete=lists.incomplete | (mine_lists.incomplete & mine_only),
            )
            extra = coverage.with_class_lists(extra, lists, {name: id_ for id_, name in names.items()})
    starts, their_starts = (
        set(filter(lambda n: n is not None, own.start_frame)) for own in (rows, new.annotations)
    )
    if new.frame_count == 1 or (starts == their_starts and not is_edited):
        return extra
    listed = coverage.frame_list(own.extra).frames if is_edited else ()
    frames = {*(moves[frame] for frame in listed if frame in moves), *coverage.frame_list(new.extra).frames}
    return coverage.with_frames(
        extra, cast(set[int], frames | their_starts), cast(set[int], starts), new.frame_count - 1
    )


def _with_id(row: Row, annotation_id: int) -> Row:
    return Row(
        row.mark._replace(annotation_id=annotation_id), replace(row.values, annotation_id=annotation_id)
    )


def _renumbered(own: Row, new: Row, numbers: Set[str]) -> Row:
    columns = (name.removeprefix("whole_") for name in numbers)
    return Row(
        own.mark._replace(**{name: getattr(new.mark, name) for name in numbers}),
        replace(own.values, **{name: getattr(new.values, name) for name in columns}),
    )


class _Objects:
    """Merges a sample's rows. They come in the source's order, and then those that only the user has."""

    def __init__(
        self,
        base: Record | None,
        mine: Marked,
        theirs: Marked,
        moves: Mapping[int, int],
        disputes: list[Dispute],
        rules: Rules,
    ) -> None:
        self.rows: list[Row] = []
        self.marks: list[Mark] = []
        self.disputes: list[Dispute] = []
        self.is_changed = False
        self._video_id, self._rules, self._is_known = mine.sample.video_id, rules, base is not None
        self._olds = [moved_mark(mark, moves) for mark in (base or mine.record).marks()]
        self._stored = {row.mark.annotation_id: moved_row(row, moves) for row in mine.rows()}
        self._news = theirs.rows()
        self._tracks = Tracks((), (), {}, {})
        self._open = {own.annotation_id: Cause[own.cause] for own in disputes}
        self._is_resized = _size(mine.sample)[:2] != _size(theirs.sample)[:2]

    def has_misfit_edits(self) -> bool:
        olds = {mark.annotation_id: mark for mark in self._olds}
        return any(
            not self._fits(row) and (key not in olds or self._is_edited(olds[key], row))
            for key, row in self._stored.items()
        )

    def merge(self) -> None:
        pairs = pair_objects(self._olds, self._news, self._stored, self._rules.stuff)
        old_ids = {mark.annotation_id for mark in self._olds}
        if self._is_known and self._rules.videos:
            self._tracks = Tracks(self._olds, self._news, pairs, self._stored)
        added = {
            key: self._tracks.moved(row)
            for key, row in self._stored.items()
            if key not in old_ids and self._fits(row)
        }
        for position, new in enumerate(self._news):
            if position in pairs:
                old = self._olds[pairs[position]]
                self._paired(old, self._stored.get(old.annotation_id), _with_id(new, old.annotation_id))
            else:
                self._new(new, added)
        for position in sorted(set(range(len(self._olds))).difference(pairs.values())):
            self._removed(self._olds[position], self._stored.get(self._olds[position].annotation_id))
        self.rows += added.values()
        order = [pairs[position] for position in sorted(pairs)]
        self.is_changed |= order != sorted(order)

    def _fits(self, row: Row) -> bool:
        return (
            row.mark.start_frame >= 0
            and row.mark.end_frame >= 0
            and not (self._is_resized and row.values.kind != "marker")
        )

    def _is_edited(self, old: Mark, own: Row | None) -> bool:
        if own is None or not self._is_known or old.is_withdrawn or old.annotation_id in self._open:
            return True
        return bool(differences(old, own))

    def _paired(self, old: Mark, own: Row | None, new: Row) -> None:
        changes = differences(old, new)
        self.is_changed |= old.is_withdrawn or bool(changes if self._is_known else changes & _ESSENCE)
        self.marks.append(new.mark if changes or old.is_withdrawn else old)
        if own and not self._fits(own):
            self.rows.append(new)
            return
        if not self._is_edited(old, own):
            self.rows.append(new if changes or own is None else own)
            return
        earlier = self._open.get(old.annotation_id)
        earlier = None if earlier is Cause.REMOVED else earlier
        if own is None:
            self._dispute(earlier or (Cause.DELETED if changes - NUMBERS else None), old, None, new)
            return
        # New numbers are taken, unless the user has chosen others.
        follows = changes & NUMBERS - (differences(old, own) if self._is_known else {"track_id"})
        if own.mark.track_id != old.track_id:
            own = self._tracks.moved(own)
            changes -= {"track_id"} if self._tracks.is_whole(old, new) else set()
        own = _renumbered(own, new, follows - {"whole_extra"} if changes - NUMBERS else follows)
        # The source's outline, which `extra` may hold, changes with the shape.
        contested: Set[str] = changes - {
            "whole_extra",
            "segment_id",
            *(["extra"] if "shape" in changes else []),
        }
        if earlier or not self._is_known:
            contested = _ESSENCE | (contested if self._is_known else set())
        cause = Cause.CHANGED if self._is_known else Cause.DIFFERS
        is_agreed = contested.isdisjoint(differences(own.mark, new)) and bool(changes or not earlier)
        self._dispute(None if is_agreed else earlier or cause, old, own, new)

    def _new(self, new: Row, added: dict[int, Row]) -> None:
        self.is_changed = True
        twin = next((row for row in added.values() if is_same_object(row.mark, new)), None)
        if twin:
            self.marks.append(new.mark._replace(annotation_id=twin.mark.annotation_id))
            self.rows.append(added.pop(twin.mark.annotation_id))
        elif self._is_known:
            self.marks.append(new.mark)
            self.rows.append(new)
        else:
            self.marks.append(new.mark)
            self._dispute(Cause.ONLY_IN_SOURCE, new.mark, None, new)

    def _removed(self, old: Mark, own: Row | None) -> None:
        self.is_changed |= not old.is_withdrawn
        if own is None or not self._fits(own) or not self._is_edited(old, own):
            return
        is_chosen, own = own.mark.track_id != old.track_id, self._tracks.moved(own)
        old = old if is_chosen else old._replace(track_id=own.mark.track_id)
        cause = self._open.get(old.annotation_id)
        # Who has rejected a row agrees that it is no label.
        if not old.is_withdrawn:
            cause = (
                None
                if own.values.status == REJECTED
                else Cause.REMOVED
                if self._is_known
                else Cause.ONLY_STORED
            )
        if not (cause and self._rules.prefer == "source"):
            self.marks.append(old._replace(is_withdrawn=True))
        self._dispute(cause, old, own, None)

    def _dispute(self, cause: Cause | None, old: Mark, own: Row | None, new: Row | None) -> None:
        """With no cause there is no conflict, and the user's row stands."""
        winner = new if cause and self._rules.prefer == "source" else own
        self.rows += [winner] if winner else []
        if cause and self._rules.prefer is None:
            self.disputes.append(about_row(self._video_id, old.annotation_id, cause, own))
