"""What a conflict can be about, and whether a stored one still stands."""

from collections import defaultdict
from enum import Enum

from arrowseg.diagnostics.reports import Conflict
from arrowseg.storage.deliveries import Dispute, Remembered, read_disputes
from arrowseg.storage.marks import Marked, Row, differences, packed, unpacked


class Cause(Enum):
    """A store keeps the member's name. Its value is the reason that a report gives."""

    CHANGED = "the source changed this object, and you edited it"
    REMOVED = "the source removed this object, and you edited it"
    DELETED = "the source changed this object, and you deleted it"
    SPLITS = "the source changed the sample's splits, and so did you"
    DELETED_SAMPLE = "the source changed this sample, and you deleted it"
    MISSING_SAMPLE = "the source no longer has this sample, and you edited it"
    RESIZED = "the source changed the sample's size or frames, and rows that you edited or added do not fit"
    # For a sample that came in before the store remembered sources.
    DIFFERS = "this object differs in the source, and the store has no record of who changed it"
    ONLY_STORED = "the source lacks this object, and the store has no record of who changed that"
    ONLY_IN_SOURCE = "the source has another object, and the store has no record of whether you deleted it"
    SPLITS_DIFFER = "the source has other splits, and the store has no record of who changed them"
    UNKNOWN_SAMPLE = "the source lacks this sample, and the store has no record of whether you edited it"


ABOUT_SPLITS = (Cause.SPLITS.name, Cause.SPLITS_DIFFER.name)
ABOUT_MISSING = (Cause.MISSING_SAMPLE.name, Cause.UNKNOWN_SAMPLE.name)


def about_row(video_id: str, annotation_id: int, cause: Cause, stored: Row | None) -> Dispute:
    return Dispute(video_id, annotation_id, cause.name, packed([stored.mark] if stored else []))


def about_sample(stored: Marked, cause: Cause) -> Dispute:
    objects = b"" if cause.name in ABOUT_SPLITS else stored.record.objects
    return Dispute(stored.sample.video_id, None, cause.name, objects, stored.record.splits)


def open_disputes(remembered: Remembered) -> dict[str, list[Dispute]]:
    """A dataset's, by sample."""
    by_sample = defaultdict(list)
    for dispute in read_disputes(remembered.home, remembered.delivery):
        by_sample[dispute.video_id].append(dispute)
    found = {key: _still_open(own, None) for key, own in by_sample.items()}
    for _, stored in remembered.compared(by_sample):
        found[stored.sample.video_id] = _still_open(by_sample[stored.sample.video_id], stored)
    return {key: found[key] for key in sorted(found) if found[key]}


def _still_open(disputes: list[Dispute], stored: Marked | None) -> list[Dispute]:
    """Those of one sample that no later edit has settled."""
    if stored is None:
        return [own for own in disputes if own.cause == Cause.DELETED_SAMPLE.name]
    rows = {row.mark.annotation_id: row for row in stored.rows()}

    def is_open(dispute: Dispute) -> bool:
        if dispute.annotation_id is None and dispute.splits != stored.record.splits:
            return False
        if dispute.cause in ABOUT_SPLITS:
            return True
        seen = {mark.annotation_id: mark for mark in unpacked(dispute.objects)}
        ids = rows.keys() if dispute.annotation_id is None else rows.keys() & {dispute.annotation_id}
        return ids == seen.keys() and not any(differences(seen[own], rows[own]) for own in seen)

    return [own for own in disputes if own.cause != Cause.DELETED_SAMPLE.name and is_open(own)]


def as_conflict(dataset: str, dispute: Dispute) -> Conflict:
    cause = Cause[dispute.cause]
    annotation_id = None if cause is Cause.ONLY_IN_SOURCE else dispute.annotation_id
    return Conflict(dataset, dispute.video_id, annotation_id, cause.value)
