"""The place that an output is to take, and what would go with it if it were replaced."""

import os
from functools import lru_cache

from arrowseg.diagnostics.errors import UsageError
from arrowseg.io.outputs.bucket import BucketOutput
from arrowseg.io.outputs.disk import DiskOutput
from arrowseg.io.outputs.output import Output
from arrowseg.io.volumes.addresses import PathLike, plain_location
from arrowseg.io.volumes.archives.volume import SUFFIX
from arrowseg.io.volumes.bucket import Bucket
from arrowseg.io.volumes.disk import DISK
from arrowseg.io.volumes.location import Location
from arrowseg.io.volumes.s3_client import SCHEME

_FOLDERS_REMEMBERED = 4096
_MOST_LINK_STEPS = 40


def find_target(out: PathLike) -> Location:
    """Where an output goes. If the user names a link, that is the place which the link stands for."""
    if out == "":
        raise UsageError("Cannot write to ''. Give a path or an s3:// URL.")
    place = plain_location(out)
    return Location(place.volume, place.volume.real(place.address))


def output_to(target: Location, name: str | None = None) -> Output:
    """`name` is the one that the user gave, which may be a link's. It says whether to make an archive."""
    archive = name if name and SUFFIX.search(name) else None
    return (BucketOutput if isinstance(target.volume, Bucket) else DiskOutput)(target, archive)


def has_folder(target: Location) -> bool:
    """A key in a bucket needs none."""
    return isinstance(target.volume, Bucket) or target.parent.is_folder()


def working_folder() -> str:
    return os.getcwd()


def contents(target: Location) -> list[str]:
    """The address of each file at or below a place, with no link followed and no clutter left out."""
    itself = [target.address] if target.exists() and not target.is_folder() else []
    if isinstance(target.volume, Bucket):
        return itself + [key for key in target.volume.keys_below(target.address) if key != f"{target}/"]
    below = os.walk(target.address)
    return itself + [f"{folder}/{name}" for folder, folders, files in below for name in (*files, *folders)]


class Waypoint:
    """Tells which addresses lead through a place, and so would be lost with it.

    On a disk that goes by the identity of files and not by their names. So it sees through links, second
    mounts, and other spellings on a disk that folds case.
    """

    def __init__(self, place: Location) -> None:
        self._place = place
        self._identity = _identity(place.address) if place.volume is DISK else None
        self._folder_leads_through = lru_cache(_FOLDERS_REMEMBERED)(self._leads_through)

    def is_on_way_to(self, address: str) -> bool:
        if address.startswith(SCHEME):
            return f"{address}/".startswith(f"{self._place}/")
        return self._identity is not None and self._leads_through(address, 0)

    def _leads_through(self, path: str, links_followed: int) -> bool:
        folder = os.path.dirname(path)
        if _identity(path) == self._identity:
            return True
        if folder == path or links_followed > _MOST_LINK_STEPS:
            return False
        if self._folder_leads_through(folder, links_followed):
            return True
        if not os.path.islink(path):
            return False
        return self._leads_through(
            os.path.join(folder, os.readlink(path)).rstrip("/") or "/", links_followed + 1
        )


def _identity(path: str) -> tuple[int, int] | None:
    try:
        status = os.lstat(path)
    except (OSError, ValueError):
        return None
    return status.st_dev, status.st_ino
