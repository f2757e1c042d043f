"""A file or a folder, wherever it is: on a disk, in a bucket or in an archive."""

from __future__ import annotations

import posixpath
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from enum import Enum, auto
from itertools import islice
from typing import Any, BinaryIO, NamedTuple

from arrowseg.diagnostics.errors import DataError
from arrowseg.diagnostics.limits import MAX_FOLDER_DEPTH

_CLUTTER = {".ds_store", "thumbs.db", "desktop.ini", ".ipynb_checkpoints", "__macosx"}
# How many names links may show again: this many, and so many more for each name that is really there.
_REPEATS, _REPEATS_PER_NAME = 100_000, 50
# Ranges this close together are fetched in one read.
_GAP = 1 << 18


class Kind(Enum):
    FILE = auto()
    FOLDER = auto()
    # A link to nothing, a pipe or a device.
    OTHER = auto()
    MISSING = auto()


class FolderEntry(NamedTuple):
    name: str
    is_folder: bool


class StoredFile(NamedTuple):
    path: str
    size: int
    # In POSIX seconds.
    modified: float


def is_clutter(name: str) -> bool:
    """Whether a name is one of those that desktops leave in folders."""
    return name.lower() in _CLUTTER or name.startswith("._")


def span_of(starts: Sequence[int], lengths: Sequence[int]) -> tuple[int, int]:
    """The start and the length of the range that covers some ranges, which do not overlap."""
    first, last = min(starts), max(starts)
    return first, last + lengths[starts.index(last)] - first


class Volume(ABC):
    """One kind of place. Each method takes a whole address, follows links, and fails with an OSError.

    A volume pickles, survives a fork, and may be shared by threads.
    """

    # Whether a file can be read again later from its address alone.
    can_be_referenced = True

    @abstractmethod
    def kind(self, address: str) -> Kind: ...

    @abstractmethod
    def entries(self, address: str) -> Iterator[FolderEntry]:
        """What is directly in a folder, in any order."""

    def entries_if_folder(self, address: str) -> Iterator[FolderEntry]:
        return self.entries(address) if self.kind(address) is Kind.FOLDER else iter(())

    @abstractmethod
    def size(self, address: str) -> int: ...

    def stamps(self, addresses: Sequence[str]) -> list[str]:
        """For each, text that changes when the file does, or any file below the folder. None is opened.

        It is empty for what is missing. Every volume that a source can be on has this.
        """
        raise NotImplementedError

    @abstractmethod
    def open(self, address: str) -> BinaryIO:
        """A stream that can seek."""

    @abstractmethod
    def read(self, address: str) -> bytes:
        """A whole file, unless it is past the limit on a file's size."""

    def read_range(self, address: str, start: int, length: int) -> bytes:
        with self.open(address) as stream:
            stream.seek(start)
            return stream.read(length)

    def reads_ranges(self, address: str) -> bool:
        """Whether a range of a file costs less than all of it."""
        return True

    def read_ranges(self, address: str, starts: Sequence[int], lengths: Sequence[int]) -> list[bytes]:
        """Several ranges, in few reads. One that the file ends in is short."""
        first, size = span_of(starts, lengths)
        if size > 2 * sum(lengths) + _GAP:
            half = len(starts) // 2
            early = self.read_ranges(address, starts[:half], lengths[:half])
            return early + self.read_ranges(address, starts[half:], lengths[half:])
        data = self.read_range(address, first, size)
        return [data[at - first : at - first + length] for at, length in zip(starts, lengths, strict=True)]

    def read_start(self, address: str, length: int) -> bytes:
        """A file's first bytes, for a look at its header. No checksum is checked."""
        return self.read_range(address, 0, length)

    def real(self, address: str) -> str:
        """The address with no link in it."""
        return address

    def name(self, address: str) -> str:
        return address.rpartition("/")[2]

    def parent(self, address: str) -> Location:
        return Location(self, posixpath.dirname(address))


