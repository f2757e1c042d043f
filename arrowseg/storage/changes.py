"""The one way to change stored rows: a file is read once, and written again with its changes.

Changes name rows by their numbers in the file, and come as streams, so only a batch of each is in memory.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace
from numpy.typing import NDArray

from arrowseg.io.volumes.location import Location
from arrowseg.masks.measures import mask_area
from arrowseg.model.batches import BOX_COLUMNS, SHAPE_COLUMNS, geometry, with_column
from arrowseg.storage.files import Staging, read_batches, read_table, write_file
from arrowseg.storage.manifest import File, Part
from arrowseg.storage.selections import Flags


class NumberedRows(NamedTuple):
    """Rows of values, each with a row number. In a stream, the numbers never decrease."""

    numbers: NDArray[np.int64]
    values: pa.RecordBatch


@dataclass(frozen=True)
class Changes:
    """What becomes of one file. All numbers are those that the rows have before any change."""

    # Streams of new values for some columns of rows that stay. What follows from a mask or a box is derived.
    assigned: Sequence[Iterable[NumberedRows]] = ()
    removed: Flags | None = None
    # Whole rows, each of which goes before the row that has its number.
    inserted: Iterable[NumberedRows] = ()


class BatchQueue:
    """A stream of batches, from which rows are taken in pieces of any size."""

    def __init__(self, batches: Iterable[pa.RecordBatch]) -> None:
        self._batches = filter(len, batches)
        self._waiting: pa.RecordBatch | None = None

    def take(self, most: int) -> pa.RecordBatch:
        """The next rows, but none past the end of their batch. There must be some left."""
        batch = self._waiting or next(self._batches)
        self._waiting = batch[most:]
        return batch[:most]

    def rest(self) -> Iterator[pa.RecordBatch]:
        return chain([self._waiting] if self._waiting else [], self._batches)


def new_extras(extras: Mapping[int, str | None]) -> list[NumberedRows]:
    """The stream that sets `extra` in these rows."""
    numbers = sorted(extras)
    values = pa.record_batch({"extra": pa.array([extras[number] for number in numbers], pa.string())})
    return [NumberedRows(np.array(numbers, np.int64), values)]


def changed_part(staging: Staging, part: Part, changes: Mapping[str, Changes]) -> Part | None:
    """The part after the changes to each table, or None if it has no sample left.

    A file that nothing changes is kept.
    """
    files = {table: _changed_file(staging, table, part.file(table), own) for table, own in changes.items()}
    if not files.get("samples", part.samples):
        return None
    part = replace(part, **files)
    if "annotations" not in changes or not changes["annotations"].inserted:
        return part
    ids, segments = read_table(staging.home, part.annotations, "annotations", ["video_id", "segment_id"])
    return replace(
        part,
        max_segment_id=max(part.max_segment_id, pc.max(segments).as_py() or 0),
        max_sample_rows=max(part.max_sample_rows, pc.max(ids.value_counts().field("counts")).as_py() or 0),
    )


def _changed_file(staging: Staging, table: str, file: File | None, changes: Changes) -> File | None:
    assigned = list(filter(None, map(_started, changes.assigned)))
    inserted, removed = _started(changes.inserted), changes.removed
    if not assigned and not inserted and (removed is None or not removed.any()):
        return file
    if not inserted and removed is not None and removed.all():
        return None
    return write_file(
        staging, table, changed_batches(staging.home, file, Changes(assigned, removed, inserted))
    )


def _started(stream: Iterable[NumberedRows]) -> Iterable[NumberedRows]:
    """The stream, which is false if it is empty."""
    rest = (rows for rows in stream if len(rows.numbers))
    return chain([first], rest) if (first := next(rest, None)) else ()


def changed_batches(home: Location, file: File | None, changes: Changes) -> Iterator[pa.RecordBatch]:
    gone = np.flatnonzero(() if changes.removed is None else changes.removed)

    def renumbered(stream: Iterable[NumberedRows]) -> Iterator[NumberedRows]:
        return (NumberedRows(numbers - gone.searchsorted(numbers), values) for numbers, values in stream)

    batches = read_batches(home, file, keep=None if changes.removed is None else ~changes.removed)
    for stream in changes.assigned:
        batches = _with_values(BatchQueue(batches), renumbered(stream))
    return _with_rows(BatchQueue(batches), renumbered(changes.inserted))


def _with_values(stored: BatchQueue, stream: Iterable[NumberedRows]) -> Iterator[pa.RecordBatch]:
    start = 0
    for numbers, values in stream:
        while len(numbers):
            piece = stored.take(numbers[-1] + 1 - start)
            count = numbers.searchsorted(start + len(piece))
            yield _assigned(piece, numbers[:count] - start, values[:count]) if count else piece
            start, numbers, values = start + len(piece), numbers[count:], values[count:]
    yield from stored.rest()


def _assigned(batch: pa.RecordBatch, rows: NDArray[np.int64], values: pa.RecordBatch) -> pa.RecordBatch:
    columns = dict(zip(values.schema.names, values.columns, strict=True))
    if not columns.keys().isdisjoint(SHAPE_COLUMNS):
        columns |= reshaped(batch.select(SHAPE_COLUMNS).take(rows), columns)
    flags = np.zeros(len(batch), bool)
    flags[rows] = True
    for name, column in columns.items():
        batch = with_column(batch, name, pc.replace_with_mask(batch[name], flags, column))
    return batch


def reshaped(stored: pa.RecordBatch, new: Mapping[str, pa.Array]) -> dict[str, pa.Array]:
    """The `SHAPE_COLUMNS` of rows with new masks or corners. Masks are decoded unless `area` is given."""
    rows = {name: new.get(name, stored[name]) for name in SHAPE_COLUMNS}
    masks, is_plain = rows["mask"], rows["mask"].is_null()
    areas = mask_area(masks) if "mask" in new and "area" not in new else rows["area"]
    boxes = np.column_stack([rows[name].filter(is_plain) for name in BOX_COLUMNS])
    kinds = pc.if_else(pc.and_not(pc.equal(stored["kind"], "box"), is_plain), "mask", stored["kind"])
    return {"kind": kinds, "mask": masks, **geometry(masks, areas, boxes)}


def _with_rows(stored: BatchQueue, stream: Iterable[NumberedRows]) -> Iterator[pa.RecordBatch]:
    start = 0
    for numbers, values in stream:
        while len(numbers):
            piece = stored.take(numbers[-1] - start) if numbers[-1] > start else values[:0]
            count = numbers.searchsorted(start + len(piece), "right")
            places = np.concatenate([numbers[:count] - start, np.arange(len(piece))])
            yield pa.concat_batches([values[:count], piece]).take(np.argsort(places, kind="stable"))
            start, numbers, values = start + len(piece), numbers[count:], values[count:]
    yield from stored.rest()
