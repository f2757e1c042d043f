"""Knowing whether anybody is writing to a store. Only a disk can tell."""

from contextlib import AbstractContextManager, suppress

from arrowseg.io.volumes.bucket import Bucket
from arrowseg.io.volumes.disk import DISK
from arrowseg.io.volumes.location import Location

_LOCK = "_locks/writers"


def writing(home: Location) -> AbstractContextManager[bool]:
    """Held for the whole of a write. It fails early if the store cannot be written safely."""
    if isinstance(home.volume, Bucket):
        home.volume.check_publish(f"{home}/_locks/conditional-put")
    return home.writable.lock(f"{home}/{_LOCK}", shared=True)


def alone(home: Location) -> AbstractContextManager[bool]:
    """Keeps all writers out for a while, and gives whether that was possible."""
    return home.writable.lock(f"{home}/{_LOCK}", wait=False)


def has_writers(home: Location) -> bool:
    """Whether a write is known to be under way."""
    if home.volume is DISK and (home / _LOCK).exists():
        with suppress(OSError), alone(home) as is_alone:  # The lock of a read-only store cannot be opened.
            return not is_alone
    return False
