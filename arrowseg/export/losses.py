"""Reducing samples to what a format can hold, and counting the rest."""

from collections.abc import Iterator, Sequence
from operator import ne
from typing import Any

import msgspec
from msgspec.structs import replace

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.formats import coverage
from arrowseg.formats.common.interface import FormatWriter
from arrowseg.formats.common.stills import is_one_picture, stills
from arrowseg.geo.grids import GRID_KEY
from arrowseg.model.names import frame_name
from arrowseg.model.records import Sample
from arrowseg.model.tables import KINDS

# The columns that a format may not hold, with the values that say nothing and so are no loss.
_SILENT: dict[str, tuple[Any, ...]] = {
    "track_id": (None,),
    "view_id": (None,),
    "origin": ("imported", "other"),
    "author": (None,),
    "confidence": (None,),
    "status": ("unreviewed",),
    "is_crowd": (False,),
}
_keys = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


def reduce_to_format(
    sample: Sample, frames: Sequence[int], writer: FormatWriter[Any], notices: NoticeLog
) -> Iterator[Sample]:
    """The sample as the writer can take it: one sample, or one for each labelled frame of a video."""
    holds, name = writer.holds_for_job(), sample.video_id
    rows = sample.annotations
    for kind in set(rows.kind).intersection(KINDS) - holds:
        code, message = Code[f"{kind.upper()}_ROWS_LOST"], f"The format has no {kind} rows."
        notices.add(code, message, name, count=rows.kind.count(kind))
        rows = rows.where(other != kind for other in rows.kind)
    for column, silent in _SILENT.items():
        if column in rows.given and column not in holds:
            count = len(rows) - sum(map(rows.given[column].count, silent))
            notices.add(
                Code[f"{column.upper()}_LOST"], f"The format has no place for {column}.", name, count=count
            )
    if "extra" not in holds:
        texts = filter(None, [sample.extra, *rows.extra])
        held = {writer.extra_key, coverage.KEY, GRID_KEY if "georeference" in holds - writer.holds else None}
        count = sum(bool(_keys(text).keys() - held) for text in texts)
        notices.add(
            Code.EXTRA_LOST, "The format has no place for what `extra` keeps for others.", name, count=count
        )
    for fact, present in (
        ("splits", bool(sample.splits)),
        ("georeference", sample.west is not None),
        ("images", writer.job.images != "none" and bool(sample.assets)),
    ):
        if present and fact not in holds:
            notices.add(
                Code[f"{fact.upper()}_LOST"], f"The format has no place for the samples' {fact}.", name
            )
    sample = replace(sample, annotations=rows)
    if "frames" in holds or is_one_picture(sample.frame_count, frames, writer.job.dataset.meaning):
        yield sample
    else:
        message = "Each labelled frame of a video became a sample, <video_id>_<frame>."
        notices.add(Code.VIDEO_SPLIT, message, name)
        yield from _frames(sample, frames, notices)


def _frames(sample: Sample, frames: Sequence[int], notices: NoticeLog) -> Iterator[Sample]:
    rows = sample.annotations
    spanning = sum(map(ne, rows.start_frame, rows.end_frame))
    notices.add(
        Code.SPAN_LOST, "Markers that span frames stay on their first.", sample.video_id, count=spanning
    )
    for frame, still in zip(frames, stills(sample, frames), strict=True):
        yield replace(still, video_id=frame_name(sample.video_id, frame))
