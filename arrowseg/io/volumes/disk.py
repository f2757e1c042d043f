"""Files on a local or mounted disk."""

import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO

from arrowseg.diagnostics.errors import DataError
from arrowseg.diagnostics.limits import check_file_size
from arrowseg.io.volumes.location import FolderEntry, Kind, WritableVolume

_LONG_READ = 1 << 30


class Disk(WritableVolume):
    def kind(self, address: str) -> Kind:
        try:
            mode = os.lstat(address).st_mode
        except (OSError, ValueError):
            return Kind.MISSING
        if stat.S_ISLNK(mode):
            with suppress(OSError):
                mode = os.stat(address).st_mode
        if stat.S_ISDIR(mode):
            return Kind.FOLDER
        return Kind.FILE if stat.S_ISREG(mode) else Kind.OTHER

    def entries(self, address: str) -> Iterator[FolderEntry]:
        try:
            with os.scandir(address) as entries:
                for entry in entries:
                    # DirEntry.is_dir raises on a link that points at itself; os.path.isdir does not.
                    is_folder = os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()
                    yield FolderEntry(entry.name, is_folder)
        except OSError as error:
            raise DataError(f"{address}: it cannot be read ({error.strerror}). Restore it.") from error

    def size(self, address: str) -> int:
        status = os.stat(address)
        # Opening a pipe would wait for ever.
        if not stat.S_ISREG(status.st_mode):
            raise DataError("it is not an ordinary file. Replace it with one.")
        return status.st_size

    def open(self, address: str) -> BinaryIO:
        self.size(address)
        return open(address, "rb")

    def read(self, address: str) -> bytes:
        check_file_size(self.size(address))
        with open(address, "rb", buffering=0) as stream:
            return stream.readall()

    def read_range(self, address: str, start: int, length: int) -> bytes:
        # Without blocking, a pipe fails at once instead of waiting for ever.
        descriptor = os.open(address, os.O_RDONLY | os.O_NONBLOCK)
        try:
            data = os.pread(descriptor, length, start)
            # One call gives at most 2 GiB.
            while _LONG_READ <= len(data) < length and (
                more := os.pread(descriptor, length - len(data), start + len(data))
            ):
                data += more
            return data
        finally:
            os.close(descriptor)

    def real(self, address: str) -> str:
        return os.path.realpath(address)

    def create(self, address: str) -> BinaryIO:
        os.makedirs(os.path.dirname(address), exist_ok=True)
        return open(address, "xb")

    def remove(self, address: str) -> None:
        if os.path.isdir(address) and not os.path.islink(address):
            shutil.rmtree(address)
        else:
            with suppress(FileNotFoundError):
                os.unlink(address)

    def version(self, address: str) -> str:
        status = os.stat(address)
        return f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


DISK = Disk()
