"""Paths in degrees, made continuous where they cross the antimeridian or go round a pole."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from arrowseg.formats.vector.paths import Floats, Paths, Places
from arrowseg.masks.shapes import PathKind

TURN, POLE = 360, 90
# What rounding adds to the edge of the world, in degrees.
ROUNDING = 1e-6

# An edge that spans more degrees than this is taken the short way round, as `ogr2ogr -wrapdateline` does.
_FAR = 340


def continuous(paths: Paths, middles: Callable[[Places], Floats] | None) -> Paths:
    """The same paths, with longitudes that pass 180 where they had jumped to the other edge of the map.

    For features that are projected, `middles` gives the longitude halfway along the edges from some points.
    """
    lon, table = paths.points[:, 0], paths.table
    is_long = np.abs(np.diff(lon)) > TURN / 2
    is_long[table["start"][1:] - 1] = False
    if not len(edges := np.flatnonzero(is_long)):
        return paths
    jumps = np.zeros(len(lon), np.bool_)
    jumps[edges] = np.abs(lon[edges + 1] - lon[edges]) > _FAR
    if middles:
        halfway = middles(edges)
        jumps[edges] |= (halfway - lon[edges]) * (halfway - lon[edges + 1]) >= 0
    new = {}
    for path in np.unique(table["end"].searchsorted(np.flatnonzero(jumps), "right")).tolist():
        own, is_ring = (
            jumps[table["start"][path] : table["end"][path] - 1],
            table["kind"][path] != PathKind.TRACE,
        )
        new[path] = _unwrapped(paths.points_of(path), own, is_ring=is_ring)
    return paths.replacing(new)


def _unwrapped(points: Floats, jumps: NDArray[np.bool_], *, is_ring: bool) -> Floats:
    lon, lat = points[:, 0], points[:, 1]
    steps = np.diff(lon)
    # A box around most of the world has its corners near the seam too, but nothing else that does is so tall.
    if is_ring and np.ptp(lat) > POLE and (np.abs(steps[~jumps]) < ROUNDING).all():
        return points
    turns = -np.sign(steps) * jumps
    # An edge from -180 to 180 runs the whole way along a parallel, unless the rest leaves the ring open.
    partial = turns * (np.abs(steps) < TURN - ROUNDING)
    if is_ring and not partial.sum():
        turns = partial
    points = points.copy()
    points[1:, 0] += TURN * np.cumsum(turns)
    if not is_ring or not turns.sum():
        return points
    closing = points[[-1, 0, 0]]
    closing[:2, 1], closing[:2, 2:] = np.copysign(POLE, lat.min() + lat.max()), np.nan
    return np.concatenate([points, closing])
