"""Laying tiles on one grid of pixels."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from arrowseg.diagnostics.errors import DataError
from arrowseg.geo.alignment import Footprint, Turn
from arrowseg.geo.grids import WEB_MERCATOR, Grid
from arrowseg.geo.mercator import EQUATOR_RADIUS

# In pixels. It allows for coordinates that were rounded, and for no shift that a map would show.
_TOLERANCE = 0.05
# A tile's corners in reading order, and its middle, which shows a difference of projections.
_SHARES = np.array([[0, 0], [1, 0], [0, 1], [1, 1], [0.5, 0.5]])
_MOST_SIDE = 2**30
# Pixels whose sizes differ by a greater share are not the same one, rounded.
_ALIKE = 0.01
_ONE_GRID = (
    "Select the tiles of one grid, as with bbox= (--bbox) or a condition on zoom, "
    "or warp them all onto one with `gdalwarp -r near -tap -tr` and ingest those."
)


class Tiling(NamedTuple):
    """One frame that encloses tiles, each of which lies on its pixels."""

    frame: Footprint
    names: Sequence[str]
    # Each tile's x0, y0, x1 and y1 in the frame.
    boxes: NDArray[np.int64]

    def too_large(self, limit: str) -> DataError:
        _, width, height = self.frame
        axis = int(height > width)
        first, last = (
            self.names[int(at)] for at in (self.boxes[:, axis].argmin(), self.boxes[:, axis + 2].argmax())
        )
        return DataError(
            f"From {first!r} to {last!r} the samples span {width:,} x {height:,} pixels, which is past the "
            f"limit of {limit}. Export one area at a time with bbox= (--bbox), or each sample apart."
        )

    def has_gaps(self) -> bool:
        x0, y0, x1, y1 = self.boxes.T
        if ((x1 - x0) * (y1 - y0)).sum() < self.frame.width * self.frame.height:
            return True
        order = np.argsort(x0)
        x0, y0, x1, y1 = self.boxes[order].T
        # A gap's first row is the frame's, or comes just below a tile.
        for y in np.unique(np.append(y1[y1 < self.frame.height], 0)):
            crosses = (y0 <= y) & (y < y1)
            reached = np.maximum.accumulate(np.append(0, x1[crosses]))
            if (np.append(x0[crosses], self.frame.width) > reached).any():
                return True
        return False


def lay_tiles(names: Sequence[str], tiles: Sequence[Footprint], *, keeps_neighbours: bool) -> Tiling:
    """The frame lies as the tiles do, or with north up if they differ in that and one has it.

    It crosses the date line if that halves it, or if it `keeps_neighbours` and tiles meet there.
    """
    first = next((at for at, tile in enumerate(tiles) if _is_north_up(tile.grid)), 0)
    own = tiles[first].grid
    sizes = np.array([tile[1:] for tile in tiles])
    for grid in (own, _with_mean_pixel(own, tiles)):
        points = np.array([grid.pixels_of(tile.grid, _SHARES * tile[1:]) for tile in tiles])
        points = np.nan_to_num(points, nan=2 * _MOST_SIDE).clip(-2 * _MOST_SIDE, 2 * _MOST_SIDE)
        points = _across_the_date_line(points, _world_width(grid), keeps_neighbours=keeps_neighbours)
        _, boxes, fits = _snapped(points, sizes)
        if (fits := fits & [(tile.grid.crs is None) == (grid.crs is None) for tile in tiles]).all():
            break
        if grid is own:
            odd = int(np.argmin(fits))
            misfit = f"{names[odd]!r} are not on one grid: {_difference(own, tiles[odd].grid, points[odd])}"
    else:
        raise DataError(f"The samples {names[first]!r} and {misfit}. {_ONE_GRID}")
    _check_places(names, boxes)
    corner = boxes[:, :2].min(axis=0)
    boxes -= np.tile(corner, 2)
    width, height = boxes[:, 2:].max(axis=0).tolist()
    a, b, _, d, e, _ = grid.transform
    c, f = map(float, grid.on_map(*corner))
    # A tile that starts at the corner says where that is without any rounding.
    for there in (tiles[at].grid for at in np.flatnonzero(~boxes[:, :2].any(axis=1)).tolist()):
        if there.crs == grid.crs and np.abs(grid.pixels_of(there, _SHARES[:1]) - corner).max() < _TOLERANCE:
            c, f = there.transform[2::3]
    tiling = Tiling(Footprint(Grid(grid.crs, (a, b, c, d, e, f)), width, height), names, boxes)
    if max(width, height) > _MOST_SIDE:
        raise tiling.too_large(f"{_MOST_SIDE:,} pixels a side")
    return tiling


def locate(tile: Footprint, frame: Footprint) -> tuple[list[int], Turn]:
    """One of the tiles that the frame was made for: its box there, and what turns its pixels to fill that."""
    points = frame.grid.pixels_of(tile.grid, _SHARES * tile[1:])
    middle = points[-1, 0]
    if not 0 < middle < frame.width and (world := _world_width(frame.grid)):
        points[:, 0] -= middle // world * world
    turns, boxes, _ = _snapped(points[None], np.array([tile[1:]]))
    return boxes[0].tolist(), Turn(*turns[0].tolist())


def _is_north_up(grid: Grid) -> bool:
    a, b, _, d, e, _ = grid.transform
    return b == d == 0 and a > 0 > e


def _with_mean_pixel(grid: Grid, tiles: Sequence[Footprint]) -> Grid:
    """Rounded bounds give each tile a slightly wrong pixel. Along a row of tiles, those errors cancel."""
    own, axes = np.array(grid.transform), [0, 1, 3, 4]
    errors = np.array([tile.grid.transform for tile in tiles])[:, axes] - own[axes]
    own[axes] += errors[np.abs(errors).max(axis=1) <= _ALIKE * np.abs(own[axes]).max()].mean(axis=0)
    return Grid(grid.crs, tuple(own.tolist()))


def _world_width(grid: Grid) -> float | None:
    """How many columns go once round the Earth, in a grid whose rows do that."""
    a, b, _, d, _, _ = grid.transform
    if b or d or not grid.crs:
        return None
    if grid.crs == WEB_MERCATOR:
        return 2 * np.pi * EQUATOR_RADIUS / abs(a)
    return 360 / abs(a) if grid.is_geographic else None


def _across_the_date_line(
    points: NDArray[np.float64], world: float | None, *, keeps_neighbours: bool
) -> NDArray[np.float64]:
    """The tiles' points, with some moved round the Earth so that the widest gap is outside the frame."""
    left, right = points[:, :, 0].min(axis=1), points[:, :, 0].max(axis=1)
    if world is None or (span := right.max() - left.min()) <= world / 2:
        return points
    starts = (left - left.min() + _TOLERANCE) % world - _TOLERANCE
    order = np.argsort(starts)
    reached = np.maximum.accumulate((starts + right - left)[order])
    gaps = np.append(starts[order][1:], world) - reached
    widest = int(gaps.argmax())
    do_meet = keeps_neighbours and span > world - _TOLERANCE
    if gaps[widest] < (1 - _TOLERANCE if do_meet else world / 2):
        return points
    start = left[order[(widest + 1) % len(order)]]
    shifts = -world * np.floor((left - start + _TOLERANCE) / world)
    if np.abs(left + shifts - np.round(left + shifts)).max() > _TOLERANCE:
        return points
    return np.asarray(points + np.column_stack([shifts, np.zeros(len(shifts))])[:, None])


