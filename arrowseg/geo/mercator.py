"""Where pixels lie on Earth, in a frame cut from Web Mercator tiles.

Coordinates are continuous: (0, 0) is the frame's top left corner, and a pixel's centre is at +0.5.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

EQUATOR_RADIUS = 6_378_137.0
_POLAR_RADIUS = 6_356_752.314245
ECCENTRICITY = 0.0818191908426215


def longitude(x: ArrayLike, *, width: ArrayLike, west: ArrayLike, east: ArrayLike) -> NDArray[np.float64]:
    """Degrees east of column coordinate `x`. Arguments broadcast."""
    share = _floats(x) / _floats(width)
    degrees: NDArray[np.float64] = _floats(west) + share * (_floats(east) - _floats(west))
    return degrees


def latitude(y: ArrayLike, *, height: ArrayLike, north: ArrayLike, south: ArrayLike) -> NDArray[np.float64]:
    """Degrees north of row coordinate `y`. Rows are evenly spaced on the map, not in latitude."""
    top, bottom = _northing(north), _northing(south)
    share = _floats(y) / _floats(height)
    degrees: NDArray[np.float64] = np.degrees(np.arctan(np.sinh(top + share * (bottom - top))))
    return degrees


def web_mercator(lon: float, lat: float) -> tuple[float, float]:
    """A place in EPSG:3857's metres."""
    return EQUATOR_RADIUS * float(np.radians(lon)), EQUATOR_RADIUS * float(_northing(lat))


def degrees(x: ArrayLike, y: ArrayLike) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The longitudes and latitudes of EPSG:3857's metres."""
    return np.degrees(_floats(x) / EQUATOR_RADIUS), np.degrees(
        np.arctan(np.sinh(_floats(y) / EQUATOR_RADIUS))
    )


def _floats(values: ArrayLike) -> NDArray[np.float64]:
    return np.asarray(values, np.float64)


def _northing(degrees: ArrayLike) -> NDArray[np.float64]:
    northing: NDArray[np.float64] = np.arcsinh(np.tan(np.radians(_floats(degrees))))
    return northing


def zone_areas(latitudes: NDArray[np.float64]) -> NDArray[np.float64]:
    """The square metres of the WGS 84 ellipsoid from each latitude down to the next, for one radian."""
    sine = np.sin(np.radians(latitudes))
    from_equator = sine / (1 - (ECCENTRICITY * sine) ** 2) + np.arctanh(ECCENTRICITY * sine) / ECCENTRICITY
    return np.asarray(-np.diff(from_equator) * _POLAR_RADIUS**2 / 2)
