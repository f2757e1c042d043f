"""What only the shapes themselves can tell: their pieces, where they lie, and which repeat another."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from arrowseg.masks.runs import GRID
from arrowseg.model.batches import BOX_COLUMNS
from arrowseg.parallel.shards import Runner
from arrowseg.read.streams import decoded_masks
from arrowseg.report.census import Census
from arrowseg.scoring.duplicates import duplicate_ids
from arrowseg.storage.selections import PartSelection, RowSet

_Numbers = NDArray[np.int64]
_Result = TypeVar("_Result")

# Two objects can hardly share this much of their pixels. Their boxes can, if one stands before the other.
DUPLICATE_IOU = {"mask": 0.8, "box": 0.9}

# A row takes about as long as so many pixels do in an ingest, and one more for so many of its own.
_ROW_WORK, _PIXELS_A_WORK = 1 << 11, 16


@dataclass(frozen=True)
class Shapes:
    # For each of the census's rows. It is 0 for one that is no mask.
    pieces: NDArray[np.int32]
    # (classes, GRID, GRID): the pixels of masks and boxes, by where in the frame they lie.
    cells: _Numbers
    # The ids of the duplicates, if they were asked for.
    repeats: _Numbers | None


class _Found(NamedTuple):
    """Of one shard."""

    dataset: str
    pieces: _Numbers
    cells: dict[str, _Numbers]
    repeats: _Numbers


def measure_shapes(census: Census, runner: Runner, *, with_repeats: bool) -> Shapes:
    """One pass, which decodes each mask once."""
    found = _run(_measure_with_repeats if with_repeats else _measure, census, runner)
    pieces = np.zeros(len(census.rows), np.int32)
    pieces[census.rows["is_mask"].to_numpy().astype(bool)] = _joined([own.pieces for own in found])
    cells = np.zeros((len(census.classes), GRID, GRID), np.int64)
    for own in found:
        if own.cells:
            cells[census.class_numbers(own.dataset, pa.array(own.cells))] += list(own.cells.values())
    return Shapes(pieces, cells, _joined([own.repeats for own in found]) if with_repeats else None)


def find_repeats(census: Census, runner: Runner) -> _Numbers:
    """Only those, for which few masks are decoded."""
    return _joined(_run(_repeats, census, runner))


def cell_starts(sides: NDArray[np.int32]) -> _Numbers:
    """Along a new last axis: the first pixel of each cell of the grid, and then the side itself."""
    return np.asarray(-(-sides[..., None] * np.arange(GRID + 1, dtype=np.int64) // GRID))


def _joined(pieces: Sequence[_Numbers]) -> _Numbers:
    return np.concatenate([np.zeros(0, np.int64), *pieces])


def _run(function: Callable[[PartSelection], _Result], census: Census, runner: Runner) -> list[_Result]:
    """The shards keep the order of the census's rows."""
    row_work = _ROW_WORK + census.rows["area"].to_numpy() // _PIXELS_A_WORK
    work = np.bincount(census.rows["sample"].to_numpy(), row_work, len(census.samples))
    runner = runner.for_work(work.sum())
    cutter, first = runner.cutter(work.sum()), 0
    shards: list[PartSelection] = []
    for selected in census.selections:
        amounts = np.zeros(selected.samples.size)
        amounts[selected.samples.flags()] = work[first : first + selected.samples.count]
        first += selected.samples.count
        if selected.annotations.count:
            shards += (piece for _, piece in selected.cut(cutter.cut(amounts)) if piece.annotations.count)
    return runner.run(function, shards, [shard.samples.count for shard in shards], "report")


def _measure_with_repeats(selected: PartSelection) -> _Found:
    return _measure(selected)._replace(repeats=_repeats(selected))


def _measure(selected: PartSelection) -> _Found:
    pieces = []
    cells: dict[str, _Numbers] = {}

    def add(labels: pa.Array, grids: _Numbers) -> None:
        for label, grid in zip(labels.to_pylist(), grids, strict=True):
            cells[label] = cells.get(label, 0) + grid

    for batch, runs in decoded_masks(selected):
        labels = batch["label"].dictionary_encode()
        pieces.append(runs.region_counts())
        add(labels.dictionary, runs.spread(labels.indices.to_numpy()))
    for labels, grids in _box_cells(_of_kind(selected, "box")):
        add(labels, grids)
    return _Found(selected.dataset, _joined(pieces), cells, _joined([]))


def _box_cells(boxes: PartSelection) -> Iterator[tuple[pa.Array, _Numbers]]:
    """As `Runs.spread`, for the pixels whose centres lie in each box."""
    if not boxes.annotations.count:
        return
    owners = boxes.owners("annotations")[boxes.annotations.flags()]
    sides = np.column_stack(boxes.columns("samples", ["width", "height"]).columns)
    for batch in boxes.batches("annotations", ["label", *BOX_COLUMNS]):
        own, owners = np.split(owners, [len(batch)])
        corners = np.ceil(np.column_stack(batch.columns[1:]).astype(np.float64) - 0.5).astype(np.int64)
        starts = cell_starts(sides[own])
        across, down = np.diff(starts.clip(corners[:, :2, None], corners[:, 2:, None])).swapaxes(0, 1)
        labels = batch["label"].dictionary_encode()
        grids = np.zeros((len(labels.dictionary), GRID, GRID), np.int64)
        np.add.at(grids, labels.indices.to_numpy(), down[:, :, None] * across[:, None, :])
        yield labels.dictionary, grids


def _repeats(selected: PartSelection) -> _Numbers:
    limits = DUPLICATE_IOU.items()
    return _joined([duplicate_ids([_of_kind(selected, kind)], iou, by_review=True) for kind, iou in limits])


def _of_kind(selected: PartSelection, kind: str) -> PartSelection:
    is_wanted = pc.equal(selected.columns("annotations", ["kind"])[0], kind).to_numpy()
    return replace(selected, annotations=selected.annotations & RowSet.of(is_wanted))
