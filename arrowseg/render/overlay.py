"""One tile: an image with its masks, boxes and rasters drawn over it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from arrowseg import masks
from arrowseg.model.annotations import Annotation
from arrowseg.model.tables import REJECTED
from arrowseg.render.style import NO_IMAGE, Color, displayable, fitted, font, ink_on, scale_colors
from arrowseg.render.views import View

# Shapes are drawn this many times too large and then reduced, which smooths their edges.
_ZOOM = 2
_OUTLINE = 3
# A shape that reaches this far around a point can carry its tag.
_LARGE = 22
_TAG_SIZE, _MOST_TAGS = 11, 9

Rectangle = tuple[float, float, float, float]
# A point of a shape on the finished tile, as x and y, and how far the shape reaches around it.
Anchor = tuple[float, float, float]


def draw_tile(
    view: View,
    image: NDArray[Any] | None,
    cell: tuple[int, int],
    colors: Mapping[str, Color],
    ranges: Mapping[str, tuple[int, int]],
) -> Image.Image:
    """The view, as large as fits the cell. `ranges` gives the ends of each raster label's colour scale."""
    canvas = _Canvas(view, image, cell)
    things = {label.label for label in view.dataset.labels if label.is_thing}
    anchors = []
    # Small shapes go last, so that none hides under a large one.
    for row in sorted(view.rows, key=lambda row: (row.kind != "raster", row.kind == "box", -(row.area or 0))):
        is_filled = row.status != REJECTED
        if row.kind == "raster" and row.mask:
            canvas.raster(masks.decode(row.mask), ranges[row.label])
        elif row.kind == "mask" and row.mask and row.area:
            anchor = canvas.mask(
                row.mask, colors[row.label], is_thing=row.label in things, is_filled=is_filled
            )
            anchors.append((row, anchor))
        elif row.kind == "box" and row.box:
            anchors.append((row, canvas.box(row.box, colors[row.label], is_filled=is_filled)))
    tile = canvas.picture.reduce(_ZOOM)
    if not view.is_crop:
        markers = [(row, (0.0, 0.0, 0.0)) for row in view.rows if row.kind == "marker"]
        _draw_tags(tile, markers + anchors, colors)
    return tile


class _Canvas:
    def __init__(self, view: View, image: NDArray[Any] | None, cell: tuple[int, int]) -> None:
        self._left, self._top, right, bottom = map(int, view.window)
        self._window = np.s_[self._top : bottom, self._left : right]
        width, height = right - self._left, bottom - self._top
        self._scale = _ZOOM * min(cell[0] / width, cell[1] / height)
        size = (max(round(width * self._scale), _ZOOM), max(round(height * self._scale), _ZOOM))
        self._opacity = 0.8 if image is None else 0.3 if view.is_crop else 0.45
        if image is None:
            self.picture = Image.new("RGB", size, NO_IMAGE)
        else:
            smooth = Image.Resampling.NEAREST if self._scale > 6 else Image.Resampling.BICUBIC
            self.picture = (
                Image.fromarray(displayable(image)[self._window]).convert("RGB").resize(size, smooth)
            )

    def raster(self, values: NDArray[Any], ends: tuple[int, int]) -> None:
        sampled = Image.fromarray(values[self._window].astype(np.float32))
        shares = (np.asarray(sampled.resize(self.picture.size, Image.Resampling.BOX)) - ends[0]) / max(
            ends[1] - ends[0], 1
        )
        # Opaque, since a blend would not match the scale.
        self.picture.paste(Image.fromarray(scale_colors(shares)))

    def mask(self, blob: bytes, color: Color, *, is_thing: bool, is_filled: bool) -> Anchor:
        crop, y0, x0 = masks.decode_crop(blob)
        left, top, right, bottom = map(round, self._placed((x0, y0, x0 + crop.shape[1], y0 + crop.shape[0])))
        size = (max(right - left, 1), max(bottom - top, 1))
        # Any coverage counts, so that thin lines and specks survive a reduction.
        covered = np.asarray(Image.fromarray(crop * np.uint8(255)).resize(size, Image.Resampling.BOX)) > 0
        x, y, depth = _deep_point(covered)
        # A long shape loses little under a tag, however narrow it is.
        reach = _LARGE if np.count_nonzero(covered) > (2 * _LARGE * _ZOOM) ** 2 else depth / _ZOOM
        anchor = ((left + x) / _ZOOM, (top + y) / _ZOOM, reach)
        if depth <= _ZOOM:  # Too thin to see.
            covered, left, top = (
                ~_eroded(np.pad(~covered, 2, constant_values=True), 1)[1:-1, 1:-1],
                left - 1,
                top - 1,
            )
        inner = _eroded(covered, _OUTLINE if is_thing else _OUTLINE - 1)
        edge = _lighter(color, 0.7 if is_thing else 0.2)
        if is_filled:
            self.picture.paste(color, (left, top), Image.fromarray(inner * np.uint8(255 * self._opacity)))
        self.picture.paste(edge, (left, top), Image.fromarray(covered & ~inner))
        return anchor

    def box(self, box: Rectangle, color: Color, *, is_filled: bool) -> Anchor:
        limit = 2 * max(self.picture.size)
        left, top, right, bottom = np.clip(self._placed(box), -limit, limit).tolist()
        pen = ImageDraw.Draw(self.picture, "RGBA")
        pen.rectangle(
            (left, top, right, bottom),
            (*color, 50) if is_filled else None,
            _lighter(color, 0.2),
            _OUTLINE + 1,
        )
        return (left + right) / 2 / _ZOOM, top / _ZOOM, 0

    def _placed(self, box: Rectangle) -> list[float]:
        corner = (self._left, self._top) * 2
        return [(value - start) * self._scale for value, start in zip(box, corner, strict=True)]


