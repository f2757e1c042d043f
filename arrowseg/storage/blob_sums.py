"""The length and the CRC of each blob, by which one is found and checked without reading its neighbours.

A file of embedded images lists them in its footer, since a row group holds up to 16 MB of other images.
"""

import base64
from collections.abc import Sequence
from typing import Any

import deflate
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

_KEY = b"arrowseg.blobs"
# The length of a null is -1.
_SUMS = np.dtype([("length", "<i4"), ("crc", "<u4")])


def sums_of(blobs: pa.ChunkedArray) -> NDArray[np.void]:
    sums = np.empty(len(blobs), _SUMS)
    sums["length"] = pc.binary_length(blobs).fill_null(-1).to_numpy()
    sums["crc"] = [deflate.crc32(blob or b"") for blob in blobs.to_pylist()]
    return sums


def footer_entry(groups: Sequence[NDArray[np.void]]) -> dict[bytes, bytes]:
    sums = np.concatenate(groups)
    return {_KEY: base64.b64encode(sums.tobytes())} if (sums["length"] >= 0).any() else {}


def listed_sums(footer: Any) -> NDArray[np.void] | None:
    text = (footer.metadata or {}).get(_KEY)
    return None if text is None else np.frombuffer(base64.b64decode(text), _SUMS)
