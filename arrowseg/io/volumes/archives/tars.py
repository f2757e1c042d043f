"""Indexing a tar file and reading its members.

The standard library's tarfile takes 0.1 ms for each member, which is as long as ingesting a small label
file, and it stops in silence where a tar is cut at a header. So the headers are read here.
"""

import gzip
import os
import zlib
from collections.abc import Callable, Iterator
from typing import BinaryIO, NamedTuple

from arrowseg.diagnostics.errors import DataError
from arrowseg.diagnostics.limits import check_expansion
from arrowseg.io.volumes.archives.members import Index, Member, damaged, member_path
from arrowseg.io.volumes.location import Location

GZIP_START = b"\x1f\x8b"

_BLOCK = 512
_END = bytes(_BLOCK)
_END_BYTES = 2 * _BLOCK
# Those of tar and Python, of `pax`, and of tapes and disks.
_RECORDS = (20 * _BLOCK, 10 * _BLOCK, 8 * _BLOCK)
_NAME, _SIZE, _CHECKSUM, _TYPE = slice(0, 100), slice(124, 136), slice(148, 156), slice(156, 157)
_TARGET, _MAGIC, _PREFIX = slice(157, 257), slice(257, 263), slice(345, 500)
_FILES, _HARD_LINK, _LINK, _FOLDER, _SPARSE = (b"0", b"\0", b"7"), b"1", b"2", b"5", b"S"
# These are not members. Each gives values for the next header that do not fit in it.
_PAX, _GNU_NAME, _GNU_TARGET = (b"x", b"X"), b"L", b"K"
_LONGEST_EXTENSION = 1 << 20
_COPY_BYTES = 1 << 20

Read = Callable[[int], bytes]
Skip = Callable[[int], object]


class _Header(NamedTuple):
    type: bytes
    name: str
    target: str
    member: Member


def index_tar(archive: Location) -> Index:
    end = archive.size()
    with archive.open() as stream:
        return _index(stream.read, lambda count: stream.seek(min(stream.tell() + count, end)))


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
            index = _index(read, skip)
            while read(_COPY_BYTES):  # gzip checks its CRC only at the very end.
                pass
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise damaged(error) from error
    return index


def read_tarred(archive: Location, member: Member) -> bytes:
    data = archive.read_range(member.start, _BLOCK + member.size)
    if len(data) != _BLOCK + member.size or zlib.crc32(data[:_BLOCK]) != member.header_crc:
        raise DataError("the archive has changed since it was opened. Run it again.")
    return data[_BLOCK:]


def start_of_tarred(archive: Location, member: Member, length: int) -> bytes:
    return archive.read_range(member.start + _BLOCK, min(member.size, length))


def _index(read: Read, skip: Skip) -> Index:
    """As when a tar is unpacked, a later member replaces an earlier one of the same name."""
    index = Index(is_zip=False)
    index.add_folder("")
    for type_, name, target, member in _headers(read, skip):
        if type_ == _FOLDER or (type_ in _FILES and name.endswith("/")):
            index.add_folder(name)
        elif type_ in _FILES:
            index.add_file(name, member)
        elif type_ == _LINK:
            index.add_link(name, target)
        elif type_ == _HARD_LINK:
            if (original := index.files.get(index.resolve(member_path(target)))) is None:
                raise damaged(f"{name!r} is a link to {target!r}, which it lacks")
            index.add_file(name, original)
        elif type_ == _SPARSE:
            raise DataError(f"its member {name!r} is a sparse file. Unpack it, and give the folder.")
    return index


def _headers(read: Read, skip: Skip) -> Iterator[_Header]:
    start = 0
    extended: dict[bytes, bytes] = {}
    zeros = 0
    while len(block := read(_BLOCK)) == _BLOCK:
        # Tars that were joined with `cat` go on after the first one's end, and that must not be lost.
        if block == _END:
            start, zeros = start + _BLOCK, zeros + _BLOCK
            continue
        _check_end(start, zeros)
        zeros = 0
        size = _checked_size(block, extended, start)
        padded, type_ = -(-size // _BLOCK) * _BLOCK, block[_TYPE]
        if type_ in (*_PAX, _GNU_NAME, _GNU_TARGET):
            if size > _LONGEST_EXTENSION:
                raise damaged(f"the header at byte {start:,} is too long")
            extended |= _extension(type_, read(padded)[:size])
        else:
            name = extended.get(b"path") or _full_name(block)
            target = extended.get(b"linkpath") or _text(block[_TARGET])
            if b"GNU.sparse.name" in extended or b"GNU.sparse.size" in extended:
                type_ = _SPARSE
            member = Member(start, size, size, zlib.crc32(block))
            yield _Header(type_, os.fsdecode(name), os.fsdecode(target), member)
            extended = {}
            if type_ in (_HARD_LINK, _LINK, _FOLDER):
                padded = 0
            skip(padded)
        start += _BLOCK + padded
    if not zeros:
        raise damaged("it has no end marker")
    _check_end(start, zeros)


def _check_end(position: int, zeros: int) -> None:
    """A tar ends with two blocks of zeros, and more up to a whole record. Other zeros are lost members."""
    fills_record = any(position % record == 0 and zeros < record + _END_BYTES for record in _RECORDS)
    if zeros > _END_BYTES and not fills_record:
        raise damaged(
            f"it has {zeros:,} bytes of zeros before byte {position:,}, as an unfinished download does"
        )


def _checked_size(block: bytes, extended: dict[bytes, bytes], start: int) -> int:
    try:
        # The checksum counts its own field as spaces.
        if _number(block[_CHECKSUM]) != sum(block) - sum(block[_CHECKSUM]) + 8 * ord(" "):
            raise ValueError
        is_member = block[_TYPE] not in (*_PAX, _GNU_NAME, _GNU_TARGET)
        size = int(extended[b"size"]) if is_member and b"size" in extended else _number(block[_SIZE])
        if size < 0:
            raise ValueError
    except ValueError:
        raise damaged(f"byte {start:,} is not the start of a tar header") from None
    return size


def _number(field: bytes) -> int:
    """Octal digits, or for 8 GiB and more a marker and then binary."""
    return int.from_bytes(field[1:]) if field[0] == 0x80 else int(_text(field).strip() or b"0", 8)


def _text(field: bytes) -> bytes:
    return field.partition(b"\0")[0]


def _full_name(block: bytes) -> bytes:
    prefix = _text(block[_PREFIX]) if block[_MAGIC] == b"ustar\0" else b""
    return prefix + b"/" + _text(block[_NAME]) if prefix else _text(block[_NAME])


def _extension(type_: bytes, data: bytes) -> dict[bytes, bytes]:
    if type_ not in _PAX:
        return {b"path" if type_ == _GNU_NAME else b"linkpath": _text(data)}
    # Each record is "<its length> <key>=<value>\n".
    values, start = {}, 0
    while start < len(data) and data[start]:
        digits = data[start : start + 10].partition(b" ")[0]
        if not digits.isdigit() or int(digits) <= len(digits):
            raise damaged("an extended header has no length")
        key, _, value = data[start + len(digits) + 1 : start + int(digits) - 1].partition(b"=")
        values[key] = value
        start += int(digits)
    return values
