"""Files on a local or mounted disk."""

import errno
import fcntl
import os
import shutil
import stat
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import repeat
from typing import Any, BinaryIO

import pyarrow as pa

from arrowseg.diagnostics.blame import blame
from arrowseg.diagnostics.errors import DataError
from arrowseg.diagnostics.limits import check_file_size
from arrowseg.io.volumes.location import FolderEntry, Kind, StoredFile, WritableVolume, is_clutter, span_of

# What link and symlink raise on FAT, exFAT and some network mounts.
NO_LINKS = (errno.EPERM, errno.ENOTSUP, errno.ENOSYS)

_LONG_READ = 1 << 30
_BYTES_WORTH_A_CALL = 4096
_CLOCK_TICK_NS = 20_000_000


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
                    yield FolderEntry(
                        entry.name, os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()
                    )
        except (OSError, ValueError):
            if self.kind(address) is Kind.FOLDER:
                with blame(address):
                    raise

    def entries_if_folder(self, address: str) -> Iterator[FolderEntry]:
        return self.entries(address)

    def names(self, address: str) -> list[str]:
        try:
            return os.listdir(address)
        except FileNotFoundError:
            return []

    def files(self, address: str, prefix: str) -> list[StoredFile]:
        found = []
        for name in self.names(address):
            if name.startswith(prefix):
                with suppress(FileNotFoundError):  # Another process removed it since the listing.
                    status = os.stat(f"{address}/{name}")
                    found.append(StoredFile(name, status.st_size, status.st_mtime))
        return found

    def size(self, address: str) -> int:
        status = os.stat(address)
        # Opening a pipe would wait for ever.
        if not stat.S_ISREG(status.st_mode):
            raise DataError("it is not an ordinary file. Replace it with one.")
        return status.st_size

    def stamps(self, addresses: Sequence[str]) -> list[str]:
        times = [0]
        stamps = [_stamp(address, times) for address in addresses]
        # A file that has only just changed could change again within the same tick of the clock, unseen.
        if -_CLOCK_TICK_NS < time.time_ns() - max(times) < _CLOCK_TICK_NS:
            time.sleep(_CLOCK_TICK_NS / 1e9)
        return stamps

    def open(self, address: str) -> BinaryIO:
        self.size(address)
        return open(address, "rb")

    def open_unbuffered(self, address: str) -> Any:
        return pa.OSFile(address)

    def read(self, address: str) -> bytes:
        check_file_size(self.size(address))
        return self.read_all(address)

    def read_all(self, address: str) -> bytes:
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

    def read_ranges(self, address: str, starts: Sequence[int], lengths: Sequence[int]) -> list[bytes]:
        if span_of(starts, lengths)[1] <= 2 * sum(lengths) + _BYTES_WORTH_A_CALL * len(starts):
            return super().read_ranges(address, starts, lengths)
        descriptor = os.open(address, os.O_RDONLY)
        try:
            return list(map(os.pread, repeat(descriptor), lengths, starts))
        finally:
            os.close(descriptor)

    def real(self, address: str) -> str:
        return os.path.realpath(address)

    @contextmanager
    def create(self, address: str, *, durable: bool = False) -> Iterator[BinaryIO]:
        self._make_folder(os.path.dirname(address), durable=durable)
        with open(address, "xb") as file:
            yield file
            if durable:
                file.flush()
                _fsync(file.fileno())

    def _make_folder(self, address: str, *, durable: bool) -> None:
        if not os.path.isdir(address):
            self._make_folder(parent := os.path.dirname(address), durable=durable)
            with suppress(FileExistsError):
                os.mkdir(address)
            if durable:
                self.sync(parent)

    @contextmanager
    def _draft(self, address: str, data: bytes) -> Iterator[str]:
        draft = f"{os.path.dirname(address)}/{uuid.uuid4().hex}.tmp"
        try:
            with self.create(draft, durable=True) as file:
                file.write(data)
            yield draft
        finally:
            with suppress(OSError):
                self.delete(draft)

    def publish(self, address: str, data: bytes, lock: str) -> bool:
        with self._draft(address, data) as draft:
            try:
                os.link(draft, address)
            except FileExistsError:
                return False
            except OSError as error:
                if error.errno not in NO_LINKS:
                    raise
                # A rename overwrites, so it can stand in for a link only while every writer takes the lock.
                with self.lock(lock):
                    if os.path.exists(address):
                        return False
                    os.rename(draft, address)
        return True

    def replace(self, address: str, data: bytes) -> None:
        with self._draft(address, data) as draft:
            os.replace(draft, address)

    def duplicate(self, address: str, new: str) -> None:
        try:
            os.link(address, new)
        except OSError as error:
            if error.errno not in NO_LINKS:
                raise
            with self.open(address) as original, self.create(new, durable=True) as copy:
                shutil.copyfileobj(original, copy)

    def sync(self, address: str) -> None:
        descriptor = os.open(address, os.O_RDONLY)
        try:
            _fsync(descriptor)
        finally:
            os.close(descriptor)

    @contextmanager
    def lock(self, address: str, *, shared: bool = False, wait: bool = True) -> Iterator[bool]:
        self._make_folder(os.path.dirname(address), durable=True)
        descriptor = os.open(address, os.O_RDWR | os.O_CREAT, 0o666)
        try:
            is_held = False
            with suppress(BlockingIOError):
                fcntl.flock(
                    descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB)
                )
                is_held = True
            yield is_held
        finally:
            # Closing alone would leave the lock with any child that was forked meanwhile.
            fcntl.flock(descriptor, fcntl.LOCK_UN)
            os.close(descriptor)

    def delete(self, address: str) -> None:
        with suppress(FileNotFoundError):
            os.unlink(address)

    def remove(self, address: str) -> None:
        if os.path.isdir(address) and not os.path.islink(address):
            shutil.rmtree(address)
        else:
            self.delete(address)

    def version(self, address: str) -> str:
        status = os.stat(address)
        return f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"

    def is_settled(self, address: str) -> bool:
        """The clock of a disk ticks slowly, so a file that has only just changed may change again unseen."""
        return time.time_ns() - os.stat(address).st_ctime_ns >= _CLOCK_TICK_NS


def _stamp(address: str, times: list[int], above: tuple[int, ...] = ()) -> str:
    """Copying can keep the time of a file's last write, but not the time of its last change of any kind."""
    try:
        status = os.stat(address)
    except (OSError, ValueError):
        return ""
    if stat.S_ISDIR(status.st_mode):
        return "" if status.st_ino in above else _folder_stamp(address, times, (*above, status.st_ino))
    times.append(status.st_ctime_ns)
    return f"/{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def _folder_stamp(address: str, times: list[int], above: tuple[int, ...]) -> str:
    """Only a link can lead round a loop, so other folders are not asked for their status."""
    try:
        with os.scandir(address) as found:
            entries = [entry for entry in found if not is_clutter(entry.name)]
    except OSError:
        return ""
    below = [
        own.name + (_folder_stamp if own.is_dir(follow_symlinks=False) else _stamp)(own.path, times, above)
        for own in entries
    ]
    return f"/({'/'.join(sorted(below))})"


def _fsync(descriptor: int) -> None:
    os.fsync(descriptor)
    # On macOS fsync stops at the drive's cache. Network disks there refuse the stronger call.
    if hasattr(fcntl, "F_FULLFSYNC"):
        with suppress(OSError):
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)


DISK = Disk()
