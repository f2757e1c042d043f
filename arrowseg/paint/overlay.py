"""Masks, boxes and rasters over an image, painted from runs at the picture's own size."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from arrowseg.masks.raster import decode_raster
from arrowseg.masks.runs import Runs
from arrowseg.masks.windows import PixelBox, Window
from arrowseg.model.annotations import Annotation
from arrowseg.model.records import Label
from arrowseg.model.tables import REJECTED
from arrowseg.paint.style import NO_IMAGE, Color, displayable, lighter, scale_colors
from arrowseg.paint.tags import Anchor, deep_point, draw_tags

_OPACITY_OVER_PHOTO, _OPACITY_OVER_CROP, _OPACITY_ALONE = 0.45, 0.2, 0.8
# How much lighter than its mask an edge is. Stuff may be all speckles, which bright edges would hide.
_OBJECT_EDGE, _STUFF_EDGE = 0.7, 0.1
# How bright a crop is outside its object.
_SURROUNDINGS = 0.7
# Past this enlargement, a photo's pixels are shown as squares.
_SMOOTH_SCALE = 4
_SPECK_PIXELS = _BOX_LINE = 2
_LEAST_ZOOM, _MOST_ZOOM = 2, 4
_LARGE_PIXELS = 2048**2


def area_to_read(area: PixelBox, width: int, height: int) -> PixelBox:
    """A band is best stretched by its whole frame, unless that is slow to read."""
    return area if width * height > _LARGE_PIXELS else (0, 0, width, height)


class Painter:
    """Makes pictures of one `area` of a frame, as large as fits in `cell`.

    A fine picture is painted several times too large and then reduced, which smooths edges and keeps thin
    lines. It also names its objects, unless it is a crop. `image` is the whole frame's, or just the area's.
    """

    def __init__(
        self,
        image: NDArray[Any] | None,
        area: tuple[int, int, int, int],
        cell: tuple[float, float],
        *,
        is_crop: bool = False,
        is_fine: bool = True,
    ) -> None:
        width, height = area[2] - area[0], area[3] - area[1]
        scale = min(cell[0] / width, cell[1] / height)
        self.size = (max(round(width * scale), 1), max(round(height * scale), 1))
        self._zoom = min(max(math.ceil(1 / scale), _LEAST_ZOOM), _MOST_ZOOM) if is_fine else 1
        self._line = self._zoom + 1 if is_fine else 1
        self._is_crop, self._has_tags = is_crop, is_fine and not is_crop
        size = (self.size[0] * self._zoom, self.size[1] * self._zoom)
        self._window = Window.whole(area[3], area[2]).crop(*area).resize(*size[::-1])
        if image is None:
            self._ground, self._opacity = Image.new("RGB", size, NO_IMAGE), _OPACITY_ALONE
        else:
            smoothing = Image.Resampling.NEAREST if scale > _SMOOTH_SCALE else Image.Resampling.BILINEAR
            pixels = Image.fromarray(displayable(image))
            box = None if pixels.size == (width, height) else area
            self._ground = pixels.resize(size, smoothing, box, reducing_gap=2).convert("RGB")
            self._opacity = _OPACITY_OVER_CROP if is_crop else _OPACITY_OVER_PHOTO

    def paint(
        self,
        rows: Sequence[Annotation],
        labels: Iterable[Label],
        colors: Mapping[str, Color],
        ranges: Mapping[str, tuple[int, int]] | None = None,
    ) -> Image.Image:
        """`ranges` has the ends of each raster label's colour scale. By default they are its own."""
        picture = self._ground.copy()
        for row in [row for row in rows if row.kind == "raster"][-1:]:
            values = decode_raster(row.mask or b"")
            low, high = ranges[row.label] if ranges else (int(values.min()), int(values.max()))
            # Opaque, since a blend would not match the scale.
            shares = (self._window.of_pixels(values) - low) / max(high - low, 1)
            picture.paste(Image.fromarray(scale_colors(shares)))

        # Small shapes go last, so that none hides under a large one.
        shapes = [row for row in rows if row.box and row.kind != "raster"]
        shapes.sort(key=lambda row: (row.kind == "box", -(row.area or 0)))
        masks = [row for row in shapes if row.kind == "mask"]
        stuff = set() if self._is_crop else {label.label for label in labels if not label.is_thing}
        owners, areas = self._paint_masks(picture, masks, stuff, colors)

        boxes = self._window.of_boxes(np.array([row.box for row in shapes]).reshape(-1, 4))
        # A mask that falls between the picture's pixels is drawn as its box, so that it can be seen.
        is_boxed = ~np.isnan(boxes[:, 0])
        is_speck = (boxes[:, 2:] - boxes[:, :2]).min(axis=1) < _SPECK_PIXELS
        is_boxed[: len(masks)] &= is_speck[: len(masks)] & (areas == 0)
        pen = ImageDraw.Draw(picture)
        for place in np.flatnonzero(is_boxed).tolist():
            color = lighter(colors[shapes[place].label], _OBJECT_EDGE if place < len(masks) else _STUFF_EDGE)
            pen.rectangle(boxes[place].tolist(), outline=color, width=_BOX_LINE * self._zoom)

        picture = picture.reduce(self._zoom)
        if self._has_tags:
            owners = owners[:: self._zoom, :: self._zoom]

            def anchor(place: int) -> Anchor:
                left, top, right, _ = (np.nan_to_num(boxes[place]) / self._zoom).tolist()
                return deep_point(owners == place + 1) or Anchor((left + right) / 2, top, 0)

            draw_tags(picture, [row for row in rows if row.kind == "marker"], shapes, anchor, colors)
        return picture

    def _paint_masks(
        self, picture: Image.Image, masks: Sequence[Annotation], stuff: set[str], colors: Mapping[str, Color]
    ) -> tuple[NDArray[Any], NDArray[Any]]:
        """Returns the number from 1 of the mask that shows in each pixel, and each mask's pixels."""
        blobs = [row.mask or b"" for row in masks]
        runs = Runs.decode_patch(blobs, self._window, *self._window.extent()[1::2])
        fills = [colors[row.label] for row in masks]
        edges = [
            lighter(colors[row.label], _STUFF_EDGE if row.label in stuff else _OBJECT_EDGE) for row in masks
        ]
        palette = np.array([NO_IMAGE, *fills, *edges], np.uint8)
        is_stuff = np.array([False, *(row.label in stuff for row in masks)])

        def owners_among(places: Sequence[int]) -> NDArray[Any]:
            numbers, dtype = [place + 1 for place in places], np.min_scalar_type(len(palette))
            return runs.label_map(places, numbers, picture.height, picture.width, fill=0, dtype=dtype)

        everyone = owners_among(range(len(masks)))
        if self._is_crop and masks:
            darker = picture.point(lambda value: value * _SURROUNDINGS)
            picture.paste(darker, mask=Image.fromarray(everyone == 0))
        # A rejected mask is only an outline, over the others.
        for is_rejected, inside in ((False, round(255 * self._opacity)), (True, 0)):
            if places := [n for n, row in enumerate(masks) if (row.status == REJECTED) == is_rejected]:
                owners = everyone if len(places) == len(masks) else owners_among(places)
                top = _nearby(np.maximum, owners, self._line)
                is_edge = top != _nearby(np.minimum, owners, self._line)
                # An edge lies on both sides of a border, but stuff takes no pixel from its neighbours.
                drawn = np.where(is_stuff.take(top) & (owners > 0), owners, top)
                cover = np.where(is_edge, np.uint8(255), (owners > 0) * np.uint8(inside))
                paint = palette.take(np.where(is_edge, drawn + len(masks), owners), axis=0)
                picture.paste(Image.fromarray(paint), mask=Image.fromarray(cover))
        return everyone, runs.areas


def _nearby(choose: Callable[..., NDArray[Any]], owners: NDArray[Any], reach: int) -> NDArray[Any]:
    """The highest or the lowest value in a square of `reach` + 1 pixels around each."""
    height, width = owners.shape
    wide = np.pad(owners, (reach // 2, reach - reach // 2), "edge")
    rows = reduce(choose, (wide[y : y + height] for y in range(reach + 1)))
    return reduce(choose, (rows[:, x : x + width] for x in range(reach + 1)))
