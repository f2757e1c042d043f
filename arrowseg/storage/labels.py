"""A dataset's labels: merging new ones in, and writing the table."""

import itertools
from collections.abc import Iterable, Iterator, Sequence

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from arrowseg.diagnostics.errors import DataError
from arrowseg.io.volumes.location import Location
from arrowseg.model.class_ids import free_fill
from arrowseg.model.meaning import Meaning
from arrowseg.model.records import Dataset, Label
from arrowseg.model.tables import LABELS, REJECTED
from arrowseg.storage.files import Staging, read_batches, write_file
from arrowseg.storage.manifest import DatasetEntry
from arrowseg.storage.snapshot import read_dataset


def merge_labels(dataset: str, known: Sequence[Label], new: Iterable[Label]) -> list[Label]:
    """Match labels by name. Attributes that one side leaves open are taken from the other."""
    merged = {label.label: label for label in known}
    for label in new:
        old = merged.setdefault(label.label, label)
        for field in ("label_id", "is_thing"):
            ours, theirs = getattr(old, field), getattr(label, field)
            if None not in (ours, theirs) and ours != theirs:
                raise DataError(
                    f"The label {label.label!r} has {field} {ours} in the dataset {dataset!r}, "
                    f"but {theirs} in the new data. Make them agree, or put the new data in its own dataset."
                )
        given = {name: value for name, value in msgspec.structs.asdict(old).items() if value is not None}
        merged[label.label] = msgspec.structs.replace(label, **given)
    owners: dict[int, str] = {}
    for label in merged.values():
        if label.label_id is not None and owners.setdefault(label.label_id, label.label) != label.label:
            raise DataError(
                f"The labels {owners[label.label_id]!r} and {label.label!r} would both have label_id "
                f"{label.label_id} in the dataset {dataset!r}. Change one id, or use a dataset for each."
            )
    return list(merged.values())


def following_source(known: Sequence[Label], new: Sequence[Label]) -> list[Label]:
    """The labels that a source has given so far. Where its latest differ from the earlier, they win."""
    merged = {label.label: label for label in known}
    for label in new:
        given = {name: value for name, value in msgspec.structs.asdict(label).items() if value is not None}
        merged[label.label] = msgspec.structs.replace(merged.get(label.label, label), **given)
    owners: dict[int | None, str] = {
        label.label_id: label.label for label in new if label.label_id is not None
    }
    return [label for name, label in merged.items() if owners.get(label.label_id, name) == name]


def free_label_ids(taken: set[int], voids: set[int]) -> Iterator[int]:
    # seamseg's void id is 255, and must not push new classes past what that format can hold.
    highest = max([0, *(taken - voids)])
    return (number for number in itertools.count(highest + 1) if number not in voids)


def numbered(labels: Sequence[Label], void_id: int) -> tuple[Label, ...]:
    """The labels, of which those without an id have been given the next free ones."""
    free = free_label_ids({label.label_id for label in labels if label.label_id is not None}, {void_id})
    return tuple(
        msgspec.structs.replace(label, label_id=next(free)) if label.label_id is None else label
        for label in labels
    )


def with_labels(
    staging: Staging, entry: DatasetEntry, labels: Sequence[Label], meaning: Meaning
) -> DatasetEntry:
    """The dataset with just these labels, and their meaning."""
    labels, file = numbered(labels, entry.void_id), entry.labels
    if labels != read_dataset(staging.home, entry).labels:
        rows = [{"dataset": entry.name, **msgspec.structs.asdict(label)} for label in labels]
        file = write_file(staging, "labels", [pa.RecordBatch.from_pylist(rows, LABELS)])
    return msgspec.structs.replace(entry, labels=file, meaning=meaning)


def class_map_fill(home: Location, entry: DatasetEntry, dataset: Dataset) -> int:
    """The value of a pixel with no mask: the `void_id`, unless a class in use has it, as COCO's 0 may."""
    names = {label.label_id: label.label for label in dataset.labels}
    if entry.void_id not in names or names[entry.void_id] in dataset.like_no_mask():
        return entry.void_id
    for file in entry.files("annotations"):
        for batch in read_batches(home, file, ["label", "status"]):
            is_own = pc.equal(batch["label"], names[entry.void_id])
            if pc.any(pc.and_(is_own, pc.not_equal(batch["status"], REJECTED))).as_py():
                return free_fill(names)
    return entry.void_id
