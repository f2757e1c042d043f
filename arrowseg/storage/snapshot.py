"""One version of a store, ready to be read."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import msgspec
import pyarrow as pa

from arrowseg.diagnostics.reports import DatasetSize
from arrowseg.io.volumes.addresses import PathLike, store_home
from arrowseg.io.volumes.errors import storage_errors
from arrowseg.io.volumes.location import Location
from arrowseg.model.records import Dataset, Label
from arrowseg.model.released import released_meaning
from arrowseg.model.tables import DATASETS, MEANINGS_KEY, SAMPLE_TABLES
from arrowseg.storage import log
from arrowseg.storage.files import read_table, unreadable
from arrowseg.storage.manifest import DATA_FOLDERS, DatasetEntry, File, Manifest, Part


@dataclass(frozen=True)
class Snapshot:
    home: Location
    manifest: Manifest

    def dataset(self, name: str) -> Dataset:
        return read_dataset(self.home, self.manifest.dataset(name))

    def class_names(self) -> set[str]:
        """The labels of all the datasets, and their backgrounds."""
        datasets = [self.dataset(entry.name) for entry in self.manifest.datasets]
        names = {label.label for dataset in datasets for label in dataset.labels}
        return names.union(filter(None, (dataset.meaning.background for dataset in datasets)))

    def datasets_table(self) -> pa.Table:
        rows = [
            {"dataset": e.name, "format": e.format, "roots": e.roots, "void_id": e.void_id, "extra": e.extra}
            for e in self.manifest.datasets
        ]
        meanings = {entry.name: entry.meaning for entry in self.manifest.datasets if entry.meaning}
        return pa.Table.from_pylist(
            rows, DATASETS.with_metadata({MEANINGS_KEY: msgspec.json.encode(meanings)})
        )

    def mismatched_files(self) -> Iterator[tuple[File, int | None]]:
        """Each file whose size is not the manifest's, with the size that it has (None if it is missing)."""
        for table in DATA_FOLDERS:
            if files := self.manifest.files(table):
                with storage_errors(f"read the store at {self.home}"):
                    sizes = {entry.path: entry.size for entry in self.home.files(f"_data/{table}")}
                yield from ((f, sizes.get(f.path)) for f in files if sizes.get(f.path) != f.bytes)

    def check_files(self) -> None:
        for file, size in self.mismatched_files():
            cause = "it is missing" if size is None else f"it has {size} bytes instead of {file.bytes}"
            raise unreadable(self.home, file, cause)


def describe(entry: DatasetEntry, parts: Sequence[Part]) -> DatasetSize:
    samples, rows, images = (
        sum(p.rows(table) for p in parts) for table in ("samples", "annotations", "assets")
    )
    size = sum(file.bytes for part in parts for table in SAMPLE_TABLES if (file := part.file(table)))
    labels = entry.labels.rows if entry.labels else 0
    return DatasetSize(entry.name, entry.format, samples, rows, labels, images, size)


def read_dataset(home: Location, entry: DatasetEntry) -> Dataset:
    rows = read_table(home, entry.labels, "labels", Label.__struct_fields__)
    labels = tuple(Label(**row) for row in rows.to_pylist())
    dataset = Dataset(entry.name, entry.format, entry.roots, entry.void_id, entry.extra, labels)
    return msgspec.structs.replace(dataset, meaning=entry.meaning or released_meaning(dataset))


def open_snapshot(path: PathLike, version: int | None) -> Snapshot:
    """The newest version of a store, or an earlier one that is still kept."""
    home = store_home(path)
    return Snapshot(home, log.read_newest(home) if version is None else log.read_kept(home, version))
