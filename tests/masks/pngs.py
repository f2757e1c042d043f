"""A plain PNG writer, for the forms and filters that Pillow does not write."""

import struct
import zlib

import numpy as np

PASSES = ((0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4), (0, 2, 2, 4), (1, 0, 2, 2), (0, 1, 1, 2))


def chunk(name, data=b""):
    return struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))


def assemble(height, width, lines, *, depth=8, color_type=0, interlaced=False, extra=b""):
    stream = zlib.compress(lines, 1)
    return b"".join(
        [
            b"\x89PNG\r\n\x1a\n",
            chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, depth, color_type, 0, 0, interlaced)),
            chunk(b"PLTE", bytes(reversed(range(256))) * 3) if color_type == 3 else b"",
            extra,
            chunk(b"IDAT", stream[:7]),
            chunk(b"IDAT", stream[7:]),
            chunk(b"IEND"),
        ]
    )


def scanlines(pixels, depth=8, filters=(0,)):
    height = len(pixels)
    bits = pixels.reshape(height, -1, 1) >> np.arange(depth)[::-1] & 1
    rows = np.packbits(bits.reshape(height, -1), axis=1).astype(int)
    step = max(1, pixels[0, 0].size * depth // 8)
    padded = np.pad(rows, [(1, 0), (step, 0)])
    left, up, corner = neighbours = np.stack([padded[1:, :-step], padded[:-1, step:], padded[:-1, :-step]])
    paeth = np.choose(np.abs(left + up - corner - neighbours).argmin(axis=0), neighbours)
    chosen = np.resize(filters, (height, 1))
    guess = np.choose(chosen, [0 * left, left, up, (left + up) // 2, paeth])
    return np.hstack([chosen, rows - guess]).astype(np.uint8).tobytes()


def write(pixels, *, depth=8, filters=(0,), interlaced=False, **options):
    passes = [pixels[y::dy, x::dx] for x, y, dx, dy in PASSES] if interlaced else [pixels]
    lines = b"".join(scanlines(part, depth, filters) for part in passes if part.size)
    return assemble(*pixels.shape[:2], lines, depth=depth, interlaced=interlaced, **options)
