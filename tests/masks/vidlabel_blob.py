"""vidlabel's bitpack_zstd in plain NumPy, written from schema/codecs.md."""

import struct

import numpy as np
import zstandard

from tests.masks.shapes import tight_box

HEADER = struct.Struct("<B6I")


def encode(mask, *, box=None, content_size=True, set_padding=False):
    x0, y0, x1, y1 = box or tight_box(mask)
    header = HEADER.pack(1, *mask.shape, y0, x0, y1 - y0, x1 - x0)
    if x0 == x1:
        return header
    crop = np.pad(mask[y0:y1, x0:x1], [(0, 0), (0, (x0 - x1) % 8)], constant_values=set_padding)
    compressor = zstandard.ZstdCompressor(level=3, write_content_size=content_size)
    return header + compressor.compress(np.packbits(crop, axis=1).tobytes())


def decode(blob):
    version, height, width, y0, x0, h, w = HEADER.unpack_from(blob)
    assert version == 1
    mask = np.zeros((height, width), bool)
    if h:
        packed = np.frombuffer(zstandard.decompress(blob[HEADER.size :]), np.uint8).reshape(h, -1)
        mask[y0 : y0 + h, x0 : x0 + w] = np.unpackbits(packed, axis=1, count=w)
    return mask
