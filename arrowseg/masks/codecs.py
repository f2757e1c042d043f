"""The names of the codecs, and what a blob's header says. schema/codecs.md specifies the bytes."""

from __future__ import annotations

from array import array
from collections.abc import Sequence
from itertools import accumulate
from typing import TYPE_CHECKING, Any, TypeAlias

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

# By Arrow's type id, so that reading plain bytes never imports pyarrow: binary and large_binary.
_OFFSET_BYTES = {14: 4, 35: 8}


def check_codec(name: str) -> None:
    """Refuse a name that is not a codec for masks."""
    if name not in MASK_CODECS:
        raise unknown_name("mask codec", name, MASK_CODECS)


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
    offset_bytes = _OFFSET_BYTES.get(blobs.type.id)
    if offset_bytes is None:
        return layout(blobs.to_pylist())
    _, offsets, data = blobs.buffers()
    return data or b"", offsets or b"", offset_bytes, blobs.offset, len(blobs)


def headers(blobs: Blobs) -> NDArray[np.int64]:
    """One row per blob: first byte, frame height and width, and the crop's y0, x0, height and width."""
    return np.frombuffer(_kernel.headers(layout(blobs), limits.max_pixels()), np.int64).reshape(-1, 7)
