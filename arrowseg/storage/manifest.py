"""A manifest: everything about one version of a store. `schema/manifest.schema.json` is made from these."""

from collections.abc import Iterator
from datetime import datetime
from typing import Annotated

from msgspec import Meta, Struct

from arrowseg.diagnostics.errors import unknown_name
from arrowseg.model.meaning import Meaning
from arrowseg.model.tables import SAMPLE_TABLES

# What a reader and a writer must know of every manifest that this release writes.
FORMAT_VERSION = 2
WRITER_VERSION = 3

FILE_TABLES = (*SAMPLE_TABLES, "labels")
# The folders of `_data/`: one for each of our tables, one for all of the user's, and one for `Delivery`.
USER_TABLES, DELIVERIES = "tables", "deliveries"
DATA_FOLDERS = (*FILE_TABLES, USER_TABLES, DELIVERIES)

Count = Annotated[int, Meta(ge=0)]


class File(Struct, frozen=True, omit_defaults=True):
    """An immutable Parquet file that holds rows of one table and one dataset."""

    path: Annotated[str, Meta(pattern=r"^_data/[a-z]+/[0-9a-z-]+\.parquet$")]
    rows: Count
    bytes: Count
    sha256: str
    # The CRC-32 of all its bytes but the column of blobs. It is absent if arrowseg 0.1 wrote the manifest.
    crc32_without_blobs: Count | None = None


class Part(Struct, frozen=True, omit_defaults=True):
    """Some samples, and all the rows that belong to them, in the same order. A table with none is null."""

    samples: File
    annotations: File | None
    splits: File | None
    assets: File | None
    # Upper bounds, from which a label map's dtype is chosen without reading the rows.
    max_segment_id: Count
    max_sample_rows: Count

    def file(self, table: str) -> File | None:
        file: File | None = getattr(self, table)
        return file

    def rows(self, table: str) -> int:
        file = self.file(table)
        return file.rows if file else 0


class Delivery(Struct, frozen=True, omit_defaults=True):
    """What a dataset remembers of its source, to tell the source's changes from the user's."""

    # The keys of the parts that are as the source gave them. The samples of other parts have `records`.
    unedited: tuple[str, ...] = ()
    records: tuple[File, ...] = ()
    stamps: tuple[File, ...] = ()
    conflicts: tuple[File, ...] = ()
    # The user's name for each class of the source that was renamed whole.
    renamed: dict[str, str] = {}
    # The source's own labels and meaning. With no `meaning`, they are the dataset's.
    labels: tuple[File, ...] = ()
    meaning: Meaning | None = None
    # What the last ingest that chose it was given as `embed`.
    embed: bool | None = None
    # Whether it had samples before it remembered any, so that one with no record may be the source's.
    is_partial: bool = False

    def files(self) -> list[File]:
        return [*self.records, *self.stamps, *self.conflicts, *self.labels]


class DatasetEntry(Struct, frozen=True, omit_defaults=True):
    """A dataset and its files. The order of `parts` is the stored order of its samples."""

    name: str
    format: str
    roots: tuple[str, ...]
    void_id: Count
    extra: str | None
    labels: File | None
    parts: tuple[Part, ...]
    # What it was ingested from, where that is no root, so that no export overwrites it. It may be dropped.
    sources: tuple[str, ...] = ()
    # Absent if arrowseg 0.1 or 0.2 made the dataset, and its labels have not changed since.
    meaning: Meaning | None = None
    # Absent if no ingest of arrowseg 0.3 or later has added to the dataset.
    delivery: Delivery | None = None

    def files(self, table: str) -> list[File]:
        if table == DELIVERIES:
            return self.delivery.files() if self.delivery else []
        found = [self.labels] if table == "labels" else [part.file(table) for part in self.parts]
        return [file for file in found if file]


class TableEntry(Struct, frozen=True):
    """A table of the user's own. Its file may have no rows."""

    name: str
    file: File


class Commit(Struct, frozen=True):
    """What made a version. Later writers read it to find conflicts."""

    id: str
    time: Annotated[datetime, Meta(tz=True)]
    operation: str
    datasets: tuple[str, ...]
    summary: str
    # True if it only added samples and labels to `datasets`.
    append: bool = False
    # Files that it deletes although no version has ever listed them: all of a vacuum's, and for an ingest
    # one of each earlier run that it takes the place of.
    swept: tuple[str, ...] = ()
    # The user's tables that it saved or dropped.
    tables: tuple[str, ...] = ()


class Manifest(Struct, frozen=True):
    """One version of a store."""

    # The least that a reader, and a writer, must know. A commit drops any field that its writer does not.
    format_version: int
    writer_version: int
    version: Count
    # Versions before this one have been vacuumed.
    oldest_version: Count
    commit: Commit
    datasets: tuple[DatasetEntry, ...]
    tables: tuple[TableEntry, ...] = ()
    # For each name of a dataset that has lost samples, the last version in which it did. Ids that are made
    # later depend on that, so that none comes twice. It is null if arrowseg 0.1 or 0.2 wrote the manifest.
    retired: dict[str, int] | None = None

    def find(self, name: str) -> DatasetEntry | None:
        return next((entry for entry in self.datasets if entry.name == name), None)

    def dataset(self, name: str) -> DatasetEntry:
        if entry := self.find(name):
            return entry
        raise unknown_name("dataset", name, (entry.name for entry in self.datasets))

    def files(self, folder: str) -> list[File]:
        if folder == USER_TABLES:
            return [entry.file for entry in self.tables]
        return [file for entry in self.datasets for file in entry.files(folder)]

    def all_files(self) -> Iterator[tuple[str, File]]:
        return ((folder, file) for folder in DATA_FOLDERS for file in self.files(folder))
