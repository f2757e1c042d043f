"""What a dataset remembers of its source, in the files of its `Delivery`.

An ingest only notes that its parts are as the source gave them. The first commit that changes such a part
writes the records of its samples, so a dataset that nobody edits needs none.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import Any, Self, TypeVar

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct
from msgspec.structs import replace

from arrowseg.io.volumes.location import Location
from arrowseg.model.records import Dataset, Label
from arrowseg.model.tables import LABELS, SAMPLE_TABLES
from arrowseg.storage.changes import Changes, changed_batches
from arrowseg.storage.files import GROUP_BYTES, GROUP_ROWS, FileWriter, Staging, read_batches
from arrowseg.storage.manifest import DELIVERIES, DatasetEntry, Delivery, File, Part
from arrowseg.storage.marks import Marked, Record, marked_samples, records_of
from arrowseg.storage.selections import PartSelection
from arrowseg.storage.snapshot import read_dataset

_Value = TypeVar("_Value")


class Dispute(Struct, frozen=True):
    """A stored conflict. It lasts while the user's side of it is as `objects` and `splits` say."""

    video_id: str
    annotation_id: int | None
    cause: str
    objects: bytes = b""
    splits: list[str] = []


_ID, _OBJECTS, _SPLITS = (
    ("video_id", pa.string()),
    ("objects", pa.large_binary()),
    ("splits", pa.list_(pa.string())),
)
STAMPS = pa.schema([_ID, ("stamp", pa.int64())])
DISPUTES = pa.schema([_ID, ("annotation_id", pa.int64()), ("cause", pa.string()), _OBJECTS, _SPLITS])
RECORDS = pa.schema(
    [
        _ID,
        _OBJECTS,
        _SPLITS,
        ("labelled", pa.bool_()),
        ("frame_count", pa.int32()),
        ("extra", pa.uint32()),
        ("is_withdrawn", pa.bool_()),
        ("refused", pa.int64()),
    ]
)


def part_key(part: Part) -> str:
    """The random ends of the names of its files."""
    files = filter(None, map(part.file, SAMPLE_TABLES))
    return "".join(file.path.removesuffix(".parquet")[-8:] for file in files)


def write_batches(staging: Staging, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> tuple[File, ...]:
    """One file, or none if there are no rows."""
    with FileWriter(staging, DELIVERIES, schema) as writer:
        for batch in batches:
            writer.write(batch)
    return (writer.file,) if writer.file else ()


def as_batches(schema: pa.Schema, rows: Iterable[Struct]) -> Iterator[pa.RecordBatch]:
    rest = iter(rows)
    while some := list(map(msgspec.structs.astuple, islice(rest, GROUP_ROWS))):
        yield pa.record_batch(list(map(list, zip(*some, strict=True))), schema=schema)


class RecordWriter:
    """Records in, a file out, in bounded memory. `files` is set when the block ends."""

    def __init__(self, staging: Staging) -> None:
        self.video_ids: list[str] = []
        self.files: tuple[File, ...] = ()
        self._writer = FileWriter(staging, DELIVERIES, RECORDS)
        self._waiting: list[Record] = []
        self._bytes = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: Any) -> None:
        if kind is None:
            self._flush()
        self._writer.__exit__(kind, *details)
        self.files = (self._writer.file,) if self._writer.file else ()

    def add(self, record: Record) -> None:
        self.video_ids.append(record.video_id)
        self._waiting.append(record)
        self._bytes += len(record.objects)
        if len(self._waiting) >= GROUP_ROWS or self._bytes >= GROUP_BYTES:
            self._flush()

    def _flush(self) -> None:
        for batch in as_batches(RECORDS, self._waiting):
            self._writer.write(batch)
        self._waiting, self._bytes = [], 0


def _structs(type_: type[_Value], batches: Iterable[pa.RecordBatch]) -> Iterator[_Value]:
    for batch in batches:
        yield from map(type_, *(column.to_pylist() for column in batch.columns))


def _batches(home: Location, files: Iterable[File], columns: Any = None) -> Iterator[pa.RecordBatch]:
    return chain.from_iterable(read_batches(home, file, columns) for file in files)


def write_stamps(staging: Staging, stamps: Mapping[str, int]) -> tuple[File, ...]:
    return write_batches(staging, STAMPS, [pa.record_batch([[*stamps], [*stamps.values()]], schema=STAMPS)])


def read_stamps(home: Location, delivery: Delivery) -> dict[str, int]:
    stamps: dict[str, int] = {}
    for batch in _batches(home, delivery.stamps):
        stamps.update(zip(batch[0].to_pylist(), batch[1].to_pylist(), strict=True))
    return stamps


def read_disputes(home: Location, delivery: Delivery) -> list[Dispute]:
    return list(_structs(Dispute, _batches(home, delivery.conflicts)))


def with_delivered_labels(staging: Staging, delivery: Delivery, dataset: Dataset) -> Delivery:
    rows = [{"dataset": dataset.name, **msgspec.structs.asdict(label)} for label in dataset.labels]
    files = write_batches(staging, LABELS, [pa.RecordBatch.from_pylist(rows, LABELS)])
    return replace(delivery, labels=files, meaning=dataset.meaning)


def delivered_dataset(home: Location, entry: DatasetEntry) -> Dataset:
    """The dataset, with its labels as the source names and numbers them."""
    dataset, delivery = read_dataset(home, entry), entry.delivery
    if delivery is None or delivery.meaning is None:
        return dataset
    labels = _structs(Label, _batches(home, delivery.labels, Label.__struct_fields__))
    return replace(dataset, labels=tuple(labels), meaning=delivery.meaning)


