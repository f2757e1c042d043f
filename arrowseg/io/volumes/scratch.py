"""Temporary files that a job's workers can read."""

import mmap
import os
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, Self

from arrowseg.io.volumes.disk import DISK
from arrowseg.io.volumes.errors import storage_errors
from arrowseg.io.volumes.location import Location, WritableVolume

_PROCESS_PREFIX = f"arrowseg-{uuid.uuid4().hex}-"


class Scratch:
    """Files in a folder, or else in this machine's temporary folder. They go when the block ends."""

    def __init__(self, folder: Location | None = None) -> None:
        self._folder = folder
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: Any) -> None:
        with suppress(OSError):
            self._cleanup.close()

    @contextmanager
    def new_file(self) -> Iterator[tuple[Location, BinaryIO]]:
        with storage_errors(f"write a temporary file in {self._folder or 'TMPDIR'}"):
            if self._folder is None:
                folder = self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="arrowseg-"))
                self._folder = Location(DISK, folder)
            file = self._folder / f"{uuid.uuid4().hex}.tmp"
            assert isinstance(file.volume, WritableVolume)
            self._cleanup.callback(file.volume.remove, file.address)
            with file.volume.create(file.address) as stream:
                yield file, stream


@contextmanager
def private_page(text: str) -> Iterator[str]:
    """The URL of an HTML file that only this user can read, while the block lasts."""
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", prefix=_PROCESS_PREFIX, suffix=".html") as file:
        file.write(text)
        file.flush()
        yield Path(file.name).as_uri()


def unused_temporary_path() -> str:
    """For a program that makes its own temporary folder, and only if it needs one."""
    return f"{tempfile.gettempdir()}/{_PROCESS_PREFIX}{uuid.uuid4().hex}"


def remove_temporary_paths() -> None:
    """For a process that must exit at once, so that those programs cannot clean up."""
    with suppress(OSError):
        for name in os.listdir(tempfile.gettempdir()):
            if name.startswith(_PROCESS_PREFIX):
                DISK.remove(f"{tempfile.gettempdir()}/{name}")


class Spill:
    """Blocks of bytes in a temporary file that has no name, so nothing can leave it behind."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._spans: list[slice] = []

    def add(self, block: Any) -> None:
        start = self._file.tell()
        with storage_errors("write a temporary file in TMPDIR"):
            self._file.write(block)
            self._file.flush()
        self._spans.append(slice(start, self._file.tell()))

    def blocks(self) -> list[memoryview]:
        """Only the bytes that are used take memory, and only while the views are kept."""
        whole = memoryview(mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ))
        return [whole[span] for span in self._spans]


@contextmanager
def new_spill() -> Iterator[Spill]:
    with tempfile.TemporaryFile() as file:
        yield Spill(file)
