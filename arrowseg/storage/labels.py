"""A dataset's labels: merging new ones in, and writing the table."""

import itertools
from collections.abc import Collection, Iterable, Iterator, Sequence

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from arrowseg.diagnostics.errors import DataError
from arrowseg.io.backend import Backend
from arrowseg.model.records import Dataset, Label
from arrowseg.model.tables import LABELS
from arrowseg.storage.files import Staging, read_batches, write_file
from arrowseg.storage.manifest import DatasetEntry
from arrowseg.storage.snapshot import read_labels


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


def with_labels(staging: Staging, entry: DatasetEntry, new: Iterable[Label]) -> DatasetEntry:
    """The dataset with these labels merged in."""
    known = read_labels(staging.backend, entry)
    labels = numbered(merge_labels(entry.name, known, new), entry.void_id)
    if labels == known:
        return entry
    rows = [{"dataset": entry.name, **msgspec.structs.asdict(label)} for label in labels]
    file = write_file(staging, "labels", [pa.RecordBatch.from_pylist(rows, LABELS)])
    return msgspec.structs.replace(entry, labels=file)


def class_map_void(backend: Backend, entry: DatasetEntry, dataset: Dataset) -> int:
    """The dataset's `void_id`, unless rows have that as their label's id, as COCO's category 0 may be."""
    names = {label.label_id: label.label for label in dataset.labels}
    if entry.void_id not in names:
        return entry.void_id
    batches = (
        batch for file in entry.files("annotations") for batch in read_batches(backend, file, ["label"])
    )
    if not any(pc.any(pc.equal(batch["label"], names[entry.void_id])).as_py() for batch in batches):
        return entry.void_id
    return free_void(names)


def free_void(ids: Collection[int | None]) -> int:
    """255, or else the highest number of a wider type that is no label's id."""
    return next(void for bits in (8, 16, 32, 64) if (void := 2**bits - 1) not in ids)
