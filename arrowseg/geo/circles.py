"""Which shapes come within some metres of a point, along the WGS 84 ellipsoid.

Shapes are made of rectangles, as rows of x0, y0, x1 and y1. Seen from the point, in the plane that keeps
every distance from it, a small rectangle is a parallelogram. One that is too bent to tell is halved.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from arrowseg.geo.grids import pyproj
from arrowseg.geo.mercator import EQUATOR_RADIUS

_Floats = NDArray[np.float64]
_Flags = NDArray[np.bool_]
# From rows of x and y to rows of longitude and latitude.
Degrees = Callable[[_Floats], _Floats]

# In metres: how far beyond the circle a shape may be taken, and the shortest degree of latitude.
_TOLERANCE, _DEGREE = 1e-3, 110_574
# In pixels. At a projection's seam, halving would never end.
_SMALLEST = 2.0**-20
# Bounds come from some points of a frame's edge, which may bulge between them by this share.
_BULGE = 0.01
# Where a rectangle is probed, in half sides from its centre.
_PROBES = np.array([(0, 0), (1, 0), (-1, 0), (0, 1), (0, -1), (1, 1), (-1, 1), (-1, -1), (1, -1)])


class _Distances(NamedTuple):
    """Metres from the point to each of some rectangles. They are NaN for one that leaves the Earth."""

    # Its nearest place lies between these two.
    least: _Floats
    nearest: _Floats
    most: _Floats


class Circle(NamedTuple):
    lon: float
    lat: float
    metres: float

    def sort_bounds(self, bounds: _Floats) -> tuple[_Flags, _Flags]:
        """Of rows of west, south, east and north: those that may reach into it, and those wholly in it."""
        margins = (bounds[:, 2:] - bounds[:, :2]) * _BULGE
        bounds = np.hstack([bounds[:, :2] - margins, bounds[:, 2:] + margins])
        bounds[:, 1::2] = bounds[:, 1::2].clip(-90, 90)
        west, south, east, north = bounds.T
        reach = (self.metres + _TOLERANCE) / _DEGREE
        may_reach = (south <= self.lat + reach) & (north >= self.lat - reach)
        if abs(self.lat) + reach < 90:
            apart = np.abs(((west + east) / 2 - self.lon + 180) % 360 - 180) - (east - west) / 2
            may_reach &= apart <= reach / np.cos(np.radians(abs(self.lat) + reach))
        are_inside = np.zeros(len(bounds), bool)
        if may_reach.any():
            found = self._distances(lambda points: points, bounds[may_reach])
            are_inside[may_reach] = found.most <= self.metres
            may_reach[may_reach] = found.least <= self.metres + _TOLERANCE
        return may_reach, are_inside

    def sort_boxes(self, degrees: Degrees, boxes: _Floats) -> tuple[_Flags, _Flags]:
        """The same, of boxes of pixels."""
        found = self._distances(degrees, boxes)
        return ~(found.least > self.metres + _TOLERANCE), found.most <= self.metres

    def reaches(self, degrees: Degrees, rectangles: NDArray[Any], counts: NDArray[Any]) -> _Flags:
        """For each shape, which has the next `counts` rectangles. Several of one lie on whole pixels."""
        pieces, is_near = rectangles.astype(np.float64), np.zeros(len(counts), bool)
        # A cell is the box of some pieces of one shape.
        shapes = np.flatnonzero(counts)
        counts = counts[shapes]
        while len(shapes):
            starts = np.cumsum(counts) - counts
            lows, highs = (
                np.minimum.reduceat(pieces[:, :2], starts),
                np.maximum.reduceat(pieces[:, 2:], starts),
            )
            found, sides = self._distances(degrees, np.hstack([lows, highs])), highs - lows
            is_solid, is_last = counts == 1, sides.max(axis=1) <= _SMALLEST
            is_off = np.isnan(found.least)
            edge = np.where(is_solid, np.where(is_last, found.least, found.nearest), found.most)
            is_near[shapes[edge <= self.metres + _TOLERANCE]] = True
            is_open = np.where(is_off, sides.max(axis=1) > 1, ~is_last & (found.least <= self.metres))
            is_open &= ~is_near[shapes]
            pieces = pieces[is_open.repeat(counts)]
            pieces, counts = _halves(pieces, counts[is_open], lows[is_open], highs[is_open])
            shapes = np.tile(shapes[is_open], 2)[counts > 0]
            counts = counts[counts > 0]
        return is_near

    def _distances(self, degrees: Degrees, rectangles: _Floats) -> _Distances:
        lows, highs = rectangles[:, None, :2], rectangles[:, None, 2:]
        points = lows + (highs - lows) * (_PROBES + 1) / 2
        with np.errstate(invalid="ignore", divide="ignore"):
            lon, lat = degrees(points.reshape(-1, 2)).T.reshape(2, -1, len(_PROBES))
            centre = np.full(lon.shape, self.lon), np.full(lon.shape, self.lat)
            azimuths, _, metres = pyproj().Geod(ellps="WGS84").inv(*centre, lon, lat)
            seen = metres * np.exp(1j * np.radians(azimuths))
            across, down = (seen[:, 1] - seen[:, 2]) / 2, (seen[:, 3] - seen[:, 4]) / 2
            flat = seen[:, :1] + across[:, None] * _PROBES[:, 0] + down[:, None] * _PROBES[:, 1]
            # Around the far side of the Earth the plane is torn, but no place is far from the middle one.
            radius = 2 * _chords(lon, lat).max(axis=1)
            bend = 2 * np.abs(seen - flat).max(axis=1) + radius**3 / EQUATOR_RADIUS**2
            nearest = _to_polygons(flat[:, -4:])
        least = np.maximum(nearest - bend, metres[:, 0] - radius)
        return _Distances(
            np.where(np.isnan(metres).all(axis=1), np.inf, least),
            np.fmin(nearest + bend, np.fmin.reduce(metres, axis=1)),
            np.minimum(metres.max(axis=1) + bend, metres[:, 0] + radius),
        )


def _chords(lon: _Floats, lat: _Floats) -> _Floats:
    """Roughly, the metres through the Earth from each row's first place to its others."""
    lon, lat = np.radians(lon), np.radians(lat)
    around, up = np.cos(lat) * np.exp(1j * lon), np.sin(lat)
    across, along = np.abs(around - around[:, :1]), up - up[:, :1]
    chords: _Floats = np.hypot(across, along)
    return EQUATOR_RADIUS * chords


