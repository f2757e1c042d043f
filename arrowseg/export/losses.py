"""Reducing samples to what a format can hold, and counting the rest."""

from collections.abc import Iterator
from itertools import groupby
from operator import attrgetter
from typing import Any

import msgspec
from msgspec.structs import replace

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.formats.common.interface import FormatWriter
from arrowseg.model.records import Annotation, Sample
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
    sample: Sample, writer: type[FormatWriter[Any]], notices: NoticeLog, *, images: bool
) -> Iterator[Sample]:
    """The sample as the writer can take it: one sample, or one for each labelled frame of a video."""
    holds, name = writer.holds, sample.video_id
    rows = sample.annotations
    for kind in set(map(attrgetter("kind"), rows)).intersection(KINDS) - holds:
        count = len(rows)
        rows = [row for row in rows if row.kind != kind]
        notices.add(
            Code[f"{kind.upper()}_ROWS_LOST"],
            f"The format has no {kind} rows.",
            name,
            count=count - len(rows),
        )
    for column in _SILENT.keys() - holds:
        values = list(map(attrgetter(column), rows))
        count = len(values) - sum(map(values.count, _SILENT[column]))
        notices.add(
            Code[f"{column.upper()}_LOST"], f"The format has no place for {column}.", name, count=count
        )
    if "extra" not in holds:
        texts = filter(None, [sample.extra, *map(attrgetter("extra"), rows)])
        count = sum(bool(_keys(text).keys() - {writer.extra_key}) for text in texts)
        notices.add(
            Code.EXTRA_LOST, "The format has no place for what `extra` keeps for others.", name, count=count
        )
    for fact, present in (
        ("splits", bool(sample.splits)),
        ("georeference", sample.west is not None),
        ("images", images and bool(sample.assets)),
    ):
        if present and fact not in holds:
            notices.add(
                Code[f"{fact.upper()}_LOST"], f"The format has no place for the samples' {fact}.", name
            )
    sample = replace(sample, annotations=rows)
    last = sample.frame_count - 1
    if "frames" in holds or not last or all(row.start_frame == last for row in rows):
        yield sample
    else:
        notices.add(
            Code.VIDEO_SPLIT, "Each labelled frame of a video became a sample, <video_id>_<frame>.", name
        )
        yield from _frames(sample, notices)


def _frames(sample: Sample, notices: NoticeLog) -> Iterator[Sample]:
    def start(row: Annotation) -> int:
        return row.start_frame or 0

    spanning = sum(row.end_frame != row.start_frame for row in sample.annotations)
    notices.add(
        Code.SPAN_LOST, "Markers that span frames stay on their first.", sample.video_id, count=spanning
    )
    for frame, rows in groupby(sorted(sample.annotations, key=start), start):
        yield replace(
            sample,
            video_id=f"{sample.video_id}_{frame:06d}",
            frame_count=1,
            assets=[replace(asset, frame=0) for asset in sample.assets if asset.frame == frame],
            annotations=[replace(row, start_frame=0, end_frame=0) for row in rows],
        )
