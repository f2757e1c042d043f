"""raster_zstd: one 8- or 16-bit value per pixel, without loss."""

import struct
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from arrowseg.diagnostics import limits
from arrowseg.diagnostics.errors import UsageError
from arrowseg.masks import _kernel, zstd
from arrowseg.masks.codecs import FIRST_BYTES, RASTER_CODEC


def encode_raster(raster: ArrayLike) -> bytes:
    values = np.asarray(raster)
    if values.ndim != 2 or values.dtype.kind != "u" or values.itemsize > 2:
        raise UsageError(
            f"A raster is a 2-D array of uint8 or uint16, not {values.dtype} of shape {values.shape}."
        )
    limits.check_frame(*values.shape)
    header = struct.pack("<BIIB", FIRST_BYTES[RASTER_CODEC], *values.shape, 8 * values.itemsize)
    if not values.size:
        return header
    steps = values.astype(f"<u{values.itemsize}", order="C")
    steps[1:] -= values[:-1]
    [frame] = zstd.compress([steps.view(np.uint8).reshape(-1, values.itemsize).T.tobytes()])
    return header + bytes(frame)


def decode_raster(blob: bytes) -> NDArray[Any]:
    values, height, width, depth = _kernel.decode_raster(bytes(blob), limits.max_pixels(), zstd.decompress)
    return np.frombuffer(values, f"u{depth}").reshape(height, width)
