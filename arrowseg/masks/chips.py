"""Where a frame's chips lie, and which rows reach into each."""

from __future__ import annotations

from collections.abc import Iterator
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from arrowseg.diagnostics.errors import UsageError
from arrowseg.masks.windows import PixelBox

_LONGEST_SIDE = 2**31 - 1


class Chipping(NamedTuple):
    """Squares in reading order. The last of a row or a column moves back, so that none leaves the frame."""

    size: int
    overlap: int

    @classmethod
    def given(cls, chips: Any, overlap: Any) -> Chipping | None:
        """From the user's arguments. None stands for whole frames."""
        if chips is None:
            if overlap:
                raise UsageError(
                    f"overlap is {overlap!r}, but there are no chips. Give chips= (--chips) too."
                )
            return None
        if not _is_whole(chips) or not 1 <= chips <= _LONGEST_SIDE:
            raise UsageError(f"chips is {chips!r}. Give a side in pixels, as a whole number from 1.")
        if not _is_whole(overlap) or not 0 <= overlap < chips:
            raise UsageError(f"overlap is {overlap!r}. Give a whole number of pixels from 0 to {chips - 1}.")
        return cls(int(chips), int(overlap))

    @property
    def step(self) -> int:
        return self.size - self.overlap

    def counts(self, widths: NDArray[Any], heights: NDArray[Any]) -> NDArray[np.int64]:
        """How many chips frames of these sizes have."""
        across, down = (self._along(sides.astype(np.int64)) for sides in (widths, heights))
        return np.asarray(across * down)

    def box(self, number: int, width: int, height: int) -> PixelBox:
        row, column = divmod(number, int(self._along(width)))
        x1, y1 = min(column * self.step + self.size, width), min(row * self.step + self.size, height)
        return max(x1 - self.size, 0), max(y1 - self.size, 0), x1, y1

    def boxes(self, width: int, height: int) -> Iterator[PixelBox]:
        return (self.box(number, width, height) for number in range(self._along(width) * self._along(height)))

    def most_reached(
        self, boxes: NDArray[Any], widths: NDArray[Any], heights: NDArray[Any]
    ) -> NDArray[np.int64]:
        """For each box, no fewer than the chips of its frame that it meets. NaN meets them all."""
        most = (boxes[:, 2:] - boxes[:, :2] + self.size) // self.step + 2
        across, down = (
            np.fmin(own, self._along(sides)) for own, sides in zip(most.T, (widths, heights), strict=True)
        )
        return np.asarray(across.astype(np.int64) * down.astype(np.int64))

    def _along(self, side: Any) -> Any:
        return 1 - np.minimum(self.size - side, 0) // self.step


def _is_whole(value: object) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def may_reach(boxes: NDArray[np.float32], box: PixelBox) -> NDArray[np.bool_]:
    """Which masks can have a pixel in a box, going by their stored corners."""
    # Rounded as those are, which matters past 2^24.
    left, top, right, bottom = np.array(box, np.float32)
    x0, y0, x1, y1 = boxes.T
    return np.asarray((x0 <= right) & (y0 <= bottom) & (x1 >= left) & (y1 >= top))


def boxes_reach(boxes: NDArray[np.float32], chip: PixelBox, width: int, height: int) -> NDArray[np.bool_]:
    """Which box rows reach into a chip. A point or a line on a seam is of the chip that starts there."""
    low, high, starts, ends = boxes[:, :2], boxes[:, 2:], np.array(chip[:2]), np.array(chip[2:])
    is_on_edge = (low == high) & ((low == starts) | ((low == ends) & (ends == (width, height))))
    return np.asarray((((low < ends) & (high > starts)) | is_on_edge).all(axis=1))
