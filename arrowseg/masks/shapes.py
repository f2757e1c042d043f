"""Polygons and lines as masks, a frame's worth at a time. `docs/polygons.md` states each rule."""

from collections.abc import Sequence
from enum import IntEnum
from fractions import Fraction
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from arrowseg.diagnostics import limits
from arrowseg.diagnostics.errors import DataError
from arrowseg.masks import _kernel
from arrowseg.masks.codecs import layout
from arrowseg.masks.runs import Runs

MAX_COORDINATE = 10**9

_WILD = "wild coordinate"


class Rule(IntEnum):
    # A shape is a list of polygons, each x, y, x, y, ... It covers their union, as pycocotools draws them.
    COCO_POLYGONS = 0
    # A shape is a list of rings of (x, y). It covers the first less the others, as scikit-image draws them.
    RINGS = 1
    # A shape is a list of (x, y). It covers the lines between them, as scikit-image draws them.
    LINE = 2


class PathKind(IntEnum):
    # A line, or a point.
    TRACE = 0
    # Rings. Their direction matters only where an edge runs along the centres of a row.
    CLOCKWISE = 1
    ANTICLOCKWISE = 2


# A path has the points from `start` up to `end`. The rings of one part fill by the even-odd rule.
FEATURE_PATH = np.dtype([(name, np.int64) for name in ("feature", "part", "kind", "start", "end")])


class ShapeError(DataError):
    """The shape at `position` cannot be drawn."""

    def __init__(self, message: str, position: int = 0) -> None:
        super().__init__(message)
        self.position = position


def draw(shapes: Sequence[object], rule: Rule, height: int, width: int) -> Runs:
    limits.check_frame(height, width)
    drawn = _kernel.draw(tuple(shapes), rule, height, width, limits.max_runs())
    if rule is not Rule.COCO_POLYGONS and isinstance(drawn, tuple) and drawn[1] == _WILD:
        near = tuple(_pulled_in(shape, rule) for shape in shapes)
        drawn = _kernel.draw(near, rule, height, width, limits.max_runs())
    return _runs(drawn)


def draw_features(points: bytes, paths: bytes, height: int, width: int) -> Runs:
    """A mask for each feature, with the pixels that GDAL burns for it.

    `points` has the doubles x and y, in pixels. `paths` is an array of FEATURE_PATH, by feature and part.
    """
    limits.check_frame(height, width)
    return _runs(_kernel.draw_features(points, paths, height, width, limits.max_runs()))


def with_windings(points: NDArray[np.float64], paths: NDArray[Any]) -> NDArray[Any]:
    """The paths, with the kind of each ring as it runs on a map whose y points up."""
    is_clockwise = np.frombuffer(_kernel.clockwise(points.tobytes(), paths.tobytes()), np.bool_)
    wound, is_ring = paths.copy(), paths["kind"] != PathKind.TRACE
    wound["kind"][is_ring] = np.where(is_clockwise[is_ring], PathKind.CLOCKWISE, PathKind.ANTICLOCKWISE)
    return wound


def _runs(drawn: "_kernel.Batch | tuple[int, str]") -> Runs:
    if not isinstance(drawn, tuple):
        return Runs(drawn)
    position, fault = drawn
    if fault == "wrong form":
        raise ShapeError("its vertices are not pairs of numbers. Correct them.", position)
    if fault == _WILD:
        raise ShapeError(
            f"a coordinate is out of range: not a number, or past the limit of {MAX_COORDINATE:,} pixels. "
            "Correct it.",
            position,
        )
    raise ShapeError(
        limits.too_many_runs("the edges of the image's shapes cross more rows and columns"), position
    )


def draw_coco_objects(objects: Sequence[Any], sizes: ArrayLike) -> tuple[Runs, bytearray]:
    """The masks of COCO objects, given their JSON and their frames' heights and widths, and a list of them.

    In that JSON list, a segmentation that gave pixels is a string. For an RLE it is the form of its counts,
    "text" or "list". For polygons it is the CRC-32 of the JSON of their compressed RLE, a space, and their
    own JSON. A segmentation in an unusual form, or past a limit, gives no pixels.
    """
    frames = np.array(sizes, np.int64).reshape(-1, 2)
    frames[frames.prod(axis=1) > limits.max_pixels()] = 0
    batch, listed = _kernel.draw_objects(layout(objects), frames.tobytes(), limits.max_runs())
    return Runs(batch), listed


def _pulled_in(shape: Any, rule: Rule) -> Any:
    """A shape cut at the limit of coordinates, which no frame reaches. A malformed one stays as it is."""
    try:
        if rule is Rule.LINE:
            return _clipped(shape, is_closed=False)
        return [_clipped(ring, is_closed=True) for ring in shape]
    except (TypeError, ValueError, OverflowError):
        return shape


def _clipped(path: Any, *, is_closed: bool) -> Any:
    """Each edge is cut exactly where it crosses the limit, since moving its far end would bend it."""
    if all(abs(number) <= MAX_COORDINATE for point in path for number in point):
        return path
    points = [(Fraction(float(x)), Fraction(float(y))) for x, y in path]
    for axis, sign in product((0, 1), (1, -1)):
        kept = []
        for start, end in zip(
            points, [*points[1:], *(points[:1] if is_closed else points[-1:])], strict=True
        ):
            start_beyond, end_beyond = (sign * point[axis] - MAX_COORDINATE for point in (start, end))
            if start_beyond <= 0:
                kept.append(start)
            if (start_beyond > 0) != (end_beyond > 0):
                share = start_beyond / (start_beyond - end_beyond)
                kept.append((start[0] + share * (end[0] - start[0]), start[1] + share * (end[1] - start[1])))
        points = kept
    return [(round(x), round(y)) for x, y in points]
