"""Writing and reading one Parquet data file."""

import hashlib
import io
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import Any, BinaryIO, Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from msgspec.structs import replace
from numpy.typing import NDArray

from arrowseg.diagnostics.errors import ArrowsegError, StoreError
from arrowseg.io.volumes.errors import storage_errors
from arrowseg.io.volumes.location import Location
from arrowseg.model.tables import BLOB_COLUMNS, SCHEMAS
from arrowseg.storage import blob_sums, checksums
from arrowseg.storage.manifest import USER_TABLES, File
from arrowseg.storage.streams import open_file

# A reader holds one row group at a time, so these bound its memory.
GROUP_ROWS = 4096
GROUP_BYTES = 16 << 20


@dataclass(frozen=True)
class Staging:
    """Where the files of one commit go. They all start with `prefix`, so a failed commit can find them."""

    home: Location
    prefix: str

    def new_path(self, table: str) -> str:
        return f"_data/{table}/{self.prefix}-{uuid.uuid4().hex[:12]}.parquet"


class _Hashing(io.RawIOBase):
    def __init__(self, file: BinaryIO) -> None:
        self.file = file
        self.hash = hashlib.sha256()
        self.size = 0

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self.hash.update(data)
        self.file.write(data)
        self.size += len(data)
        return len(data)


class FileWriter:
    """Batches in, one file out. `file` is set when the block ends.

    With no rows there is no file, except for a table of the user's, whose `schema` has no other record.
    """

    def __init__(self, staging: Staging, table: str, schema: pa.Schema | None = None) -> None:
        self.file: File | None = None
        self.rows = 0
        self.bytes = 0
        self._home = staging.home
        self._path = staging.new_path(table)
        self._table = table
        self._schema = SCHEMAS[table] if schema is None else schema
        self._pending: list[pa.RecordBatch] = []
        self._pending_rows = self._pending_bytes = 0
        self._stack = ExitStack()
        self._writer: Any = None
        self._image_sums: list[NDArray[np.void]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: Any) -> None:
        if kind is not None:
            # The error under way is the one to report, not that a full disk is still full.
            with suppress(OSError):
                self._stack.__exit__(kind, *details)
            return
        with self._errors(), self._stack:
            self._flush(keep=0)
            if self._table == USER_TABLES:
                self._opened()
            elif self._image_sums:
                self._writer.add_key_value_metadata(blob_sums.footer_entry(self._image_sums))
        if self._writer is not None:
            file = File(self._path, self.rows, self._sink.size, self._sink.hash.hexdigest())
            with self._errors():
                crc = checksums.crc32_without_blobs(self._home, file)
            self.file = replace(file, crc32_without_blobs=crc)

    def write(self, batch: pa.RecordBatch) -> None:
        size = batch.nbytes
        self.rows, self.bytes = self.rows + len(batch), self.bytes + size
        self._pending.append(batch)
        self._pending_rows, self._pending_bytes = self._pending_rows + len(batch), self._pending_bytes + size
        if self._pending_rows >= GROUP_ROWS or self._pending_bytes > GROUP_BYTES:
            with self._errors():
                self._flush(keep=GROUP_ROWS - 1)

    def _errors(self) -> Any:
        return storage_errors(f"write {self._home / self._path}")

    def _flush(self, *, keep: int) -> None:
        """Write row groups until at most `keep` rows are left."""
        rows = pa.Table.from_batches(self._pending, self._schema).combine_chunks()
        while len(rows) > keep or (len(rows) and rows.nbytes > GROUP_BYTES):
            count = min(GROUP_ROWS, len(rows))
            while count > 1 and rows.slice(0, count).nbytes > GROUP_BYTES:
                count = count * 3 // 4
            self._opened().write_table(rows.slice(0, count))
            if self._table == "assets":
                self._image_sums.append(blob_sums.sums_of(rows[BLOB_COLUMNS["assets"]][:count]))
            rows = rows.slice(count)
        self._pending, self._pending_rows, self._pending_bytes = rows.to_batches(), len(rows), rows.nbytes

    def _opened(self) -> Any:
        if self._writer is None:
            self._sink = _Hashing(self._stack.enter_context((self._home / self._path).create(durable=True)))
            options = {"compression": "zstd"} if self._table not in SCHEMAS else _options(self._table)
            self._writer = self._stack.enter_context(
                pq.ParquetWriter(self._sink, self._schema, write_page_checksum=True, **options)
            )
        return self._writer


