"""Which rows meet, and by how much. Boxes find the pairs, and the kernel counts their pixels on runs."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.masks.codecs import DEFAULT_CODEC
from arrowseg.masks.runs import Keep, Runs
from arrowseg.masks.shapes import Rule, draw
from arrowseg.model.batches import BOX_COLUMNS, with_column
from arrowseg.model.overlaps import painting_order
from arrowseg.scoring.interface import Chunk, ChunkRows, Floats, Numbers, ScoreSettings
from arrowseg.scoring.objects import Objects

# Rows of all frames lie on one line, each frame this far from the last. Coordinates are far smaller.
_FRAME_SPACING = 1 << 36
_FARTHEST = 1 << 34


class Pairs(NamedTuple):
    first: Numbers
    second: Numbers

    def where(self, flags: object) -> "Pairs":
        return Pairs(self.first[np.asarray(flags)], self.second[np.asarray(flags)])


class Placed(NamedTuple):
    frame: Numbers
    corners: Floats

    def line(self) -> tuple[Numbers, Numbers]:
        """Whole numbers that enclose each box's rows."""
        top, bottom = np.floor(self.corners[:, 1]), np.ceil(self.corners[:, 3])
        start = self.frame * _FRAME_SPACING
        return start + top.clip(-_FARTHEST, _FARTHEST).astype(np.int64), start + bottom.clip(
            -_FARTHEST, _FARTHEST
        ).astype(np.int64)


def meeting_boxes(first: Placed, second: Placed) -> tuple[Pairs, Floats]:
    """The pairs in one frame whose boxes share some area, sorted, with that area. One sweep finds them."""
    (first_top, first_bottom), (second_top, second_bottom) = first.line(), second.line()
    ours, theirs = _starting_within(first_top, first_bottom, second_top)
    other_theirs, other_ours = _starting_within(second_top + 1, second_bottom, first_top)
    pairs = Pairs(np.concatenate([ours, other_ours]), np.concatenate([theirs, other_theirs]))
    width = _shared_length(first.corners, second.corners, pairs, 0)
    pairs, width = pairs.where(width > 0), width[width > 0]
    height = _shared_length(first.corners, second.corners, pairs, 1)
    kept = np.flatnonzero(height > 0)
    kept = kept[np.argsort(pairs.first[kept] * len(second.frame) + pairs.second[kept])]
    return pairs.where(kept), (width * height)[kept]


def _starting_within(starts: Numbers, stops: Numbers, others: Numbers) -> tuple[Numbers, Numbers]:
    order = np.argsort(others)
    low, high = others[order].searchsorted(starts), others[order].searchsorted(stops)
    counts = np.maximum(high - low, 0)
    places = np.arange(counts.sum()) + np.repeat(low - (counts.cumsum() - counts), counts)
    return np.repeat(np.arange(len(starts)), counts), order[places]


def _shared_length(first: Floats, second: Floats, pairs: Pairs, axis: int) -> Floats:
    ends = np.minimum(first[pairs.first, axis + 2], second[pairs.second, axis + 2])
    return np.asarray(ends - np.maximum(first[pairs.first, axis], second[pairs.second, axis]))


def shared_pixels(first: Runs, second: Runs, pairs: Pairs) -> Numbers:
    return first.take(pairs.first.tolist()).overlaps(second.take(pairs.second.tolist()))


def decoded_for(side: ChunkRows, rows: Numbers) -> tuple[Runs, Numbers]:
    """Just the masks of these rows, each once, and where each row is among them."""
    distinct, places = np.unique(rows, return_inverse=True)
    return Runs.decode(side.rows["mask"].take(distinct)), places


def meeting_masks(
    first_frame: Numbers, first: Runs, second_frame: Numbers, second: Runs
) -> tuple[Pairs, Numbers]:
    """The pairs in one frame that share pixels, and how many."""
    pairs, _ = meeting_boxes(
        Placed(first_frame, first.boxes.astype(np.float64)),
        Placed(second_frame, second.boxes.astype(np.float64)),
    )
    shared = shared_pixels(first, second, pairs)
    return pairs.where(shared > 0), shared[shared > 0]


