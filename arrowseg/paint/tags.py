"""The small signs that name the objects of a picture."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from arrowseg.model.annotations import Annotation
from arrowseg.model.tables import REJECTED
from arrowseg.paint.style import Color, fitted, font, ink_on, lighter

# A shape that reaches this far around a point can carry its tag.
_LARGE = 22
_TAG_SIZE, _MOST_TAGS, _MOST_TRIES = 11, 9, 60


class Anchor(NamedTuple):
    """A point of a shape, and how far the shape reaches around it."""

    x: float
    y: float
    reach: float


def deep_point(pixels: NDArray[np.bool_]) -> Anchor | None:
    """A point well inside a shape, where the centroid of a ring would not be."""
    ys, xs = np.nonzero(pixels)
    if not len(ys):
        return None
    left, top = int(xs.min()), int(ys[0])
    core, depth = pixels[top : ys[-1] + 1, left : xs.max() + 1], 0
    while True:
        wide = np.pad(core, 1)
        inner = core & wide[:-2, 1:-1] & wide[2:, 1:-1] & wide[1:-1, :-2] & wide[1:-1, 2:]
        if depth == 2 * _LARGE or not inner.any():
            break
        core, depth = inner, depth + 1
    y, x = np.argwhere(core)[np.count_nonzero(core) // 2].tolist()
    # A long shape loses little under a tag, however narrow it is.
    return Anchor(left + x, top + y, _LARGE if len(ys) > (2 * _LARGE) ** 2 else depth)


def draw_tags(
    picture: Image.Image,
    markers: Sequence[Annotation],
    shapes: Sequence[Annotation],
    anchor: Callable[[int], Anchor],
    colors: Mapping[str, Color],
) -> None:
    """Name each label once, and each scored object, as far as the tags fit apart. The legend has the rest.

    `anchor` is given a shape's place in `shapes`.
    """
    pen, height = ImageDraw.Draw(picture), _TAG_SIZE + 4
    taken: list[tuple[float, float, float, float]] = []  # Each tag, and the point that it names.
    named: set[str] = set()
    tries = 0
    for place, row in enumerate([*markers, *shapes], -len(markers)):
        name = f"rejected {row.label}" if row.status == REJECTED else row.label
        if name in named and row.confidence is None:
            continue
        if len(taken) >= 2 * _MOST_TAGS or (tries := tries + 1) > _MOST_TRIES:
            return
        x, y, reach = Anchor(0, 0, 0) if place < 0 else anchor(place)
        score = "" if row.confidence is None else f" {row.confidence:.2f}"
        text = fitted(name, _TAG_SIZE, picture.width * 0.6) + score
        width = font(_TAG_SIZE).getlength(text) + 8
        left = max(min(x - width / 2, picture.width - width - 2), 2)
        # A tag would hide a small shape, so there it goes above or below.
        tops = [y - height / 2] if reach >= _LARGE else [y - reach - height - 4, y + reach + 4]
        if row.kind == "marker":
            tops = [2 + len(taken) // 2 * (height + 2)]
        for top in (max(min(top, picture.height - height - 2), 2) for top in tops):
            right, bottom = left + width, top + height
            if not any(a < right and left < c and b < bottom and top < d for a, b, c, d in taken):
                color = colors[row.label]
                pen.rounded_rectangle((left, top, right, bottom), 3, color, lighter(color, 0.6))
                pen.text((left + 4, top + height / 2), text, ink_on(color), font(_TAG_SIZE), anchor="lm")
                taken += [(left, top, right, bottom), (x - 2, y - 2, x + 2, y + 2)]
                named.add(name)
                break
