"""Where pixels lie on Earth, in a frame that has a coordinate system of its own, as a GeoTIFF does."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache, lru_cache
from typing import Any, NamedTuple

import msgspec
import numpy as np
from msgspec import Struct
from numpy.polynomial import chebyshev
from numpy.typing import ArrayLike, NDArray

from arrowseg.diagnostics.errors import DataError, import_extra
from arrowseg.geo.mercator import ECCENTRICITY, EQUATOR_RADIUS

# The key of a sample's `extra` that holds its grid.
GRID_KEY = "geotiff"
WEB_MERCATOR = "EPSG:3857"

_WGS_84 = "EPSG:4326"
# So that a longitude on the seam itself stays on its own side.
_JUST_OVER_A_TURN = 360 + 1e-6
_PROBES = 9

# A pixel's area changes so smoothly that a polynomial through this many points a side fits half the globe.
_NODES = 10
_RUNS_AT_ONCE = 1 << 16

_Floats = NDArray[np.float64]


class Bounds(NamedTuple):
    west: float
    south: float
    east: float
    north: float


_WORLD = Bounds(-180, -90, 180, 90)


class Grid(Struct, frozen=True):
    """The pixel coordinates (x, y) lie at (a x + b y + c, d x + e y + f) in `crs`."""

    crs: str | None
    transform: tuple[float, float, float, float, float, float]

    @property
    def follows_from_bounds(self) -> bool:
        """Whether the frame lies as every frame with no grid does: in Web Mercator, with north up."""
        a, b, _, d, e, _ = self.transform
        return self.crs == WEB_MERCATOR and b == d == 0 and a > 0 > e

    def on_map(self, x: ArrayLike, y: ArrayLike) -> tuple[_Floats, _Floats]:
        a, b, c, d, e, f = self.transform
        x, y = np.asarray(x, np.float64), np.asarray(y, np.float64)
        return a * x + b * y + c, d * x + e * y + f

    @property
    def is_geographic(self) -> bool:
        """Whether its own coordinates are a longitude and a latitude."""
        return _is_geographic(self.crs)

    def pixels_of(self, other: "Grid", points: _Floats) -> _Floats:
        """Rows of x and y on another grid, as they are on this one. With no system named, it is the same."""
        x, y = other.on_map(*points.T)
        if self.crs and other.crs and self.crs != other.crs:
            with suppress(DataError):  # Systems that are not tied to the Earth differ only in name.
                x, y = in_proj_thread(_transformer(other.crs, self.crs).transform, x, y)
        a, b, c, d, e, f = self.transform
        with np.errstate(all="ignore"):
            scaled = np.column_stack([e * (x - c) - b * (y - f), a * (y - f) - d * (x - c)])
            return np.asarray(scaled / (a * e - b * d))

    def degrees(self, x: ArrayLike, y: ArrayLike, *, middle: ArrayLike = 0) -> tuple[_Floats, _Floats]:
        """Longitudes and latitudes. Longitudes pass 180 where the grid's own do, or to stay near `middle`."""
        across, up = self.on_map(x, y)
        lon, lat = map(np.asarray, in_proj_thread(_transformer(self.crs, _WGS_84).transform, across, up))
        turns = (
            (across if self.is_geographic else middle) - np.nan_to_num(lon, posinf=0)
        ) / _JUST_OVER_A_TURN
        return lon + 360 * np.round(turns), lat

    def bounds(self, width: int, height: int) -> Bounds | None:
        """None if the coordinate system is not tied to the Earth, or the frame lies off it."""
        xs, ys = self.on_map([0, width, 0, width], [0, 0, height, height])
        try:
            to_degrees = _transformer(self.crs, _WGS_84)
            if not self.is_geographic and not (on_earth := self._is_on_earth(width, height)).all():
                return _WORLD if on_earth.any() else None
            west, south, east, north = in_proj_thread(
                to_degrees.transform_bounds, xs.min(), ys.min(), xs.max(), ys.max()
            )
        except (DataError, pyproj().exceptions.ProjError):
            return None
        east += 360 if east <= west else 0
        if east > 360:
            west, east = (west - 360, east - 360) if west >= 1 else (west, min(east, 360))
        found = Bounds(west, max(south, -90.0), east, min(north, 90.0))
        return found if -360 <= found.west < found.east <= 360 and found.south < found.north else None

    def _is_on_earth(self, width: int, height: int) -> NDArray[np.bool_]:
        """For some pixels all over the frame. The corners of a map of the world may show no place."""
        x, y = np.meshgrid(np.linspace(0.5, width - 0.5, _PROBES), np.linspace(0.5, height - 0.5, _PROBES))
        transform = _transformer(self.crs, _WGS_84).transform
        return np.asarray(np.isfinite(in_proj_thread(transform, *self.on_map(x, y))).all(axis=0))

    def area(self, rectangles: NDArray[Any], box: NDArray[Any]) -> float:
        """The square metres on the WGS 84 ellipsoid of rows of x0, y0, x1 and y1, which `box` just holds."""
        integral = self._integral(box)

        def between(start: NDArray[Any], stop: NDArray[Any], axis: int) -> _Floats:
            return _terms(stop, box, axis) - _terms(start, box, axis)

        total = 0.0
        for start in range(0, len(rectangles), _RUNS_AT_ONCE):
            x0, y0, x1, y1 = rectangles[start : start + _RUNS_AT_ONCE].T
            total += float((between(x0, x1, 0) @ integral * between(y0, y1, 1)).sum())
        return total

    def corner_areas(self, x: NDArray[Any], y: NDArray[Any], box: NDArray[Any]) -> _Floats:
        """The square metres of the rectangles of so many whole pixels from a box's top left corner."""
        across, down = (_terms(np.arange(box[axis], box[axis + 2] + 1), box, axis) for axis in (0, 1))
        across, down = (across - across[0]) @ self._integral(box), down - down[0]
        return np.asarray(np.einsum("ij,ij->i", across.take(x, axis=0), down.take(y, axis=0)))

    def _integral(self, box: NDArray[Any]) -> _Floats:
        """Of the areas of a box's pixels: a coefficient for each product of `_terms` across and down."""
        centre, reach = (box[:2] + box[2:]) / 2, (box[2:] - box[:2]) / 2
        nodes = chebyshev.chebpts1(_NODES)
        xs, ys = np.meshgrid(centre[0] + reach[0] * nodes, centre[1] + reach[1] * nodes, indexing="ij")
        along_x = chebyshev.chebfit(nodes, self._pixel_areas(xs, ys), _NODES - 1)
        fitted = chebyshev.chebfit(nodes, along_x.T, _NODES - 1).T
        return np.asarray(chebyshev.chebint(chebyshev.chebint(fitted, scl=reach[0]), scl=reach[1], axis=1))

    def _pixel_areas(self, x: _Floats, y: _Floats) -> _Floats:
        """For pixels with these centres. Measured in space, so that no pole or date line is special."""
        step = 1 / 64
        across = self._in_space(x + step, y) - self._in_space(x - step, y)
        down = self._in_space(x, y + step) - self._in_space(x, y - step)
        return np.asarray(np.linalg.norm(np.cross(across, down), axis=-1) / (2 * step) ** 2)

    def _in_space(self, x: _Floats, y: _Floats) -> _Floats:
        lon, lat = np.radians(self.degrees(x, y))
        if not np.isfinite(lon + lat).all():
            raise DataError("a mask's box reaches off the Earth, so it has no area. Measure its components.")
        radius = EQUATOR_RADIUS / np.sqrt(1 - ECCENTRICITY**2 * np.sin(lat) ** 2)
        unit = [np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), (1 - ECCENTRICITY**2) * np.sin(lat)]
        return np.stack([radius * axis for axis in unit], axis=-1)