def _snapped(
    points: NDArray[np.float64], sizes: NDArray[np.int64]
) -> tuple[NDArray[np.bool_], NDArray[np.int64], NDArray[np.bool_]]:
    """Each tile's turn and box, and whether its `_SHARES`, which are at these points, lie as those say."""
    along = np.abs(points[:, 1] - points[:, 0])
    steps = np.column_stack([along[:, 1] > along[:, 0], points[:, 3] < points[:, 0]])
    swaps, reverses = steps[:, :1], steps[:, 1:]
    corners, sizes = np.round(points.min(axis=1)), np.where(swaps, sizes[:, ::-1], sizes)
    shares = np.where(swaps[:, None], _SHARES[:, ::-1], _SHARES)
    expected = corners[:, None] + np.where(reverses[:, None], 1 - shares, shares) * sizes[:, None]
    fits = np.abs(points - expected).max(axis=(1, 2)) <= _TOLERANCE
    return steps, np.hstack([corners, corners + sizes]).astype(np.int64), fits


def _difference(grid: Grid, other: Grid, points: NDArray[np.float64]) -> str:
    if grid.crs != other.crs:
        first, second = ((own.crs or "none").partition(",")[0] for own in (grid, other))
        return f"their coordinate systems are {first} and {second}"
    axes = [np.reshape(own.transform, (2, 3))[:, :2] for own in (grid, other)]
    ours, theirs = (np.hypot(*own) for own in axes)
    if not np.allclose(np.sort(ours), np.sort(theirs), rtol=1e-6, atol=0):
        return "their pixels measure {:.9g} x {:.9g} and {:.9g} x {:.9g}".format(*ours, *theirs)
    if np.abs(points[1] - points[0]).min() > _TOLERANCE:
        return "one is turned against the other"
    x, y = np.abs(points[0] - np.round(points[0]))
    return f"their pixels are shifted by {x:.2g} of one across and {y:.2g} down"


def _check_places(names: Sequence[str], boxes: NDArray[np.int64]) -> None:
    order = np.lexsort(boxes.T)
    if len(twins := np.flatnonzero((boxes[order[1:]] == boxes[order[:-1]]).all(axis=1))):
        first, second = order[twins[0] : twins[0] + 2]
        raise DataError(
            f"The samples {names[first]!r} and {names[second]!r} show the very same place, as two dates do, "
            "and one map has room for one. Select one date, as with video_id= or a condition, "
            "or export each sample apart."
        )
