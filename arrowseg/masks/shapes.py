"""Polygons and lines as masks, a frame's worth at a time. `docs/polygons.md` states each rule."""

from collections.abc import Sequence
from enum import IntEnum

from arrowseg.diagnostics import limits
from arrowseg.diagnostics.errors import DataError
from arrowseg.masks import _kernel
from arrowseg.masks.runs import Runs

MAX_COORDINATE = 10**9


class Rule(IntEnum):
    # A shape is a list of polygons, each x, y, x, y, ... It covers their union, as pycocotools draws them.
    COCO_POLYGONS = 0
    # A shape is a list of rings of (x, y). It covers the first less the others, as scikit-image draws them.
    RINGS = 1
    # A shape is a list of (x, y). It covers the lines between them, as scikit-image draws them.
    LINE = 2


class ShapeError(DataError):
    """The shape at `position` cannot be drawn."""

    def __init__(self, message: str, position: int = 0) -> None:
        super().__init__(message)
        self.position = position


def draw(shapes: Sequence[object], rule: Rule, height: int, width: int) -> Runs:
    limits.check_frame(height, width)
    drawn = _kernel.draw(tuple(shapes), rule, height, width, limits.max_runs())
    if not isinstance(drawn, tuple):
        return Runs(drawn)
    position, fault = drawn
    if fault == "wrong form":
        raise ShapeError("its vertices are not pairs of numbers. Correct them.", position)
    if fault == "wild coordinate":
        raise ShapeError(
            f"a coordinate is not a number, or is past the limit of {MAX_COORDINATE:,} pixels. Correct it.",
            position,
        )
    raise ShapeError(
        limits.too_many_runs("the edges of the image's shapes cross more rows and columns"), position
    )
