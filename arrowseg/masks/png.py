"""A label PNG's container: chunks checked, pixel data inflated, and the rarer forms read by Pillow."""

from __future__ import annotations

import io
import struct
from typing import Any

import deflate
import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from arrowseg.diagnostics import limits
from arrowseg.diagnostics.errors import DataError

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_GREY, _RGB, _PALETTE, _GREY_ALPHA, _RGBA = 0, 2, 3, 4, 6
_CHANNELS = {_GREY: 1, _RGB: 3, _PALETTE: 1, _GREY_ALPHA: 2, _RGBA: 4}
_DEPTHS = {
    _GREY: (1, 2, 4, 8, 16),
    _RGB: (8, 16),
    _PALETTE: (1, 2, 4, 8),
    _GREY_ALPHA: (8, 16),
    _RGBA: (8, 16),
}
# Each interlaced pass: first column, first row, column step, row step.
_ADAM7 = ((0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4), (0, 2, 2, 4), (1, 0, 2, 2), (0, 1, 1, 2))
_DEFLATE_BEST_RATIO = 1032


def _damaged(cause: str) -> DataError:
    return DataError(f"the PNG is damaged: {cause}. Restore it from its source.")


class Png(Struct, frozen=True, gc=False):
    width: int
    height: int
    depth: int
    color_type: int
    interlaced: bool
    chunks: list[bytes]
    """The chunks that decide the stored integers, each with its length, name and CRC."""

    @classmethod
    def parse(cls, data: bytes) -> Png:
        if data.startswith(b"\xff\xd8\xff"):
            raise DataError("it is a JPEG, whose lossy compression changes ids. Save the labels as PNG.")
        if not data.startswith(_SIGNATURE):
            raise DataError("it is not a PNG file. Save the labels as a grey or palette PNG.")
        chunks = _critical_chunks(data)
        if not chunks[0].startswith(b"\0\0\0\x0dIHDR"):
            raise _damaged("it does not begin with a header")
        width, height, depth, color_type, method, interlace = struct.unpack_from(">IIBBHB", chunks[0], 8)
        if not (width and height) or depth not in _DEPTHS.get(color_type, ()) or method or interlace > 1:
            raise _damaged("its header describes no form that PNG defines")
        limits.check_frame(height, width)
        return cls(width, height, depth, color_type, bool(interlace), chunks)

    @property
    def is_plain(self) -> bool:
        """Whether each scanline is one row of 8- or 16-bit ids."""
        return _CHANNELS[self.color_type] == 1 and self.depth >= 8 and not self.interlaced

    @property
    def is_colour(self) -> bool:
        return self.color_type in (_RGB, _RGBA)

    @property
    def pixel_bytes(self) -> int:
        return self.depth * _CHANNELS[self.color_type] // 8

    @property
    def palette(self) -> bytes | None:
        """The red, green and blue of each index in turn, if the pixels are indices."""
        if self.color_type != _PALETTE:
            return None
        return b"".join([chunk[8:-4] for chunk in self.chunks if chunk[4:8] == b"PLTE"])

    def colours(self) -> NDArray[np.uint8]:
        """The red, green and blue of an 8-bit colour image, through Pillow."""
        self.scanlines()  # Pillow would fill in missing rows without a word.
        return self._through_pillow()[..., :3]

    def scanlines(self) -> bytearray:
        """The inflated pixel data, which has exactly the size that the header implies."""
        size, pixel_bits = 0, self.depth * _CHANNELS[self.color_type]
        for x0, y0, x_step, y_step in _ADAM7 if self.interlaced else ((0, 0, 1, 1),):
            if bits := (self.width - x0 + x_step - 1) // x_step * pixel_bits:
                size += (self.height - y0 + y_step - 1) // y_step * (1 + (bits + 7) // 8)
        stream = b"".join([chunk[8:-4] for chunk in self.chunks if chunk[4:8] == b"IDAT"])
        if size > len(stream) * _DEFLATE_BEST_RATIO:
            raise _damaged("it is too short for the size in its header")
        try:
            lines: bytearray = deflate.zlib_decompress(stream, size)
        except deflate.DeflateError:
            raise _damaged("its pixel data does not inflate to the size in its header") from None
        if len(lines) != size:
            raise _damaged("its pixel data ends early")
        return lines

    def pixels(self) -> NDArray[Any]:
        """The stored integers of any form, through Pillow."""
        if self.depth == 16 and self.color_type != _GREY:
            raise DataError("it has several 16-bit channels, where ids need one. Save it as 16-bit grey.")
        self.scanlines()  # Pillow would fill in missing rows without a word.
        pixels = self._through_pillow()
        if pixels.ndim == 3:
            if self.color_type != _GREY_ALPHA and (pixels[..., 1:3] != pixels[..., :1]).any():
                raise DataError(
                    "it is a true-colour image, where one id per pixel is expected. "
                    "Map its colours to ids, and save those as a grey or palette PNG."
                )
            if self.color_type != _RGB and not np.ptp(pixels[..., 0]) and np.ptp(pixels[..., -1]):
                raise DataError("only its transparency varies, and that is not read. Save the ids as grey.")
            return pixels[..., 0]
        if self.color_type == _GREY and self.depth in (2, 4):
            pixels = pixels // (255 // (2**self.depth - 1))  # Pillow stretches these to 0 to 255.
        return pixels.astype(np.uint16 if self.depth == 16 else np.uint8)

    def _through_pillow(self) -> NDArray[Any]:
        # Imported late, as few files need it. Unlike Image.open, it has no process-wide pixel limit.
        from PIL.PngImagePlugin import PngImageFile

        try:
            with PngImageFile(io.BytesIO(b"".join([_SIGNATURE, *self.chunks]))) as image:
                return np.asarray(image)
        except (OSError, SyntaxError, ValueError) as error:
            raise _damaged(str(error)) from error


def _critical_chunks(data: bytes) -> list[bytes]:
    chunks: list[bytes] = []
    start, name = len(_SIGNATURE), b""
    while name != b"IEND":
        end = start + 12 + int.from_bytes(data[start : start + 4])
        if end > len(data):
            raise _damaged("it is cut short")
        chunk = data[start:end]
        name = chunk[4:8]
        if deflate.crc32(chunk[4:-4]) != int.from_bytes(chunk[-4:]):
            raise _damaged(f"the checksum of the chunk at byte {start} is wrong")
        if name in (b"PLTE", b"IDAT", b"IEND") or not chunks:
            chunks.append(chunk)
        start = end
    return chunks
