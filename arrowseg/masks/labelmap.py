"""A label image as spans of equal value, from which one pass gives the mask of every segment."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import ArrayLike, NDArray

from arrowseg.diagnostics import limits
from arrowseg.diagnostics.errors import DataError, UsageError
from arrowseg.masks import _kernel
from arrowseg.masks.png import Png
from arrowseg.masks.runs import Runs

_CHANNEL_WEIGHTS = np.array([1, 256, 256**2], np.uint32)


class LabelMap(Struct, frozen=True, gc=False):
    _spans: _kernel.Labels
    height: int
    width: int
    depth: int
    """Bits per value: 8, 16 or 32."""
    palette: bytes | None = None
    """The red, green and blue of each value in turn, if they came from a palette PNG."""

    @classmethod
    def from_png(cls, data: bytes) -> LabelMap:
        """The integers that a PNG stores: grey levels or palette indices, never rescaled."""
        return cls.of_png(Png.parse(data))

    @classmethod
    def of_png(cls, png: Png) -> LabelMap:
        if not png.is_plain:
            return replace(cls.from_array(png.pixels()), palette=png.palette)
        return cls(_read_scanlines(png), png.height, png.width, png.depth, png.palette)

    @classmethod
    def from_colour_png(cls, data: bytes) -> LabelMap:
        """Each pixel as red + 256 green + 65536 blue. A grey PNG gives its levels."""
        png = Png.parse(data)
        if png.is_colour and png.depth == 16:
            raise DataError("it has 16 bits for each colour. Save it as 8-bit RGB.")
        if png.is_colour and png.interlaced:
            return cls.from_array(png.colours() @ _CHANNEL_WEIGHTS)
        if png.is_colour:
            return cls(_read_scanlines(png), png.height, png.width, 32)
        stored = cls.of_png(png)
        if stored.palette is None:
            return stored
        colours = np.frombuffer(stored.palette, np.uint8, len(stored.palette) // 3 * 3).reshape(-1, 3)
        if stored.values()[-1] >= len(colours):
            raise DataError("a pixel has no colour in its palette. Restore it from its source.")
        return stored.renumber(dict(enumerate((colours @ _CHANNEL_WEIGHTS).tolist())))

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

    @classmethod
    def from_signed_array(cls, pixels: NDArray[Any]) -> tuple[LabelMap, dict[int, int]]:
        """A 2-D array of any integers, in one pass. Also, what stands for each value in the map."""
        if pixels.dtype.kind != "i":
            found = cls.from_array(pixels)
            return found, {value: value for value in found.values()}
        limits.check_frame(*pixels.shape)
        spans = _kernel.read_labels(np.ascontiguousarray(pixels, f"i{pixels.itemsize}"), limits.max_runs())
        found = cls(spans, pixels.shape[0], pixels.shape[1], 8 * min(pixels.itemsize, 4))
        stored = np.array(found.values(), f"u{found.depth // 8}")
        return found, dict(
            sorted(zip(stored.view(f"i{stored.itemsize}").tolist(), stored.tolist(), strict=True))
        )

    def renumber(self, values: Mapping[int, int]) -> LabelMap:
        """The map with each value replaced. `values` must have every one that is present."""
        old = self.values()
        spans = _kernel.recode(self._spans, old, [values[value] for value in old])
        return LabelMap(spans, self.height, self.width, 32)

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


def _read_scanlines(png: Png) -> _kernel.Labels:
    return _kernel.read_scanlines(png.scanlines(), png.height, png.width, png.pixel_bytes, limits.max_runs())
