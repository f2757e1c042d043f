"""Which samples meet a layer's extent, the box around its features in its own coordinate system."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from arrowseg.formats.vector.layer import import_geo
from arrowseg.formats.vector.longitudes import TURN
from arrowseg.formats.vector.paths import Floats, box_around, meeting
from arrowseg.formats.vector.projection import Features
from arrowseg.formats.vector.systems import System
from arrowseg.geo.alignment import Footprint

_SHARES = np.column_stack([axis.ravel() for axis in np.meshgrid(*[np.linspace(0, 1, 5)] * 2)])
# A sample that a map's edge tears in two has its centre at least this share of its span from its mean.
_TORN = 1 / 8


def extent_of(features: Features) -> Floats:
    """Features on both sides of the antimeridian have an extent across it, and not one around the world."""
    if not (unit := features.system.degrees):
        return box_around(features.paths.points)
    _, boxes = features.in_degrees(features.system)
    for west in (None, 0, -TURN / 2):
        turns = np.zeros(len(boxes)) if west is None else (boxes[:, 0] - west) // TURN
        extent = box_around(boxes - TURN * np.outer(turns, (1, 0, 1, 0)))
        if extent[2] - extent[0] < TURN / 2:
            return extent / unit
    return box_around(boxes) / unit


def probes_of(frames: Sequence[Footprint], theirs: System, ours: System, margin: int = 0) -> Floats:
    """For each frame, points all over it in our system. The outermost are centres of pixels.

    So a frame that only touches the extent does not meet it, unless it is grown by a `margin` of pixels.
    """
    a, b, c, d, e, f = np.array([frame.grid.transform for frame in frames]).T[:, :, None]
    sizes = np.array([(frame.width, frame.height) for frame in frames])
    x, y = (0.5 - margin + _SHARES * (sizes[:, None] - 1 + 2 * margin)).transpose(2, 0, 1)
    points = np.stack([a * x + b * y + c, d * x + e * y + f], axis=-1)
    return theirs.carry(points.reshape(-1, 2), ours).reshape(points.shape)


def meet_extent(probes: Floats, extent: Floats, own: System) -> NDArray[np.bool_]:
    turn = TURN / own.degrees if own.degrees else 0
    shifts = {0, -turn, turn}
    return np.asarray(
        np.any([_meet(probes, extent + np.multiply(by, (1, 0, 1, 0))) for by in shifts], axis=0)
    )


def _meet(probes: Floats, extent: Floats) -> NDArray[np.bool_]:
    is_inside = meeting(np.tile(probes.reshape(-1, 2), 2), extent)
    meets = np.asarray(is_inside.reshape(len(probes), -1).any(axis=1))
    low, high = probes.min(axis=1), probes.max(axis=1)
    with np.errstate(invalid="ignore"):
        offset = np.abs(probes[:, len(_SHARES) // 2] - probes.mean(axis=1)).max(axis=1)
        is_whole = np.isfinite(offset) & (offset <= _TORN * (high - low).max(axis=1))
    # The extent may lie between a frame's probes.
    unsure = np.flatnonzero(~meets & is_whole & meeting(np.hstack([low, high]), extent))
    shapely = import_geo("shapely")
    corners = shapely.multipoints(extent[[[0, 1], [2, 1], [2, 3], [0, 3]]])
    if len(unsure):
        hulls = shapely.convex_hull(shapely.linestrings(probes[unsure]))
        meets[unsure] = shapely.intersects(hulls, shapely.convex_hull(corners))
    return np.asarray(meets)
