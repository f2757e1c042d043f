"""Masks as the packed rows that bitpack_zstd stores, for cutting intricate ones into chips.

Land cover changes class every few pixels, so its runs take more room than its bits, and far more time.
"""

from __future__ import annotations

from array import array
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from arrowseg.diagnostics.errors import DataError
from arrowseg.masks import zstd
from arrowseg.masks.codecs import DEFAULT_CODEC, Header, headers
from arrowseg.masks.runs import Runs, check_label_values
from arrowseg.masks.windows import PixelBox

_HEADER_BYTES = 25
# Masks are intricate if zstd cannot make their bits this many times smaller.
_INTRICATE_RATIO = 40
# Each mask costs a few calls of NumPy for each chip, and is known by a byte.
_MOST_MASKS, _MOST_BYTES = 64, 256 << 20

_Bits = NDArray[np.uint8]


class _Plane(NamedTuple):
    """Rows with the leftmost pixel in the top bit, and zeros after the last. `x0` and `y0` place them."""

    bits: _Bits
    x0: int = 0
    y0: int = 0

    def cut(self, box: PixelBox) -> _Bits:
        x0, y0, x1, y1 = box
        (first, shift), top = divmod(x0 - self.x0, 8), y0 - self.y0
        rows, columns = y1 - y0, _row_bytes(x1 - x0) + bool(shift)
        own = self.bits[max(top, 0) : max(top + rows, 0), max(first, 0) : max(first + columns, 0)]
        if own.shape == (rows, columns):
            bits = own.copy()
        else:
            bits, y, x = np.zeros((rows, columns), np.uint8), max(-top, 0), max(-first, 0)
            bits[y : y + own.shape[0], x : x + own.shape[1]] = own
        if shift:
            # NumPy multiplies bytes several times as quickly as it shifts them left.
            bits = np.asarray(bits[:, :-1] * (1 << shift) | bits[:, 1:] >> 8 - shift, np.uint8)
        return _without_padding(bits, x1 - x0)


class Planes:
    """Masks of one frame."""

    def __init__(self, planes: Sequence[_Plane], height: int, width: int) -> None:
        self._planes, self._height, self._width = planes, height, width

    @classmethod
    def if_intricate(cls, blobs: Sequence[bytes]) -> Planes | None:
        """None for masks that are better kept as runs."""
        found = headers(blobs).each() if len(blobs) <= _MOST_MASKS else []
        if not found or any(own.codec != DEFAULT_CODEC for own in found):
            return None
        if sum(map(_plane_bytes, found)) > min(_INTRICATE_RATIO * sum(map(len, blobs)), _MOST_BYTES):
            return None
        return cls(list(map(_decode, blobs, found)), found[0].height, found[0].width)

    @property
    def nbytes(self) -> int:
        return sum(plane.bits.nbytes for plane in self._planes)

    def cut(self, rows: Sequence[int], box: PixelBox) -> Planes:
        """Some of the masks, in a frame that is this box."""
        return Planes([_Plane(self._planes[row].cut(box)) for row in rows], box[3] - box[1], box[2] - box[0])

    def has_pixels(self) -> NDArray[np.bool_]:
        return np.array([plane.bits.max(initial=0) for plane in self._planes], bool)

    def runs(self) -> Runs:
        """Of masks that were cut."""
        return Runs.from_arrays([self._unpacked(plane.bits).view(bool) for plane in self._planes])

    def label_map(
        self, rows: Sequence[int], values: Sequence[int], *, fill: int, dtype: DTypeLike
    ) -> NDArray[Any]:
        """As `Runs.label_map`, for masks that were cut."""
        check_label_values(np.dtype(dtype), [fill, *values])
        is_bytes = np.dtype(dtype) == np.uint8
        # Each pixel gets one mask's number added, which is its value less the fill if that can be.
        numbers = [(value - fill) % 256 for value in values] if is_bytes else range(1, len(rows) + 1)
        painted = np.full((self._height, self._width), fill if is_bytes else 0, np.uint8)
        is_free = np.full((self._height, _row_bytes(self._width)), 255, np.uint8)
        for row, number in zip(rows[::-1], numbers[::-1], strict=True):
            is_free ^= (won := self._planes[row].bits & is_free)
            pixels = self._unpacked(won)
            pixels *= number
            painted += pixels
        return painted if is_bytes else np.array([fill, *values], dtype).take(painted)

    def _unpacked(self, bits: _Bits) -> _Bits:
        return np.unpackbits(bits).reshape(self._height, -1)[:, : self._width]


def _row_bytes(width: int) -> int:
    return -(-width // 8)


def _plane_bytes(header: Header) -> int:
    return header.crop_height * _row_bytes(header.crop_width)


def _without_padding(bits: _Bits, width: int) -> _Bits:
    if width % 8:
        bits[:, -1] &= 0xFF00 >> width % 8 & 0xFF
    return bits


def _decode(blob: bytes, header: Header) -> _Plane:
    size = _plane_bytes(header)
    [data] = zstd.decompress([blob[_HEADER_BYTES:]], array("Q", [size]).tobytes()) if size else [b""]
    if len(data) != size:
        raise DataError(
            "a mask blob is damaged: its pixels do not fill its crop. Restore it from its source."
        )
    bits = np.frombuffer(data, np.uint8).reshape(header.crop_height, _row_bytes(header.crop_width))
    # A reader must ignore the padding, which other writers may have set.
    if header.crop_width % 8:
        bits = _without_padding(bits.copy(), header.crop_width)
    return _Plane(bits, header.crop_x0, header.crop_y0)
