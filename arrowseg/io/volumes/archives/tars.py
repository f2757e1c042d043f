"""Indexing a tar file and reading its members."""

import gzip
import re
import tarfile
import zlib
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO

from arrowseg.diagnostics.errors import DataError
from arrowseg.diagnostics.limits import check_expansion
from arrowseg.io.volumes.archives.members import Index, Member, damaged, member_path
from arrowseg.io.volumes.location import Location

_CHANGED = "the archive has changed since it was opened. Run it again."
GZIP_START = b"\x1f\x8b"

_BLOCK = 512
_END = bytes(_BLOCK)
_END_BYTES = 2 * _BLOCK
# That of tar and Python, that of `pax`, and those that suit disks and tapes.
_RECORDS = tuple(blocks * _BLOCK for blocks in (20, 10, 126, *(2**power for power in range(2, 16))))
# Newer Pythons read a long header in pieces of this size, so one whole piece is already too much.
_HEADER_LIMIT = 1 << 20
# Before Python 3.11.10, tarfile takes quadratic time over the digits in an extended header.
_ENDLESS_NUMBER = re.compile(rb"[0-9]{256}")
_COPY_BYTES = 1 << 20


class _Headers:
    """The stream that tarfile is given. It only goes forward, and remembers the last block that was read."""

    def __init__(self, read: Callable[[int], bytes], skip: Callable[[int], object]) -> None:
        self._read, self._skip = read, skip
        self._position = 0
        self._repeats = False
        self.last = b""

    def read(self, count: int) -> bytes:
        if not self._repeats and 0 <= count < _HEADER_LIMIT:
            self.last = self._read(count)
        if not 0 <= count < _HEADER_LIMIT or (count > _BLOCK and _ENDLESS_NUMBER.search(self.last)):
            raise damaged(f"the header at byte {self._position:,} is too long")
        self._position, self._repeats = self._position + len(self.last), False
        return self.last

    def unread(self) -> None:
        self._position, self._repeats = self._position - len(self.last), True

    def tell(self) -> int:
        return self._position

    def seek(self, position: int) -> None:
        if position < self._position:
            raise damaged(f"the header before byte {self._position:,} has a wrong size")
        self._skip(position - self._position)
        self._position = position


def index_tar(archive: Location) -> Index:
    end = archive.size()
    with archive.open() as stream:
        return _index(_Headers(stream.read, lambda count: stream.seek(min(stream.tell() + count, end))))


def expand_tar(archive: Location, plain: BinaryIO) -> Index:
    """Write a gzipped tar out as a plain one, and index that in the same pass."""
    packed_size, written = archive.size(), 0

    def read(count: int) -> bytes:
        nonlocal written
        data = unpacked.read(count)
        written += len(data)
        check_expansion(written, packed_size)
        plain.write(data)
        return data

    def skip(count: int) -> None:
        check_expansion(written + count, packed_size)
        for left in range(count, 0, -_COPY_BYTES):
            if not read(min(left, _COPY_BYTES)):
                return

    try:
        with archive.open() as stream, gzip.open(stream) as unpacked:
            index = _index(_Headers(read, skip), is_checked=True)
            while read(_COPY_BYTES):  # gzip checks its CRC only at the very end.
                pass
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise damaged(error) from error
    return index


def read_tarred(archive: Location, member: Member) -> bytes:
    data = archive.read_range(member.start, _BLOCK + member.size)
    if len(data) != _BLOCK + member.size or zlib.crc32(data[:_BLOCK]) != member.header_crc:
        raise DataError(_CHANGED)
    return data[_BLOCK:]


def place_of_tarred(archive: Location, member: Member) -> int:
    """Where a member's own bytes start."""
    if zlib.crc32(archive.read_range(member.start, _BLOCK)) != member.header_crc:
        raise DataError(_CHANGED)
    return member.start + _BLOCK


def start_of_tarred(archive: Location, member: Member, length: int) -> bytes:
    return archive.read_range(member.start + _BLOCK, min(member.size, length))


def _index(stream: _Headers, *, is_checked: bool = False) -> Index:
    """As when a tar is unpacked, a later member replaces an earlier one of the same name."""
    index = Index(is_zip=False)
    index.add_folder("")
    for info in _members(stream, is_checked):
        name, target = info.name, info.linkname
        if info.issparse():
            raise DataError(f"its member {name!r} is a sparse file. Unpack it, and give the folder.")
        if info.size < 0:
            raise damaged(f"{name!r} has a negative size")
        if info.isdir() or (info.isfile() and name.endswith("/")):
            index.add_folder(name)
        elif info.isfile():
            index.add_file(
                name, Member(info.offset_data - _BLOCK, info.size, info.size, zlib.crc32(stream.last))
            )
        elif info.issym():
            index.add_link(name, target)
        elif info.islnk():
            if (original := index.files.get(index.resolve(member_path(target)))) is None:
                raise damaged(f"{name!r} is a link to {target!r}, which it lacks")
            index.add_file(name, original)
    return index


def _members(stream: Any, is_checked: bool) -> Iterator[tarfile.TarInfo]:
    """Tars that were joined with `cat` go on after the first one's end, and that must not be lost."""
    while True:
        try:
            with tarfile.TarFile(fileobj=stream) as tar:
                while info := tar.next():
                    yield info
        except DataError:
            raise
        except (tarfile.TarError, ValueError, IndexError, RecursionError) as error:
            raise damaged(error) from error
        # tarfile stops in silence at anything that is no header, as where a tar is cut.
        if stream.last != _END:
            raise damaged(f"it has neither a header nor its end at byte {stream.tell() - len(stream.last):,}")
        zeros = _BLOCK
        while stream.read(_BLOCK) == _END:
            zeros += _BLOCK
        stream.unread()
        if not is_checked:  # What gzip vouches for was packed as it is, with records of any size.
            _check_end(stream.tell(), zeros)
        if len(stream.last) < _BLOCK:
            return


def _check_end(position: int, zeros: int) -> None:
    """A tar ends with two blocks of zeros, and more up to a whole record. Other zeros are lost members."""
    fills_record = any(position % record == 0 and zeros < record + _END_BYTES for record in _RECORDS)
    if zeros > _END_BYTES and not fills_record:
        raise DataError(
            f"it has {zeros:,} bytes of zeros before byte {position:,}, as an unfinished download does. "
            "Download it again. If it is whole, unpack it or gzip it."
        )
