"""Which rows lie on each other, and how well they fit, whether they are masks, boxes or points."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.masks.matching import shared_pixels
from arrowseg.scoring.interface import Chunk, ChunkRows, Flags, Floats, Numbers, ScoreSettings
from arrowseg.scoring.means import ranks_within, ratio
from arrowseg.scoring.objects import Objects
from arrowseg.scoring.overlaps import Pairs, Placed, meeting_blocks, with_boxes_drawn

# Rows that fit worse than this, and of which neither has this share on the other, only touch.
_LEAST_FIT, _LEAST_SHARE = 0.1, 0.5
# Of one row. So a pile of objects does not take memory by the square of their number.
_MOST_MEETINGS = 256


class Shapes(NamedTuple):
    """One side of a chunk."""

    placed: Placed
    areas: Floats
    # None if boxes or points are compared.
    masks: pa.Array | None

    @classmethod
    def of(cls, chunk: Chunk, side: ChunkRows, objects: Objects, settings: ScoreSettings) -> "Shapes":
        if settings.shape == "mask":
            drawn = with_boxes_drawn(chunk, side, objects, NoticeLog())
            return cls(Placed(side.frame, drawn.boxes), drawn.areas.astype(np.float64), drawn.rows["mask"])
        if settings.metric != "points":
            return cls(Placed(side.frame, objects.corners), objects.boxes[:, 2:].prod(axis=1), None)
        # A point is a square, so that two which are just too far apart for a hit have an IoU of a half.
        half = 1.5 * settings.distance * np.asarray(side.rows["x0"].is_valid())[:, None]
        centres = objects.boxes[:, :2] + objects.boxes[:, 2:] / 2
        return cls(Placed(side.frame, np.hstack([centres - half, centres + half])), 4 * half[:, 0] ** 2, None)


class Meetings(NamedTuple):
    """Pairs of rows, in the order of the first."""

    first: Numbers
    second: Numbers
    # Their IoU, and that of their boxes.
    fit: Floats
    box_fit: Floats
    # The share of each that lies on the other.
    of_first: Floats
    of_second: Floats

    def where(self, chosen: Flags | Numbers) -> "Meetings":
        return Meetings._make(column[chosen] for column in self)


def meeting_rows(first: Shapes, second: Shapes, rows: Numbers, settings: ScoreSettings) -> Iterator[Meetings]:
    """In blocks, each of which has all the meetings of some of the `rows` of `first`."""
    masks = None if first.masks is None else pa.concat_arrays([first.masks, second.masks])
    box_areas = [np.prod(own.placed.corners[:, 2:] - own.placed.corners[:, :2], 1) for own in (first, second)]
    for pairs, shared in meeting_blocks(first.placed, second.placed, rows):
        own, other = first.areas[pairs.first], second.areas[pairs.second]
        box_fit = _iou(shared, box_areas[0][pairs.first], box_areas[1][pairs.second])
        if masks is not None:
            shared = np.minimum(shared, np.minimum(own, other))
            wanted = np.flatnonzero(_matters(shared, own, other) | (box_fit >= _LEAST_FIT))
            shared[wanted] = shared_pixels(
                masks, pairs.first[wanted], len(first.areas) + pairs.second[wanted]
            )
        elif settings.metric == "points":
            shared = _shared_by_points(first, second, pairs, settings.distance)
            box_fit = _iou(shared, own, other)
        found = Meetings(
            *pairs, _iou(shared, own, other), box_fit, ratio(shared, own, 0), ratio(shared, other, 0)
        )
        yield _closest(found.where(_matters(shared, own, other) | (box_fit >= _LEAST_FIT)))


def _closest(found: Meetings) -> Meetings:
    if np.bincount(found.first).max(initial=0) <= _MOST_MEETINGS:
        return found
    return found.where(ranks_within(found.first, found.fit + found.of_first) < _MOST_MEETINGS)


def _iou(shared: Floats, own: Floats, other: Floats) -> Floats:
    return ratio(shared, own + other - shared, 0)


def _matters(shared: Floats, own: Floats, other: Floats) -> Flags:
    return (_iou(shared, own, other) >= _LEAST_FIT) | (shared >= _LEAST_SHARE * np.minimum(own, other))


def _shared_by_points(first: Shapes, second: Shapes, pairs: Pairs, distance: float) -> Floats:
    """What their squares would share if they were apart along one axis."""
    gaps = first.placed.corners[pairs.first, :2] - second.placed.corners[pairs.second, :2]
    return np.asarray(3 * distance * np.maximum(3 * distance - np.hypot(*gaps.T), 0))
