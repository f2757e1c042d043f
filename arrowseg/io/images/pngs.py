"""An image's pixels as a PNG, quickly."""

import io
import struct
from typing import Any

import deflate
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from arrowseg.diagnostics.errors import DataError

# A higher level takes several times as long, and a photo gains a few percent.
LEVEL = 1
# By the number of channels.
_PNG_COLOUR_TYPES = {1: 0, 2: 4, 3: 2, 4: 6}
_PNG_SIGNATURE, _PNG_UP_FILTER = b"\x89PNG\r\n\x1a\n", 2


def png_bytes(pixels: NDArray[Any], name: str) -> bytes:
    """Pillow saves no colour of 16 bits, and takes several times as long."""
    if pixels.dtype == np.bool_:
        Image.fromarray(pixels).save(stream := io.BytesIO(), "PNG")
        return stream.getvalue()
    height, width, channels = np.atleast_3d(pixels).shape
    values = pixels.astype(np.uint8 if pixels.dtype == np.uint8 else ">u2", copy=False)
    if channels not in _PNG_COLOUR_TYPES or not (values is pixels or np.array_equal(values, pixels)):
        raise DataError(
            f"{name} has {channels} bands of {pixels.dtype}, which no PNG holds. Make it a .tif file."
        )
    rows = np.ascontiguousarray(values).view(np.uint8).reshape(height, -1)
    lines = np.full((height, 1 + rows.shape[1]), _PNG_UP_FILTER, np.uint8)
    lines[:, 1:] = rows
    lines[1:, 1:] -= rows[:-1]
    header = struct.pack(">IIBB3x", width, height, 8 * values.itemsize, _PNG_COLOUR_TYPES[channels])
    chunks = [b"IHDR" + header, b"IDAT" + deflate.zlib_compress(lines.tobytes(), LEVEL), b"IEND"]
    return _PNG_SIGNATURE + b"".join(
        (len(chunk) - 4).to_bytes(4) + chunk + deflate.crc32(chunk).to_bytes(4) for chunk in chunks
    )
