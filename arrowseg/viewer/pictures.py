"""Thumbnails, painted from runs at their own size, and the photos that the page paints over."""

import io
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from arrowseg.diagnostics.errors import DataError, MissingExtraError, UsageError
from arrowseg.masks.raster import decode_raster
from arrowseg.masks.runs import Runs
from arrowseg.masks.windows import Window
from arrowseg.read.frame_index import BOX, MASK, RASTER
from arrowseg.render.style import NO_IMAGE, Color, displayable, scale_colors
from arrowseg.render.views import around
from arrowseg.viewer.details import on_frame
from arrowseg.viewer.messages import LARGEST_PHOTO, Photo, Reply, Thumbnail
from arrowseg.viewer.sample_index import FoundSample
from arrowseg.viewer.sides import Side, pictured

_GAP = 4
_OPACITY_OVER_PHOTO, _OPACITY_OVER_CROP, _OPACITY_ALONE = 0.45, 0.2, 0.8
# How much lighter than its mask an edge is.
_OBJECT_EDGE, _STUFF_EDGE = 0.7, 0.1
# How bright a crop is outside its object.
_SURROUNDINGS = 0.7
# Past this enlargement, a photo's pixels are shown as squares.
_SMOOTH_SCALE = 4
_SPECK_PIXELS = 2


def thumbnail(request: Thumbnail, sides: list[Side], colors: Mapping[str, Color]) -> Reply:
    """The sides next to each other. For one row, it is only what lies around that."""
    item, sample, layers, box = request.item, pictured(sides), [], None
    for side in sides:
        rows = side.records
        rows = rows[on_frame(rows, item.frame)]
        if item.row is not None and side.is_own:
            rows = rows[rows["annotation_id"] == int(item.row)]
            box = next((own for own in rows["box"].tolist() if not np.isnan(own[0])), None)
        layers.append(rows)
    area = (0, 0, *sample.size) if box is None else around(box, *sample.size)
    width, height = area[2] - area[0], area[3] - area[1]
    scale = min((request.width - _GAP * (len(layers) - 1)) / len(layers) / width, request.height / height)
    size = (max(round(width * scale), 1), max(round(height * scale), 1))
    window = Window.whole(*sample.size[::-1]).crop(*area).resize(*size[::-1])
    try:
        pixels = Image.fromarray(displayable(sample.images.image(None, request.item.frame)))
        smoothing = Image.Resampling.NEAREST if scale > _SMOOTH_SCALE else Image.Resampling.BILINEAR
        ground = pixels.resize(size, smoothing, area, reducing_gap=2).convert("RGB")
        opacity = _OPACITY_OVER_PHOTO if box is None else _OPACITY_OVER_CROP
    except (DataError, MissingExtraError):
        ground, opacity = Image.new("RGB", size, NO_IMAGE), _OPACITY_ALONE  # Opening the sample says why.
    sheet = Image.new("RGB", ((size[0] + _GAP) * len(layers) - _GAP, size[1]), NO_IMAGE)
    for number, (side, rows) in enumerate(zip(sides, layers, strict=True)):
        picture = ground.copy()
        if side.sample is not None:
            _paint(picture, side.sample, rows, window, opacity, colors, is_crop=box is not None)
        sheet.paste(picture, (number * (size[0] + _GAP), 0))
    sheet.save(content := io.BytesIO(), "JPEG", quality=88, subsampling=0)
    return Reply(content.getvalue(), "image/jpeg")


def _paint(
    picture: Image.Image,
    sample: FoundSample,
    rows: NDArray[Any],
    window: Window,
    opacity: float,
    colors: Mapping[str, Color],
    *,
    is_crop: bool,
) -> None:
    index, names = sample.tables.index, sample.tables.reader.names
    for blob in index.blobs(rows[rows["kind"] == RASTER][-1:]):
        values = decode_raster(blob)
        low, high = int(values.min()), int(values.max())
        picture.paste(Image.fromarray(scale_colors((window.of_pixels(values) - low) / max(high - low, 1))))
    boxes = window.of_boxes(rows["box"])
    # Small shapes go last, so that none hides under a large one.
    turns = [row for row in np.argsort(-rows["area"], kind="stable").tolist() if not np.isnan(boxes[row, 0])]
    rows, boxes = rows[turns], boxes[turns]
    palette = np.array([NO_IMAGE, *(colors[names[label]] for label in rows["label"].tolist())], np.uint8)
    # Stuff may be all speckles, which bright edges would hide.
    labels = sample.tables.reader.dataset.labels
    is_object = [True, *(is_crop or labels[label].is_thing for label in rows["label"].tolist())]
    lightness = np.where(np.array(is_object, bool), _OBJECT_EDGE, _STUFF_EDGE)[:, None]
    light = (palette + (255 - palette) * lightness).astype(np.uint8)
    masks = np.flatnonzero(rows["kind"] == MASK)
    runs = Runs.decode_patch(index.blobs(rows[masks]), window, *window.extent()[1::2])

    def owners_among(flags: NDArray[np.bool_]) -> NDArray[Any]:
        """For each pixel, the place of its mask in the palette."""
        places, values = np.flatnonzero(flags).tolist(), (masks[flags] + 1).tolist()
        return runs.label_map(places, values, picture.height, picture.width, fill=0, dtype=np.uint32)

    if is_crop and len(masks):
        darker = picture.point(lambda value: value * _SURROUNDINGS)
        picture.paste(darker, mask=Image.fromarray(owners_among(np.ones(len(masks), bool)) == 0))
    # A rejected mask is only an outline, over the others.
    is_rejected = rows["is_rejected"][masks]
    for flags, inside in ((~is_rejected, round(255 * opacity)), (is_rejected, 0)):
        if flags.any():
            owners = owners_among(flags)
            is_edge = _edges(owners)
            cover = np.where(is_edge, 255, inside).astype(np.uint8) * (owners > 0)
            paint = np.vstack([palette, light]).take(owners + is_edge * len(palette), axis=0)
            picture.paste(Image.fromarray(paint), mask=Image.fromarray(cover))

    # A mask that falls between the thumbnail's pixels is drawn as its box, so that it can be seen.
    is_boxed = rows["kind"] == BOX
    is_speck = (boxes[:, 2:] - boxes[:, :2]).min(axis=1) < _SPECK_PIXELS
    is_boxed[masks] = is_speck[masks] & (runs.areas == 0)
    pen = ImageDraw.Draw(picture)
    for row in np.flatnonzero(is_boxed).tolist():
        pen.rectangle(boxes[row].tolist(), outline=tuple(light[row + 1].tolist()), width=2)


def _edges(owners: NDArray[Any]) -> NDArray[np.bool_]:
    wide = np.pad(owners, 1, "edge")
    sides = (wide[:-2, 1:-1], wide[2:, 1:-1], wide[1:-1, :-2], wide[1:-1, 2:])
    return np.asarray(np.logical_or.reduce([side != owners for side in sides]))


def photo(request: Photo, sample: FoundSample) -> Reply:
    """As a PNG, so that the page shows the very pixels that a model would be given."""
    x0, y0, x1, y1 = request.window
    pixels = displayable(sample.images.image(request.band, request.item.frame))
    pixels = pixels[y0 : y1 : request.step, x0 : x1 : request.step]
    if not pixels.size or max(pixels.shape) > LARGEST_PHOTO:
        raise UsageError(f"Ask for a window inside the frame, of at most {LARGEST_PHOTO} pixels a side.")
    Image.fromarray(pixels).save(content := io.BytesIO(), "PNG", compress_level=1)
    return Reply(content.getvalue(), "image/png")
