"""Counting the user's edits to a dataset that is about to be replaced."""

from contextlib import suppress

import pyarrow.compute as pc

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.errors import StoreError
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.io.volumes.location import Location
from arrowseg.storage.deliveries import Remembered, part_key
from arrowseg.storage.files import read_batches
from arrowseg.storage.manifest import DatasetEntry
from arrowseg.storage.marks import count_edits

_MESSAGE = (
    "These edits went with the dataset that was replaced. The version before still has them, and "
    "mode='sync' (--sync) keeps them."
)


def note_dropped_edits(home: Location, entry: DatasetEntry, notices: NoticeLog) -> None:
    """Where nothing is remembered of a source, only a review shows as an edit."""
    delivery = entry.delivery
    with suppress(StoreError):  # A replace is also how a damaged dataset is mended.
        if delivery is None:
            for file in entry.files("annotations"):
                for batch in read_batches(home, file, ["video_id", "status"]):
                    ids = batch["video_id"].filter(pc.not_equal(batch["status"], "unreviewed"))
                    notices.add(Code.EDITS_DROPPED, _MESSAGE, *ids[:1].to_pylist(), count=len(ids))
            return
        notices.add(Code.EDITS_DROPPED, _MESSAGE, *delivery.renamed.values(), count=len(delivery.renamed))
        if delivery.records or not set(delivery.unedited).issuperset(map(part_key, entry.parts)):
            _note_samples(Remembered(home, entry), notices)


def _note_samples(remembered: Remembered, notices: NoticeLog) -> None:
    deleted = [key for key in remembered.recorded if key not in remembered.stored]
    notices.add(Code.EDITS_DROPPED, _MESSAGE, *deleted[:1], count=len(deleted))
    others = [key for key in remembered.stored if not remembered.is_in_unedited_part(key)]
    for base, stored in remembered.compared(others):
        rows = stored.sample.annotations
        if base:
            count = count_edits(base, stored)
        elif remembered.delivery.is_partial:
            count = len(rows) - rows.status.count("unreviewed")
        else:
            count = max(len(rows), 1)
        notices.add(Code.EDITS_DROPPED, _MESSAGE, stored.sample.video_id, count=count)
