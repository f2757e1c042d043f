"""A sample's rows as a table that vidlabel's validator accepts."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.formats.vidlabel import extra
from arrowseg.masks.codecs import DEFAULT_CODEC, headers
from arrowseg.masks.runs import Runs
from arrowseg.masks.spans import decodable_spans
from arrowseg.model.annotations import DEFAULTS, Annotations, Box
from arrowseg.model.batches import BOX_COLUMNS
from arrowseg.model.records import Sample
from arrowseg.model.tables import ORIGINS, VIDLABEL_ANNOTATIONS

_CUSTOM_ORIGIN = re.compile(r"x-[a-z0-9][a-z0-9._-]*")
# How far a box may reach past its view's region, in pixels.
_VIEW_TOLERANCE = 0.5


def allowed_rows(sample: Sample, notices: NoticeLog) -> Annotations:
    """The rows without those that have no area."""
    rows = sample.annotations
    is_empty = [kind == "mask" and not area for kind, area in zip(rows.kind, rows.area, strict=True)]
    is_flat = [box is not None and (box[0] >= box[2] or box[1] >= box[3]) for box in rows.box]
    notices.add(Code.EMPTY_SHAPES, "vidlabel allows no empty mask.", sample.video_id, count=sum(is_empty))
    notices.add(
        Code.EMPTY_SHAPES, "vidlabel allows no box without area.", sample.video_id, count=sum(is_flat)
    )
    return rows.where(not (empty or flat) for empty, flat in zip(is_empty, is_flat, strict=True))


def to_table(
    rows: Annotations,
    video_id: str,
    numbers: Sequence[int | None],
    views: Mapping[str, Any],
    notices: NoticeLog,
) -> pa.Table:
    view_ids = [
        view_id if _fits_view(views.get(view_id or ""), video_id, label, box, (start, end)) else None
        for view_id, label, box, start, end in zip(
            rows.view_id, rows.label, rows.box, rows.start_frame, rows.end_frame, strict=True
        )
    ]
    origins = [
        origin if origin in ORIGINS or _CUSTOM_ORIGIN.fullmatch(origin) else "other" for origin in rows.origin
    ]
    written: dict[str, Sequence[Any]] = {
        "view_id": view_ids,
        "origin": origins,
        "track_id": _tracks(rows, view_ids),
    }
    # What could not be written as it is goes into `extra`, from where ingest takes it back.
    moved = {
        name: [
            None if ours == theirs else ours for ours, theirs in zip(rows.column(name), values, strict=True)
        ]
        for name, values in {**written, "segment_id": numbers}.items()
    }
    for name in written:
        message = f"vidlabel forbids these values of {name}, so they were written under extra.arrowseg."
        notices.add(Code.MOVED_TO_EXTRA, message, video_id, count=len(rows) - moved[name].count(None))
    moved["is_crowd"] = [is_crowd or None for is_crowd in rows.is_crowd]
    moved["no_segment_id"] = [segment_id is None or None for segment_id in rows.segment_id]
    ours = (dict(zip(moved, values, strict=True)) for values in zip(*moved.values(), strict=True))
    columns = {
        **{name: rows.column(name) for name in VIDLABEL_ANNOTATIONS.names if name in DEFAULTS},
        **{name: [box and box[corner] for box in rows.box] for corner, name in enumerate(BOX_COLUMNS)},
        **written,
        "annotation_id": numbers,
        "video_id": [video_id] * len(rows),
        "mask": _bitpacked(rows),
        "mask_codec": [DEFAULT_CODEC if has_mask else None for has_mask in rows.has_mask],
        "extra": list(map(extra.to_vidlabel, rows.extra, ours)),
    }
    order = [("start_frame", "ascending"), ("annotation_id", "ascending")]
    return pa.Table.from_pydict(columns, VIDLABEL_ANNOTATIONS).sort_by(order)


def _fits_view(view: Any, video_id: str, label: str, box: Box | None, frames: tuple[Any, Any]) -> bool:
    if not isinstance(view, dict) or view.get("video_id") != video_id:
        return False
    if view.get("allowed_labels") is not None and label not in view["allowed_labels"]:
        return False
    if (span := view.get("frame_range")) and not span[0] <= frames[0] <= frames[1] <= span[1]:
        return False
    if box is None or not (region := view.get("region")):
        return True
    left, top = region["x"], region["y"]
    beyond = (left - box[0], top - box[1], box[2] - left - region["width"], box[3] - top - region["height"])
    return bool(max(beyond) <= _VIEW_TOLERANCE)


def _tracks(rows: Annotations, view_ids: Sequence[str | None]) -> list[int | None]:
    """A track is not negative. In a frame of a view it has one box and one mask that are not rejected."""
    tracks: list[int | None] = []
    seen = set()
    for key in zip(rows.track_id, rows.kind, rows.status, rows.start_frame, view_ids, strict=True):
        track_id, kind, status, frame, view_id = key
        is_allowed = track_id is not None and track_id >= 0
        if is_allowed and kind != "marker" and status != "rejected":
            is_allowed = (track_id, kind, frame, view_id) not in seen
            seen.add((track_id, kind, frame, view_id))
        tracks.append(track_id if is_allowed else None)
    return tracks


def _bitpacked(rows: Annotations) -> list[bytes | None]:
    others = [
        blob
        for blob, codec in zip(rows.mask, rows.mask_codec, strict=True)
        if blob and codec != DEFAULT_CODEC
    ]
    spans = decodable_spans(headers(others).crop_pixels)
    recoded = (blob for span in spans for blob in Runs.decode(others[span]).encode(DEFAULT_CODEC))
    return [
        next(recoded) if blob and codec != DEFAULT_CODEC else blob
        for blob, codec in zip(rows.mask, rows.mask_codec, strict=True)
    ]
