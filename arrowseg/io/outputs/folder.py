"""A local folder that is being filled with the files of an output."""

import os
from contextlib import suppress
from typing import BinaryIO

import deflate

from arrowseg.diagnostics.errors import DataError
from arrowseg.io.volumes.disk import DISK
from arrowseg.io.volumes.location import Location, is_clutter
from arrowseg.model.names import check_relative

_BLOCK_BYTES = 1 << 18


class OutputFolder:
    """Names may hold users' text and subfolders. None leads out of the folder, and none overwrites a file."""

    def __init__(self, path: str) -> None:
        self._path = path
        # The CRC-32 of each file whose bytes passed through here, by its path.
        self.checksums: dict[str, int] = {}

    def create(self, name: str) -> BinaryIO:
        return open(self.new_path(name), "xb")

    def write(self, name: str, data: bytes) -> None:
        with self.create(name) as stream:
            stream.write(data)
        self.checksums[stream.name] = deflate.crc32(data)

    def make_folder(self, name: str) -> None:
        """Only a folder that may stay empty needs this."""
        self._make_folders(self.new_path(name))

    def copy(self, name: str, source: Location) -> None:
        with source.open() as original, self.create(name) as stream:
            crc = 0
            while block := original.read(_BLOCK_BYTES):
                stream.write(block)
                crc = deflate.crc32(block, crc)
        self.checksums[stream.name] = crc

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
