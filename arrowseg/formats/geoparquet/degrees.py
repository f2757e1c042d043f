"""From regions on a mosaic's grid to their geometry, as WKB in longitude and latitude."""

import struct
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from arrowseg.formats.geoparquet.parts import Points, Regions, Style, off_the_earth, starts_of
from arrowseg.geo import mercator
from arrowseg.geo.grids import overriding_grid
from arrowseg.geo.places import Place
from arrowseg.geo.tiling import Tiling
from arrowseg.geo.wrapping import import_shapely, in_degrees
from arrowseg.model.placed import on_grid
from arrowseg.model.records import Sample

_Floats = NDArray[np.float64]

# In pixels: how far an edge may stray from the grid's line, and over what distance its bend is measured.
_STRAY, _REACH = 0.01, 16
_MOST_STEP_BITS = 30
_PROBED_TILES = 1000
# Little-endian WKB of a multipolygon of one polygon, before the number of its rings.
_OPENING = struct.pack("<BIIBI", 1, 6, 1, 1, 3)
_WORLD = (180, 90, 180, 90)
# Degrees of longitude. A region that spans fewer is clear of a pole in the frame.
_CLEAR_OF_POLES = 5


class Projection:
    def __init__(self, tiling: Tiling) -> None:
        grid, width, height = tiling.frame
        place = Place.of(on_grid(Sample("", width, height), grid))
        if place is None:
            raise tiling.too_large("what their coordinate system can place on Earth")
        if grid.follows_from_bounds:
            (west, east), (north, south) = mercator.degrees(*grid.on_map([0, width], [0, height]))
            place = place._replace(west=west, south=south, east=east, north=north)
        self.place = place
        self._is_projected = overriding_grid(place.extra) is not None and not grid.is_geographic
        self._has_pole = self._is_projected and max(place.north, -place.south) >= 90
        style = _style(place, tiling.boxes)
        self.style = style._replace(step=1) if self._has_pole else style

    def shapes(self, regions: Regions) -> NDArray[Any]:
        shapely, points = import_shapely(), np.concatenate([*regions.points()])
        rings = regions.table["rings"]
        ends = [np.append(0, np.cumsum(own)) for own in (regions.ring_sizes, rings, np.ones_like(rings))]
        build = shapely.from_ragged_array
        shapes = build(shapely.GeometryType.MULTIPOLYGON, self._degrees(points), ends)
        if (is_odd := self.meet_seams(shapely.bounds(shapes))).any():
            pixels = build(shapely.GeometryType.MULTIPOLYGON, points.astype(np.float64), ends)
            shapes[is_odd] = in_degrees(pixels[is_odd], self.place)
        return np.asarray(shapes)

    def meet_seams(self, bounds: _Floats) -> NDArray[np.bool_]:
        """Whether regions with these bounds must be cut at 180 degrees, or closed along a pole."""
        span = bounds[..., 2] - bounds[..., 0]
        jumps = self._is_projected & (span > (_CLEAR_OF_POLES if self._has_pole else 180))
        return np.asarray(jumps | (np.abs(bounds) > _WORLD).any(axis=-1))

    def stream(self, region: Regions, bounds: _Floats) -> Iterator[bytes]:
        """The WKB of one region that meets no seam. Its `bounds` are widened to hold it on the way."""
        sizes, done = region.ring_sizes, 0
        starts = starts_of(sizes)
        yield _OPENING + struct.pack("<I", len(sizes))
        for points in map(self._degrees, region.points()):
            bounds[:2] = np.minimum(bounds[:2], [axis.min() for axis in points.T])
            bounds[2:] = np.maximum(bounds[2:], [axis.max() for axis in points.T])
            rings = slice(*starts.searchsorted([done, done + len(points)]))
            words = points.view(np.uint32)
            yield np.insert(words.ravel(), (starts[rings] - done) * words.shape[1], sizes[rings]).tobytes()
            done += len(points)

    def _degrees(self, points: Points) -> _Floats:
        degrees = self.place.degrees(points.astype(np.float64))
        if not np.isfinite(degrees).all():
            raise off_the_earth(points[~np.isfinite(degrees).all(axis=1)], self.place)
        return degrees


def wkb_size(regions: Regions) -> int:
    rings = regions.ring_sizes
    return (len(_OPENING) + 4) * len(regions.table) + 4 * len(rings) + 16 * int(rings.sum(dtype=np.int64))


def _style(place: Place, boxes: NDArray[np.int64]) -> Style:
    """By how the grid's lines run and bend in degrees, at the outermost tiles and at some others."""
    outermost = boxes[[*boxes.argmin(axis=0), *boxes.argmax(axis=0)]]
    some = np.vstack([outermost, boxes[:: len(boxes) // _PROBED_TILES + 1]])
    middles = (some[:, :2] + some[:, 2:]) / 2
    probes = np.vstack([middles, some[:, :2], some[:, 2:]]).astype(np.float64)
    with np.errstate(all="ignore"):
        here = place.degrees(probes)
        across, down = (place.degrees(probes + axis / _REACH) - here for axis in np.eye(2))
        pixel, reaches = _cross(across, down), _REACH * np.eye(2)
        sags = [(place.degrees(probes + own) + place.degrees(probes - own)) / 2 - here for own in reaches]
        # In pixels, across the line. A sag along it only spaces the points unevenly.
        bends = [_cross(sag, way) / pixel / _REACH for sag, way in zip(sags, (across, down), strict=True)]
        # An edge strays by the square of its length.
        longest = 2 * _REACH * np.sqrt(_STRAY / np.abs(bends).max())
        bits = np.clip(np.nan_to_num(np.log2(longest)), 0, _MOST_STEP_BITS)
    return Style(step=1 << int(bits), hand=1 if np.sign(pixel[np.isfinite(pixel)]).sum() > 0 else -1)


def _cross(first: _Floats, second: _Floats) -> _Floats:
    return first[:, 0] * second[:, 1] - first[:, 1] * second[:, 0]
