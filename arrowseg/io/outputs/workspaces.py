"""Local folders that an output is made in, and how to tell those of a process that died.

The owner holds a lock on a file in its folder, which the system releases however the process ends.
"""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_LOCK = "lock"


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
            if os.path.exists(f"{folder}/{_LOCK}"):
                yield
                return
        finally:
            os.close(descriptor)


def abandoned(parent: str, prefix: str) -> Iterator[str]:
    """This user's folders whose names start so and whose owner is gone. Each is locked until the next."""
    try:
        names = [name for name in os.listdir(parent) if name.startswith(prefix)]
    except OSError:
        return
    for name in names:
        folder = os.path.join(parent, name)
        with suppress(OSError):
            if os.path.islink(folder) or os.stat(folder).st_uid != os.geteuid():
                continue
            descriptor = _open_lock(folder)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                yield folder
            finally:
                os.close(descriptor)


def _open_lock(folder: str) -> int:
    return os.open(f"{folder}/{_LOCK}", os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