def _options(table: str) -> dict[str, Any]:
    names, blob = SCHEMAS[table].names, BLOB_COLUMNS.get(table)
    small = [name for name in names if name not in (blob, "extra")]
    return {
        # A group's blobs form one plain, uncompressed page, so each can be read where it lies.
        "compression": {name: "none" if name == blob else "zstd" for name in names},
        "use_dictionary": [name for name in small if name not in ("annotation_id", "area", "path")],
        "data_page_size": 2**31 - 1,
        "data_page_version": "1.0",
        "write_statistics": small,
    }


def write_file(staging: Staging, table: str, batches: Iterable[pa.RecordBatch]) -> File | None:
    with FileWriter(staging, table) as writer:
        for batch in batches:
            writer.write(batch)
    return writer.file


def unreadable(home: Location, file: File, cause: object) -> StoreError:
    return StoreError(
        f"The data file {home / file.path} cannot be read: {cause}. If this version has been "
        "vacuumed, open the newest. Otherwise restore the file from a backup, or replace or drop its dataset."
    )


@contextmanager
def reading(home: Location, file: File) -> Iterator[None]:
    """Turn whatever goes wrong with a data file into a StoreError that names it."""
    try:
        yield
    except ArrowsegError:
        raise
    except FileNotFoundError as error:
        raise unreadable(home, file, "it is missing") from error
    except (OSError, pa.ArrowException, UnicodeDecodeError) as error:
        # pyarrow's complaints about a file's bytes are plain OSErrors with no number.
        if isinstance(error, OSError) and (type(error) is not OSError or error.errno is not None):
            with storage_errors(f"read {home / file.path}"):
                raise
        raise unreadable(home, file, str(error).strip().rstrip(".")) from error


def check_file(home: Location, file: File, *, with_blobs: bool = False) -> None:
    with reading(home, file):
        if not checksums.is_sound(home, file, with_blobs=with_blobs):
            raise unreadable(home, file, "it does not match its checksum")


@contextmanager
def open_parquet(home: Location, file: File, metadata: Any = None, *, check: bool = True) -> Iterator[Any]:
    if check:
        check_file(home, file)
    with reading(home, file), open_file(home, file) as source:
        yield pq.ParquetFile(source, metadata=metadata, pre_buffer=False, page_checksum_verification=True)


def read_group(parquet: Any, group: int, columns: Sequence[str] | None) -> pa.Table:
    """Call it inside `open_parquet`, which names the file in its error."""
    rows = parquet.read_row_group(group, columns, use_threads=False)
    # No checksum covers the header of a page of blobs, which counts its rows.
    if any(len(column) != parquet.metadata.row_group(group).num_rows for column in rows.columns):
        raise OSError("a column has lost rows")
    return rows


def read_batches(
    home: Location,
    file: File | None,
    columns: Sequence[str] | None = None,
    keep: NDArray[np.bool_] | None = None,
) -> Iterator[pa.RecordBatch]:
    """A file's rows where `keep` is true, one row group at a time. Groups with none are not read."""
    if file is None:
        return
    with open_parquet(home, file) as parquet:
        if parquet.metadata.num_rows != file.rows:
            raise unreadable(home, file, f"it should have {file.rows} rows")
        start = 0
        for group in range(parquet.num_row_groups):
            stop = start + parquet.metadata.row_group(group).num_rows
            wanted = None if keep is None else keep[start:stop]
            if wanted is None or wanted.any():
                rows = read_group(parquet, group, columns)
                yield from (rows if wanted is None or wanted.all() else rows.filter(wanted)).to_batches()
            start = stop


def may_have(home: Location, file: File, column: str, value: str) -> bool:
    """False if the footer shows that no row has this value, so that the column need not be read."""
    with open_parquet(home, file) as parquet:
        place = parquet.schema_arrow.get_field_index(column)
        groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
        ranges = (group.column(place).statistics for group in groups)
        return any(not (own and own.has_min_max) or own.min <= value <= own.max for own in ranges)


def read_table(
    home: Location, file: File | None, table: str, columns: Sequence[str] | None = None
) -> pa.Table:
    return pa.Table.from_batches(read_batches(home, file, columns), projected(table, columns))


def projected(table: str, columns: Sequence[str] | None) -> pa.Schema:
    schema = SCHEMAS[table]
    return schema if columns is None else pa.schema([schema.field(name) for name in columns])
