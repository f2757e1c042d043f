"""A table with a `video_id` column, as the rows of each sample."""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from arrowseg.diagnostics.errors import DataError, naming_the_row
from arrowseg.diagnostics.limits import MAX_WRITTEN_BLOB_BYTES
from arrowseg.formats.kept_shapes import fitted_to_shape, with_predicted_box
from arrowseg.masks.codecs import headers
from arrowseg.masks.convert import bbox
from arrowseg.masks.spans import decodable_spans
from arrowseg.model.annotations import DEFAULTS, Annotations
from arrowseg.model.batches import BOX_COLUMNS, values_of
from arrowseg.model.given_columns import bad_blobs, fitted_blobs, typed_batch
from arrowseg.model.rules import check_column, check_sample
from arrowseg.write.intake import Intake

# A row that is copied from a query gets its own, and its mask may be another than the one that they describe.
_NOT_KEPT = ("dataset", "annotation_id", "area", "mask_codec")


def sample_rows(
    batches: Iterator[pa.RecordBatch], intake: Intake, codec: str, frame: int | None
) -> Iterator[tuple[str, Annotations]]:
    start = 0
    for batch in batches:
        batch = batch.select([name for name in batch.schema.names if name not in _NOT_KEPT])
        attempt = partial(_checked, batch, intake, codec, frame)
        yield from naming_the_row(attempt, len(batch), partial(_name, start))
        start += len(batch)


def _name(start: int, row: int) -> str:
    return f"Row {start + row} of the table cannot be added."


def _checked(
    given: pa.RecordBatch, intake: Intake, codec: str, frame: int | None, span: slice
) -> list[tuple[str, Annotations]]:
    batch = typed_batch(_with_names(given[span], intake))
    if batch["video_id"].null_count:
        raise DataError("It has no video_id. Give it its sample's.")
    samples = batch["video_id"].dictionary_encode()
    batch = batch.take(np.argsort(samples.indices.to_numpy(), kind="stable"))
    rows = _annotations(batch, codec, has_own_boxes="box" in given.schema.names)
    edges, found = [0, *np.bincount(samples.indices).cumsum().tolist()], []
    for video_id, (start, stop) in zip(samples.dictionary.to_pylist(), pairwise(edges), strict=True):
        known, own = intake.find(video_id), rows.span(start, stop)
        if frame is not None and (others := set(own.start_frame) - {None, frame}):
            raise DataError(f"It has the start_frame {others.pop()}, but frame is {frame}. Give one.")
        if None in own.start_frame:
            usual = intake.frame_of(known, frame, f"A row for the sample {video_id!r}")
            own = own.replace(start_frame=[usual if first is None else first for first in own.start_frame])
        check_sample(replace(known.sample, annotations=own))
        found.append((video_id, own))
    return found


def _with_names(batch: pa.RecordBatch, intake: Intake) -> pa.RecordBatch:
    """A label may be given by its id, and a sample's id as a whole number."""
    columns = dict(zip(batch.schema.names, batch.columns, strict=True))
    if "label" in columns and pa.types.is_integer((ids := columns["label"]).type):
        names = [intake.labels.name_of(id_, "It") for id_ in ids.unique().to_pylist()]
        columns["label"] = pa.array(names, pa.string()).take(pc.index_in(ids, ids.unique()))
    if pa.types.is_integer(columns["video_id"].type):
        columns["video_id"] = columns["video_id"].cast(pa.string())
    return pa.record_batch(columns)


def _annotations(batch: pa.RecordBatch, codec: str, *, has_own_boxes: bool) -> Annotations:
    """`has_own_boxes` says that the corners of a mask row are a model's box, and not a copy of a mask's."""
    given = {name: batch[name] for name in batch.schema.names}
    nulls = pa.nulls(len(batch), pa.large_binary())
    blobs, areas = _fitted(given.get("mask", nulls), codec)
    corners = zip(*(values_of(given.get(name, nulls)) for name in BOX_COLUMNS), strict=True)
    boxes: list[Any] = [None if box == (None,) * 4 else box for box in corners]
    has_blob = blobs.is_valid()
    kinds = pc.if_else(has_blob, "mask", pc.if_else([box is None for box in boxes], "marker", "box"))
    defaults = DEFAULTS | {"origin": "other", "kind": kinds}
    given |= {"mask": blobs, "area": areas}
    given = {"origin": nulls.cast(pa.string()), "kind": kinds} | given
    columns = {
        name: values_of(column if defaults[name] is None else pc.coalesce(column, defaults[name]))
        for name, column in given.items()
        if name in DEFAULTS
    }
    extras, masks = columns.setdefault("extra", [None] * len(batch)), columns["mask"]
    check_column("extra", extras)
    check_column("box", boxes)
    for row, (extra, mask, box) in enumerate(zip(extras, masks, boxes, strict=True)):
        extras[row] = extra and fitted_to_shape(extra, mask, box)
        if mask and box and has_own_boxes and box != bbox(mask):
            extras[row] = with_predicted_box(extras[row], mask, box)
        if len(mask or "") + len(extra or "") > MAX_WRITTEN_BLOB_BYTES:
            raise DataError(f"It is past the limit of {MAX_WRITTEN_BLOB_BYTES:,} bytes. Cut it into tiles.")
    columns.setdefault("label", [""] * len(batch))
    return Annotations(**columns, box=[None if mask else box for mask, box in zip(masks, boxes, strict=True)])


def _fitted(masks: pa.Array, codec: str) -> tuple[pa.Array, pa.Array]:
    """The blobs as they are stored, and their areas."""
    blobs, areas, given = [masks[:0]], [np.zeros(0, np.int64)], masks.drop_null()
    with bad_blobs():
        pixels = headers(given).crop_pixels
    for span in decodable_spans(pixels):
        own, runs = fitted_blobs(given[span], np.full(len(given[span]), codec))
        blobs.append(own)
        areas.append(runs.areas)
    places = pa.array(np.cumsum(masks.is_valid()) - 1, mask=np.asarray(masks.is_null()))
    return pa.concat_arrays(blobs).take(places), pa.array(np.concatenate(areas)).take(places)
