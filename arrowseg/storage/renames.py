"""Renaming a whole class edits no row: what is remembered of the source takes the new names too."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from arrowseg.model.batches import with_column
from arrowseg.storage import marks
from arrowseg.storage.deliveries import (
    DISPUTES,
    RECORDS,
    RecordWriter,
    Remembered,
    following_parts,
    whole_samples,
    write_batches,
)
from arrowseg.storage.files import Staging, read_batches
from arrowseg.storage.manifest import DatasetEntry, Delivery, File, Part
from arrowseg.storage.marks import Mark, Marked, Record
from arrowseg.storage.selections import PartSelection


def delivery_after_renaming(
    staging: Staging, before: DatasetEntry, parts: Sequence[Part], names: Mapping[str, str]
) -> Delivery:
    """`parts` are what the dataset's parts have become."""
    delivery = before.delivery or Delivery(is_partial=True)

    def rewritten(schema: pa.Schema, files: Sequence[File]) -> tuple[File, ...]:
        batches = (
            with_column(
                own, "objects", pa.array(marks.renamed(own["objects"].to_pylist(), names), pa.large_binary())
            )
            for file in files
            for own in read_batches(staging.home, file)
        )
        return write_batches(staging, schema, batches)

    with RecordWriter(staging) as united:
        for record in _united_records(staging, before, parts, names) if delivery.records else ():
            united.add(record)
    chained = {**names, **{first: names.get(last, last) for first, last in delivery.renamed.items()}}
    return replace(
        following_parts(delivery, (([old], new) for old, new in zip(before.parts, parts, strict=True))),
        records=(*rewritten(RECORDS, delivery.records), *united.files),
        conflicts=rewritten(DISPUTES, delivery.conflicts),
        renamed={first: last for first, last in chained.items() if first != last},
    )


def _united_records(
    staging: Staging, before: DatasetEntry, parts: Sequence[Part], names: Mapping[str, str]
) -> Iterator[Record]:
    """New records for the samples in which masks of stuff have become one."""
    home, name = staging.home, before.name
    pairs = [
        own
        for own in zip(before.parts, parts, strict=True)
        if own[0].rows("annotations") != own[1].rows("annotations")
    ]
    if not pairs:
        return
    remembered = Remembered(home, before)
    for pair in pairs:
        old, new = (PartSelection.everything(home, name, part) for part in pair)
        old_counts, new_counts = (
            np.bincount(own.owners("annotations"), minlength=old.samples.size) for own in (old, new)
        )
        rows = np.flatnonzero(old_counts != new_counts).tolist()
        ids = old.columns("samples", ["video_id"])[0].take(rows).to_pylist()
        if not remembered.is_in_unedited_part(ids[0]):
            afters = marks.records_of(whole_samples(home, name, new.part, rows))
            for (base, stored), after in zip(remembered.compared(ids), afters, strict=True):
                if base:
                    yield _united(base, stored, after, names)


def _united(base: Record, stored: Marked, after: Record, names: Mapping[str, str]) -> Record:
    """Where all the rows of a frame and a new name were as delivered, what they have become is too."""

    def groups(objects: bytes) -> dict[tuple[int, int], list[Mark]]:
        found = defaultdict(list)
        for mark in marks.unpacked(objects):
            found[mark.start_frame, mark.label].append(mark)
        return found

    rows = {row.mark.annotation_id: row for row in stored.rows()}
    unedited = {
        old.annotation_id
        for old in base.marks()
        if old.annotation_id in rows
        and not old.is_withdrawn
        and not marks.differences(old, rows[old.annotation_id])
    }
    delivered, held = marks.renamed([base.objects, stored.record.objects], names)
    were, are = groups(held), groups(after.objects)
    replaced = {
        key
        for key, olds in groups(delivered).items()
        if unedited.issuperset(mark.annotation_id for mark in (*olds, *were[key]))
    }
    now = {mark.annotation_id: mark for key in replaced for mark in are[key]}
    kept = (
        now.get(old.annotation_id) if (old.start_frame, old.label) in replaced else old
        for old in marks.unpacked(delivered)
    )
    return replace(base, objects=marks.packed(filter(None, kept)))
