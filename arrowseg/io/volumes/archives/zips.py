"""Indexing a zip file and reading its members, with the standard library."""

import stat
import struct
import zipfile
import zlib
from contextlib import suppress

from arrowseg.diagnostics.errors import DataError
from arrowseg.diagnostics.limits import check_expansion
from arrowseg.io.volumes.archives.members import Index, Member, damaged, member_path
from arrowseg.io.volumes.location import Location

_ENCRYPTED, _UTF8_NAME = 0x1, 0x800
# A member's own header ends with the lengths of its name and of an extra field, which follow it.
_HEADER = struct.Struct("<4s22xHH")
# A deflated member starts with a table of codes, which gives no bytes and is shorter than this.
_CODE_TABLE_BYTES = 1024
_USUAL_HEADER_BYTES = 1024
_METHODS = {9: "deflate64", 12: "bzip2", 14: "lzma", 93: "zstd", 95: "xz", 98: "ppmd"}
_LONGEST_LINK = 4096
# The record that ends a zip has the count of members, and may be followed by a comment.
_LONGEST_END, _COUNT = 22 + 2**16, slice(10, 12)


def index_zip(archive: Location) -> Index:
    try:
        with archive.open() as stream, zipfile.ZipFile(stream) as opened:
            members = opened.infolist()
    except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
        raise damaged(error) from error
    _check_count(archive, len(members))
    check_expansion(sum(info.file_size for info in members), archive.size())
    index = Index(is_zip=True)
    index.add_folder("")
    for info in members:
        name = _name(info)
        if name.endswith("/"):
            index.add_folder(name)
        elif stat.S_ISLNK(info.external_attr >> 16) and info.file_size <= _LONGEST_LINK:
            index.add_link(name, read_zipped(archive, _member(info)).decode(errors="surrogateescape"))
        elif member_path(name) in index.files:
            raise DataError(f"it has two members named {name!r}. Pack the files again.")
        else:
            index.add_file(name, _member(info))
    return index


def _check_count(archive: Location, found: int) -> None:
    """Where the list of members is damaged, zipfile may pass over the rest of it in silence."""
    tail = archive.read_range(max(archive.size() - _LONGEST_END, 0), _LONGEST_END)
    stated = int.from_bytes(tail[tail.rindex(b"PK\x05\x06") :][_COUNT], "little")
    # The field has 16 bits. Past that, programs write the largest number or let it wrap.
    if stated not in (found % 2**16, 2**16 - 1):
        raise damaged(f"it should have {stated:,} members, and {found:,} were found")


def _name(info: zipfile.ZipInfo) -> str:
    name = info.filename
    if not name.isascii() and not info.flag_bits & _UTF8_NAME:
        # The zip programs of macOS and Linux write UTF-8 without saying so.
        with suppress(UnicodeError):
            name = name.encode("cp437").decode()
    # PowerShell writes backslashes.
    return name.replace("\\", "/")


def _member(info: zipfile.ZipInfo) -> Member:
    if info.flag_bits & _ENCRYPTED:
        raise DataError(f"its member {info.filename!r} needs a password. Unpack it, and give the folder.")
    if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        method = _METHODS.get(info.compress_type, f"method {info.compress_type}")
        raise DataError(
            f"its member {info.filename!r} is compressed with {method}, and only deflate is read. "
            "Unpack it, and give the folder."
        )
    if info.header_offset < 0:
        raise damaged(f"{info.filename!r} starts before the file does")
    is_deflated = info.compress_type == zipfile.ZIP_DEFLATED
    name_crc = zlib.crc32(info.orig_filename.encode("utf-8" if info.flag_bits & _UTF8_NAME else "cp437"))
    return Member(info.header_offset, info.file_size, info.compress_size, name_crc, info.CRC, is_deflated)


def read_zipped(archive: Location, member: Member) -> bytes:
    data = _unpacked(archive, member, member.stored, member.size + 1)
    if len(data) != member.size or zlib.crc32(data) != member.crc:
        raise damaged("a member does not match its checksum")
    return data


def start_of_zipped(archive: Location, member: Member, length: int) -> bytes:
    return _unpacked(archive, member, min(member.stored, length + _CODE_TABLE_BYTES), length)


def place_of_zipped(archive: Location, member: Member) -> int:
    """Where a member's own bytes start."""
    return member.start + _with_header(archive, member, 0)[1]


def _with_header(archive: Location, member: Member, stored: int) -> tuple[bytes, int]:
    """One request brings a member's header and its bytes, unless the header is unusually long.

    With them comes the header's length.
    """
    data = archive.read_range(member.start, _USUAL_HEADER_BYTES + stored)
    if len(data) < _HEADER.size or not data.startswith(b"PK\x03\x04"):
        raise damaged("a member's header is missing")
    _, name_length, extra_length = _HEADER.unpack_from(data)
    header_length = _HEADER.size + name_length + extra_length
    if header_length > _USUAL_HEADER_BYTES:
        data = archive.read_range(member.start, header_length + stored)
    if zlib.crc32(data[_HEADER.size : _HEADER.size + name_length]) != member.header_crc:
        raise damaged("a member's header has another name than the list of members")
    return data, header_length


def _unpacked(archive: Location, member: Member, stored: int, most: int) -> bytes:
    data, header_length = _with_header(archive, member, stored)
    data = data[header_length : header_length + stored]
    if member.is_deflated:
        try:
            data = zlib.decompressobj(-zlib.MAX_WBITS).decompress(data, most)
        except zlib.error as error:
            raise damaged(error) from error
    return data
