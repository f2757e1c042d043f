"""Temporary files that a job's workers can read."""

import tempfile
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, BinaryIO, Self

from arrowseg.io.volumes.disk import DISK
from arrowseg.io.volumes.errors import storage_errors
from arrowseg.io.volumes.location import Location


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
            self._cleanup.callback(file.delete)
            with file.create() as stream:
                yield file, stream
