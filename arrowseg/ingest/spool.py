"""Where a write's samples and rows wait: a temporary database on disk.

Rows arrive in any order and any number, and must leave sample by sample.
"""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from enum import IntEnum
from itertools import repeat
from typing import Any

import msgspec
import pyarrow as pa

from arrowseg.diagnostics.errors import StoreError
from arrowseg.model.annotations import Annotations
from arrowseg.model.records import Sample

SIZE_COLUMNS = ("video_id", "width", "height", "frame_count")

_encode = msgspec.msgpack.Encoder().encode
_decode_sample = msgspec.msgpack.Decoder(Sample).decode
_decode_columns = msgspec.msgpack.Decoder(dict[str, list[Any]]).decode


class Owner(IntEnum):
    """Where a sample comes from."""

    THIS_WRITE = 0
    LIKE = 1
    DATASET = 2


class WriteSpool:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        database.executescript(
            "PRAGMA page_size = 32768;"
            "PRAGMA journal_mode = MEMORY;"
            "CREATE TABLE samples (video_id TEXT UNIQUE, width, height, frame_count, owner, record BLOB);"
            "CREATE TABLE chunks (video_id TEXT, columns BLOB);"
            "CREATE INDEX by_sample ON chunks (video_id);"
        )

    def register(self, owner: Owner, batches: Iterable[pa.RecordBatch]) -> None:
        """Stored samples, as their `SIZE_COLUMNS`. An id that is known already keeps its owner."""
        with self._database:
            self._database.execute("BEGIN")
            for batch in batches:
                rows = zip(*(batch[name].to_pylist() for name in SIZE_COLUMNS), repeat(int(owner)))
                self._database.executemany("INSERT OR IGNORE INTO samples VALUES (?, ?, ?, ?, ?, NULL)", rows)

    def add_sample(self, sample: Sample) -> bool:
        """False if its id is taken."""
        row = (*(getattr(sample, name) for name in SIZE_COLUMNS), int(Owner.THIS_WRITE), _encode(sample))
        return (
            self._database.execute("INSERT OR IGNORE INTO samples VALUES (?, ?, ?, ?, ?, ?)", row).rowcount
            == 1
        )

    def find(self, video_id: str) -> tuple[Sample, Owner] | None:
        """A sample with nothing but its size."""
        query = "SELECT width, height, frame_count, owner FROM samples WHERE video_id = ?"
        found = self._database.execute(query, (video_id,)).fetchone()
        return (Sample(video_id, *found[:3]), Owner(found[3])) if found else None

    def add_rows(self, video_id: str, chunks: Iterable[Annotations]) -> None:
        """All of them, or none after an exception. Even an empty chunk makes the sample a named one."""
        with self._database:
            self._database.execute("BEGIN")
            for chunk in chunks:
                self._database.execute("INSERT INTO chunks VALUES (?, ?)", (video_id, _encode(chunk.given)))

    def own_samples(self) -> Iterator[Sample]:
        found = self._database.execute("SELECT record FROM samples WHERE record NOT NULL ORDER BY rowid")
        return (_decode_sample(record) for (record,) in found)

    def named(self) -> pa.Array:
        """The ids that rows were added to, or an empty list of rows."""
        found = self._database.execute("SELECT DISTINCT video_id FROM chunks")
        return pa.array((video_id for (video_id,) in found), pa.string())

    def rows(self, video_id: str) -> Iterator[Annotations]:
        found = self._database.execute(
            "SELECT columns FROM chunks WHERE video_id = ? ORDER BY rowid", (video_id,)
        )
        return filter(None, (Annotations(**_decode_columns(columns)) for (columns,) in found))


@contextmanager
def new_spool() -> Iterator[WriteSpool]:
    with closing(sqlite3.connect("", isolation_level=None, check_same_thread=False)) as database:
        try:
            yield WriteSpool(database)
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF not in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
                raise
            raise StoreError(
                f"Cannot hold this write's rows in a temporary file: {error}. Nothing was committed. "
                "Free some space, or set TMPDIR to a larger disk."
            ) from error