def _lighter(color: Color, share: float) -> Color:
    red, green, blue = (round(value + (255 - value) * share) for value in color)
    return red, green, blue


def _eroded(pixels: NDArray[np.bool_], steps: int) -> NDArray[np.bool_]:
    for _ in range(steps):
        wide = np.pad(pixels, 1)
        pixels = pixels & wide[:-2, 1:-1] & wide[2:, 1:-1] & wide[1:-1, :-2] & wide[1:-1, 2:]
    return pixels


def _deep_point(pixels: NDArray[np.bool_]) -> tuple[int, int, int]:
    """The x, y and depth of a point well inside a shape, where the centroid of a ring would not be."""
    step = max(max(pixels.shape) // 96, 1)
    core, depth = pixels[::step, ::step], 0
    if not (coarse := _eroded(core, 1)).any():
        step, core, coarse = 1, pixels, _eroded(pixels, 1)
    while coarse.any():
        core, coarse, depth = coarse, _eroded(coarse, 1), depth + step
    ys, xs = np.nonzero(core)
    return (int(xs[len(xs) // 2]) * step, int(ys[len(ys) // 2]) * step, depth) if len(xs) else (0, 0, 0)


def _draw_tags(
    tile: Image.Image, anchors: list[tuple[Annotation, Anchor]], colors: Mapping[str, Color]
) -> None:
    """Name each label once, and each scored object, as far as the tags fit apart. The legend has the rest."""
    pen, height = ImageDraw.Draw(tile), _TAG_SIZE + 4
    taken: list[Rectangle] = []  # Each tag, and the point that it names.
    named: set[str] = set()
    for row, (x, y, depth) in anchors:
        name = f"rejected {row.label}" if row.status == REJECTED else row.label
        if len(taken) >= 2 * _MOST_TAGS or (name in named and row.confidence is None):
            continue
        score = "" if row.confidence is None else f" {row.confidence:.2f}"
        text = fitted(name, _TAG_SIZE, tile.width * 0.6) + score
        width = font(_TAG_SIZE).getlength(text) + 8
        left = max(min(x - width / 2, tile.width - width - 2), 2)
        # A tag would hide a small shape, so there it goes above or below.
        tops = [y - height / 2] if depth >= _LARGE else [y - depth - height - 4, y + depth + 4]
        if row.kind == "marker":
            tops = [2 + len(taken) // 2 * (height + 2)]
        for top in (max(min(top, tile.height - height - 2), 2) for top in tops):
            right, bottom = left + width, top + height
            if not any(a < right and left < c and b < bottom and top < d for a, b, c, d in taken):
                color = colors[row.label]
                pen.rounded_rectangle((left, top, right, bottom), 3, color, _lighter(color, 0.6))
                pen.text((left + 4, top + height / 2), text, ink_on(color), font(_TAG_SIZE), anchor="lm")
                taken += [(left, top, right, bottom), (x - 2, y - 2, x + 2, y + 2)]
                named.add(name)
                break
