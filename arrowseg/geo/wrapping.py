"""Shapes in degrees where the map has a seam: at 180 degrees, and at the poles. It needs shapely."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from arrowseg.diagnostics.errors import DataError, import_extra
from arrowseg.geo.grids import overriding_grid
from arrowseg.geo.places import Place

# Degrees of longitude. An edge that spans more is halved, at most so many times.
_STRAIGHT, _HALVINGS = 0.5, 24
# What a rounded pixel size adds to the edge of the world, in degrees.
_ROUNDING = 1e-7
_POLYGON = 3
_STRAIGHT_DEGREES = 0.01
# A shape that spans fewer degrees of longitude crosses no seam, and is not near a pole.
_FAR_FROM_SEAMS = 5
_MOST_BOX_POINTS = 4096


def import_shapely() -> Any:
    return import_extra("shapely", extra="geo", purpose="An outline on the map")


def in_degrees(shapes: NDArray[Any], place: Place, has_mask: ArrayLike = True) -> NDArray[Any]:
    """Multipolygons of pixels as GIS wants them: in degrees, cut at 180, and counterclockwise."""
    placed = within_the_world(_projected(shapes.copy(), place, has_mask))
    return np.asarray(import_shapely().orient_polygons(placed))


def _projected(shapes: NDArray[Any], place: Place, has_mask: ArrayLike) -> NDArray[Any]:
    shapely = import_shapely()
    if (grid := overriding_grid(place.extra)) is None:
        return np.asarray(shapely.transform(shapes, place.degrees))
    # Straight edges bend on the way to degrees. A box may be far larger than its frame.
    step = max(_STRAIGHT_DEGREES * place.height / (place.north - place.south), 1)
    longest = np.where(has_mask, step, np.maximum(step, shapely.length(shapes) / _MOST_BOX_POINTS))
    has_area = shapely.area(shapes) > 0
    shapes[has_area] = [
        shapely.multipolygons(shapely.get_parts(bent))
        for bent in shapely.segmentize(shapes[has_area], longest[has_area])
    ]
    placed = shapely.transform(shapes, place.degrees)
    if not np.isfinite(shapely.get_coordinates(placed[has_area])).all():
        raise DataError(
            "has a shape that reaches off the Earth, at the edge of its projection. "
            "Leave it out, or warp its labels with `gdalwarp -r near -t_srs EPSG:4326`."
        )
    if not grid.is_geographic:
        west, _, east, _ = shapely.bounds(placed).T
        for row in np.flatnonzero(has_area & (east - west > _FAR_FROM_SEAMS)):
            placed[row] = across_seams(shapes[row], place)
    placed[~has_area] = shapely.MultiPolygon()
    return np.asarray(placed)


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
