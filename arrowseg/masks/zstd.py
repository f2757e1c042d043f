"""The kernel's zstd calls. Contexts are costly to build and not thread-safe, so each thread keeps one."""

import threading
from typing import Any

import zstandard

from arrowseg.diagnostics.errors import DataError

# vidlabel's level, so that equal masks are equal bytes whoever wrote them.
_LEVEL = 3
# One call for many frames takes the GIL once, but builds a context of its own.
_MANY_FRAMES, _MANY_PLANES = 3, 32
_CAN_BATCH = {"multi_compress_to_buffer", "multi_decompress_to_buffer"} <= zstandard.backend_features


class _Contexts(threading.local):
    def __init__(self) -> None:
        self.compressor = zstandard.ZstdCompressor(level=_LEVEL)
        self.decompressor = zstandard.ZstdDecompressor()


_contexts = _Contexts()


def compress(planes: list[bytes]) -> Any:
    """A sequence of frames, one for each plane."""
    if _CAN_BATCH and len(planes) >= _MANY_PLANES:
        return _contexts.compressor.multi_compress_to_buffer([*planes])
    return list(map(_contexts.compressor.compress, planes))


def decompress(frames: list[bytes], sizes: bytes) -> Any:
    """A sequence of the frames' contents, none longer than its entry in `sizes` (uint64)."""
    decompressor = _contexts.decompressor
    try:
        if _CAN_BATCH and len(frames) >= _MANY_FRAMES:
            return decompressor.multi_decompress_to_buffer([*frames], decompressed_sizes=sizes)
        return [
            decompressor.decompress(frame, size, False, False)
            for frame, size in zip(frames, memoryview(sizes).cast("Q"), strict=True)
        ]
    except zstandard.ZstdError as error:
        raise DataError(
            f"a mask blob is damaged: zstd cannot read it ({error}). Restore it from its source."
        ) from error
