"""Decoded masks, one at a time, with the reading and decoding done ahead on other cores."""

from collections.abc import Iterator, Sequence
from itertools import repeat

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct
from numpy.typing import NDArray

from arrowseg.diagnostics.blame import results_or_errors
from arrowseg.diagnostics.errors import DataError
from arrowseg.masks.codecs import headers
from arrowseg.masks.runs import Canvas, Runs
from arrowseg.masks.spans import decodable_spans
from arrowseg.model.batches import values_of
from arrowseg.parallel.readahead import ahead
from arrowseg.read.order import Order, row_batches
from arrowseg.storage.selections import PartSelection

# The columns that fill the last fields of a Mask, in order.
_FIELDS = (
    "label",
    "video_id",
    "annotation_id",
    "segment_id",
    "start_frame",
    "status",
    "confidence",
    "track_id",
)
_COLUMNS = ("dataset", *_FIELDS, "kind", "mask")


class Mask(Struct, frozen=True, gc=False, eq=False):
    """A decoded mask.

    `array` is bool: the whole frame, or the crop that `box` places in it. `box` is the tight (x0, y0, x1,
    y1), or None if the mask is empty. `dataset`, `video_id`, `frame`, `label`, `annotation_id` and
    `segment_id` say which row it is, and `status`, `confidence` and `track_id` are that row's.
    """

    array: NDArray[np.bool_]
    box: tuple[int, int, int, int] | None
    dataset: str
    label: str
    video_id: str
    annotation_id: int
    segment_id: int | None
    frame: int
    status: str
    confidence: float | None
    track_id: int | None


def stream_masks(
    selections: Sequence[PartSelection], order: Order | None, *, crop: bool, reuse: bool
) -> Iterator[Mask]:
    canvas = Canvas()
    for batch, runs in ahead(_decode, _spans(row_batches(selections, _COLUMNS, order))):
        # Each array is painted only when it is asked for, into memory that the last one has just freed.
        # Painting ahead on other threads is several times slower, as each array then faults its pages in.
        arrays = (
            runs.on_canvas(canvas, crop=crop)
            if reuse
            else map(runs.crop if crop else runs.array, range(len(runs)))
        )
        boxes: list[tuple[int, int, int, int] | None] = list(zip(*runs.boxes.T.tolist(), strict=True))
        for row in np.flatnonzero(runs.areas == 0).tolist():
            boxes[row] = None
        # In stored order, a batch is of one dataset.
        datasets = values_of(batch["dataset"]) if order else repeat(batch["dataset"][0].as_py())
        yield from map(Mask, arrays, boxes, datasets, *(values_of(batch[name]) for name in _FIELDS))


def decoded_masks(selected: PartSelection) -> Iterator[tuple[pa.RecordBatch, Runs]]:
    """The chosen rows of kind `mask` with their runs, a bounded number at a time, all on this thread."""
    columns = ("annotation_id", "dataset", "video_id", "label", "kind", "mask")
    return map(_decode, _spans(selected.batches("annotations", columns)))


def _spans(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        is_mask = pc.equal(batch["kind"], "mask")
        rows = batch if is_mask.false_count == 0 else batch.filter(is_mask)
        try:
            header = headers(rows["mask"])
        except DataError as error:
            raise _blame(rows, error) from error
        for span in decodable_spans(header.crop_pixels):
            yield rows[span]


def _decode(batch: pa.RecordBatch) -> tuple[pa.RecordBatch, Runs]:
    try:
        return batch, Runs.decode(batch["mask"])
    except DataError as error:
        raise _blame(batch, error) from error


def _blame(batch: pa.RecordBatch, error: DataError) -> DataError:
    """The error again, naming the first row that fails alone."""
    for number, found in enumerate(
        results_or_errors(lambda some: Runs.decode(some).areas, batch["mask"].fill_null(b""))
    ):
        if isinstance(found, DataError):
            [row] = batch.slice(number, 1).to_pylist()
            return DataError(
                f"Annotation {row['annotation_id']} of {row['dataset']}/{row['video_id']}: {found}"
            )
    return error
