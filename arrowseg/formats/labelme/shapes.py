"""LabelMe's shapes as masks. Pillow draws them, as it does in LabelMe's own converter."""

import base64
import math
from collections.abc import Sequence

import numpy as np
from msgspec import Struct
from PIL import Image, ImageDraw

from arrowseg.diagnostics.errors import DataError
from arrowseg.diagnostics.limits import check_frame
from arrowseg.masks.labelmap import LabelMap
from arrowseg.masks.runs import Runs

_LINE_WIDTH, _POINT_RADIUS = 10, 5
# Pillow's time grows with a shape's size, also outside the frame.
_FARTHEST_OUTSIDE = 10**6
# How many points each type may have. X-AnyLabeling saves a rectangle's four corners, and has `rotation`.
_POINTS: dict[str, Sequence[int]] = {
    "polygon": range(2, 2**31),
    "rectangle": (2, 4),
    "oriented_rectangle": (4,),
    "rotation": (4,),
    "circle": (2,),
    "line": (2,),
    "linestrip": range(1, 2**31),
    "point": (1,),
    "mask": (2,),
}


class Shape(Struct):
    label: str
    points: list[tuple[float, float]]
    shape_type: str | None = None
    group_id: int | str | None = None
    # A PNG in base64, whose top left corner is the first point.
    mask: str | None = None

    @property
    def kind(self) -> str:
        return self.shape_type or "polygon"


def objects_of(shapes: Sequence[Shape]) -> list[list[int]]:
    """The positions of each object's shapes. Those that share a label and a `group_id` are one object."""
    objects: dict[object, list[int]] = {}
    for at, shape in enumerate(shapes):
        objects.setdefault(at if shape.group_id is None else (shape.label, shape.group_id), []).append(at)
    return list(objects.values())


def draw_shapes(shapes: Sequence[Shape], width: int, height: int) -> Runs:
    check_frame(height, width)
    canvas, masks = Image.new("L", (width, height)), []
    for at, shape in enumerate(shapes):
        try:
            _check(shape, max(width, height) + _FARTHEST_OUTSIDE)
            masks.append(_patch(shape, width, height) if shape.kind == "mask" else _drawn(shape, canvas))
        except DataError as error:
            raise DataError(f"shapes[{at}] ({shape.label!r}): {error}") from error
    return Runs.concatenate(masks)


def from_base64(text: str, key: str) -> bytes:
    try:
        return base64.b64decode(text)
    except ValueError as error:
        raise DataError(f"its `{key}` is not base64 ({error}). Save the file again in LabelMe.") from error


def _check(shape: Shape, farthest: int) -> None:
    if not shape.label:
        raise DataError("its label is empty. Name it, or remove it.")
    if shape.kind not in _POINTS:
        raise DataError(f"its shape_type {shape.kind!r} is none of {', '.join(_POINTS)}. Correct it.")
    if len(shape.points) not in _POINTS[shape.kind]:
        raise DataError(
            f"a {shape.kind} cannot have {len(shape.points)} points. Draw it again, or remove it."
        )
    if not all(abs(number) <= farthest for point in shape.points for number in point):
        raise DataError(f"a point is over {_FARTHEST_OUTSIDE:,} pixels outside the photo. Correct it.")


def _drawn(shape: Shape, canvas: Image.Image) -> Runs:
    """Pillow's rounding depends on the origin, so this draws on a whole frame, and leaves it blank again."""
    pen, points = ImageDraw.Draw(canvas), shape.points
    if shape.kind in ("circle", "point"):
        (x, y), (rim_x, rim_y) = points[0], points[-1]
        radius = math.sqrt((x - rim_x) ** 2 + (y - rim_y) ** 2) if shape.kind == "circle" else _POINT_RADIUS
        pen.ellipse((x - radius, y - radius, x + radius, y + radius), fill=1, outline=1)
    elif shape.kind == "rectangle":
        xs, ys = zip(*points, strict=True)
        pen.rectangle((min(xs), min(ys), max(xs), max(ys)), fill=1, outline=1)
    elif shape.kind in ("line", "linestrip"):
        pen.line(points, fill=1, width=_LINE_WIDTH, joint="curve")
    else:
        pen.polygon(points, fill=1, outline=1)
    x0, y0, x1, y1 = box = canvas.getbbox() or (0, 0, 1, 1)
    # `crop` would apply Pillow's own limit on pixels.
    crop = Image.new("L", (x1 - x0, y1 - y0))
    crop.paste(canvas, (-x0, -y0))
    canvas.paste(0, box)
    return Runs.from_crop(np.asarray(crop) > 0, y0, x0, canvas.height, canvas.width)


def _patch(shape: Shape, width: int, height: int) -> Runs:
    if shape.mask is None:
        raise DataError("it is a mask, but has no `mask`. Draw it again, or remove it.")
    stored = LabelMap.from_png(from_base64(shape.mask, "mask"))
    pixels = ~stored.split([0]).array(0)
    (x0, y0), (x1, y1) = ((round(x), round(y)) for x, y in shape.points)
    if shape.points == [(x0, y0), (x1, y1)]:
        # Only corners that are whole numbers cut the patch.
        pixels = pixels[: max(y1 - y0 + 1, 0), : max(x1 - x0 + 1, 0)]
    return Runs.from_crop(pixels, y0, x0, height, width)
