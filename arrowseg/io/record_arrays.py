"""Arrays of records that are filled piece by piece, and lie on a disk when memory is short."""

import os
import tempfile
import weakref
from collections.abc import Hashable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from arrowseg.io.volumes.errors import storage_errors

_WRITING = "write a temporary file in TMPDIR"


class _TemporaryFile:
    def __init__(self) -> None:
        with storage_errors(_WRITING), tempfile.TemporaryFile() as file:
            self.descriptor = os.dup(file.fileno())
        weakref.finalize(self, os.close, self.descriptor)


class DiskArray:
    """As much of a NumPy array as an index needs. It is not mapped, so it takes no memory."""

    def __init__(self, file: _TemporaryFile, first: int, dtype: np.dtype[Any]) -> None:
        self._file = file
        self._first = first
        self._dtype = dtype

    def __setitem__(self, span: slice, records: NDArray[Any]) -> None:
        data, place = memoryview(records.tobytes()), (self._first + span.start) * self._dtype.itemsize
        with storage_errors(_WRITING):
            while data:
                written = os.pwrite(self._file.descriptor, data, place)
                data, place = data[written:], place + written

    def __getitem__(self, span: slice) -> NDArray[Any]:
        return np.frombuffer(self._read(span.start, span.stop - span.start), self._dtype)

    def take(self, numbers: NDArray[np.int64]) -> NDArray[Any]:
        return np.frombuffer(b"".join([self._read(number, 1) for number in numbers.tolist()]), self._dtype)

    def _read(self, start: int, count: int) -> bytes:
        size = self._dtype.itemsize
        return os.pread(self._file.descriptor, count * size, (self._first + start) * size)


class RecordArrays:
    """Makes arrays of one dtype: in memory up to `in_memory` records in all, and then in one temporary file.

    It needs no lock, which a fork could leave held. A forked child puts new arrays in a file of its own, and
    whoever fills a piece of an inherited one writes the same bytes.
    """

    def __init__(self, in_memory: int) -> None:
        self._in_memory = in_memory
        self._claims: list[tuple[Hashable, int]] = []
        self._files: dict[int, _TemporaryFile] = {}

    def new(self, key: Hashable, count: int, dtype: np.dtype[Any]) -> NDArray[Any] | DiskArray:
        self._claims.append((key, count))
        first = sum(size for _, size in self._claims[: self._claims.index((key, count))])
        if first + count <= self._in_memory:
            return np.empty(count, dtype)
        file = self._files.get(os.getpid()) or self._files.setdefault(os.getpid(), _TemporaryFile())
        return DiskArray(file, first, dtype)
