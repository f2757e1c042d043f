"""Marks: the little that a store must keep of a sample to see later who changed it."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import deflate
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct
from numpy.typing import NDArray

from arrowseg.masks.codecs import CODECS, FIRST_BYTES, MASK_CODECS
from arrowseg.masks.runs import Runs
from arrowseg.model.annotations import Annotation
from arrowseg.model.batches import BOX_COLUMNS
from arrowseg.model.records import Sample
from arrowseg.model.tables import KINDS
from arrowseg.storage.selections import PartSelection


class Mark(NamedTuple):
    """Of one row. From `whole_extra` to `review`, and `mask`, are checksums."""

    annotation_id: int
    segment_id: int
    track_id: int
    whole_extra: int
    label: int
    traits: int
    # Without the ids in it.
    extra: int
    review: int
    codec: int
    mask: int
    start_frame: int
    end_frame: int
    kind: int
    x0: float
    y0: float
    x1: float
    y1: float
    # Set if the source no longer has the row, and it stays for the user's sake.
    is_withdrawn: bool

    @property
    def content(self) -> tuple[Any, ...]:
        """All but its id and the source's numbers."""
        return self[4:-1]

    @property
    def place(self) -> tuple[Any, ...]:
        """Its frames, kind and box."""
        return self[10:17]

    @property
    def box(self) -> tuple[Any, ...]:
        return self[13:17]


_TYPES = (
    ("<i8",) * 3 + ("<u4", "<i8") + ("<u4",) * 3 + ("u1", "<u4", "<i4", "<i4", "u1") + ("<f4",) * 4 + ("?",)
)
MARK = np.dtype(list(zip(Mark._fields, _TYPES, strict=True)))
_NULL = np.iinfo(np.int64).min
_TRAITS = ("is_crowd", "confidence", "view_id")
_REVIEW = ("status", "origin", "tool", "tool_version", "author")
_SPREAD = np.uint32(0x9E3779B1)

# What a source may number anew without changing the object.
NUMBERS = frozenset({"segment_id", "track_id", "whole_extra"})
_ID_IN_EXTRA = r'"(\w+_)?id": ?("[^"\\]*"|-?[0-9]+)'
_PLAIN_FIELDS = (*NUMBERS, "label", "traits", "extra", "review")


class Record(Struct, frozen=True, gc=False):
    """Of one sample: what the user can edit in it, as the source gave it."""

    video_id: str
    # An array of MARK.
    objects: bytes
    splits: list[str]
    labelled: bool
    frame_count: int
    extra: int
    # Set if the source no longer has the sample, and pruning has met the user's edits.
    is_withdrawn: bool = False
    # The checksum of a later state of the source, which was not taken since the user's rows do not fit it.
    refused: int | None = None

    def marks(self) -> list[Mark]:
        return unpacked(self.objects)


class Row(NamedTuple):
    mark: Mark
    values: Annotation


class Marked(NamedTuple):
    """A sample that is at hand, with its record."""

    sample: Sample
    record: Record

    def rows(self) -> list[Row]:
        return list(map(Row, self.record.marks(), self.sample.annotations.rows()))


def digest(data: bytes) -> int:
    """64 bits, signed as Arrow's int64 is."""
    return int.from_bytes(hashlib.blake2b(data, digest_size=8).digest(), "little", signed=True)


def label_sum(name: str) -> int:
    return digest(name.encode())


def packed(marks: Iterable[Mark]) -> bytes:
    return np.array(list(marks), MARK).tobytes()


def unpacked(objects: bytes) -> list[Mark]:
    return list(map(Mark._make, np.frombuffer(objects, MARK).tolist()))


def without_ids(objects: bytes) -> bytes:
    return (
        np.frombuffer(objects, np.uint8)
        .reshape(-1, MARK.itemsize)[:, MARK["annotation_id"].itemsize :]
        .tobytes()
    )


def renamed(objects: Sequence[bytes], names: Mapping[str, str]) -> list[bytes]:
    marks = np.frombuffer(b"".join(objects), MARK).copy()
    olds, news = (pa.array(map(label_sum, own), pa.int64()) for own in (names, names.values()))
    labels = pa.array(np.ascontiguousarray(marks["label"]))
    marks["label"] = news.take(pc.index_in(labels, olds)).fill_null(labels).to_numpy()
    data = marks.tobytes()
    return [data[start:stop] for start, stop in pairwise(np.cumsum([0, *map(len, objects)]).tolist())]


