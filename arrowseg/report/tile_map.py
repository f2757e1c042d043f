"""Where the tiles lie, as outlines to draw over lines of longitude and latitude."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from arrowseg.report.charts import Tick, round_step

WIDTH, HEIGHT = 1000, 440
_MARGIN = 1.15
# No tile is drawn smaller than a dot. With too many to draw, one dot stands for all that lie under it.
_DOT, _MOST_OUTLINES = 8, 3000


@dataclass(frozen=True)
class TileMap:
    tiles: int
    # An SVG path for each named split, and one for the rest.
    paths: Sequence[str]
    across: Sequence[Tick]
    up: Sequence[Tick]
    size: tuple[int, int] = WIDTH, HEIGHT


def tile_map(tiles: pa.Table, splits: Sequence[str]) -> TileMap | None:
    if not len(tiles):
        return None
    west, south, east, north = (tiles[side].to_numpy() for side in ("west", "south", "east", "north"))
    west, east = _unwrapped(west, east)
    middle_x, middle_y = (west.min() + east.max()) / 2, (south.min() + north.max()) / 2
    # Degrees of longitude are shorter away from the equator.
    squeeze = max(math.cos(math.radians(middle_y)), 0.1)
    wide, tall = (east.max() - west.min()) * squeeze / WIDTH, (north.max() - south.min()) / HEIGHT
    up = _MARGIN * max(wide, tall, 1e-9)
    across = up / squeeze
    x, y = (
        WIDTH / 2 + ((west + east) / 2 - middle_x) / across,
        HEIGHT / 2 - ((south + north) / 2 - middle_y) / up,
    )
    boxes = np.column_stack(
        [x, y, np.maximum((east - west) / across, _DOT), np.maximum((north - south) / up, _DOT)]
    )
    colors = _colors(tiles["splits"].combine_chunks(), splits)
    if len(boxes) > _MOST_OUTLINES:
        boxes = np.round(boxes / _DOT) * _DOT
        _, firsts = np.unique(boxes[:, 0] * HEIGHT + boxes[:, 1], return_index=True)
        boxes, colors = boxes[firsts], colors[firsts]
    paths = ["".join(_outline(*box) for box in boxes[colors == n].tolist()) for n in range(len(splits) + 1)]
    return TileMap(
        len(tiles),
        paths,
        _ticks(middle_x, across * WIDTH, "EW", 180),
        _ticks(middle_y, up * HEIGHT, "NS", 90),
    )


def _unwrapped(west: NDArray[np.float64], east: NDArray[np.float64]) -> tuple[NDArray[np.float64], ...]:
    """Cut the globe at its widest gap, so that tiles on both sides of the date line lie together."""
    starts = np.sort(west % 360)
    first = starts[np.diff(starts, prepend=starts[-1] - 360).argmax()]
    moved = west % 360 + np.where(west % 360 < first, 360, 0)
    return moved, moved + np.where(east < west, 360, 0) + east - west


def _colors(memberships: pa.ListArray, splits: Sequence[str]) -> NDArray[np.int64]:
    """A tile in several splits takes the colour of the smallest."""
    colors = np.full(len(memberships), len(splits))
    owners = pc.list_parent_indices(memberships).to_numpy()
    for number, split in enumerate(splits):
        colors[owners[np.asarray(pc.equal(memberships.flatten(), split))]] = number
    return colors


def _outline(x: float, y: float, width: float, height: float) -> str:
    return f"M{x - width / 2:.4g} {y - height / 2:.4g}h{width:.3g}v{height:.3g}h-{width:.3g}z"


def _ticks(middle: float, span: float, signs: str, most: int) -> list[Tick]:
    start, step = middle - span / 2, round_step(span, 6)
    decimals, ticks = max(-math.floor(math.log10(step)), 0), []
    # Longitudes are counted from the meridian that is nearest the map.
    start -= 360 * round(middle / 360)
    for degrees in np.arange(math.ceil(start / step), (start + span) / step) * step:
        if abs(shown := (degrees + 180) % 360 - 180) <= most:
            sign = signs[int(shown < 0)] if round(shown, decimals) % 180 else ""
            ticks.append(Tick(100 * (degrees - start) / span, f"{abs(shown):.{decimals}f}°{sign}"))
    return ticks
