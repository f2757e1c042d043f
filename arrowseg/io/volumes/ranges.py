"""A stream over a file that can only be read by ranges."""

import errno
import io
from collections.abc import Callable
from typing import Any


class RangeStream(io.RawIOBase):
    """`read_range` takes a start and a length. Unlike s3fs's own stream, this fails just as that does."""

    def __init__(self, read_range: Callable[[int, int], bytes], size: int) -> None:
        self._read_range = read_range
        self._size = size
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._size}[whence]
        if position < 0:
            raise OSError(errno.EINVAL, "a position before the start of the file")
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        data = self._next(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def readall(self) -> bytes:
        return self._next(self._size)

    def _next(self, count: int) -> bytes:
        data = self._read_range(self._position, max(min(count, self._size - self._position), 0))
        self._position += len(data)
        return data
