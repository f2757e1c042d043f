"""Local folders that an output is made in, and how to tell those of a process that died.

The owner holds a lock on a file in its folder, which the system releases however the process ends.
"""

import fcntl
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress

LOCK = "lock"


@contextmanager
def claimed(folder: str) -> Iterator[None]:
    """Make the folder, and keep it from `abandoned` while the block lasts. The caller removes it."""
    while True:
        os.makedirs(folder, exist_ok=True)
        try:
            descriptor = _open_lock(folder)
        except FileNotFoundError:
            continue
        try:
            # On a disk that has no locks, no folder is ever taken for abandoned.
            with suppress(OSError):
                fcntl.flock(descriptor, fcntl.LOCK_EX)
            # Until it was locked, another process could clear it.
            if os.path.exists(f"{folder}/{LOCK}"):
                yield
                return
        finally:
            os.close(descriptor)


def own_folders(parent: str, prefix: str) -> Iterator[str]:
    """This user's folders whose names start so."""
    try:
        names = [name for name in os.listdir(parent) if name.startswith(prefix)]
    except OSError:
        return
    for name in names:
        folder = os.path.join(parent, name)
        with suppress(OSError):
            status = os.lstat(folder)
            if stat.S_ISDIR(status.st_mode) and status.st_uid == os.geteuid():
                yield folder


def abandoned(parent: str, prefix: str) -> Iterator[str]:
    """Those of them whose owner is gone. Each is locked until the next."""
    for folder in own_folders(parent, prefix):
        with suppress(OSError):
            descriptor = _open_lock(folder)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                yield folder
            finally:
                os.close(descriptor)


def _open_lock(folder: str) -> int:
    return os.open(f"{folder}/{LOCK}", os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
