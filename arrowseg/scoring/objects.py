"""Each row's box, size and score as a benchmark's own files have them, in float64.

The columns are float32, and hold a mask's tight box and its count of pixels. Where a COCO file said
otherwise, `extra` has its numbers.
"""

from functools import cached_property
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.model.batches import BOX_COLUMNS
from arrowseg.scoring.interface import Chunk, ChunkRows, Flags, Floats


class _Entry(Struct, frozen=True, gc=False):
    bbox: tuple[float, ...] | None = None
    area: float | None = None
    score: float | None = None
    ignore: Any = None


class _Extra(Struct, gc=False):
    coco: _Entry = _Entry()


_decode = msgspec.json.Decoder(_Extra, strict=False).decode
_decode_list = msgspec.json.Decoder(list[_Extra], strict=False).decode


class Objects:
    def __init__(self, side: ChunkRows) -> None:
        self._side, self._entries = side, _entries(side.rows["extra"])

    @cached_property
    def boxes(self) -> Floats:
        """(N, 4) as x, y, width and height. An empty mask's is zeros."""
        boxes = self._stored_boxes.copy()
        if own := [row for row, entry in enumerate(self._entries) if entry.bbox and len(entry.bbox) == 4]:
            boxes[own] = [self._entries[row].bbox for row in own]
        return boxes

    @property
    def corners(self) -> Floats:
        return np.hstack([self.boxes[:, :2], self.boxes[:, :2] + self.boxes[:, 2:]])

    @cached_property
    def areas(self) -> Floats:
        """The file's own `area`, else a mask's pixels or a box's area."""
        stated, areas = self._stated("area"), self._side.areas.astype(np.float64)
        if self._side.is_box.any():
            areas = np.where(self._side.is_box, self._stored_boxes[:, 2:].prod(axis=1), areas)
        return np.where(np.isnan(stated), areas, stated)

    @property
    def scores(self) -> Floats:
        """NaN where there is none."""
        column, exact = self._side.rows["confidence"], self._stated("score")
        confidences = np.asarray(column)
        # A score in `extra` is outdated once `confidence` has been changed or cleared.
        is_only_in_extra = np.isnan(confidences) & ((exact < 0) | (exact > 1))
        is_exact = is_only_in_extra | (exact.clip(-2, 2).astype(np.float32) == confidences)
        return np.where(is_exact, exact, _as_typed(column))

    @property
    def is_marked_ignore(self) -> Flags:
        return np.array([bool(entry.ignore) for entry in self._entries] or [False] * len(self._side), bool)

    @cached_property
    def _stored_boxes(self) -> Floats:
        corners, has_boxes = self._side.boxes, self._side.is_box.any()
        if has_boxes:
            corners = np.column_stack([_as_typed(self._side.rows[name].fill_null(0)) for name in BOX_COLUMNS])
        sides = list((corners[:, 2:] - corners[:, :2]).T)
        if has_boxes:
            sides = [_as_typed(pa.array(lengths.astype(np.float32))) for lengths in sides]
        return np.column_stack([corners[:, :2], *sides])

    def _stated(self, key: str) -> Floats:
        if not self._entries:
            return np.full(len(self._side), np.nan)
        return np.array(list(map(attrgetter(key), self._entries)), np.float64)


def has_own_box(kind: str, extra: str | None) -> bool:
    return kind == "box" or bool(_entry(extra).bbox)


def ranking_scores(chunk: Chunk, objects: Objects, notices: NoticeLog) -> Floats:
    scores = objects.scores
    lacking = np.isnan(scores)
    message = "These predictions have no confidence, and were ranked as if it were 1."
    notices.add(
        Code.NO_CONFIDENCE,
        message,
        *chunk.example_ids(chunk.predicted.frame[lacking]),
        count=int(lacking.sum()),
    )
    return np.where(lacking, 1.0, scores)


def _entries(extras: pa.Array) -> list[_Entry]:
    """One for each row, or none at all if no row has an `extra`. The column is parsed as one list."""
    if extras.null_count == len(extras):
        return []
    texts = pa.ListArray.from_arrays([0, len(extras)], extras.fill_null("{}"))
    joined = pc.binary_join(texts, pa.scalar(",", extras.type))[0].as_buffer()
    try:
        return [extra.coco for extra in _decode_list(b"".join([b"[", joined, b"]"]))]
    except msgspec.ValidationError:
        return list(map(_entry, extras.to_pylist()))


def _entry(extra: str | None) -> _Entry:
    try:
        return _decode(extra or "{}").coco
    except msgspec.ValidationError:  # `extra` is the user's too, and may hold anything.
        return _Entry()


def _as_typed(values: pa.Array) -> Floats:
    """The shortest decimals that give these float32 values, which is what a file would have had."""
    return np.array(values.cast(pa.string()).cast(pa.float64()), np.float64)
