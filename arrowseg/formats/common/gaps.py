"""Counting what a partial download lacks, and the files that it has to spare."""

import re
from collections.abc import Collection, Sequence

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.formats.common.reading import note_unknown
from arrowseg.io.volumes.location import Location

_PAPERWORK = re.compile(r"readme|licen[sc]e", re.IGNORECASE)


def is_paperwork(file: Location) -> bool:
    return bool(_PAPERWORK.match(file.name))


def note_stranger(notices: NoticeLog, file: Location) -> None:
    """Count a file that is not read. A download's README and licence are no loss."""
    if not is_paperwork(file):
        note_unknown(notices, file)


def note_other_entries(folder: Location, known: Collection[str], notices: NoticeLog) -> None:
    for entry in folder.entries():
        if entry.name not in known:
            note_stranger(notices, folder / entry.name)


def note_unpaired(ids: Collection[str], photos: Collection[str], notices: NoticeLog) -> None:
    """Count the samples with no photo, and the photos with no sample."""
    lacking = [video_id for video_id in ids if video_id not in photos]
    message = (
        "These samples have no photo. If the photos are elsewhere, name their folder or archive with images=."
    )
    notices.add(Code.NO_IMAGE, message, *lacking[:5], count=len(lacking))
    spare = sorted(video_id for video_id in photos if video_id not in ids)
    notices.add(
        Code.NO_LABELS, "These photos have no label file, and were left out.", *spare[:5], count=len(spare)
    )


def note_unlabelled(ids: Sequence[str], notices: NoticeLog) -> None:
    message = "These photos have no labels, as in a test split. They became samples that are not labelled."
    notices.add(Code.NO_ANNOTATIONS, message, *ids[:5], count=len(ids))
