"""Shapes in degrees where the map has a seam: at 180 degrees, and at the poles. It needs shapely."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from arrowseg.diagnostics.errors import import_extra
from arrowseg.geo.places import Place

# Degrees of longitude. An edge that spans more is halved, at most so many times.
_STRAIGHT, _HALVINGS = 0.5, 24
# What a rounded pixel size adds to the edge of the world, in degrees.
_ROUNDING = 1e-7
_POLYGON = 3


def import_shapely() -> Any:
    return import_extra("shapely", extra="geo", purpose="GeoParquet export")


def across_seams(shape: Any, place: Place) -> Any:
    """A multipolygon of pixels in degrees, for one that may cross its projection's seam or hold a pole."""
    shapely, pieces = import_shapely(), []
    for polygon in shape.geoms:
        outer, *holes = (
            _enclosed(shapely.get_coordinates(ring), place) for ring in shapely.get_rings(polygon)
        )
        pieces.append(shapely.difference(outer, shapely.union_all(holes)) if holes else outer)
    return _polygons(shapely.union_all(pieces))


def within_the_world(shapes: NDArray[Any]) -> NDArray[Any]:
    """Each multipolygon from -180 to 180 degrees, cut there if it must be, and ending at the poles."""
    shapes = shapes.copy()
    for row in np.flatnonzero((np.abs(import_shapely().bounds(shapes)) > (180, 90, 180, 90)).any(axis=1)):
        shapes[row] = _folded(shapes[row])
    return shapes


def _folded(shape: Any) -> Any:
    shapely = import_shapely()

    def on_seams(points: NDArray[np.float64]) -> NDArray[np.float64]:
        seam = (np.floor(points[:, 0] / 360) + 0.5) * 360
        points[:, 0] = np.where(np.abs(points[:, 0] - seam) < _ROUNDING, seam, points[:, 0])
        return points

    shape = _polygons(shapely.make_valid(shapely.transform(shape, on_seams), method="structure"))
    if shape.is_empty:
        return shape
    west, _, east, _ = shape.bounds
    pieces = []
    for turns in range(int((west + 180) // 360), int((east + 180) // 360) + 1):
        moved = shapely.transform(shape, lambda points, turns=turns: points - (360 * turns, 0))
        pieces.append(_polygons(shapely.intersection(moved, shapely.box(-180, -90, 180, 90))))
    return _polygons(shapely.union_all(pieces))


def _enclosed(ring: NDArray[np.float64], place: Place) -> Any:
    """What a closed ring of pixel coordinates holds."""
    degrees = place.degrees(ring)
    for _ in range(_HALVINGS):
        is_pole = np.abs(degrees[:, 1]) > 90 - _ROUNDING
        steps = np.abs(np.diff(np.unwrap(degrees[:, 0], period=360)))
        long = np.flatnonzero((steps > _STRAIGHT) & ~is_pole[:-1] & ~is_pole[1:])
        if not len(long):
            break
        middles = (ring[long] + ring[long + 1]) / 2
        ring = np.insert(ring, long + 1, middles, axis=0)
        degrees = np.insert(degrees, long + 1, place.degrees(middles), axis=0)

    # A pole has no longitude. On the map it is a stretch of the edge, between those of its two neighbours.
    points = degrees[:-1]
    is_pole = np.abs(points[:, 1]) > 90 - _ROUNDING
    poles = np.flatnonzero(is_pole)
    leaving = np.column_stack([np.roll(points[:, 0], -1)[poles], points[poles, 1]])
    points[poles, 0] = np.roll(points[:, 0], 1)[poles]
    points = np.insert(points, poles + 1, leaving, axis=0)

    lon, lat = np.vstack([points, points[:1]]).T
    lon = np.unwrap(lon, period=360)
    if abs(lon[-1] - lon[0]) > 180:
        # It goes round a pole. Opened where it comes nearest, no edge lies between that point and the pole.
        pole = np.copysign(90, place.north + place.south)
        start = np.argmax(lat[:-1] * pole)
        lon, lat = np.append(lon[start:-1], lon[: start + 1] + lon[-1] - lon[0]), np.roll(lat[:-1], -start)
        lon, lat = np.append(lon, [lon[-1], lon[0]]), np.append(lat, [lat[0], pole, pole])
        # So that its two ends meet exactly, once they are folded onto each other.
        lon = np.round(lon * 2**32) / 2**32
        lon[-3:-1] = lon[0] + np.copysign(360, lon[-2] - lon[0])
    return _folded(import_shapely().polygons(np.column_stack([lon, lat])))


def _polygons(shape: Any) -> Any:
    """Without the lines and points that cutting leaves."""
    shapely = import_shapely()
    parts = shapely.get_parts(shapely.get_parts(shape))
    return shapely.MultiPolygon(list(parts[shapely.get_type_id(parts) == _POLYGON]))
