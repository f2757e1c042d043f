"""The names of the codecs, and what a blob's header says. schema/codecs.md specifies the bytes."""

from __future__ import annotations

import struct
from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from arrowseg.diagnostics import limits
from arrowseg.diagnostics.errors import DataError, UsageError, unknown_name
from arrowseg.masks import _kernel

if TYPE_CHECKING:
    import pyarrow as pa

Blobs: TypeAlias = "Sequence[bytes] | pa.Array | pa.ChunkedArray"

CODECS = {1: "bitpack_zstd", 128: "raster_zstd", 129: "edge_delta"}
FIRST_BYTES = {name: first_byte for first_byte, name in CODECS.items()}
MASK_CODECS = ("bitpack_zstd", "edge_delta")
DEFAULT_CODEC = "bitpack_zstd"
RASTER_CODEC = "raster_zstd"


class Header(NamedTuple):
    """What one blob's header says. `Headers` has the same for many."""

    first_byte: int
    height: int
    width: int
    crop_y0: int
    crop_x0: int
    crop_height: int
    crop_width: int

    @property
    def codec(self) -> str:
        return CODECS[self.first_byte]

    @property
    def crop_pixels(self) -> int:
        return self.crop_height * self.crop_width

    @property
    def crop_box(self) -> tuple[int, int, int, int] | None:
        """The crop's x0, y0, x1 and y1, or None for an empty mask."""
        if not self.crop_height:
            return None
        return self.crop_x0, self.crop_y0, self.crop_x0 + self.crop_width, self.crop_y0 + self.crop_height


@dataclass(frozen=True)
class Headers:
    """What the headers of some blobs say, as one array for each field.

    The crop is the part of the frame that a blob stores: a mask's tight box, or a raster's whole frame.
    """

    first_byte: NDArray[np.int64]
    height: NDArray[np.int64]
    width: NDArray[np.int64]
    crop_y0: NDArray[np.int64]
    crop_x0: NDArray[np.int64]
    crop_height: NDArray[np.int64]
    crop_width: NDArray[np.int64]

    @property
    def codecs(self) -> list[str]:
        return [CODECS[first_byte] for first_byte in self.first_byte.tolist()]

    @property
    def sizes(self) -> NDArray[np.int64]:
        """(N, 2): each frame's height and width."""
        return np.column_stack([self.height, self.width])

    @property
    def crop_pixels(self) -> NDArray[np.int64]:
        return self.crop_height * self.crop_width

    @property
    def crop_boxes(self) -> NDArray[np.int64]:
        """(N, 4): each crop's x0, y0, x1 and y1, or zeros for an empty mask."""
        x0, y0 = self.crop_x0, self.crop_y0
        return np.column_stack([x0, y0, x0 + self.crop_width, y0 + self.crop_height])

    def each(self) -> list[Header]:
        return list(map(Header, *(getattr(self, field).tolist() for field in Header._fields)))


def check_codec(name: str) -> None:
    """Refuse a name that is not a codec for masks."""
    if name not in MASK_CODECS:
        raise unknown_name("mask codec", name, MASK_CODECS)


def bitpack_start(height: int, width: int) -> bytes:
    """How every bitpack_zstd blob of a frame of this size begins."""
    return struct.pack("<BII", FIRST_BYTES[DEFAULT_CODEC], height, width)


def layout(blobs: Blobs) -> _kernel.Layout:
    """Blobs as the kernel takes them. An Arrow array is not copied."""
    if hasattr(blobs, "null_count"):
        return _arrow_layout(blobs)
    try:
        return b"".join(blobs), array("q", accumulate(map(len, blobs), initial=0)), 8, 0, len(blobs)
    except TypeError:
        raise UsageError(
            "Expected encoded masks, as bytes. Encode an array with masks.encode, call as_py() on an Arrow "
            "value, and leave out nulls."
        ) from None


def _arrow_layout(blobs: Any) -> _kernel.Layout:
    if blobs.null_count:
        raise DataError("a mask is null. Leave out the rows that have no mask.")
    if hasattr(blobs, "chunks"):
        blobs = blobs.combine_chunks()
    import pyarrow as pa  # Imported late, so that reading plain bytes never loads it.

    offset_bytes = {pa.binary(): 4, pa.large_binary(): 8}.get(blobs.type)
    if offset_bytes is None:
        return layout(blobs.to_pylist())
    _, offsets, data = blobs.buffers()
    return data or b"", offsets or b"", offset_bytes, blobs.offset, len(blobs)


def headers(blobs: Blobs) -> Headers:
    table = np.frombuffer(_kernel.headers(layout(blobs), limits.max_pixels()), np.int64)
    return Headers(*table.reshape(-1, len(Header._fields)).T)
