"""A label image as spans of equal value, from which one pass gives the mask of every segment."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from arrowseg.diagnostics import limits
from arrowseg.diagnostics.errors import DataError, UsageError
from arrowseg.masks import _kernel
from arrowseg.masks.png import Png
from arrowseg.masks.runs import Runs


@dataclass(frozen=True)
class LabelMap:
    _spans: _kernel.Labels
    height: int
    width: int
    depth: int
    """Bits per value: 8, 16 or 32."""

    @classmethod
    def from_png(cls, data: bytes) -> LabelMap:
        """The integers that a PNG stores: grey levels or palette indices, never rescaled."""
        png = Png.parse(data)
        if not png.is_plain:
            return cls.from_array(png.pixels())
        spans = _kernel.read_scanlines(
            png.scanlines(), png.height, png.width, png.depth // 8, limits.max_runs()
        )
        return cls(spans, png.height, png.width, png.depth)

    @classmethod
    def from_array(cls, labels: ArrayLike) -> LabelMap:
        pixels = np.asarray(labels)
        if pixels.ndim != 2 or pixels.dtype.kind not in "biu":
            raise UsageError(
                f"A label map is a 2-D integer array, not {pixels.dtype} of shape {pixels.shape}."
            )
        height, width = pixels.shape
        limits.check_frame(height, width)
        size = min(pixels.itemsize, 4)
        if not np.can_cast(pixels.dtype, np.uint32) and pixels.size:
            lowest, highest = int(pixels.min()), int(pixels.max())
            if lowest < 0 or highest >= 2**32:
                raise DataError(f"a label map holds ids from 0 to 2^32 - 1, not from {lowest} to {highest}.")
        spans = _kernel.read_labels(np.ascontiguousarray(pixels, f"u{size}"), limits.max_runs())
        return cls(spans, height, width, 8 * size)

    def values(self) -> list[int]:
        """The values present, in order."""
        return sorted(set(memoryview(_kernel.label_values(self._spans)).cast("I")))

    def split(self, values: Sequence[int]) -> Runs:
        """One mask per value, empty if the value is absent."""
        return Runs(_kernel.split(self._spans, values, False))

    def split_bits(self, bits: Sequence[int]) -> Runs:
        """One mask per bit number, of the pixels whose value has that bit set."""
        return Runs(_kernel.split(self._spans, bits, True))

    def to_array(self) -> NDArray[Any]:
        pixels = np.empty((self.height, self.width), f"u{self.depth // 8}")
        _kernel.write_labels(self._spans, pixels)
        return pixels
