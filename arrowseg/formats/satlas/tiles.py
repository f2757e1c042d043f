"""Where an example lies, from the Web Mercator tile numbers in its folder's name."""

import math
import re

from msgspec.structs import replace

from arrowseg.model.records import Sample

ZOOM = 13
_FINE_ZOOM = 17
_TILE_PIXELS = 512
_PARENT = re.compile(r"([0-9]{1,9})_([0-9]{1,9})(?:_|\Z)")
_OWN_TILE = re.compile(r"[0-9]+_[0-9]+(?:_.+)?_([0-9]{1,9})_([0-9]{1,9})", re.DOTALL)
_WINDOW = re.compile(r"[0-9]+_[0-9]+_[0-9a-fA-F]{32}")
_WHOLE_TILE_TASKS = ("smoke", "snow")

Tile = tuple[int, int]


def parent_tile(name: str) -> Tile | None:
    """A folder's first two numbers, by which a split lists it."""
    match = _PARENT.match(name)
    return (int(match[1]), int(match[2])) if match else None


def locate(sample: Sample, *, task: str, centred: bool) -> Sample:
    """The sample with the georeference that its name gives. A `gt.txt` example is `centred` on a feature."""
    name = sample.video_id
    parent = parent_tile(name)
    if parent is None or max(parent) >= 2**ZOOM:
        return sample
    if centred:
        return place(sample, parent, ZOOM) if task in _WHOLE_TILE_TASKS else sample
    if name.count("_") == 1:
        return place(sample, parent, ZOOM)
    if _WINDOW.fullmatch(name) and sample.width == sample.height == 2 * _TILE_PIXELS:
        return place(sample, parent, ZOOM, tiles=2)
    if match := _OWN_TILE.fullmatch(name):
        own = int(match[1]), int(match[2])
        for zoom in (ZOOM, _FINE_ZOOM):
            if tuple(number >> (zoom - ZOOM) for number in own) == parent:
                return place(sample, own, zoom)
    return sample


def place(sample: Sample, tile: Tile, zoom: int, *, tiles: int = 1) -> Sample:
    x, y = tile
    west, north = _corner(x, y, zoom)
    east, south = _corner(x + tiles, y + tiles, zoom)
    return replace(sample, tile_x=x, tile_y=y, zoom=zoom, west=west, south=south, east=east, north=north)


def _corner(x: int, y: int, zoom: int) -> tuple[float, float]:
    side = 1 << zoom
    return 360 * x / side - 180, math.degrees(math.atan(math.sinh(math.pi * (1 - 2 * y / side))))
