"""Turning a local folder into a zip or a tar, a file at a time."""

import io
import os
import tarfile
import time
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import BinaryIO

from arrowseg.diagnostics.errors import DataError
from arrowseg.io.volumes.archives.volume import SUFFIX
from arrowseg.io.volumes.location import is_clutter

_COMPRESSED_ALREADY = (".png", ".jpg", ".jpeg", ".webp", ".parquet")
# That of zip and of gzip. tarfile's own 9 takes several times as long.
_LEVEL = 6


def pack(folder: str, into: str, name: str) -> str:
    """Write the archive of this name into another folder, and return its path.

    Each file is deleted once it is packed, so the two together take little more room than one.
    """
    archive, members = os.path.join(into, name), _members(folder, _top(folder, name))
    if name.lower().endswith(".zip"):
        _write_zip(archive, members)
    else:
        _write_tar(archive, members)
    return archive


def _top(folder: str, name: str) -> str:
    """A lone folder at an archive's top is read as the whole source, so that one gets a folder around it."""
    names = os.listdir(folder)
    if len(names) != 1 or not os.path.isdir(os.path.join(folder, names[0])):
        return ""
    stem = SUFFIX.sub("", name)
    return f"{stem}/" if stem.strip(".") and not is_clutter(stem) else "export/"


def _members(folder: str, prefix: str) -> Iterator[tuple[str, str]]:
    """The path and the member's name of each file, and of each empty folder, whose name ends in a slash."""
    for place, subfolders, names in os.walk(folder, onerror=_raise):
        subfolders.sort()
        start = prefix + f"{place}/"[len(folder) + 1 :]
        if start and not subfolders and not names:
            yield place, start
        for name in sorted(names):
            yield f"{place}/{name}", start + name
            os.unlink(f"{place}/{name}")


def _raise(error: OSError) -> None:
    raise error


def _write_zip(archive: str, members: Iterator[tuple[str, str]]) -> None:
    with zipfile.ZipFile(archive, "x", compresslevel=_LEVEL, strict_timestamps=False) as packed:
        for path, name in members:
            if "\\" in name:
                raise DataError(f"A zip takes the \\ in {name!r} for a folder. Export to a .tar or a folder.")
            is_compressed = name.lower().endswith(_COMPRESSED_ALREADY)
            packed.write(path, name, zipfile.ZIP_STORED if is_compressed else zipfile.ZIP_DEFLATED)


def _write_tar(archive: str, members: Iterator[tuple[str, str]]) -> None:
    is_gzipped = archive.lower().endswith("gz")
    with (
        tarfile.open(archive, "x:gz", compresslevel=_LEVEL) if is_gzipped else tarfile.open(archive, "x")
    ) as packed:
        for path, name in members:
            # Unlike `add`, this names no user, and needs no second header for a fraction of a second.
            member = tarfile.TarInfo(name)
            member.mtime = int(time.time())
            if name.endswith("/"):
                member.type, member.mode = tarfile.DIRTYPE, 0o755
                packed.addfile(member)
            else:
                member.size = os.path.getsize(path)
                with open(path, "rb") as stream:
                    packed.addfile(member, stream)
            packed.getmembers().clear()  # It would keep every header.


@contextmanager
def tar_writer(stream: BinaryIO) -> Iterator[Callable[[str, bytes], None]]:
    """A function that adds a member, given its name and its bytes."""

    def add(name: str, data: bytes) -> None:
        member = tarfile.TarInfo(name)
        member.size = len(data)
        archive.addfile(member, io.BytesIO(data))

    with tarfile.open(fileobj=stream, mode="w", encoding="utf-8") as archive:
        yield add