def whole_samples(home: Location, dataset: str, part: Part, rows: Iterable[int]) -> PartSelection:
    selected, flags = PartSelection.everything(home, dataset, part), np.zeros(part.samples.rows, bool)
    flags[list(rows)] = True
    return selected if flags.all() else selected.narrowed(flags, selected.owners("annotations"))


def places_in(home: Location, files: Sequence[File]) -> dict[str, tuple[int, int]]:
    """The number of the file and of the row that each sample has. A later one wins."""
    places: dict[str, tuple[int, int]] = {}
    for number, file in enumerate(files):
        ids = chain.from_iterable(batch[0].to_pylist() for batch in read_batches(home, file, ["video_id"]))
        places.update((video_id, (number, row)) for row, video_id in enumerate(ids))
    return places


class Remembered:
    """Finds what the source last gave for a dataset's samples, and what the store now has of them."""

    def __init__(self, home: Location, entry: DatasetEntry) -> None:
        self.home, self.entry = home, entry
        self.delivery = entry.delivery or Delivery(is_partial=True)
        self.stored = places_in(home, [part.samples for part in entry.parts])
        self.recorded = places_in(home, self.delivery.records)
        keys = set(self.delivery.unedited)
        # By the number of a part.
        self.is_unedited = [part_key(part) in keys for part in entry.parts]

    def is_in_unedited_part(self, video_id: str) -> bool:
        return video_id in self.stored and self.is_unedited[self.stored[video_id][0]]

    def is_users_own(self, video_id: str) -> bool:
        return not (
            self.delivery.is_partial or video_id in self.recorded or self.is_in_unedited_part(video_id)
        )

    def records(self, video_ids: Iterable[str]) -> dict[str, Record]:
        """Only those that are written down. Ask for no more samples than a part has."""
        found: dict[str, Record] = {}
        for number, rows in _grouped(self.recorded, video_ids).items():
            file = self.delivery.records[number]
            keep = np.zeros(file.rows, bool)
            keep[rows] = True
            found |= {own.video_id: own for own in _structs(Record, read_batches(self.home, file, keep=keep))}
        return found

    def compared(self, video_ids: Collection[str]) -> Iterator[tuple[Record | None, Marked]]:
        """For each of these that is stored, in stored order: its record if it has one, and the sample."""
        by_part: dict[int, list[str]] = {}
        for video_id in filter(self.stored.__contains__, video_ids):
            by_part.setdefault(self.stored[video_id][0], []).append(video_id)
        for number, own in sorted(by_part.items()):
            rows = (self.stored[video_id][1] for video_id in own)
            selected = whole_samples(self.home, self.entry.name, self.entry.parts[number], rows)
            records = {} if self.is_unedited[number] else self.records(own)
            for stored in marked_samples(selected):
                yield (
                    stored.record if self.is_unedited[number] else records.get(stored.sample.video_id),
                    stored,
                )

    def records_without(self, staging: Staging, video_ids: Collection[str]) -> tuple[File, ...]:
        """The files of records, less those of these samples."""
        files: list[File] = []
        gone = pa.array(video_ids, pa.string())
        for file in self.delivery.records:
            ids = pa.chunked_array([batch[0] for batch in read_batches(self.home, file, ["video_id"])])
            removed = pc.is_in(ids, gone).to_numpy().astype(bool)
            rest = changed_batches(self.home, file, Changes(removed=removed))
            files += write_batches(staging, RECORDS, rest) if removed.any() else [file]
        return tuple(files)


def _grouped(places: Mapping[str, tuple[int, int]], video_ids: Iterable[str]) -> dict[int, list[int]]:
    groups: dict[int, list[int]] = {}
    for number, row in filter(None, map(places.get, video_ids)):
        groups.setdefault(number, []).append(row)
    return groups


def with_records(staging: Staging, before: DatasetEntry | None, after: DatasetEntry) -> DatasetEntry:
    """Every commit passes a changed dataset through this, which notes what an edit is about to hide."""
    delivery = after.delivery
    if before is None or delivery is None:
        return after
    if gone := set(delivery.unedited).difference(map(part_key, after.parts)):
        parts = (part for part in before.parts if part_key(part) in gone)
        wholes = (PartSelection.everything(staging.home, before.name, part) for part in parts)
        with RecordWriter(staging) as writer:
            for record in chain.from_iterable(map(records_of, wholes)):
                writer.add(record)
        unedited = tuple(key for key in delivery.unedited if key not in gone)
        delivery = replace(delivery, unedited=unedited, records=(*delivery.records, *writer.files))
    return replace(after, delivery=delivery)


def before_label_edit(staging: Staging, entry: DatasetEntry) -> DatasetEntry:
    """Call it before the user's labels take the place of the source's."""
    if entry.delivery is None or entry.delivery.meaning is not None:
        return entry
    dataset = read_dataset(staging.home, entry)
    return replace(entry, delivery=with_delivered_labels(staging, entry.delivery, dataset))


def following_parts(delivery: Delivery, successors: Iterable[tuple[Sequence[Part], Part]]) -> Delivery:
    """For parts that were made from others with no edit. One is unedited if all of those were."""
    keys = dict.fromkeys(delivery.unedited)
    for olds, new in successors:
        if all(part_key(old) in keys for old in olds):
            for old in olds:
                del keys[part_key(old)]
            keys[part_key(new)] = None
    return replace(delivery, unedited=tuple(keys))


def compacted(staging: Staging, delivery: Delivery) -> Delivery:
    def joined(schema: pa.Schema, files: tuple[File, ...]) -> tuple[File, ...]:
        return write_batches(staging, schema, _batches(staging.home, files)) if len(files) > 1 else files

    return replace(
        delivery, stamps=joined(STAMPS, delivery.stamps), records=joined(RECORDS, delivery.records)
    )