def flattened(
    chunk: Chunk,
    side: ChunkRows,
    settings: ScoreSettings,
    notices: NoticeLog,
    *,
    layers: Numbers | None = None,
) -> Runs:
    """The side's masks, each less those that win over it, as in a label map. Only those in one layer meet."""
    runs = Runs.decode(side.rows["mask"])
    is_left_out = settings.pixels.is_left_out[side.label]
    layer = side.frame if layers is None else layers
    turns = painting_order(np.asarray(side.rows["confidence"]), side.areas)
    # Layer by layer, and in each from the strongest mask to the weakest.
    turns = turns[np.lexsort((~is_left_out[turns], -layer[turns]))[::-1]]
    cut = _uncovered(runs.take(turns.tolist()), layer[turns]).take(np.argsort(turns).tolist())
    covered = np.flatnonzero((cut.areas < runs.areas) & ~is_left_out)
    message = f"These masks of the {chunk.role(side)} lie under others, which got the pixels."
    notices.add(Code.OVERLAPS, message, *chunk.example_ids(side.frame[covered]), count=len(covered))
    return cut


def _uncovered(runs: Runs, layers: Numbers) -> Runs:
    """Each mask less those before it in its layer. `layers` is sorted."""
    _, starts, counts = np.unique(layers, return_index=True, return_counts=True)
    is_flat = runs.unite(counts.tolist()).areas == np.add.reduceat(runs.areas, starts) if len(runs) else True
    if np.all(is_flat):
        return runs
    pieces, places, taken = [runs], np.arange(len(runs)), len(runs)
    # Blocks of 1, 2, 4 and more masks each lose what the block before them covers, so no pair is looked at.
    rows = np.flatnonzero(np.repeat(~is_flat, counts))
    positions, width = (np.arange(len(runs)) - np.repeat(starts, counts))[rows], 1
    while width <= positions.max():
        is_second = positions // width % 2 == 1
        losing = rows[is_second]
        firsts, blocks = np.unique(losing - positions[is_second] % width - width, return_inverse=True)
        covers = runs.take((firsts[:, None] + np.arange(width)).ravel().tolist()).unite([width] * len(firsts))
        current = Runs.concatenate(pieces).take(places[losing].tolist())
        pieces.append(current.combine(covers.take(blocks.tolist()), Keep.FIRST_ALONE))
        places[losing], taken = taken + np.arange(len(losing)), taken + len(losing)
        width *= 2
    return Runs.concatenate(pieces).take(places.tolist())


def with_boxes_drawn(chunk: Chunk, side: ChunkRows, objects: Objects, notices: NoticeLog) -> ChunkRows:
    """The side with each box row as the mask of its rectangle, as pycocotools makes it of a result."""
    is_box = side.is_box
    if not is_box.any():
        return side
    message = "Box rows were scored as the masks of their rectangles. To score boxes, give shape='box'."
    notices.add(Code.BOXES_AS_MASKS, message, *chunk.example_ids(side.frame[is_box]), count=int(is_box.sum()))
    sizes = chunk.sample_rows.select(["height", "width"]).take(side.frame[is_box]).to_pylist()
    runs = Runs.concatenate(
        [
            draw([[[x0, y0, x0, y1, x1, y1, x1, y0]]], Rule.COCO_POLYGONS, size["height"], size["width"])
            for (x0, y0, x1, y1), size in zip(objects.corners[is_box].tolist(), sizes, strict=True)
        ]
    )
    rows = side.rows
    for name, values in {
        "mask": runs.encode(DEFAULT_CODEC),
        "area": runs.areas,
        **dict(zip(BOX_COLUMNS, runs.boxes.T, strict=True)),
    }.items():
        new = pa.array(values).cast(rows[name].type, safe=False)
        rows = with_column(rows, name, pc.replace_with_mask(rows[name], is_box, new))
    return replace(side, rows=rows)
