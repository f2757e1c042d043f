"""What a patch shows of its frame, after any chain of crops, resizes and flips."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

OUTSIDE = -1

_Numbers = NDArray[np.int64]


def nearest(have: int, want: int) -> _Numbers:
    """For each of `want` pixels along a side of `have`, the one under its centre."""
    return (2 * np.arange(want, dtype=np.int64) + 1) * have // (2 * want)


@dataclass(frozen=True)
class Window:
    # For each row and column of the patch, the one of the frame that it shows, or OUTSIDE.
    rows: _Numbers
    columns: _Numbers
    is_mirrored: bool
    # The boxes of the frame's rows, moved along with the pixels and cut at each crop. NaN once one is missed.
    boxes: NDArray[np.float64]

    @classmethod
    def whole(cls, height: int, width: int, boxes: NDArray[Any]) -> Window:
        return cls(np.arange(height), np.arange(width), False, boxes.astype(np.float64)).crop(
            0, 0, width, height
        )

    def crop(self, x0: int, y0: int, x1: int, y1: int) -> Window:
        moved = self.boxes - (x0, y0, x0, y0)
        boxes = np.minimum(np.maximum(moved, 0), (x1 - x0, y1 - y0) * 2)
        # A box that was a line or a point from the start is only missed if it lies outside.
        boxes[
            (
                (boxes[:, :2] == boxes[:, 2:])
                & ((boxes[:, :2] != moved[:, :2]) | (boxes[:, 2:] != moved[:, 2:]))
            ).any(axis=1)
        ] = np.nan
        return Window(_cut(self.rows, y0, y1), _cut(self.columns, x0, x1), self.is_mirrored, boxes)

    def resize(self, height: int, width: int) -> Window:
        old_height, old_width = len(self.rows), len(self.columns)
        boxes = self.boxes * ((width / old_width, height / old_height) * 2)
        return Window(
            self.rows[nearest(old_height, height)],
            self.columns[nearest(old_width, width)],
            self.is_mirrored,
            boxes,
        )

    def flip(self) -> Window:
        boxes = self.boxes.copy()
        boxes[:, ::2] = len(self.columns) - self.boxes[:, 2::-2]
        return replace(self, columns=self.columns[::-1], is_mirrored=not self.is_mirrored, boxes=boxes)

    def of_pixels(self, pixels: NDArray[Any]) -> NDArray[Any]:
        """The patch of an image or a raster, with zeros outside the frame."""
        patch = pixels.take(self.rows, axis=0).take(self.columns, axis=1)
        patch[self.rows == OUTSIDE] = patch[:, self.columns == OUTSIDE] = 0
        return patch


def _cut(sources: _Numbers, start: int, stop: int) -> _Numbers:
    cut = np.full(stop - start, OUTSIDE)
    first, end = max(start, 0), min(stop, len(sources))
    if first < end:
        cut[first - start : end - start] = sources[first:end]
    return cut
