"""Sharing paths out among frames, each in the frame's own pixels."""

from collections.abc import Iterator, Sequence

import numpy as np

from arrowseg.formats.vector.paths import Floats, Paths, Places, box_around, meeting
from arrowseg.geo.alignment import Footprint
from arrowseg.geo.grids import Grid
from arrowseg.masks.shapes import with_windings

# A path of more points than this is thinned on its way to the frames that see only some of it.
_MANY_POINTS = 200
# In pixels. No rounding brings a point from so far outside into a frame.
_MARGIN = 2


def boxes_of(frames: Sequence[Footprint]) -> Floats:
    """In their own coordinate system, with a margin."""
    a, b, c, d, e, f = np.array([frame.grid.transform for frame in frames]).T[:, :, None]
    sizes = np.array([(frame.width, frame.height) for frame in frames]) + 2 * _MARGIN
    x, y = sizes[:, :1] * (0, 1, 0, 1) - _MARGIN, sizes[:, 1:] * (0, 0, 1, 1) - _MARGIN
    across, up = a * x + b * y + c, d * x + e * y + f
    return np.column_stack([across.min(axis=1), up.min(axis=1), across.max(axis=1), up.max(axis=1)])


def shared_out(paths: Paths, frames: Sequence[Footprint], boxes: Floats) -> Iterator[tuple[int, Paths]]:
    """Each frame that some paths come near, by its place, with those paths."""
    paths = paths._replace(table=with_windings(paths.points, paths.table))
    path_boxes, is_long = paths.boxes(), paths.counts > _MANY_POINTS

    def below(some: Places, rows: Places, thinned: dict[int, Floats]) -> Iterator[tuple[int, Paths]]:
        """The frames are halved again and again, so a point is looked at once for each halving."""
        box = box_around(boxes[some])
        rows = rows[meeting(path_boxes.take(rows, axis=0), box)]
        if not len(rows):
            return
        thinned = {
            row: _thinned(thinned[row] if row in thinned else paths.points_of(row), path_boxes[row], box)
            for row in rows[is_long[rows]].tolist()
        }
        if len(some) == 1:
            own = _taken(paths, rows, thinned)
            yield int(some[0]), own._replace(points=_in_pixels(own.points, frames[some[0]].grid))
            return
        axis = int(box[3] - box[1] > box[2] - box[0])
        some = some[np.argsort(boxes[some, axis], kind="stable")]
        yield from below(some[: len(some) // 2], rows, thinned)
        yield from below(some[len(some) // 2 :], rows, thinned)

    return below(np.arange(len(frames)), np.arange(len(paths.table)), {})


def _thinned(points: Floats, own: Floats, box: Floats) -> Floats:
    """A path that is the same within the box. Each stretch beyond one of its sides becomes one edge."""
    if len(points) <= _MANY_POINTS or ((own[:2] >= box[:2]) & (own[2:] <= box[2:])).all():
        return points
    x, y = points.T
    side = np.where(y < box[1], 1, np.where(y > box[3], 2, np.where(x < box[0], 3, 4 * (x > box[2]))))
    is_kept = np.ones(len(points), np.bool_)
    is_kept[1:-1] = (side[1:-1] == 0) | (side[1:-1] != side[:-2]) | (side[1:-1] != side[2:])
    return points[is_kept]


def _taken(paths: Paths, rows: Places, thinned: dict[int, Floats]) -> Paths:
    """Without a look at the points that were thinned away."""
    if not thinned:
        return paths.take(rows)
    table, places = paths.table[rows], rows.searchsorted(list(thinned))
    table["end"][places] = table["start"][places]
    taken = paths._replace(table=table).take(np.arange(len(rows)))
    return taken.replacing(dict(zip(places.tolist(), thinned.values(), strict=True)))


def _in_pixels(points: Floats, grid: Grid) -> Floats:
    """By GDAL's own steps, since their rounding decides for a point on the centre of a pixel."""
    a, b, c, d, e, f = grid.transform
    x, y = points.T
    if b == d == 0:
        return np.column_stack([-c / a + x * (1 / a), -f / e + y * (1 / e)])
    scale = 1 / (a * e - b * d)
    across = (b * f - c * e) * scale + x * (e * scale) + y * (-b * scale)
    return np.column_stack([across, (c * d - a * f) * scale + x * (-d * scale) + y * (a * scale)])
