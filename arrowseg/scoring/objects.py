"""Each row's box, size and score as a benchmark's own files have them, in float64.

The columns are float32, and hold a mask's tight box and its count of pixels. Where a COCO file said
otherwise, `extra` has its numbers.
"""

from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.model.batches import BOX_COLUMNS
from arrowseg.scoring.interface import Chunk, Flags, Floats, Side


class _Entry(Struct, gc=False):
    bbox: list[float] | None = None
    area: float | None = None
    score: float | None = None
    ignore: Any = None


class _Extra(Struct, gc=False):
    coco: _Entry = msgspec.field(default_factory=_Entry)


_decode = msgspec.json.Decoder(_Extra, strict=False).decode
_NOTHING = _Entry()


class Objects(NamedTuple):
    # (N, 4) as x, y, width and height. An empty mask's is zeros.
    boxes: Floats
    # The file's own `area`, else a mask's pixels or a box's area.
    areas: Floats
    # NaN where there is none.
    scores: Floats
    is_marked_ignore: Flags

    @property
    def corners(self) -> Floats:
        return np.hstack([self.boxes[:, :2], self.boxes[:, :2] + self.boxes[:, 2:]])


def has_own_box(kind: str, extra: str | None) -> bool:
    return kind == "box" or bool(_entry(extra).bbox)


def read_objects(side: Side) -> Objects:
    is_box = np.asarray(pc.equal(side.rows["kind"], "box"))
    corners = side.boxes
    if is_box.any():
        corners = np.column_stack([_as_typed(side.rows[name].fill_null(0)) for name in BOX_COLUMNS])
    boxes = np.hstack([corners[:, :2], corners[:, 2:] - corners[:, :2]])
    for axis in (2, 3) if is_box.any() else ():
        boxes[:, axis] = _as_typed(pa.array(boxes[:, axis].astype(np.float32)))
    areas = np.where(is_box, boxes[:, 2] * boxes[:, 3], side.areas)
    confidences = np.asarray(side.rows["confidence"])
    scores = _as_typed(side.rows["confidence"])
    if side.rows["extra"].null_count == len(side):
        return Objects(boxes, areas, scores, np.zeros(len(side), bool))
    entries = list(map(_entry, side.rows["extra"].to_pylist()))
    if own := [row for row, entry in enumerate(entries) if entry.bbox and len(entry.bbox) == 4]:
        boxes[own] = [entries[row].bbox for row in own]
    stated = np.array([entry.area for entry in entries], np.float64)
    exact = np.array([entry.score for entry in entries], np.float64)
    # A score in `extra` is outdated once `confidence` has been changed or cleared.
    is_only_in_extra = np.isnan(confidences) & ((exact < 0) | (exact > 1))
    is_exact = is_only_in_extra | (exact.clip(-2, 2).astype(np.float32) == confidences)
    ignored = np.array([bool(entry.ignore) for entry in entries])
    return Objects(
        boxes, np.where(np.isnan(stated), areas, stated), np.where(is_exact, exact, scores), ignored
    )


def ranking_scores(chunk: Chunk, objects: Objects, notices: NoticeLog) -> Floats:
    lacking = np.isnan(objects.scores)
    message = "These predictions have no confidence, and were ranked as if it were 1."
    notices.add(
        Code.NO_CONFIDENCE,
        message,
        *chunk.example_ids(chunk.predicted.frame[lacking]),
        count=int(lacking.sum()),
    )
    return np.where(lacking, 1.0, objects.scores)


def _entry(extra: str | None) -> _Entry:
    try:
        return _decode(extra).coco if extra else _NOTHING
    except msgspec.ValidationError:  # `extra` is the user's too, and may hold anything.
        return _NOTHING


def _as_typed(values: pa.Array) -> Floats:
    """The shortest decimals that give these float32 values, which is what a file would have had."""
    return np.array(values.cast(pa.string()).cast(pa.float64()), np.float64)
