"""An archive as a volume, whose index is made once."""

from __future__ import annotations

import errno
import io
import json
import os
import re
from collections import deque
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, BinaryIO

import msgspec

from arrowseg.diagnostics.blame import blame
from arrowseg.diagnostics.errors import DataError
from arrowseg.diagnostics.limits import check_file_size
from arrowseg.io.volumes.archives.members import Index, Member
from arrowseg.io.volumes.archives.tars import (
    GZIP_START,
    expand_tar,
    index_tar,
    place_of_tarred,
    read_tarred,
    start_of_tarred,
)
from arrowseg.io.volumes.archives.zips import index_zip, place_of_zipped, read_zipped, start_of_zipped
from arrowseg.io.volumes.location import FolderEntry, Kind, Location, Volume
from arrowseg.io.volumes.scratch import Scratch

# The end of a step of an address that may be an archive.
SUFFIX = re.compile(r"\.(?:zip|tar|tar\.gz|tgz)(?=/|\Z)", re.IGNORECASE)

_INDEXES_REMEMBERED = 8


class Archive(Volume):
    """`file` is the archive, and `data` the file that the index points into: itself, or its expanded copy."""

    def __init__(self, file: Location, data: Location, index: Index, saved_index: Location | None) -> None:
        self._file = file
        self._data = data
        self._index = index
        self._saved_index = saved_index
        self.can_be_referenced = data == file

    def __reduce__(self) -> tuple[Any, ...]:
        # The index is too large to travel with each shard.
        if self._saved_index is None:
            return open_archive, (self._file, None)
        return _from_saved_index, (self._file, self._data, self._saved_index)

    def _path(self, address: str) -> str:
        return self._index.resolve(address[len(self._file.address) + 1 :])

    def _member(self, address: str) -> Member:
        path = self._path(address)
        if path not in self._index.files:
            code = errno.EISDIR if path in self._index.folders else errno.ENOENT
            raise OSError(code, os.strerror(code))
        return self._index.files[path]

    def kind(self, address: str) -> Kind:
        path = self._path(address)
        if path in self._index.files:
            return Kind.FILE
        if path in self._index.folders:
            return Kind.FOLDER
        folder, _, name = address.rpartition("/")
        is_link = f"{self._path(folder)}/{name}".lstrip("/") in self._index.links
        return Kind.OTHER if is_link else Kind.MISSING

    def entries(self, address: str) -> Iterator[FolderEntry]:
        index, path = self._index, self._path(address)
        start = f"{path}/" if path else ""
        return (
            FolderEntry(name, index.resolve(start + name) in index.folders) for name in index.folders[path]
        )

    def size(self, address: str) -> int:
        return self._member(address).size

    def stamps(self, addresses: Sequence[str]) -> list[str]:
        # A tar has no checksum of a file, and its times are whole seconds and often made up.
        whole = "" if self._index.is_zip else self._file.volume.stamps([self._file.address])[0]
        return [self._stamp(Location(self, address), whole) for address in addresses]

    def _stamp(self, place: Location, whole: str) -> str:
        if member := self._index.files.get(self._path(place.address)):
            return f"{member.size} {member.crc} {whole}"
        return "".join(f"{name}/{self._stamp(place / name, whole)}/" for name in place.walk())

    def open(self, address: str) -> BinaryIO:
        return io.BytesIO(self.read(address))

    def read(self, address: str) -> bytes:
        member = self._member(address)
        check_file_size(max(member.size, member.stored))
        return read_zipped(self._data, member) if self._index.is_zip else read_tarred(self._data, member)

    def reads_ranges(self, address: str) -> bool:
        return not self._member(address).is_deflated

    def read_range(self, address: str, start: int, length: int) -> bytes:
        member = self._member(address)
        if member.is_deflated:
            return super().read_range(address, start, length)
        first = (place_of_zipped if self._index.is_zip else place_of_tarred)(self._data, member)
        return self._data.read_range(first + start, max(min(length, member.size - start), 0))

    def read_start(self, address: str, length: int) -> bytes:
        read = start_of_zipped if self._index.is_zip else start_of_tarred
        return read(self._data, self._member(address), length)

    def real(self, address: str) -> str:
        return (Location(self, self._file.address) / self._path(address)).address

    def name(self, address: str) -> str:
        name = super().name(address)
        return SUFFIX.sub("", name) if address == self._file.address else name

    def parent(self, address: str) -> Location:
        return self._file.parent if address == self._file.address else super().parent(address)


def open_archive(file: Location, scratch: Scratch | None) -> Archive:
    """With a `scratch`, a compressed tar is expanded there, and the index is saved there for workers."""
    data = file
    with blame(file):
        if not is_compressed(file):
            index = _index_of(file, file.writable.version(file.address))
        elif scratch is None:
            raise DataError(
                "it is a compressed tar, in which a file cannot be reached without reading all the others. "
                "Unpack it, or gunzip it to a plain tar."
            )
        else:
            with scratch.new_file() as (data, plain):
                index = expand_tar(file, plain)
    if any(index.resolve(link) in index.folders for link in index.links):
        # Not every reader walks, so links that fan out are looked for here.
        deque(Location(Archive(file, data, index, None), file.address).walk(), maxlen=0)
    if scratch is None:
        return Archive(file, data, index, None)
    with scratch.new_file() as (saved_index, stream):
        # Unlike msgspec, json keeps a name that is not UTF-8.
        stream.write(json.dumps(msgspec.to_builtins(index)).encode())
    return Archive(file, data, index, saved_index)


def is_compressed(file: Location) -> bool:
    """Browsers unpack a `.tar.gz` and keep its name, and some `.tar` downloads are gzipped."""
    return not _is_zip(file) and file.read_range(0, len(GZIP_START)) == GZIP_START


def _is_zip(file: Location) -> bool:
    return file.address.lower().endswith(".zip")


@lru_cache(_INDEXES_REMEMBERED)
def _index_of(file: Location, version: str) -> Index:
    return index_zip(file) if _is_zip(file) else index_tar(file)


@lru_cache(_INDEXES_REMEMBERED)
def _from_saved_index(file: Location, data: Location, saved_index: Location) -> Archive:
    with saved_index.open() as stream:
        return Archive(file, data, msgspec.convert(json.load(stream), Index), saved_index)
