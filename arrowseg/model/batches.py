"""Records to Arrow batches, and back."""

import hashlib
from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from arrowseg.masks.codecs import CODECS, headers
from arrowseg.model.annotations import DEFAULTS, Annotations
from arrowseg.model.records import Asset, Sample
from arrowseg.model.rules import box_area
from arrowseg.model.tables import ANNOTATIONS, ASSETS, SAMPLES, SPLITS

BOX_COLUMNS = ("x0", "y0", "x1", "y1")


class Span(NamedTuple):
    """Consecutive rows of one sample. `position` is that of the first among all the sample's rows."""

    video_id: str
    last_frame: int
    position: int
    rows: int


def annotations_batch(
    dataset: str, rows: Annotations, spans: Sequence[Span], *, id_seed: str, tool: str | None = None
) -> pa.RecordBatch:
    """The rows as they are stored, with everything that follows from the rest worked out."""
    columns = {name: _column(rows, name) for name in DEFAULTS if name != "box"}
    video_ids, last_frames, _, counts = zip(*spans, strict=True)
    owner = np.repeat(np.arange(len(spans)), counts)
    start = columns["start_frame"].fill_null(pa.array(np.array(last_frames, np.int32)[owner]))
    columns |= _geometry(columns["mask"], rows.box, columns["area"])
    columns |= {
        "annotation_id": columns["annotation_id"].fill_null(pa.array(_annotation_ids(id_seed, spans))),
        "dataset": pa.repeat(dataset, len(rows)),
        "video_id": pa.array(video_ids, pa.string()).take(owner),
        "start_frame": start,
        "end_frame": columns["end_frame"].fill_null(start),
        "tool": columns["tool"].fill_null(pa.scalar(tool, pa.string())),
    }
    return pa.record_batch([columns[name] for name in ANNOTATIONS.names], ANNOTATIONS)


def _annotation_ids(seed: str, spans: Sequence[Span]) -> NDArray[np.int64]:
    """The top 63 bits of SplitMix64, seeded for each sample with BLAKE2b, as `schema/README.md` specifies."""
    digests = [hashlib.blake2b(f"{seed}\0{s.video_id}".encode(), digest_size=8).digest() for s in spans]
    counts = np.array([span.rows for span in spans], np.int64)
    shifts = np.array([span.position for span in spans], np.int64) - (np.cumsum(counts) - counts)
    steps = (np.arange(counts.sum()) + np.repeat(shifts, counts) + 1).astype(np.uint64)
    state = np.repeat(np.frombuffer(b"".join(digests), "<u8"), counts) + steps * np.uint64(0x9E3779B97F4A7C15)
    state = (state ^ (state >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> 27)) * np.uint64(0x94D049BB133111EB)
    return np.asarray((state ^ (state >> 31)) >> 1, np.int64)


def _geometry(masks: pa.Array, boxes: Sequence[Any], areas: pa.Array) -> dict[str, pa.Array]:
    """The box and codec of each blob, from its header, and the area of each plain box."""
    has_blob = masks.is_valid().to_numpy(zero_copy_only=False)
    header = headers(masks.drop_null())
    first_bytes = np.zeros(len(masks), np.int64)
    first_bytes[has_blob] = header.first_byte
    corners = np.full((len(masks), 4), np.nan, np.float32)
    corners[has_blob] = np.where((header.crop_height > 0)[:, None], header.crop_boxes, np.nan)
    plain = [row for row in np.flatnonzero(~has_blob).tolist() if boxes[row] is not None]
    if plain:
        corners[plain] = [boxes[row] for row in plain]
        values = areas.fill_null(0).to_numpy().copy()
        values[plain] = [box_area(boxes[row]) for row in plain]
        areas = pa.array(values, mask=~has_blob & np.isnan(corners[:, 0]))
    columns = {name: pa.array(corners[:, i], from_pandas=True) for i, name in enumerate(BOX_COLUMNS)}
    return {**columns, "area": areas, "mask_codec": codec_names(first_bytes)}


def codec_names(first_bytes: NDArray[np.int64]) -> pa.Array:
    return pa.array([CODECS.get(byte) for byte in range(256)], pa.string()).take(first_bytes)


def sample_batches(dataset: str, samples: Sequence[Sample]) -> dict[str, pa.RecordBatch]:
    """The rows of `samples`, `splits` and `assets`."""
    splits = [(sample.video_id, split) for sample in samples for split in dict.fromkeys(sample.splits)]
    assets = _transposed([asset for sample in samples for asset in sample.assets], Asset.__struct_fields__)
    assets["video_id"] = [sample.video_id for sample in samples for _ in sample.assets]
    return {
        "samples": _batch(SAMPLES, dataset, _transposed(samples, Sample.__struct_fields__)),
        "splits": _batch(
            SPLITS, dataset, {"video_id": [s[0] for s in splits], "split": [s[1] for s in splits]}
        ),
        "assets": _batch(ASSETS, dataset, assets),
    }


def _transposed(records: Sequence[Any], fields: Sequence[str]) -> dict[str, Sequence[Any]]:
    return {field: list(map(attrgetter(field), records)) for field in fields}


def _column(rows: Annotations, name: str) -> pa.Array:
    """Most of a source's columns hold one value, and repeating it is far quicker than converting each."""
    values, type_ = rows.column(name), ANNOTATIONS.field(name).type
    if values[0] is values[-1] and values.count(values[0]) == len(values):
        return pa.repeat(pa.scalar(values[0], type_), len(values))
    return pa.array(values, type_)


def _batch(schema: pa.Schema, dataset: str, columns: dict[str, Sequence[Any]]) -> pa.RecordBatch:
    columns = {**columns, "dataset": [dataset] * len(columns["video_id"])}
    return pa.record_batch([pa.array(columns[field.name], field.type) for field in schema], schema)


def with_column(batch: pa.RecordBatch, name: str, values: pa.Array) -> pa.RecordBatch:
    return batch.set_column(batch.schema.get_field_index(name), batch.field(name), values)


def values_of(column: pa.Array) -> list[Any]:
    """`to_pylist`, several times faster for numbers and for text that repeats."""
    if column.null_count == len(column):
        return [None] * len(column)
    if column.null_count == 0 and (pa.types.is_integer(column.type) or pa.types.is_floating(column.type)):
        return list(column.to_numpy().tolist())
    if column.null_count == 0 and pa.types.is_string(column.type):
        encoded = column.dictionary_encode()
        return list(map(encoded.dictionary.to_pylist().__getitem__, encoded.indices.to_numpy().tolist()))
    return list(column.to_pylist())


def annotation_columns(batch: pa.RecordBatch) -> Annotations:
    corners = zip(*(values_of(batch[name]) for name in BOX_COLUMNS), strict=True)
    boxes = [None if box == (None, None, None, None) else box for box in corners]
    # A column of nulls is left out where that is its default.
    names = [name for name in DEFAULTS if name != "box"]
    present = [name for name in names if DEFAULTS[name] is not None or batch[name].null_count < len(batch)]
    return Annotations(**{name: values_of(batch[name]) for name in present}, box=boxes)


def asset_records(batch: pa.RecordBatch) -> Iterator[Asset]:
    return map(Asset, *(values_of(batch[name]) for name in Asset.__struct_fields__))


def sample_records(batch: pa.RecordBatch) -> Iterator[Sample]:
    """Samples without their splits, assets and annotations."""
    return map(Sample, *(values_of(batch[name]) for name in SAMPLES.names[1:]))
