"""One data file against its entry in the manifest."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from arrowseg.diagnostics.errors import StoreError
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.io.volumes.location import Location
from arrowseg.model.tables import SCHEMAS
from arrowseg.storage import checksums
from arrowseg.storage.files import open_parquet, reading
from arrowseg.storage.manifest import File
from arrowseg.validate.findings import find


class FileChecker:
    """Reads the files of one dataset, noting each fault instead of stopping at it."""

    def __init__(self, home: Location, dataset: str, notices: NoticeLog, *, deep: bool) -> None:
        self._home = home
        self._dataset = dataset
        self._notices = notices
        self._deep = deep
        self.unreadable: set[File] = set()

    def batches(self, table: str, file: File | None) -> Iterator[pa.RecordBatch]:
        """The file's rows that have all their required values."""
        if file is None:
            return
        try:
            self._check_sums(file)
            with open_parquet(self._home, file, check=False) as parquet:
                found, expected = parquet.schema_arrow, SCHEMAS[table]
                if (found.names, found.types) != (expected.names, expected.types):
                    find(self._notices, "wrong_schema", file.path)
                    self.unreadable.add(file)
                    return
                if parquet.metadata.num_rows != file.rows:
                    find(self._notices, "wrong_file_size", file.path)
                for group in range(parquet.num_row_groups):
                    rows = parquet.read_row_group(group, use_threads=False)
                    rows.validate(full=True)
                    yield from (self._complete(table, file, batch) for batch in rows.to_batches())
        except StoreError as error:
            self.unreadable.add(file)
            if not isinstance(error.__cause__, FileNotFoundError):
                find(self._notices, "unreadable_file", file.path)

    def check_whole(self, file: File) -> None:
        """For a file that is of none of the six tables."""
        try:
            self._check_sums(file)
        except StoreError as error:
            if not isinstance(error.__cause__, FileNotFoundError):
                find(self._notices, "unreadable_file", file.path)

    def _check_sums(self, file: File) -> None:
        with reading(self._home, file):
            matches = not self._deep or checksums.sha256(self._home, file) == file.sha256
            if matches and file.crc32_without_blobs is not None:
                matches = checksums.crc32_without_blobs(self._home, file) == file.crc32_without_blobs
        if not matches:
            find(self._notices, "wrong_hash", file.path)

    def _complete(self, table: str, file: File, batch: pa.RecordBatch) -> pa.RecordBatch:
        for field in SCHEMAS[table]:
            if not field.nullable and (nulls := batch[field.name].null_count):
                find(self._notices, "missing_value", f"{field.name} in {file.path}", count=nulls)
                batch = batch.filter(batch[field.name].is_valid())
        strays = pc.not_equal(batch["dataset"], self._dataset).true_count
        find(self._notices, "wrong_dataset", file.path, count=strays)
        return batch
