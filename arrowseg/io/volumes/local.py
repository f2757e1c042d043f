"""A store on a local or mounted disk."""

import errno
import fcntl
import os
import time
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from typing import Any, BinaryIO

import pyarrow as pa

from arrowseg.io.volumes.backend import Backend, StoredFile

# What link and symlink raise on FAT, exFAT and some network mounts.
NO_LINKS = (errno.EPERM, errno.ENOTSUP, errno.ENOSYS)

_CLOCK_TICK_NS = 20_000_000


class LocalBackend(Backend):
    def __init__(self, location: str) -> None:
        self.location = os.path.abspath(os.path.expanduser(location))

    def names(self, folder: str) -> list[str]:
        try:
            return os.listdir(self.url(folder))
        except FileNotFoundError:
            return []

    def files(self, folder: str, prefix: str = "") -> list[StoredFile]:
        entries = []
        for name in self.names(folder):
            if name.startswith(prefix):
                with suppress(FileNotFoundError):  # Another process removed it since the listing.
                    status = os.stat(self.url(f"{folder}/{name}"))
                    entries.append(StoredFile(f"{folder}/{name}", status.st_size, status.st_mtime))
        return entries

    def read(self, path: str) -> bytes:
        with open(self.url(path), "rb") as file:
            return file.read()

    def read_range(self, path: str, start: int, length: int) -> bytes:
        descriptor = os.open(self.url(path), os.O_RDONLY)
        try:
            return os.pread(descriptor, length, start)
        finally:
            os.close(descriptor)

    def open(self, path: str) -> Any:
        return pa.OSFile(self.url(path))

    @contextmanager
    def create(self, path: str) -> Iterator[BinaryIO]:
        _make_folder(os.path.dirname(self.url(path)))
        with open(self.url(path), "xb") as file:
            yield file
            file.flush()
            _fsync(file.fileno())

    def publish(self, path: str, data: bytes) -> bool:
        draft = f"{os.path.dirname(path)}/{uuid.uuid4().hex}.tmp"
        try:
            with self.create(draft) as file:
                file.write(data)
            self._link(self.url(draft), self.url(path))
        except FileExistsError:
            return False
        finally:
            with suppress(OSError):
                self.delete(draft)
        return True

    def _link(self, draft: str, target: str) -> None:
        try:
            os.link(draft, target)
        except OSError as error:
            if error.errno not in NO_LINKS:
                raise
            # A rename overwrites, so it can stand in for a link only while every writer takes this lock.
            with self.lock("publish", fcntl.LOCK_EX):
                if os.path.exists(target):
                    raise FileExistsError(target) from None
                os.rename(draft, target)

    def replace(self, path: str, data: bytes) -> None:
        draft = f"{os.path.dirname(path)}/{uuid.uuid4().hex}.tmp"
        try:
            with self.create(draft) as file:
                file.write(data)
            os.replace(self.url(draft), self.url(path))
        finally:
            self.delete(draft)

    def stamp(self, path: str) -> object:
        status = os.stat(self.url(path))
        # The clock of a disk ticks slowly, so a file that has only just changed may change again unseen.
        if time.time_ns() - status.st_ctime_ns < _CLOCK_TICK_NS:
            return None
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns

    def delete(self, path: str) -> None:
        with suppress(FileNotFoundError):
            os.unlink(self.url(path))

    def sync(self, folder: str) -> None:
        _sync_folder(self.url(folder))

    @contextmanager
    def lock(self, name: str, operation: int) -> Iterator[None]:
        """An advisory lock, which the system releases if the process dies."""
        _make_folder(self.url("_locks"))
        descriptor = os.open(self.url(f"_locks/{name}"), os.O_RDWR | os.O_CREAT, 0o666)
        try:
            fcntl.flock(descriptor, operation)
            yield
        finally:
            # Closing alone would leave the lock with any child that was forked meanwhile.
            fcntl.flock(descriptor, fcntl.LOCK_UN)
            os.close(descriptor)

    def writing(self) -> AbstractContextManager[None]:
        return self.lock("writers", fcntl.LOCK_SH)

    @contextmanager
    def alone(self) -> Iterator[bool]:
        with ExitStack() as held:
            try:
                held.enter_context(self.lock("writers", fcntl.LOCK_EX | fcntl.LOCK_NB))
            except BlockingIOError:
                yield False
            else:
                yield True

    def has_writers(self) -> bool:
        try:
            with open(self.url("_locks/writers"), "r+b") as file:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        except OSError:  # Nobody has written here, or this is a read-only store.
            return False
        return False


def _make_folder(folder: str) -> None:
    if not os.path.isdir(folder):
        parent = os.path.dirname(folder)
        _make_folder(parent)
        with suppress(FileExistsError):
            os.mkdir(folder)
        _sync_folder(parent)


def _sync_folder(folder: str) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        _fsync(descriptor)
    finally:
        os.close(descriptor)


def _fsync(descriptor: int) -> None:
    os.fsync(descriptor)
    # On macOS fsync stops at the drive's cache. Network disks there refuse the stronger call.
    if hasattr(fcntl, "F_FULLFSYNC"):
        with suppress(OSError):
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
