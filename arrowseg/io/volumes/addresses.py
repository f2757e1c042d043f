"""From a user's path or URL to a `Location`."""

import os
import re
from collections.abc import Iterable

from arrowseg.diagnostics.errors import DataError, UsageError, check_type
from arrowseg.io.volumes.archives.volume import SUFFIX, is_compressed, open_archive
from arrowseg.io.volumes.bucket import Bucket
from arrowseg.io.volumes.disk import DISK
from arrowseg.io.volumes.location import Location
from arrowseg.io.volumes.s3_client import SCHEME
from arrowseg.io.volumes.scratch import Scratch

PathLike = str | os.PathLike[str]

# Present in an export to a bucket until its last file is there.
UNFINISHED = "ARROWSEG_UNFINISHED"


def address_of(path: PathLike) -> str:
    """An absolute path, or an s3:// URL with no slash at its end."""
    if not isinstance(path, str | os.PathLike) or not isinstance(text := os.fspath(path), str):
        raise UsageError(f"{path!r} is not a path. Give a path or an s3:// URL, as text.")
    if re.match(f"{SCHEME}[^/]", text):
        return text.rstrip("/")
    # pathlib turns s3://bucket into s3:/bucket, which must not become a local folder.
    if text.startswith("s3:/"):
        raise UsageError(f"{text} is not an S3 URL. Write s3://bucket/prefix, as text and not as a Path.")
    if re.match(r"[a-z][a-z0-9+]+://", text):
        raise UsageError(f"Cannot reach {text}. Give a local path or an s3:// URL.")
    steps = os.path.expanduser(text).split("/")
    # `link/..` is the folder above the link's target, which dropping the two steps would miss.
    for end, step in enumerate(steps):
        if step == ".." and os.path.islink(above := os.path.abspath("/".join([*steps[:end], "."]))):
            return address_of("/".join([os.path.realpath(above), *steps[end:]]))
    return os.path.abspath("/".join(steps))


def several_paths(given: PathLike | Iterable[PathLike]) -> list[PathLike]:
    if isinstance(given, Iterable) and not isinstance(given, str | bytes | os.PathLike):
        return list(given)
    return [given]


def plain_location(path: PathLike) -> Location:
    """A place on a disk or in a bucket. An archive there is a file like any other."""
    address = address_of(path)
    return Location(Bucket() if address.startswith(SCHEME) else DISK, address)


def store_home(path: PathLike) -> Location:
    """The folder of a store."""
    check_type("The store's path", path, str | os.PathLike, "a local folder or s3://bucket/prefix")
    if path == "":
        raise UsageError("'' is not a store's path. Give a local folder or s3://bucket/prefix.")
    home = plain_location(path)
    # DuckDB would take them for a pattern.
    if home.volume is not DISK and any(sign in home.address for sign in "*?["):
        raise UsageError(f"{home} is not an S3 store. Write s3://bucket/prefix, without *, ? or [.")
    return home


def locate(path: PathLike) -> Location:
    """A place that may be inside an archive."""
    return Locator(None).locate(path)


def names_compressed_tar(address: str) -> bool:
    """Whether a step of an address is named like one. Nothing is read."""
    return any(suffix.lower().endswith("gz") for suffix in SUFFIX.findall(address))


def is_compressed_tar(path: PathLike) -> bool:
    file = _archive_file(plain_location(path))
    return file is not None and is_compressed(file)


def outer_file(place: Location) -> Location:
    """The archive that a plain location leads into, or else itself. No archive is opened."""
    return _archive_file(place) or place


class Locator:
    """Finds the places that one job names, and opens each archive among them once."""

    def __init__(self, scratch: Scratch | None) -> None:
        self._scratch = scratch
        self._archives: dict[Location, Location] = {}

    def locate(self, path: PathLike) -> Location:
        place = plain_location(path)
        file = _archive_file(place)
        if file is None:
            return place
        if file not in self._archives:
            self._archives[file] = Location(open_archive(file, self._scratch), file.address)
        return self._archives[file] / place.relative_to(file)

    def source(self, path: PathLike) -> Location:
        """A place to read from. An archive that has a lone folder at its top stands for that folder."""
        place = self.locate(path)
        if place in self._archives:
            entries = place.entries(limit=2)
            if len(entries) == 1 and entries[0].is_folder:
                place /= entries[0].name
        if (place / UNFINISHED).exists():
            raise DataError(f"{place} is an export that did not finish. Export it again, with overwrite.")
        return place


def _archive_file(place: Location) -> Location | None:
    """The first step of an address that is an archive."""
    for suffix in SUFFIX.finditer(place.address):
        file = Location(place.volume, place.address[: suffix.end()])
        if file.is_file():
            return file
    return None
