"""Polygons and lines as pixels. A vertex names a pixel, and a fraction is rounded down.

Only the part of an edge inside the frame is walked, in exact integers, so a vertex far outside costs
no more than one on the border, and does not bend the edge as clipping it would.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from arrowseg.masks.runs import Runs

Points = Sequence[Sequence[float]]
Crop = NDArray[np.bool_]

# Below this, the products that place a pixel on an edge fit in 64 bits.
_SMALL = 2**29
_STEPS_AT_ONCE = 2**18


def draw_line(points: Points, height: int, width: int) -> Runs:
    vertices = _vertices(points)
    x0, y0, crop = _window(vertices, height, width)
    if crop.size:
        path = vertices - (x0, y0)
        _trace(crop, path, np.concatenate([path[1:], path[-1:]]))
    return Runs.from_crop(crop, y0, x0, height, width)


def draw_polygon(rings: Sequence[Points], height: int, width: int) -> Runs:
    """The first ring minus the others. Each ring covers its inside and its outline."""
    x0, y0, crop = _ring(_vertices(rings[0]), height, width)
    for ring in rings[1:]:
        x, y, hole = _ring(_vertices(ring) - (x0, y0), *crop.shape)
        crop[y : y + hole.shape[0], x : x + hole.shape[1]] &= ~hole
    return Runs.from_crop(crop, y0, x0, height, width)


def _vertices(points: Points) -> NDArray[Any]:
    numbers = [math.floor(number) for point in points for number in point]
    small = max(map(abs, numbers), default=0) < _SMALL
    return np.array(numbers, np.int64 if small else object).reshape(-1, 2)


def _window(vertices: NDArray[Any], height: int, width: int) -> tuple[int, int, Crop]:
    """The corner of the vertices' box inside the frame, and a blank crop of that box."""
    if len(vertices):
        x0, y0 = np.maximum(vertices.min(axis=0), 0).tolist()
        x1, y1 = np.minimum(vertices.max(axis=0) + 1, (width, height)).tolist()
        if x0 < x1 and y0 < y1:
            return x0, y0, np.zeros((y1 - y0, x1 - x0), bool)
    return 0, 0, np.zeros((0, 0), bool)


def _ring(vertices: NDArray[Any], height: int, width: int) -> tuple[int, int, Crop]:
    x0, y0, crop = _window(vertices, height, width)
    if crop.size:
        starts = vertices - (x0, y0)
        ends = np.concatenate([starts[1:], starts[:1]])
        _fill(crop, starts, ends)
        _trace(crop, starts, ends)
    return x0, y0, crop


def _fill(crop: Crop, starts: NDArray[Any], ends: NDArray[Any]) -> None:
    """The even-odd rule: each edge flips the pixels to its right, on every row but its lowest."""
    height, width = crop.shape
    for rows, numerators, spans in _walk(starts[:, ::-1], ends[:, ::-1], height, last=False):
        columns = np.maximum(-(-numerators // spans), 0)
        inside = columns < width
        np.logical_xor.at(crop, (rows[inside], columns[inside].astype(np.int64)), True)
    np.logical_xor.accumulate(crop, axis=1, out=crop)


def _trace(crop: Crop, starts: NDArray[Any], ends: NDArray[Any]) -> None:
    """The nearest pixel to each edge, at every step along its longer axis."""
    lengths = abs(ends - starts)
    steep = lengths[:, 1] > lengths[:, 0]
    for canvas, a, b in (
        (crop.T, starts[~steep], ends[~steep]),
        (crop, starts[steep, ::-1], ends[steep, ::-1]),
    ):
        for along, numerators, spans in _walk(a, b, canvas.shape[0], last=True):
            across = (2 * numerators + spans) // (2 * spans)
            inside = (across >= 0) & (across < canvas.shape[1])
            canvas[along[inside], across[inside].astype(np.int64)] = True


def _walk(
    starts: NDArray[Any], ends: NDArray[Any], size: int, *, last: bool
) -> Iterator[tuple[NDArray[np.int64], NDArray[Any], NDArray[Any]]]:
    """Each step in `range(size)` of the edges' first axis, with the second axis there as a fraction."""
    backward = starts[:, :1] > ends[:, :1]
    lows, highs = np.where(backward, ends, starts), np.where(backward, starts, ends)
    at_once = max(_STEPS_AT_ONCE // size, 1)
    for first in range(0, len(lows), at_once):
        (u0, v0), (u1, v1) = lows[first : first + at_once].T, highs[first : first + at_once].T
        begins, stops = (np.minimum(np.maximum(u, 0), size).astype(np.int64) for u in (u0, u1 + last))
        counts = stops - begins
        edge = np.repeat(np.arange(len(counts)), counts)
        steps = np.arange(len(edge)) + (stops - np.cumsum(counts))[edge]
        spans = np.maximum(u1 - u0, 1)[edge]
        yield steps, v0[edge] * spans + (steps - u0[edge]) * (v1 - v0)[edge], spans
