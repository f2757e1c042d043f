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
from numpy.typing import NDArray

from arrowseg.diagnostics.errors import ArrowsegError, StoreError
from arrowseg.io.backend import Backend, storage_errors
from arrowseg.model.tables import BLOB_COLUMNS, SCHEMAS
from arrowseg.storage.manifest import File

# A reader holds one row group at a time, so these bound its memory.
GROUP_ROWS = 4096
GROUP_BYTES = 16 << 20


@dataclass(frozen=True)
class Staging:
    """Where the files of one commit go. They all start with `prefix`, so a failed commit can find them."""

    backend: Backend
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
    """Batches in, one file out. No file is made until there is a row. `file` is set when the block ends."""

    def __init__(self, staging: Staging, table: str) -> None:
        self.file: File | None = None
        self.rows = 0
        self.bytes = 0
        self._backend = staging.backend
        self._path = staging.new_path(table)
        self._table = table
        self._pending = SCHEMAS[table].empty_table()
        self._stack = ExitStack()
        self._writer: Any = None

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
        if self.rows:
            self.file = File(self._path, self.rows, self._sink.size, self._sink.hash.hexdigest())

    def write(self, batch: pa.RecordBatch) -> None:
        self.rows += len(batch)
        self.bytes += batch.nbytes
        self._pending = pa.concat_tables([self._pending, pa.table(batch)])
        with self._errors():
            self._flush(keep=GROUP_ROWS - 1)

    def _errors(self) -> Any:
        return storage_errors(f"write {self._backend.url(self._path)}")

    def _flush(self, *, keep: int) -> None:
        while len(self._pending) > keep or self._pending.nbytes > GROUP_BYTES:
            if not len(self._pending):
                return
            count = min(GROUP_ROWS, len(self._pending))
            while count > 1 and self._pending.slice(0, count).nbytes > GROUP_BYTES:
                count = count * 3 // 4
            self._opened().write_table(self._pending.slice(0, count).combine_chunks())
            self._pending = self._pending.slice(count)

    def _opened(self) -> Any:
        if self._writer is None:
            schema = SCHEMAS[self._table]
            blob = BLOB_COLUMNS.get(self._table)
            small = [name for name in schema.names if name not in (blob, "extra")]
            self._sink = _Hashing(self._stack.enter_context(self._backend.create(self._path)))
            self._writer = self._stack.enter_context(
                pq.ParquetWriter(
                    self._sink,
                    schema,
                    # A group's blobs form one plain, uncompressed page, so each can be read where it lies.
                    compression={name: "none" if name == blob else "zstd" for name in schema.names},
                    use_dictionary=[n for n in small if n not in ("annotation_id", "area", "path")],
                    data_page_size=2**31 - 1,
                    data_page_version="1.0",
                    write_statistics=small,
                    write_page_checksum=True,
                )
            )
        return self._writer


def write_file(staging: Staging, table: str, batches: Iterable[pa.RecordBatch]) -> File | None:
    with FileWriter(staging, table) as writer:
        for batch in batches:
            writer.write(batch)
    return writer.file


def unreadable(backend: Backend, file: File, cause: object) -> StoreError:
    return StoreError(
        f"The data file {backend.url(file.path)} cannot be read: {cause}. If this version has been "
        "vacuumed, open the newest. Otherwise restore the file from a backup, or replace or drop its dataset."
    )


@contextmanager
def reading(backend: Backend, file: File) -> Iterator[None]:
    """Turn whatever goes wrong with a data file into a StoreError that names it."""
    try:
        yield
    except ArrowsegError:
        raise
    except FileNotFoundError as error:
        raise unreadable(backend, file, "it is missing") from error
    except (OSError, pa.ArrowException, UnicodeDecodeError) as error:
        raise unreadable(backend, file, str(error).strip().rstrip(".")) from error


@contextmanager
def open_parquet(backend: Backend, file: File, metadata: Any = None) -> Iterator[Any]:
    with reading(backend, file), backend.open(file.path) as source:
        yield pq.ParquetFile(source, metadata=metadata, pre_buffer=False, page_checksum_verification=True)


def read_batches(
    backend: Backend,
    file: File | None,
    columns: Sequence[str] | None = None,
    keep: NDArray[np.bool_] | None = None,
) -> Iterator[pa.RecordBatch]:
    """A file's rows where `keep` is true, one row group at a time. Groups with none are not read."""
    if file is None:
        return
    with open_parquet(backend, file) as parquet:
        if parquet.metadata.num_rows != file.rows:
            raise unreadable(backend, file, f"it should have {file.rows} rows")
        start = 0
        for group in range(parquet.num_row_groups):
            stop = start + parquet.metadata.row_group(group).num_rows
            wanted = None if keep is None else keep[start:stop]
            if wanted is None or wanted.any():
                rows = parquet.read_row_group(group, columns, use_threads=False)
                yield from (rows if wanted is None or wanted.all() else rows.filter(wanted)).to_batches()
            start = stop


def read_table(
    backend: Backend, file: File | None, table: str, columns: Sequence[str] | None = None
) -> pa.Table:
    return pa.Table.from_batches(read_batches(backend, file, columns), projected(table, columns))


def projected(table: str, columns: Sequence[str] | None) -> pa.Schema:
    schema = SCHEMAS[table]
    return schema if columns is None else pa.schema([schema.field(name) for name in columns])
