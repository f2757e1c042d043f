"""Stamps of files that were written again with the same labels.

They make no version, so they are kept beside the log, where losing them only costs another reading.
"""

from contextlib import suppress

import msgspec

from arrowseg.diagnostics.errors import StoreError
from arrowseg.io.volumes.location import Location
from arrowseg.storage.deliveries import read_stamps
from arrowseg.storage.manifest import DatasetEntry
from arrowseg.storage.marks import digest


def latest_stamps(home: Location, entry: DatasetEntry) -> dict[str, int]:
    if not entry.delivery or not entry.delivery.stamps:
        return {}
    file = _file(home, entry)
    with suppress(OSError, StoreError, ValueError):
        paths, stamps = msgspec.msgpack.decode(
            file.writable.read_all(file.address), type=tuple[list[str], dict[str, int]]
        )
        if paths == _paths(entry):
            return stamps
    return read_stamps(home, entry.delivery)


def keep_stamps(home: Location, entry: DatasetEntry, stamps: dict[str, int]) -> None:
    """They stand for the stamps that this version has, and for no others."""
    file = _file(home, entry)
    if paths := _paths(entry):
        with suppress(OSError, StoreError):
            file.writable.replace(file.address, msgspec.msgpack.encode((paths, stamps)))


def _paths(entry: DatasetEntry) -> list[str]:
    return [file.path for file in entry.delivery.stamps] if entry.delivery else []


def _file(home: Location, entry: DatasetEntry) -> Location:
    return home / f"_cache/stamps-{digest(entry.name.encode()) % 2**64:016x}"
