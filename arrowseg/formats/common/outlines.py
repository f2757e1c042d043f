"""Outlines that follow the edges of pixels, and so lose none."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def level_edges(crop: NDArray[np.bool_]) -> NDArray[np.int64]:
    """(N, 2, 2): the ends, as x and y, of each level stretch of outline, in reading order.

    A stretch ends where the mask changes sides, so that pixels which touch at a corner share a vertex.
    """
    sides = np.diff(np.pad(crop, 1).view(np.int8), axis=0)
    y, x = np.nonzero(sides[:, 1:] != sides[:, :-1])
    starts = np.flatnonzero(sides[y, x + 1])
    return np.stack([x, y], axis=1)[np.stack([starts, starts + 1], axis=1)]


def bridged_outline(crop: NDArray[np.bool_]) -> NDArray[Any]:
    """One polygon for a mask that is not empty, with its holes and islands joined on by bridges.

    A bridge goes out and back along the edges of pixels, so it encloses no pixel's centre.
    """
    rings = sorted(_rings(crop), key=lambda ring: ring[0, ::-1].tolist())
    points = np.concatenate(rings)
    # Each ring hangs from the nearest of the last vertices before it, which bounds the work on noise.
    starts = np.cumsum([0, *map(len, rings)]).tolist()
    hanging: dict[int, list[int]] = {}
    for number, start in enumerate(starts[1:-1], 1):
        first = max(start - 1024, 0)
        nearest = first + int(np.abs(points[first:start] - points[start]).sum(axis=1).argmin())
        hanging.setdefault(nearest, []).append(number)
    corners, path = points.tolist(), []
    pending: list[Any] = list(range(starts[1]))[::-1]
    while pending:
        step = pending.pop()
        if isinstance(step, list):
            path.append(step)
            continue
        path.append(corners[step])
        for number in hanging.get(step, ()):
            entry = corners[starts[number]]
            bend = [entry[0], corners[step][1]]
            pending += [
                corners[step],
                bend,
                entry,
                *range(starts[number + 1] - 1, starts[number] - 1, -1),
                bend,
            ]
    return np.array([point for at, point in enumerate(path) if point != path[at - 1]])


def _rings(crop: NDArray[np.bool_]) -> list[NDArray[np.int64]]:
    """Each closed outline, with the mask on its right hand, so holes run against their surroundings."""
    ends = level_edges(crop)
    above = np.pad(crop, ((1, 0), (0, 0)))[ends[:, 0, 1], ends[:, 0, 0]]
    ends[above] = ends[above, ::-1]
    vertices = ends.reshape(-1, 2)
    # An upright stretch joins one arrival to one departure, and no two overlap, so down the columns the
    # k-th arrival belongs with the k-th departure.
    order = np.lexsort((vertices[:, 1], vertices[:, 0]))
    arrivals, departures = order[order % 2 == 1], order[order % 2 == 0]
    following = np.empty(len(ends), np.int64)
    following[arrivals // 2] = departures // 2
    successors, seen, rings = following.tolist(), bytearray(len(ends)), []
    for edge in range(len(ends)):
        ring = []
        while not seen[edge]:
            seen[edge] = True
            ring.append(edge)
            edge = successors[edge]
        if ring:
            rings.append(ends[ring].reshape(-1, 2))
    return rings


def rasterise(polygon: NDArray[Any], height: int, width: int) -> NDArray[np.bool_]:
    """The pixels whose centres lie inside a polygon of level and upright sides, by the even-odd rule."""
    x, y = np.ceil(polygon - 0.5).astype(np.int64).clip(0, (width, height)).T
    flips = np.zeros((height + 1, width + 1), bool)
    np.logical_xor.at(flips, (np.r_[y, np.roll(y, -1)], np.r_[x, x]), True)
    return np.logical_xor.accumulate(np.logical_xor.accumulate(flips, axis=0), axis=1)[:height, :width]
