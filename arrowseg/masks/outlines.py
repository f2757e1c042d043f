"""Masks as polygons, straight from their runs. Each `..._ends` counts the items one level down."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from arrowseg.masks import _kernel
from arrowseg.masks.runs import Runs


class Outlines(NamedTuple):
    """Closed rings along the edges of pixels. A polygon is an exterior and its holes, and is valid in GIS."""

    points: NDArray[np.float64]
    ring_ends: NDArray[np.int64]
    polygon_ends: NDArray[np.int64]
    mask_ends: NDArray[np.int64]


class Loops(NamedTuple):
    """Paths without holes, just inside the edges of pixels. Bridges of no width join holes and regions."""

    points: NDArray[np.float64]
    loop_ends: NDArray[np.int64]
    mask_ends: NDArray[np.int64]
    # For each mask, how many pixels outside it its bridges pass through.
    strays: NDArray[np.int64]


def outlines(runs: Runs) -> Outlines:
    points, *ends = _kernel.outlines(runs.batch)
    return Outlines(np.frombuffer(points).reshape(-1, 2), *(np.frombuffer(some, np.int64) for some in ends))


def loops(runs: Runs, by_region: Iterable[bool]) -> Loops:
    """One loop for each mask that has pixels, or where `by_region` is true, one for each of its regions."""
    points, *counts = _kernel.loops(runs.batch, by_region)
    return Loops(np.frombuffer(points).reshape(-1, 2), *(np.frombuffer(some, np.int64) for some in counts))


def share_texts(points: NDArray[np.float64], ends: ArrayLike, width: int, height: int) -> list[bytes]:
    """Each path as " x y x y ...", in shares of the frame, to within a hundredth of a pixel."""
    digits = max(6, len(str(max(width, height))) + 2)
    return _kernel.share_texts(points.tobytes(), np.asarray(ends, np.int64).tobytes(), width, height, digits)