def _to_polygons(corners: NDArray[np.complex128]) -> _Floats:
    """The distance from 0 to convex polygons, which may have no area."""
    edges = np.roll(corners, -1, axis=1) - corners
    shares = np.nan_to_num((-corners / edges).real).clip(0, 1)
    turns = (corners.conj() * edges).imag
    is_inside = (turns > 0).all(axis=1) | (turns < 0).all(axis=1)
    return np.where(is_inside, 0, np.abs(corners + shares * edges).min(axis=1))


def _halves(
    pieces: _Floats, counts: NDArray[Any], lows: _Floats, highs: _Floats
) -> tuple[_Floats, NDArray[Any]]:
    """Each cell is cut across its longer side. The first halves come first, with their counts of pieces."""
    cells, axes = np.arange(len(counts)), (highs - lows).argmax(axis=1)
    middles = (lows + highs)[cells, axes] / 2
    # Between pixels, so that rows come apart.
    middles = np.where(counts > 1, np.floor(middles), middles).repeat(counts)
    cells, axes, rows = cells.repeat(counts), axes.repeat(counts), np.arange(len(pieces))
    first, second = pieces.copy(), pieces.copy()
    first[rows, axes + 2] = np.minimum(pieces[rows, axes + 2], middles)
    second[rows, axes] = np.maximum(pieces[rows, axes], middles)
    are_kept = np.concatenate([pieces[rows, axes] < middles, pieces[rows, axes + 2] > middles])
    owners = np.concatenate([cells, cells + len(counts)])[are_kept]
    return np.vstack([first, second])[are_kept], np.bincount(owners, minlength=2 * len(counts))
