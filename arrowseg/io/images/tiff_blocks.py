"""Some of a TIFF's tiles or strips, without the rest of the file.

They are stacked into a small TIFF with the same tags, which is decoded as any image is. So no file stays open
for a fork or a pickle to trip over, a bucket needs no GDAL, and 8-bit colour needs no rasterio.
"""

from __future__ import annotations

import io
import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any, BinaryIO

import deflate
import numpy as np
import zstandard
from numpy.typing import NDArray
from PIL import ExifTags
from PIL import TiffImagePlugin as tiff

from arrowseg.diagnostics.errors import DataError
from arrowseg.diagnostics.limits import check_file_size, check_frame
from arrowseg.io.images.pixels import decode_image, through_gdal
from arrowseg.io.images.rasters import TIFF_STARTS
from arrowseg.io.images.tiffs import GEOTIFF_TAGS
from arrowseg.io.volumes.location import Location
from arrowseg.io.volumes.ranges import RangeStream

_GEO_NUMBERS, _GEO_TEXTS, _GDAL_NODATA, _LERC_PARAMETERS = 34736, 34737, 42113, 50674
# Those that say what the pixels are. Others may point to places in the file.
_KEPT_TAGS = GEOTIFF_TAGS | {
    *(tiff.IMAGEWIDTH, tiff.IMAGELENGTH, tiff.BITSPERSAMPLE, tiff.COMPRESSION, tiff.SAMPLEFORMAT),
    *(tiff.PHOTOMETRIC_INTERPRETATION, tiff.FILLORDER, tiff.SAMPLESPERPIXEL, tiff.EXTRASAMPLES),
    *(tiff.PLANAR_CONFIGURATION, tiff.PREDICTOR, tiff.COLORMAP, tiff.JPEGTABLES, _LERC_PARAMETERS),
    *(tiff.STRIPOFFSETS, tiff.STRIPBYTECOUNTS, tiff.ROWSPERSTRIP, tiff.TILEOFFSETS, tiff.TILEBYTECOUNTS),
    *(tiff.TILEWIDTH, tiff.TILELENGTH, tiff.YCBCRSUBSAMPLING, tiff.REFERENCEBLACKWHITE),
    *(ExifTags.Base.Orientation, ExifTags.Base.YCbCrCoefficients, ExifTags.Base.YCbCrPositioning),
    *(ExifTags.Base.T4Options, ExifTags.Base.T6Options, _GEO_NUMBERS, _GEO_TEXTS),
}
# The bytes of one value of each type of tag.
_TYPE_BYTES = {1: 1, 2: 1, 3: 2, 4: 4, 5: 8, 6: 1, 7: 1, 8: 2, 9: 4, 10: 8, 11: 4, 12: 8, 16: 8, 17: 8}
_LONG, _MOST_TAGS, _HEADER_BYTES, _ENTRY_BYTES = 4, 4096, 8, 12
# One read of this many brings all the tags of most files.
_TAGS_BYTES = 1 << 14
_UNCOMPRESSED, _OLD_JPEG, _DEFLATE, _ZSTD = 1, 6, (8, 32946), 50000
_GREY, _RGB, _PALETTE = 1, 2, 3
_BY_PLANE, _DIFFERENCES, _PREMULTIPLIED = 2, 2, 1
# By bits and sample format, the numbers that Pillow and GDAL both give as they are stored.
_PLAIN_TYPES = {(8, 1): "u1", (16, 1): "u2", (32, 3): "f4"}

# Each tag's type and bytes.
_Tags = Mapping[int, tuple[int, bytes]]


