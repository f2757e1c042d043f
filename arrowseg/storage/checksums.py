"""Checking a data file before its rows are trusted.

DuckDB checks nothing, and Parquet's own checksums cover neither a footer nor a page's header. So the manifest
has a checksum of everything but the blobs, which is small enough to be read before any query. Each page of
blobs has Parquet's checksum.
"""

import hashlib
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import deflate
import pyarrow.parquet as pq

from arrowseg.io.volumes.disk import DISK
from arrowseg.io.volumes.location import Location
from arrowseg.model.tables import BLOB_COLUMNS, SCHEMAS
from arrowseg.storage.manifest import File
from arrowseg.storage.streams import open_file

_BLOCK_BYTES = 8 << 20
# A smaller chunk of blobs is covered too, since reading it costs less than another request.
_WORTH_SKIPPING = 64 << 10
_FILES_REMEMBERED = 1 << 15


def is_sound(home: Location, file: File, *, with_blobs: bool = False) -> bool:
    """Whether a file matches its checksum. A process reads it for that once, and again if it changes."""
    address = f"{home}/{file.path}"
    if home.writable.checks_itself:
        checked = _checks(address, file, "")
    else:
        version = DISK.version(address)
        checked = _checks(address, file, version) if DISK.is_settled(address) else set()
    whole = with_blobs or file.crc32_without_blobs is None
    if "whole" in checked or (not whole and checked):
        return True
    if whole:
        matches = sha256(home, file) == file.sha256
    else:
        matches = crc32_without_blobs(home, file) == file.crc32_without_blobs
    if matches:
        checked.add("whole" if whole else "without blobs")
    return matches


@lru_cache(_FILES_REMEMBERED)
def _checks(address: str, file: File, version: str) -> set[str]:
    """The checks that a file has passed."""
    return set()


def sha256(home: Location, file: File) -> str:
    digest = hashlib.sha256()
    with open_file(home, file) as source:
        while block := source.read(_BLOCK_BYTES):
            digest.update(block)
    return digest.hexdigest()


def crc32_without_blobs(home: Location, file: File, footer: Any = None) -> int:
    crc = 0
    with open_file(home, file) as source:
        for start, stop in _spans(file, footer or pq.read_metadata(source)):
            source.seek(start)
            for position in range(start, stop, _BLOCK_BYTES):
                crc = deflate.crc32(source.read(min(stop - position, _BLOCK_BYTES)), crc)
    return crc


def _spans(file: File, footer: Any) -> Iterator[tuple[int, int]]:
    """The stretches of a file between its large chunks of blobs. A damaged footer gives other stretches."""
    table = file.path.split("/")[1]
    start = 0
    if table in BLOB_COLUMNS and footer.num_columns == len(SCHEMAS[table]):
        column = SCHEMAS[table].get_field_index(BLOB_COLUMNS[table])
        for group in range(footer.num_row_groups):
            chunk = footer.row_group(group).column(column)
            first, size = chunk.data_page_offset, chunk.total_compressed_size
            if size >= _WORTH_SKIPPING and start <= first < first + size <= file.bytes:
                yield start, first
                start = first + size
    yield start, file.bytes
