"""Thumbnails, painted from runs at their own size, and the photos that the page paints over."""

import io
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from arrowseg.diagnostics.errors import DataError, MissingExtraError, UsageError
from arrowseg.paint.overlay import Painter, area_to_read
from arrowseg.paint.style import NO_IMAGE, Color, displayable, is_colour
from arrowseg.read.frame_pictures import drawn_rows
from arrowseg.read.frame_rows import on_frame
from arrowseg.render.views import around
from arrowseg.viewer.layers import Layer, pictured
from arrowseg.viewer.messages import LARGEST_PHOTO, Photo, Reply, Thumbnail
from arrowseg.viewer.sample_index import FoundSample

_GAP = 4
# Compressing would at best halve a photo, and takes most of the time from one object of a review to the next.
_LARGEST_RAW_BYTES = 8 << 20


def thumbnail(request: Thumbnail, sides: list[Layer], colors: Mapping[str, Color]) -> Reply:
    """The sides next to each other. For one row, it is only what lies around that."""
    item, sample, layers, box = request.item, pictured(sides), [], None
    for side in sides:
        rows = side.records
        rows = rows[on_frame(rows["start_frame"], rows["end_frame"], item.frame)]
        if item.row is not None and side.is_own:
            rows = rows[rows["annotation_id"] == int(item.row)]
            box = next((own for own in rows["box"].tolist() if not np.isnan(own[0])), None)
        index = (side.sample or sample).tables.index
        layers.append((drawn_rows(index, rows), index.reader.dataset.labels))
    image, area = None, (0, 0, *sample.size) if box is None else around(box, *sample.size)
    with suppress(DataError, MissingExtraError):  # Opening the sample says why there is none.
        image = sample.images.within(area_to_read(area, *sample.size)).image(None, item.frame)
    cell = (max((request.width - _GAP * (len(layers) - 1)) / len(layers), 1), request.height)
    painter = Painter(image, area, cell, is_crop=box is not None, is_fine=False)
    width, height = painter.size
    sheet = Image.new("RGB", ((width + _GAP) * len(layers) - _GAP, height), NO_IMAGE)
    for number, (drawn, labels) in enumerate(layers):
        sheet.paste(painter.paint(drawn, labels, colors), (number * (width + _GAP), 0))
    sheet.save(content := io.BytesIO(), "JPEG", quality=88, subsampling=0)
    return Reply(content.getvalue(), "image/jpeg")


def photo(request: Photo, sample: FoundSample) -> Reply:
    """With no loss, so that the page shows the very pixels that a model would be given."""
    pixels = _displayed(request, sample)[:: request.step, :: request.step]
    if not pixels.size or max(pixels.shape) > LARGEST_PHOTO:
        raise UsageError(f"Ask for a window inside the frame, of at most {LARGEST_PHOTO} pixels a side.")
    format_ = "bmp" if pixels.nbytes <= _LARGEST_RAW_BYTES else "png"
    Image.fromarray(pixels).save(content := io.BytesIO(), format_, compress_level=1)
    return Reply(content.getvalue(), f"image/{format_}")


def _displayed(request: Photo, sample: FoundSample) -> NDArray[Any]:
    """A band is stretched by its whole frame, so that its windows match. Colour needs only the window."""
    (x0, y0, x1, y1), (width, height) = request.window, sample.size
    box, wanted = (x0, y0, min(x1, width), min(y1, height)), (request.band, request.item.frame)
    is_part = (
        area_to_read(box, width, height) != (0, 0, width, height) and 0 <= x0 < box[2] and 0 <= y0 < box[3]
    )
    if is_part and is_colour(pixels := sample.images.within(box).image(*wanted)):
        return displayable(pixels)
    return displayable(sample.images.image(*wanted))[y0:y1, x0:x1]