@dataclass(frozen=True)
class TiffBlocks:
    """A block is a tile or a strip, with all its bands. Blocks are numbered in reading order."""

    file: Location
    name: str
    # "<" or ">".
    order: str
    tags: _Tags

    @classmethod
    def of(cls, file: Location, name: str) -> TiffBlocks | None:
        """None for a file that must be decoded whole, which is also what says how one is damaged."""
        size = file.size()
        with io.BufferedReader(RangeStream(file.read_range, size), _TAGS_BYTES) as stream:
            if not (start := stream.read(16)).startswith(TIFF_STARTS):
                return None
            order = "<" if start.startswith(tiff.II) else ">"
            try:
                blocks = cls(file, name, order, _read_tags(stream, start, order, size))
                return blocks if blocks._can_be_cut(size) else None
            except (struct.error, LookupError, ValueError, ArithmeticError):
                return None

    @cached_property
    def shape(self) -> tuple[int, int]:
        return self._number(tiff.IMAGELENGTH, 0), self._number(tiff.IMAGEWIDTH, 0)

    @cached_property
    def is_tiled(self) -> bool:
        return tiff.TILEOFFSETS in self.tags

    @cached_property
    def block_shape(self) -> tuple[int, int]:
        if self.is_tiled:
            return self._number(tiff.TILELENGTH, 0), self._number(tiff.TILEWIDTH, 0)
        height, width = self.shape
        return min(self._number(tiff.ROWSPERSTRIP, height), height), width

    @cached_property
    def across(self) -> int:
        return -(-self.shape[1] // self.block_shape[1])

    @cached_property
    def nodata(self) -> float | None:
        try:
            return float(self.tags[_GDAL_NODATA][1].rstrip(b"\0"))
        except (KeyError, ValueError):
            return None

    def decode(self, blocks: Sequence[int], *, as_bands: bool) -> NDArray[Any]:
        """The blocks one below the other, in the form that `decode_image` gives the whole file.

        With `as_bands` they are as GDAL gives them, which takes no colours from a palette.
        """
        height, width = self.stack_shape(blocks)
        check_frame(height, width)
        check_file_size(len(blocks) * self._places.shape[1] * self._block_bytes)
        if self._plain_type is not None and self._places[1][:, blocks].all():
            return self._unpacked(blocks, self._plain_type)
        if as_bands:
            return through_gdal(self.excerpt(blocks), width, height, self.name)
        return decode_image(self.excerpt(blocks), width=width, height=height, name=self.name)

    def stack_shape(self, blocks: Sequence[int]) -> tuple[int, int]:
        return sum(map(self._rows_of, blocks)), self.block_shape[1]

    def excerpt(self, blocks: Sequence[int]) -> bytes:
        """A TIFF of these blocks, one below the other. They must be in order."""
        pieces, (height, width) = self._read(blocks), self.stack_shape(blocks)
        lengths = list(map(len, pieces))
        starts = accumulate(lengths, initial=_HEADER_BYTES)
        # A block that a sparse file leaves out starts at 0.
        places = [start if length else 0 for start, length in zip(starts, lengths, strict=False)], lengths
        numbers = dict(zip(self._place_tags, places, strict=True))
        numbers |= {tiff.IMAGELENGTH: [height], tiff.IMAGEWIDTH: [width]}
        changed = {tag: (_LONG, np.array(own, f"{self.order}u4").tobytes()) for tag, own in numbers.items()}
        return _tiff_bytes(self.order, {**self.tags, **changed}, b"".join(pieces))

    def _numbers(self, tag: int) -> NDArray[np.int64]:
        type_, data = self.tags.get(tag, (_LONG, b""))
        return np.frombuffer(data, f"{self.order}u{_TYPE_BYTES[type_]}").astype(np.int64)

    def _number(self, tag: int, default: int) -> int:
        return int(self._numbers(tag).max()) if tag in self.tags else default

    @cached_property
    def _bands(self) -> int:
        return self._number(tiff.SAMPLESPERPIXEL, 1)

    @property
    def _place_tags(self) -> tuple[int, int]:
        if self.is_tiled:
            return tiff.TILEOFFSETS, tiff.TILEBYTECOUNTS
        return tiff.STRIPOFFSETS, tiff.STRIPBYTECOUNTS

    @cached_property
    def _places(self) -> NDArray[np.int64]:
        """(2, planes, blocks): where each starts, and its length."""
        planes = self._bands if self._number(tiff.PLANAR_CONFIGURATION, 1) == _BY_PLANE else 1
        count = self.across * -(-self.shape[0] // self.block_shape[0])
        return np.stack([self._numbers(tag).reshape(planes, count) for tag in self._place_tags])

    def _can_be_cut(self, size: int) -> bool:
        starts, lengths = self._places
        is_in_file = self._places.min() >= 0 and (starts <= size - lengths).all()
        is_turned = self._number(ExifTags.Base.Orientation, 1) != 1
        # Only GDAL reads a sparse file, and Pillow would give its other blocks in another form.
        has_palette = self._number(tiff.PHOTOMETRIC_INTERPRETATION, 0) == _PALETTE
        is_read_alike = lengths.all() or not (has_palette or GEOTIFF_TAGS.isdisjoint(self.tags))
        is_sound = is_in_file and self._block_bytes > 0
        return bool(is_sound and is_read_alike and not is_turned and self._compression != _OLD_JPEG)

    @cached_property
    def _compression(self) -> int:
        return self._number(tiff.COMPRESSION, _UNCOMPRESSED)

    @cached_property
    def _predictor(self) -> int:
        return 1 if self._compression == _UNCOMPRESSED else self._number(tiff.PREDICTOR, 1)

    @cached_property
    def _plain_type(self) -> np.dtype[Any] | None:
        """Set if blocks are only compressed arrays, which are quicker to unpack than to hand to a decoder."""
        bits = set(self._numbers(tiff.BITSPERSAMPLE).tolist())
        code = _PLAIN_TYPES.get((max(bits, default=1), self._number(tiff.SAMPLEFORMAT, 1)))
        is_plain = (
            len(bits) == 1
            and self._compression in (_UNCOMPRESSED, *_DEFLATE, _ZSTD)
            and self._predictor in ((1,) if code == "f4" else (1, _DIFFERENCES))
            and self._number(tiff.PHOTOMETRIC_INTERPRETATION, 0) in (_GREY, _RGB)
            and self._number(tiff.FILLORDER, 1) == 1
            and _PREMULTIPLIED not in self._numbers(tiff.EXTRASAMPLES)
        )
        return np.dtype(code) if code and is_plain else None

    def _rows_of(self, block: int) -> int:
        """Only the last strip is short. A tile that reaches over the edge is stored whole."""
        rows = self.block_shape[0]
        return rows if self.is_tiled else min(rows, self.shape[0] - block * rows)

    def _read(self, blocks: Sequence[int]) -> list[bytes]:
        """Plane by plane."""
        places = list(zip(*self._places[:, :, blocks].reshape(2, -1).tolist(), strict=True))
        check_file_size(sum(length for _, length in places))
        stored = sorted({(start, length) for start, length in places if length})
        starts, lengths = [start for start, _ in stored], [length for _, length in stored]
        pieces = self.file.volume.read_ranges(self.file.address, starts, lengths) if stored else []
        if list(map(len, pieces)) != lengths:
            raise self._damaged("it is cut short")
        found = dict(zip(stored, pieces, strict=True))
        return [found.get(place, b"") for place in places]

    def _unpacked(self, blocks: Sequence[int], dtype: np.dtype[Any]) -> NDArray[Any]:
        planes, width = self._places.shape[1], self.block_shape[1]
        channels = self._bands // planes
        row_bytes = width * channels * dtype.itemsize
        sizes = [self._rows_of(block) * row_bytes for block in blocks] * planes
        pieces = list(map(self._inflated, self._read(blocks), sizes))
        data = pieces[0] if len(pieces) == 1 else bytearray().join(pieces)
        flat = np.frombuffer(data, self.order + dtype.char).astype(dtype, copy=False)
        values: NDArray[Any] = flat.reshape(planes, -1, width, channels)
        if self._predictor == _DIFFERENCES:
            # A running sum in doubling strides, which is several times as quick as cumsum's one by one.
            values = np.require(values, requirements="W")
            for power in range((width - 1).bit_length()):
                values[:, :, 2**power :] += values[:, :, : -(2**power)]
        pixels = values[0] if planes == 1 else np.concatenate(values, axis=2)
        return pixels[..., 0] if self._bands == 1 else pixels

    def _inflated(self, piece: Any, size: int) -> Any:
        try:
            if self._compression in _DEFLATE:
                # Some programs fill the last strip up.
                piece = deflate.zlib_decompress(piece, self._block_bytes)
            elif self._compression == _ZSTD:
                piece = zstandard.ZstdDecompressor().stream_reader(piece).read(self._block_bytes)
        except (deflate.DeflateError, zstandard.ZstdError):
            raise self._damaged("a tile or a strip cannot be unpacked") from None
        if len(piece) < size:
            raise self._damaged("a tile or a strip ends early")
        return piece if len(piece) == size else piece[:size]

    @cached_property
    def _block_bytes(self) -> int:
        (height, width), channels = self.block_shape, self._bands // self._places.shape[1]
        return int(height * width * channels * self._number(tiff.BITSPERSAMPLE, 1) // 8)

    def _damaged(self, cause: str) -> DataError:
        return DataError(f"{self.name} is not a readable image ({cause}). Replace the file.")


def _read_tags(stream: BinaryIO, start: bytes, order: str, size: int) -> _Tags:
    """Those of the first image, which is the one at full size."""

    def read(place: int, length: int) -> bytes:
        if place + length > size:
            raise ValueError("past the end of the file")
        stream.seek(place)
        return stream.read(length)

    is_big = b"+" in start[2:4]
    offset, count, entry = (
        struct.Struct(order + own) for own in (("Q", "Q", "HHQ8s") if is_big else ("I", "H", "HHI4s"))
    )
    [first] = offset.unpack_from(start, offset.size)
    [entries] = count.unpack(read(first, count.size))
    tags = {}
    listed = read(first + count.size, min(entries, _MOST_TAGS) * entry.size)
    for tag, type_, values, inline in entry.iter_unpack(listed):
        if tag in _KEPT_TAGS and (length := values * _TYPE_BYTES[type_]):
            data = inline[:length] if length <= offset.size else read(offset.unpack(inline)[0], length)
            tags[tag] = (type_, data)
    return tags


def _tiff_bytes(order: str, tags: _Tags, pixels: bytes) -> bytes:
    """The pixels follow the header, and the tags come last."""
    first = _HEADER_BYTES + len(pixels) + len(pixels) % 2
    entries, values = bytearray(struct.pack(f"{order}H", len(tags))), bytearray()
    values_start = first + len(entries) + len(tags) * _ENTRY_BYTES + 4
    for tag, (type_, data) in sorted(tags.items()):
        inline = data
        if len(data) > 4:
            inline = struct.pack(f"{order}I", values_start + len(values))
            values += data + bytes(len(data) % 2)
        entries += struct.pack(f"{order}HHI4s", tag, type_, len(data) // _TYPE_BYTES[type_], inline)
    header = TIFF_STARTS[order == ">"] + struct.pack(f"{order}I", first)
    return b"".join([header, pixels, bytes(len(pixels) % 2), entries, bytes(4), values])
