"""Which rows meet, and by how much. Boxes find the pairs, and the kernel counts their pixels on runs."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.masks.codecs import DEFAULT_CODEC
from arrowseg.masks.matching import compare_stacks, meeting_extents
from arrowseg.masks.runs import Runs
from arrowseg.masks.shapes import Rule, draw
from arrowseg.model.batches import BOX_COLUMNS, with_column
from arrowseg.model.overlaps import painting_order
from arrowseg.scoring.interface import Chunk, ChunkRows, Floats, Numbers, ScoreSettings
from arrowseg.scoring.objects import Objects


class Pairs(NamedTuple):
    first: Numbers
    second: Numbers

    def where(self, flags: object) -> "Pairs":
        return Pairs(self.first[np.asarray(flags)], self.second[np.asarray(flags)])


class Placed(NamedTuple):
    frame: Numbers
    corners: Floats

    def extents(self, rows: Numbers) -> Floats:
        """With the frame as a third axis."""
        frames, corners = self.frame[rows], self.corners[rows]
        return np.column_stack([corners[:, :2], frames, corners[:, 2:], frames + 1])

    def by_neighbourhood(self) -> Numbers:
        """The rows frame by frame, in strips from left to right, and in each from the top down."""
        by_x = np.lexsort((self.corners[:, 0], self.frame))
        strips = np.arange(len(by_x)) // (3 * math.isqrt(len(by_x)) + 1)
        return by_x[np.lexsort((self.corners[by_x, 1], strips, self.frame[by_x]))]


def meeting_blocks(first: Placed, second: Placed, rows: Numbers) -> Iterator[tuple[Pairs, Floats]]:
    """The pairs in one frame whose boxes share some area, with that area, in blocks of bounded size.

    They are in the order of `rows`, which are those of `first` to look at, and then in that of `second`.
    """
    others = second.by_neighbourhood()
    for found in meeting_extents(first.extents(rows), second.extents(others)):
        places, theirs = np.divmod(np.sort(found[:, 0] * len(others) + others[found[:, 1]]), len(others))
        pairs = Pairs(rows[places], theirs)
        width, height = (_shared_length(first.corners, second.corners, pairs, axis) for axis in (0, 1))
        has_area = (width > 0) & (height > 0)
        yield pairs.where(has_area), (width * height)[has_area]


def meeting_boxes(first: Placed, second: Placed) -> tuple[Pairs, Floats]:
    return joined_pairs(meeting_blocks(first, second, np.arange(len(first.frame))))


def joined_pairs(blocks: Iterable[tuple[Pairs, Floats]]) -> tuple[Pairs, Floats]:
    columns = zip(*((*pairs, values) for pairs, values in blocks), strict=True)
    first, second, values = map(np.concatenate, columns)
    return Pairs(first, second), values


def _shared_length(first: Floats, second: Floats, pairs: Pairs, axis: int) -> Floats:
    ends = np.minimum(first[pairs.first, axis + 2], second[pairs.second, axis + 2])
    return np.asarray(ends - np.maximum(first[pairs.first, axis], second[pairs.second, axis]))


class Shown(NamedTuple):
    """A chunk's masks as label maps would have them, each less those of its side that win over it."""

    predicted: Numbers
    truth: Numbers
    # Predictions and truths that share pixels, and how many. A pair may come more than once.
    pairs: Pairs
    shared: Numbers


def shown_pixels(
    chunk: Chunk, settings: ScoreSettings, notices: NoticeLog, *, by_class: bool = False
) -> Shown:
    """With `by_class`, each class is a picture of its own."""
    sides, count = (chunk.predicted, chunk.truth), len(chunk.predicted)
    frames, labels, areas, confidences = (
        np.concatenate(columns)
        for columns in zip(*((s.frame, s.label, s.areas, s.rows["confidence"]) for s in sides), strict=True)
    )
    _, pictures = np.unique(frames * len(settings.labels) + labels * by_class, return_inverse=True)
    stacks, is_left_out = (
        2 * pictures + (np.arange(len(frames)) >= count),
        settings.pixels.is_left_out[labels],
    )
    # Stack by stack, and in each from the strongest mask to the weakest.
    turns = painting_order(confidences, areas)[::-1]
    turns = turns[np.lexsort((is_left_out[turns], stacks[turns]))]
    runs = Runs.decode(pa.concat_arrays([side.rows["mask"] for side in sides]).take(turns))
    in_turn, shares = compare_stacks(runs, np.bincount(stacks, minlength=2 * pictures.max(initial=0) + 2))
    places = np.argsort(turns)
    is_covered = (in_turn < runs.areas)[places] & ~is_left_out
    for side, covered in zip(sides, np.split(is_covered, [count]), strict=True):
        message = f"These masks of the {chunk.role(side)} lie under others, which got the pixels."
        notices.add(Code.OVERLAPS, message, *chunk.example_ids(side.frame[covered]), count=int(covered.sum()))
    shown, pairs = in_turn[places], Pairs(turns[shares[:, 0]], turns[shares[:, 1]] - count)
    return Shown(shown[:count], shown[count:], pairs, shares[:, 2])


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
