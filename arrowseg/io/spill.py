"""Bytes that wait on a disk, so that memory stays bounded."""

import mmap
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

from arrowseg.io.volumes.errors import storage_errors


class Spill:
    """Blocks of bytes, one after another in a file. One thread may add while others read."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._spans: list[slice] = []

    def add(self, *pieces: Any) -> slice:
        """Write one block, and return where it lies."""
        # The file's own `tell` is wrong while another thread flushes it.
        start = self._spans[-1].stop if self._spans else 0
        self._spans.append(slice(start, start + sum(map(self._file.write, pieces))))
        return self._spans[-1]

    def read(self, span: slice) -> bytes:
        """Any of the bytes that were added. Unlike a view's, they leave no pages in memory."""
        self._file.flush()
        return os.pread(self._file.fileno(), span.stop - span.start, span.start)

    def blocks(self) -> list[memoryview]:
        """Only the bytes that are used take memory, and only while the views are kept."""
        self._file.flush()
        whole = memoryview(mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ))
        return [whole[span] for span in self._spans]


@contextmanager
def new_spill() -> Iterator[Spill]:
    """Its file has no name, so nothing can leave it behind."""
    with storage_errors("write a temporary file in TMPDIR"), tempfile.TemporaryFile() as file:
        yield Spill(file)