def differences(old: Mark, new: Row) -> set[str]:
    """The names of the fields that differ. "shape" is the frames, the kind, the box and the pixels."""
    found = {name for name in _PLAIN_FIELDS if getattr(old, name) != getattr(new.mark, name)}
    return found if has_shape(old, new) else found | {"shape"}


def has_shape(old: Mark, new: Row) -> bool:
    """A checksum is of a mask's bytes, so the row's mask is first brought to the same codec."""
    if old.place != new.mark.place:
        return False
    if old.codec == new.mark.codec or new.values.mask is None or CODECS.get(old.codec) not in MASK_CODECS:
        return old.mask == new.mark.mask
    return bool(old.mask == deflate.crc32(Runs.decode([new.values.mask]).encode(CODECS[old.codec])[0]))


def count_edits(base: Record, stored: Marked | None) -> int:
    """The rows that the user changed, deleted or added, and one more for an edit of the sample itself."""
    if stored is None:
        return 1
    count = int((base.splits, base.labelled) != (stored.record.splits, stored.record.labelled))
    if base.objects == stored.record.objects:
        return count
    rows = {row.mark.annotation_id: row for row in stored.rows()}
    for old in base.marks():
        row = rows.pop(old.annotation_id, None)
        count += bool(row) if old.is_withdrawn else row is None or bool(differences(old, row))
    return count + len(rows)


def marked_samples(selected: PartSelection) -> Iterator[Marked]:
    return map(Marked, selected.records(), records_of(selected))


def records_of(selected: PartSelection) -> Iterator[Record]:
    """Those of whole samples, in stored order."""
    numbers = np.flatnonzero(selected.samples.flags())

    def spans(table: str, size: int) -> Iterator[slice]:
        owners = selected.owners(table)[selected.flags(table)]
        edges = np.append(owners.searchsorted(numbers), len(owners)) * size
        return (slice(*pair) for pair in pairwise(edges.tolist()))

    objects = b"".join(_marks(batch).tobytes() for batch in selected.batches("annotations"))
    splits = [name for batch in selected.batches("splits", ["split"]) for name in batch[0].to_pylist()]
    own_objects, own_splits = spans("annotations", MARK.itemsize), spans("splits", 1)
    for batch in selected.batches("samples", ["video_id", "labelled", "frame_count", "extra"]):
        columns = (*(column.to_pylist() for column in batch.columns[:-1]), _sums(batch["extra"]).tolist())
        for video_id, *values in zip(*columns, strict=True):
            yield Record(video_id, objects[next(own_objects)], sorted(splits[next(own_splits)]), *values)


def _marks(batch: pa.RecordBatch) -> NDArray[Any]:
    marks = np.zeros(len(batch), MARK)
    for name in ("annotation_id", "segment_id", "track_id", "start_frame", "end_frame"):
        marks[name] = batch[name].cast(pa.int64()).fill_null(_NULL).to_numpy()
    for name in BOX_COLUMNS:
        marks[name] = batch[name].fill_null(0).to_numpy()
    marks["label"] = _by_value(batch["label"], label_sum)
    marks["kind"] = _by_value(batch["kind"], KINDS.index)
    marks["codec"] = _by_value(batch["mask_codec"], FIRST_BYTES.__getitem__)
    marks["mask"], marks["whole_extra"] = _sums(batch["mask"]), _sums(batch["extra"])
    marks["extra"] = _sums(pc.replace_substring_regex(batch["extra"], _ID_IN_EXTRA, ""))
    for field, names in (("traits", _TRAITS), ("review", _REVIEW)):
        for name in names:
            marks[field] = marks[field] * _SPREAD + _value_sums(batch[name])
    return marks


def _value_sums(column: pa.Array) -> NDArray[np.uint32]:
    if pa.types.is_string(column.type):
        return _by_value(column, lambda text: deflate.crc32(text.encode()) + 1).astype(np.uint32)
    bits: NDArray[np.uint32] = column.cast(pa.float32()).fill_null(-1).to_numpy().view(np.uint32)
    return bits


def _by_value(column: pa.Array, number: Callable[[str], int]) -> NDArray[np.int64]:
    """For text that repeats. Null gives 0."""
    encoded = column.dictionary_encode()
    numbers = np.array([*map(number, encoded.dictionary.to_pylist()), 0], np.int64)
    return np.asarray(numbers[encoded.indices.fill_null(-1).to_numpy()])


def _sums(column: pa.Array) -> NDArray[np.uint32]:
    if column.null_count == len(column):
        return np.zeros(len(column), np.uint32)
    blobs = column.cast(pa.large_binary()).fill_null(b"").to_numpy(zero_copy_only=False)
    return np.fromiter(map(deflate.crc32, blobs), np.uint32, len(column))
