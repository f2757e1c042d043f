"""`near=`: the rows that reach into a circle. Bounds settle most, boxes most others, and pixels the rest."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from arrowseg.geo.circles import Circle
from arrowseg.geo.grids import Bounds
from arrowseg.geo.places import Place, as_rectangles
from arrowseg.masks.codecs import headers
from arrowseg.masks.runs import Runs
from arrowseg.masks.spans import decodable_spans
from arrowseg.model.batches import BOX_COLUMNS
from arrowseg.storage.files import read_batches
from arrowseg.storage.selections import Flags, PartSelection, RowSet


def rows_near(selected: PartSelection, circle: Circle) -> PartSelection:
    """A marker has its whole frame, a box what it holds of its frame, and a raster what is not 0."""
    if not selected.annotations.count:
        return selected
    bounds = _numbers(selected.columns("samples", Bounds._fields))
    bounds[~selected.samples.flags()] = np.nan
    may_reach, are_inside = circle.sort_bounds(bounds)
    flags = np.zeros(selected.annotations.size, bool)
    if may_reach.any():
        flags = _near(selected, circle, may_reach, are_inside)
    return replace(selected, annotations=RowSet.of(flags))


def _near(selected: PartSelection, circle: Circle, may_reach: Flags, are_inside: Flags) -> Flags:
    owners, samples = selected.owners("annotations"), selected.columns("samples", Place._fields)
    sizes = _numbers(samples.select(["width", "height"] * 2))[owners]
    columns = selected.columns("annotations", ["kind", "area", *BOX_COLUMNS])
    is_marker, is_box = (np.asarray(pc.equal(columns["kind"], kind)) for kind in ("marker", "box"))
    boxes = np.where(is_marker[:, None], sizes * (0, 0, 1, 1), _numbers(columns.select(BOX_COLUMNS)))
    has_pixels = is_marker | is_box | (columns["area"].to_numpy() > 0)
    is_in_frame = (boxes[:, :2] <= sizes[:, :2]).all(axis=1) & (boxes[:, 2:] >= 0).all(axis=1)
    boxes = boxes.clip(0, sizes)

    is_open = selected.annotations.flags() & has_pixels & is_in_frame & may_reach[owners]
    is_near = is_open & are_inside[owners]
    is_open &= ~is_near
    places = {}
    for owner, rows in _by_sample(np.flatnonzero(is_open), owners):
        place = places[owner] = Place(**samples.slice(owner, 1).to_pylist()[0])
        is_open[rows], is_near[rows] = circle.sort_boxes(place.degrees, boxes[rows])
        is_open[rows] &= ~is_near[rows]
        solid = rows[is_open[rows] & (is_marker[rows] | is_box[rows])]
        is_near[solid] = circle.reaches(place.degrees, boxes[solid], np.ones(len(solid), int))
        is_open[solid] = False

    waiting = np.flatnonzero(is_open)
    for batch in read_batches(selected.home, selected.part.annotations, ["mask"], is_open):
        for span in decodable_spans(headers(batch[0]).crop_pixels):
            runs, numbers = Runs.decode(batch[0][span]), waiting[span]
            for owner, own in _by_sample(np.arange(len(runs)), owners[numbers]):
                pieces = as_rectangles(np.vstack([runs.of_mask(row) for row in own.tolist()]))
                is_near[numbers[own]] = circle.reaches(places[owner].degrees, pieces, runs.run_counts[own])
        waiting = waiting[len(batch) :]
    return np.asarray(is_near)


def _by_sample(rows: NDArray[np.intp], owners: NDArray[np.int32]) -> list[tuple[int, NDArray[np.intp]]]:
    numbers, starts = np.unique(owners[rows], return_index=True)
    return list(zip(numbers.tolist(), np.split(rows, starts[1:]), strict=False))


def _numbers(table: pa.Table) -> NDArray[np.float64]:
    """With NaN for a null."""
    return np.column_stack([column.to_numpy() for column in table.columns]).astype(np.float64)