class Location:
    """An address with the volume that can read it. It is used like a `pathlib.Path`, and prints like one.

    An archive is a folder, so `/data/streets.zip/msk/1.png` is an address, as is `s3://bucket/msk/1.png`.
    """

    __slots__ = ("address", "volume")

    def __init__(self, volume: Volume, address: str) -> None:
        self.volume = volume
        self.address = address

    def __str__(self) -> str:
        return self.address

    def __repr__(self) -> str:
        return f"Location({self.address!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Location) and self.address == other.address

    def __hash__(self) -> int:
        return hash(self.address)

    def __truediv__(self, relative: str) -> Location:
        """A place below this one. Hold users' text to `check_relative` first."""
        if relative.startswith(".") or "/." in relative or "//" in relative:
            relative = posixpath.normpath(relative)
        if relative in ("", "."):
            return self
        return Location(self.volume, f"{self.address.rstrip('/')}/{relative}")

    @property
    def name(self) -> str:
        """The last step of the address. An archive's name has no suffix, as if it were unpacked."""
        return self.volume.name(self.address)

    @property
    def stem(self) -> str:
        return posixpath.splitext(self.name)[0]

    @property
    def suffix(self) -> str:
        return posixpath.splitext(self.name)[1]

    @property
    def parent(self) -> Location:
        return self.volume.parent(self.address)

    def is_within(self, folder: Location) -> bool:
        return f"{self.address}/".startswith(f"{folder.address.rstrip('/')}/")

    def relative_to(self, folder: Location) -> str:
        """The steps from a folder that this is within. They are empty for the folder itself."""
        return self.address[len(folder.address) :].lstrip("/")

    def exists(self) -> bool:
        """Whether the name is taken, even by a link to nothing."""
        return self.volume.kind(self.address) is not Kind.MISSING

    def is_file(self) -> bool:
        return self.volume.kind(self.address) is Kind.FILE

    def is_folder(self) -> bool:
        return self.volume.kind(self.address) is Kind.FOLDER

    def entries(self, limit: int | None = None) -> list[FolderEntry]:
        """A folder's entries in name order, without clutter. There are none if it is not a folder.

        With a `limit`, they are any of them, so that a look into a folder of a million stays quick.
        """
        kept = (entry for entry in self.volume.entries_if_folder(self.address) if not is_clutter(entry.name))
        return sorted(islice(kept, limit))

    def walk(self) -> Iterator[str]:
        """The relative path of every file below a folder. Links are followed, but not round a loop."""
        return _Walk(self).files(self, "", ())

    def size(self) -> int:
        return self.volume.size(self.address)

    def open(self) -> BinaryIO:
        return self.volume.open(self.address)

    def read(self) -> bytes:
        return self.volume.read(self.address)

    def read_range(self, start: int, length: int) -> bytes:
        return self.volume.read_range(self.address, start, length)

    def read_start(self, length: int) -> bytes:
        return self.volume.read_start(self.address, length)

    @property
    def writable(self) -> WritableVolume:
        """The volume of a place that is in no archive. The methods below are for such places."""
        assert isinstance(self.volume, WritableVolume)
        return self.volume

    def names(self) -> list[str]:
        return self.writable.names(self.address)

    def files(self, folder: str, prefix: str = "") -> list[StoredFile]:
        """The files directly in a folder below this one, by their paths from here."""
        found = self.writable.files((self / folder).address, prefix)
        return [StoredFile(f"{folder}/{name}", size, modified) for name, size, modified in found]

    def create(self, *, durable: bool = False) -> AbstractContextManager[BinaryIO]:
        return self.writable.create(self.address, durable=durable)

    def sync(self) -> None:
        self.writable.sync(self.address)

    def delete(self) -> None:
        self.writable.delete(self.address)


class _Walk:
    """Links to folders can multiply a few files into billions of paths, so a walk counts what it repeats."""

    def __init__(self, top: Location) -> None:
        self._top = top
        self._seen: set[str] = set()
        self._repeats_left = _REPEATS

    def files(self, folder: Location, prefix: str, above: tuple[str, ...]) -> Iterator[str]:
        real = Location(folder.volume, folder.volume.real(folder.address))
        if real.address in above:
            return
        entries = real.entries()
        self._repeats_left += (len(entries) + 1) * (-1 if real.address in self._seen else _REPEATS_PER_NAME)
        self._seen.add(real.address)
        if self._repeats_left < 0:
            raise DataError(
                f"{self._top}: its links lead to the same folders by too many paths, such as {prefix}. "
                "Remove those links."
            )
        if len(above) > MAX_FOLDER_DEPTH:
            raise DataError(f"{self._top}: its folders are more than {MAX_FOLDER_DEPTH} deep. Flatten them.")
        for name, is_folder in entries:
            if is_folder:
                yield from self.files(real / name, f"{prefix}{name}/", (*above, real.address))
            else:
                yield prefix + name


class WritableVolume(Volume):
    """A disk or a bucket: a place for a store or an output."""

    # Whether the storage itself finds damage to a file.
    checks_itself = False

    @abstractmethod
    def names(self, address: str) -> list[str]:
        """All that is directly in a folder at this moment. A missing folder is empty."""

    @abstractmethod
    def files(self, address: str, prefix: str) -> list[StoredFile]:
        """The files among them whose names start with `prefix`, by name."""

    @abstractmethod
    def read_all(self, address: str) -> bytes:
        """A file of our own, to which no limit applies."""

    @abstractmethod
    def open_unbuffered(self, address: str) -> Any:
        """A stream for pyarrow, which fetches only the bytes that are asked for."""

    @abstractmethod
    def create(self, address: str, *, durable: bool = False) -> AbstractContextManager[BinaryIO]:
        """A stream that writes a new file, whose folders are made as needed."""

    @abstractmethod
    def publish(self, address: str, data: bytes, lock: str) -> bool:
        """Create a file whole and at once, unless it exists. Return whether this call created it.

        A volume that cannot do so in one step holds the lock at the address `lock` meanwhile.
        """

    @abstractmethod
    def replace(self, address: str, data: bytes) -> None:
        """Give a file other bytes, in one step. At no time is its name free."""

    @abstractmethod
    def duplicate(self, address: str, new: str) -> None:
        """Give a file that will never change a second name, which is free and whose folder exists."""

    @abstractmethod
    def sync(self, address: str) -> None:
        """Make the names in a folder durable."""

    @abstractmethod
    def lock(self, address: str, *, shared: bool = False, wait: bool = True) -> AbstractContextManager[bool]:
        """Gives whether the lock is held. It ends with the block or with the process."""

    @abstractmethod
    def delete(self, address: str) -> None:
        """Delete one file, if it exists."""

    @abstractmethod
    def remove(self, address: str) -> None:
        """Delete a file, or a folder with all that is in it, if there is one."""

    @abstractmethod
    def version(self, address: str) -> str:
        """Text that changes when a file does."""

    def filesystem(self) -> Any:
        """The fsspec filesystem that DuckDB needs to read these addresses, if it needs one."""
        return None
