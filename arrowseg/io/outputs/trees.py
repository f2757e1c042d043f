"""The files below a local folder, taken as one: their checksum, and a second name for all of them."""

import hashlib
import os
from collections.abc import Iterator, Mapping

import deflate

from arrowseg.io.volumes.disk import DISK

_BLOCK_BYTES = 1 << 18


def tree_checksum(top: str, known: Mapping[str, int]) -> str:
    """Of every name, link and byte. Files whose CRC-32 is `known`, by their paths, are not read."""
    lines = []
    for entry in _entries(top):
        if entry.path in known:
            content = str(known[entry.path])
        elif entry.is_symlink():
            content = f"link {os.readlink(entry)}"
        else:
            content = str(_crc32(entry.path)) if entry.is_file() else "folder"
        lines.append(f"{entry.path[len(top) :]}\0{content}\0")
    return hashlib.blake2b(os.fsencode("".join(sorted(lines))), digest_size=16).hexdigest()


def link_tree(source: str, target: str) -> None:
    """Fill an empty folder with what another has."""
    for entry in _entries(source):
        path = target + entry.path[len(source) :]
        if entry.is_symlink():
            os.symlink(os.readlink(entry), path)
        elif entry.is_dir():
            os.mkdir(path)
        else:
            DISK.duplicate(entry.path, path)


def _entries(folder: str) -> Iterator[os.DirEntry[str]]:
    """Each folder comes before what it holds. No link is followed."""
    for entry in list(os.scandir(folder)):
        yield entry
        if entry.is_dir(follow_symlinks=False):
            yield from _entries(entry.path)


def _crc32(path: str) -> int:
    crc, descriptor = 0, os.open(path, os.O_RDONLY)
    try:
        while block := os.read(descriptor, _BLOCK_BYTES):
            crc = deflate.crc32(block, crc)
    finally:
        os.close(descriptor)
    return crc
