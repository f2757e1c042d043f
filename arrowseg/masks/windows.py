"""What a patch shows of its frame, after any chain of crops, resizes and flips."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

OUTSIDE = -1

# x0, y0, x1, y1.
PixelBox = tuple[int, int, int, int]

_Numbers = NDArray[np.int64]
_Boxes = NDArray[np.float64]
_Move = Callable[[_Boxes], _Boxes]


def nearest(have: int, want: int) -> _Numbers:
    """For each of `want` pixels along a side of `have`, the one under its centre."""
    return np.arange(have, 2 * want * have, 2 * have) // (2 * want)


class Smoothing(NamedTuple):
    """A resize that blends the pixels of an image, which no array of indices can say."""

    before: Window
    height: int
    width: int
    # What is then shown of the resized image.
    after: Window


class Window(NamedTuple):
    # For each row and column of the patch, the one of the frame that it shows, or OUTSIDE.
    rows: _Numbers
    columns: _Numbers
    is_mirrored: bool = False
    # What each step does to boxes. They are only applied if the boxes are asked for.
    moves: tuple[_Move, ...] = ()
    # The last resize that is smooth for images, if there was one.
    smoothing: Smoothing | None = None

    @classmethod
    def whole(cls, height: int, width: int) -> Window:
        return cls(np.arange(height), np.arange(width))

    def crop(self, x0: int, y0: int, x1: int, y1: int) -> Window:
        moves: tuple[_Move, ...] = (*self.moves, partial(_cropped, x0, y0, x1, y1))
        smoothing = self._then(lambda after: after.crop(x0, y0, x1, y1))
        return Window(_cut(self.rows, y0, y1), _cut(self.columns, x0, x1), self.is_mirrored, moves, smoothing)

    def resize(self, height: int, width: int, *, is_smooth: bool = False) -> Window:
        old_height, old_width = len(self.rows), len(self.columns)
        moves: tuple[_Move, ...] = (
            *self.moves,
            partial(np.multiply, (width / old_width, height / old_height) * 2),
        )
        smoothing = self._then(lambda after: after.resize(height, width))
        if is_smooth and (height, width) != (old_height, old_width):
            smoothing = Smoothing(self, height, width, Window.whole(height, width))
        return Window(
            self.rows[nearest(old_height, height)],
            self.columns[nearest(old_width, width)],
            self.is_mirrored,
            moves,
            smoothing,
        )

    def flip(self) -> Window:
        moves: tuple[_Move, ...] = (*self.moves, partial(_mirrored, len(self.columns)))
        return Window(self.rows, self.columns[::-1], not self.is_mirrored, moves, self._then(Window.flip))

    def _then(self, step: Callable[[Window], Window]) -> Smoothing | None:
        return None if self.smoothing is None else self.smoothing._replace(after=step(self.smoothing.after))

    def extent(self) -> PixelBox:
        """The box around all that it shows, in the frame. It is empty if that is nothing."""
        rows, columns = self.rows[self.rows != OUTSIDE], self.columns[self.columns != OUTSIDE]
        if not len(rows) or not len(columns):
            return 0, 0, 0, 0
        left, right = sorted((int(columns[0]), int(columns[-1])))
        return left, int(rows[0]), right + 1, int(rows[-1]) + 1

    def from_corner(self, x0: int, y0: int) -> Window:
        """For pixels that were cut out of the frame from this corner on, and hold all that it shows."""
        rows, columns = (
            np.maximum(own - first, OUTSIDE) for own, first in ((self.rows, y0), (self.columns, x0))
        )
        return Window(rows, columns, self.is_mirrored)

    def of_image(self, read: Callable[[PixelBox], NDArray[Any]]) -> NDArray[Any]:
        """As `of_pixels`, given what reads a box of the frame into a new array."""
        x0, y0, x1, y1 = box = self.extent()
        pixels = read(box if x1 else (0, 0, 1, 1))
        if np.array_equal(self.rows, np.arange(y0, y1)) and np.array_equal(self.columns, np.arange(x0, x1)):
            return pixels
        if not x1:
            return np.zeros((len(self.rows), len(self.columns), *pixels.shape[2:]), pixels.dtype)
        return self.from_corner(x0, y0).of_pixels(pixels)

    def of_boxes(self, boxes: NDArray[Any]) -> _Boxes:
        """Moved along with the pixels, and cut at each crop. One that a crop misses is NaN."""
        moved = boxes.astype(np.float64)
        for move in self.moves:
            moved = move(moved)
        return moved

    def of_pixels(self, pixels: NDArray[Any]) -> NDArray[Any]:
        """The patch of an image or a raster, with zeros outside the frame."""
        patch: NDArray[Any] = pixels.take(self.rows, axis=0).take(self.columns, axis=1)
        patch[self.rows == OUTSIDE] = patch[:, self.columns == OUTSIDE] = 0
        return patch


def _cut(sources: _Numbers, start: int, stop: int) -> _Numbers:
    if start >= 0 and stop <= len(sources):
        return sources[start:stop]
    cut = np.full(stop - start, OUTSIDE)
    first, end = max(start, 0), min(stop, len(sources))
    if first < end:
        cut[first - start : end - start] = sources[first:end]
    return cut


def _cropped(x0: int, y0: int, x1: int, y1: int, boxes: _Boxes) -> _Boxes:
    moved = boxes - (x0, y0, x0, y0)
    cut = moved.clip(0, (x1 - x0, y1 - y0) * 2)
    # A box that was a line or a point from the start is only missed if it lies outside.
    was_cut = (cut[:, :2] != moved[:, :2]) | (cut[:, 2:] != moved[:, 2:])
    cut[((cut[:, :2] == cut[:, 2:]) & was_cut).any(axis=1)] = np.nan
    return cut


def _mirrored(width: int, boxes: _Boxes) -> _Boxes:
    return np.column_stack([width - boxes[:, 2], boxes[:, 1], width - boxes[:, 0], boxes[:, 3]])