def _terms(at: NDArray[Any], box: NDArray[Any], axis: int) -> _Floats:
    start, stop = box[axis::2]
    return np.asarray(chebyshev.chebvander((at - (start + stop) / 2) / ((stop - start) / 2), _NODES))


def grid_of(extra: str | None) -> Grid | None:
    """The grid in a sample's `extra`, if it has one."""
    if not extra or f'"{GRID_KEY}"' not in extra:
        return None
    try:
        return msgspec.convert(msgspec.json.decode(extra).get(GRID_KEY), Grid | None)
    except msgspec.ValidationError:
        return None


def overriding_grid(extra: str | None) -> Grid | None:
    """A sample's grid, if its bounds alone would put its pixels in the wrong places."""
    grid = grid_of(extra)
    return grid if grid and grid.crs and not grid.follows_from_bounds else None


def pyproj() -> Any:
    return import_extra("pyproj", extra="geo", purpose="Work with coordinate systems and distances")


@lru_cache(maxsize=256)
def _transformer(crs: str | None, target: str) -> Any:
    try:
        return in_proj_thread(pyproj().Transformer.from_crs, crs, target, always_xy=True)
    except pyproj().exceptions.ProjError as error:
        raise DataError(f"the coordinate system {crs!r} gives no place on Earth: {error}") from error


@lru_cache(maxsize=256)
def _is_geographic(crs: str | None) -> bool:
    return bool(in_proj_thread(lambda: pyproj().CRS(crs).is_geographic))


def in_proj_thread(function: Callable[..., Any], *arguments: object, **keywords: object) -> Any:
    """pyproj keeps state for each thread, and crashes in DuckDB's, whose Python state lasts for one call."""
    return _proj_thread(os.getpid()).submit(_offline, function, *arguments, **keywords).result()


def _offline(function: Callable[..., Any], *arguments: object, **keywords: object) -> Any:
    """PROJ may be set to download the grids of datums, as conda's is. The user's own calls stay free to."""
    network = pyproj().network
    if not network.is_network_enabled():
        return function(*arguments, **keywords)
    network.set_network_enabled(False)
    try:
        return function(*arguments, **keywords)
    finally:
        network.set_network_enabled(True)


@cache
def _proj_thread(process: int) -> ThreadPoolExecutor:
    """One for each process, since a fork does not inherit it."""
    return ThreadPoolExecutor(1, "arrowseg-proj")
