"""A local folder that is being filled with the files of an output."""

import io
import os
import shutil
from contextlib import suppress
from typing import Any, BinaryIO

import deflate

from arrowseg.diagnostics.errors import DataError
from arrowseg.io.volumes.disk import DISK
from arrowseg.io.volumes.location import Location, is_clutter
from arrowseg.model.names import check_relative


class _SummedFile(io.BufferedWriter):
    """A new file, whose CRC-32 is known without reading it back if it was written from start to end."""

    def __init__(self, path: str, checksums: dict[str, int]) -> None:
        super().__init__(io.FileIO(path, "x"))
        self._path, self._checksums = path, checksums
        checksums[path] = 0

    def write(self, data: Any) -> int:
        if self._path in self._checksums:
            self._checksums[self._path] = deflate.crc32(data, self._checksums[self._path])
        return super().write(data)

    def seek(self, *place: Any) -> int:
        self._checksums.pop(self._path, None)
        return super().seek(*place)

    def fileno(self) -> int:
        self._checksums.pop(self._path, None)
        return super().fileno()


class OutputFolder:
    """Names may hold users' text and subfolders. None leads out of the folder, and none overwrites a file."""

    def __init__(self, path: str) -> None:
        self._path = path
        # The CRC-32 of each file whose bytes passed through here, by its path.
        self.checksums: dict[str, int] = {}

    def create(self, name: str) -> BinaryIO:
        return _SummedFile(self.new_path(name), self.checksums)

    def write(self, name: str, data: bytes) -> None:
        with self.create(name) as stream:
            stream.write(data)

    def make_folder(self, name: str) -> None:
        """Only a folder that may stay empty needs this."""
        self._make_folders(self.new_path(name))

    def copy(self, name: str, source: Location) -> None:
        with source.open() as original, self.create(name) as stream:
            shutil.copyfileobj(original, stream)

    def link(self, name: str, source: Location) -> None:
        os.symlink(source.address, self.new_path(name))

    def location(self, name: str) -> Location:
        """For reading back a file that was written here."""
        return Location(DISK, self._path) / name

    def new_path(self, name: str) -> str:
        """Where a program that takes a path should write. The folders on the way are made."""
        if any(map(is_clutter, name.split("/"))):
            raise DataError(
                f"{name} would be taken for a desktop's clutter, and ignored. Choose another format."
            )
        path = os.path.normpath(os.path.join(self._path, check_relative(name, what="file name")))
        self._make_folders(os.path.dirname(path))
        return path

    def _make_folders(self, folder: str) -> None:
        # The top is never made again, so a shard that outlives a failed job fails too and leaves nothing.
        if folder != self._path and not os.path.isdir(folder):
            self._make_folders(os.path.dirname(folder))
            with suppress(FileExistsError):
                os.mkdir(folder)


def name_clash(name: str) -> DataError:
    return DataError(
        f"Two files of the export would both be named {os.path.basename(name)!r}, "
        "so nothing was written. Export those samples apart, or rename one."
    )
