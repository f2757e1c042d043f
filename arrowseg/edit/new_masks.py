"""Blobs that are given to stored rows: whether they fit, and what is kept of them."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from arrowseg.diagnostics.errors import DataError
from arrowseg.masks.codecs import DEFAULT_CODEC, FIRST_BYTES, RASTER_CODEC, headers
from arrowseg.masks.runs import Runs
from arrowseg.masks.spans import decodable_spans
from arrowseg.model.batches import BOX_COLUMNS
from arrowseg.model.given_columns import bad_blobs, fitted_blobs
from arrowseg.model.rules import refusal


def as_stored(rows: pa.RecordBatch, blobs: pa.Array, sizes: NDArray[np.int32]) -> dict[str, pa.Array]:
    """The `mask` and `area` of rows that are given other blobs. `sizes` has their heights and widths."""
    if blobs.null_count:
        raise DataError("Its mask cannot be NULL. Give it an empty mask, or delete the row.")
    with bad_blobs():
        found = headers(blobs)
    given = np.where(found.first_byte == FIRST_BYTES[RASTER_CODEC], "raster", "mask")
    kinds = np.asarray(rows["kind"])
    for row in np.flatnonzero(np.where(kinds == "box", "mask", kinds) != given):
        raise DataError(f"A {kinds[row]} row cannot take a {given[row]}. Leave out the rows of that kind.")
    for row in np.flatnonzero((found.sizes != sizes).any(axis=1)):
        shapes = f"Its shape is {tuple(found.sizes[row].tolist())}, not {tuple(sizes[row].tolist())}."
        raise DataError(f"{refusal('Its mask', 'wrong_frame_size')} {shapes}")
    pieces = [_measured(rows[span], blobs[span]) for span in decodable_spans(found.crop_pixels)]
    masks, areas = map(pa.concat_arrays, zip(*pieces, strict=True))
    return {"mask": masks, "area": areas}


def _measured(rows: pa.RecordBatch, blobs: pa.Array) -> tuple[pa.Array, pa.Array]:
    blobs, runs = fitted_blobs(blobs, np.asarray(rows["mask_codec"].fill_null(DEFAULT_CODEC)))
    # A codec is only how the pixels are kept, so a row that is given its own pixels keeps its blob.
    boxes = np.column_stack([rows[name].fill_null(0) for name in BOX_COLUMNS])
    is_same = (boxes == runs.boxes).all(axis=1) & (np.asarray(rows["area"]) == runs.areas)
    is_same &= np.asarray(pc.equal(rows["kind"], "mask"))
    old = Runs.decode(rows["mask"].filter(is_same))
    is_same[is_same] = old.overlaps(runs.take(np.flatnonzero(is_same).tolist())) == old.areas
    return pc.if_else(is_same, rows["mask"], blobs), pa.array(runs.areas)
