"""Records to Arrow batches, and back."""

import hashlib
from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from arrowseg.masks.codecs import CODECS, headers
from arrowseg.model.annotations import DEFAULTS, Annotations
from arrowseg.model.records import Asset, Sample
from arrowseg.model.tables import ANNOTATIONS, ASSETS, SAMPLES, SPLITS

BOX_COLUMNS = ("x0", "y0", "x1", "y1")
SHAPE_COLUMNS = ("kind", "mask", "mask_codec", "area", *BOX_COLUMNS)

_CODEC_NAMES = pa.array([CODECS.get(byte) for byte in range(256)], pa.string())
_NO_BOX = (np.nan,) * 4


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
    plain = np.flatnonzero(columns["mask"].is_null()).tolist()
    boxes = np.array([box or _NO_BOX for box in map(rows.box.__getitem__, plain)], np.float32)
    columns |= geometry(columns["mask"], columns["area"], boxes)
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


def geometry(masks: pa.Array, areas: pa.Array, boxes: NDArray[Any]) -> dict[str, pa.Array]:
    """A blob's header gives its box and codec, and `areas` its area. A plain box gives its own area.

    `boxes` has the corners of each row that has no blob, or NaNs.
    """
    has_blob = masks.is_valid().to_numpy(zero_copy_only=False)
    header = headers(masks.drop_null())
    first_bytes = np.zeros(len(masks), np.int64)
    first_bytes[has_blob] = header.first_byte
    corners = np.empty((len(masks), 4), np.float32)
    corners[has_blob] = np.where((header.crop_height > 0)[:, None], header.crop_boxes, np.nan)
    if len(boxes):
        corners[~has_blob] = boxes
        x0, y0, x1, y1 = corners[~has_blob].astype(np.float64).T
        plain = pa.array(np.rint((x1 - x0) * (y1 - y0)), from_pandas=True).cast(pa.int64(), safe=False)
        areas = pc.replace_with_mask(areas, ~has_blob, plain)
    columns = {name: pa.array(corners[:, i], from_pandas=True) for i, name in enumerate(BOX_COLUMNS)}
    return {**columns, "area": areas, "mask_codec": _CODEC_NAMES.take(first_bytes)}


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
