"""Where a write's samples and rows wait: a temporary database on disk.

Rows arrive in any order and any number, also from several threads, and must leave sample by sample.
"""

import sqlite3
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from enum import IntEnum
from itertools import count
from typing import Any, NamedTuple

import msgspec
import pyarrow as pa

from arrowseg.diagnostics.errors import StoreError, UsageError
from arrowseg.model.annotations import Annotations
from arrowseg.model.records import Sample

SIZE_COLUMNS = ("video_id", "width", "height", "frame_count")

_encode = msgspec.msgpack.Encoder().encode
_decode_sample = msgspec.msgpack.Decoder(Sample).decode
_decode_columns = msgspec.msgpack.Decoder(dict[str, list[Any]]).decode

_TABLES = """
PRAGMA page_size = 32768;
PRAGMA journal_mode = MEMORY;
CREATE TABLE samples (video_id TEXT UNIQUE, width, height, frame_count, usual_frame, owner, record BLOB);
CREATE TABLE chunks (video_id TEXT, call INTEGER, columns BLOB);
CREATE INDEX by_sample ON chunks (video_id, call);
CREATE TABLE calls (video_id TEXT, call INTEGER, frame, starts BLOB, PRIMARY KEY (video_id, call));
"""


class Owner(IntEnum):
    """Where a sample comes from."""

    THIS_WRITE = 0
    LIKE = 1
    DATASET = 2


class Known(NamedTuple):
    """A sample that rows may be added to."""

    # With nothing but its size.
    sample: Sample
    owner: Owner
    # The frame of a row that names none: the one that is labelled, or else the last.
    usual_frame: int


class WrittenFrames(NamedTuple):
    # Those that a call gave as `frame`, and those on which a row starts.
    named: set[int]
    with_rows: set[int]


class WriteSpool:
    """A call's rows count only once it is in `calls`, so one that raises takes no other call's with it."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self._lock = threading.Lock()
        self._calls = count()
        self._is_open = True
        database.executescript(_TABLES)

    def register(
        self, owner: Owner, batches: Iterable[pa.RecordBatch], frames: Mapping[str, Sequence[int]]
    ) -> None:
        """Stored samples, as their `SIZE_COLUMNS`. The dataset's own take the place of any others."""
        on_clash = "REPLACE" if owner is Owner.DATASET else "IGNORE"
        with self._lock, self._database:
            self._database.execute("BEGIN")
            for batch in batches:
                sizes = zip(*(batch[name].to_pylist() for name in SIZE_COLUMNS), strict=True)
                rows = ((*size, frames.get(size[0], [0])[-1], int(owner)) for size in sizes)
                self._database.executemany(
                    f"INSERT OR {on_clash} INTO samples VALUES (?, ?, ?, ?, ?, ?, NULL)", rows
                )

    def add_sample(self, sample: Sample) -> bool:
        """False if its id is taken."""
        size = (getattr(sample, name) for name in SIZE_COLUMNS)
        row = (*size, sample.frame_count - 1, int(Owner.THIS_WRITE), _encode(sample))
        return bool(self._run("INSERT OR IGNORE INTO samples VALUES (?, ?, ?, ?, ?, ?, ?) RETURNING 1", row))

    def find(self, video_id: str) -> Known | None:
        query = "SELECT width, height, frame_count, owner, usual_frame FROM samples WHERE video_id = ?"
        for width, height, frame_count, owner, frame in self._run(query, (video_id,)):
            return Known(Sample(video_id, width, height, frame_count), Owner(owner), frame)
        return None

    def add_rows(self, chunks: Iterable[tuple[str, Annotations]], frame: int | None) -> None:
        """All of them, or none after an exception. Even a chunk with no rows makes its sample a named one."""
        call = next(self._calls)
        starts: dict[str, set[int | None]] = {}
        for video_id, chunk in chunks:
            starts.setdefault(video_id, set()).update(chunk.start_frame)
            if chunk:
                self._run("INSERT INTO chunks VALUES (?, ?, ?)", (video_id, call, _encode(chunk.given)))
        calls = [(video_id, call, frame, _encode(own)) for video_id, own in starts.items()]
        with self._open(), self._database:
            self._database.execute("BEGIN")
            self._database.executemany("INSERT INTO calls VALUES (?, ?, ?, ?)", calls)

    def end(self) -> None:
        """Take nothing more. Only then may what was taken be read."""
        with self._lock:
            self._is_open = False

    @contextmanager
    def _open(self) -> Iterator[None]:
        with self._lock:
            if not self._is_open:
                raise UsageError("This write has ended. Start another with `with store.write(...)`.")
            yield

    def _run(self, query: str, values: Sequence[Any]) -> list[Any]:
        with self._open():
            return self._database.execute(query, values).fetchall()

    def own_samples(self) -> Iterator[Sample]:
        found = self._database.execute("SELECT record FROM samples WHERE record NOT NULL ORDER BY rowid")
        return (_decode_sample(record) for (record,) in found)

    def named(self) -> pa.Array:
        """The ids that rows were added to, or an empty list of rows."""
        found = self._database.execute("SELECT DISTINCT video_id FROM calls")
        return pa.array((video_id for (video_id,) in found), pa.string())

    def frames(self, video_id: str) -> WrittenFrames | None:
        """None if the sample was not named."""
        calls = self._database.execute(
            "SELECT frame, starts FROM calls WHERE video_id = ?", (video_id,)
        ).fetchall()
        named = {frame for frame, _ in calls if frame is not None}
        with_rows = {frame for _, starts in calls for frame in msgspec.msgpack.decode(starts)}
        return WrittenFrames(named, with_rows) if calls else None

    def rows(self, video_id: str) -> Iterator[Annotations]:
        query = """
            SELECT columns FROM chunks
            WHERE video_id = :id AND call IN (SELECT call FROM calls WHERE video_id = :id)
            ORDER BY call, rowid
        """
        found = self._database.execute(query, {"id": video_id})
        return (Annotations(**_decode_columns(columns)) for (columns,) in found)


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
