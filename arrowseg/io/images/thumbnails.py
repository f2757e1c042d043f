"""A small copy of an image of any size and depth, made as cheaply as its file allows."""

import io
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from arrowseg.diagnostics.errors import DataError
from arrowseg.io.images.headers import PNG_BITS_AT, PNG_START
from arrowseg.io.images.pixels import PILLOW_ERRORS, open_image
from arrowseg.io.images.rasters import TIFF_STARTS
from arrowseg.masks.windows import PixelBox

_Turn = Image.Transpose
# What each EXIF orientation asks for.
_TURNS = {
    2: _Turn.FLIP_LEFT_RIGHT,
    3: _Turn.ROTATE_180,
    4: _Turn.FLIP_TOP_BOTTOM,
    5: _Turn.TRANSPOSE,
    6: _Turn.ROTATE_270,
    7: _Turn.TRANSVERSE,
    8: _Turn.ROTATE_90,
}
_SIDEWAYS = (_Turn.TRANSPOSE, _Turn.ROTATE_270, _Turn.TRANSVERSE, _Turn.ROTATE_90)
_PIECE_PIXELS = 1 << 21
# Means of blocks, which are cheap, make an image this many times as wide as the thumbnail.
_OVERSIZE = 3
_WHITE = 255
# Of fractions, this share of their size is the least that goes from black to white.
_LEAST_SPREAD = 0.1


class Thumbnail(NamedTuple):
    """`image` is 8-bit RGB. It shows the whole image, squashed to at most some side each way."""

    image: Image.Image
    # The width and height of the image itself.
    size: tuple[int, int]
    # Whether its values had more than 8 bits, and were stretched to fit.
    is_stretched: bool = False
    # What its EXIF asks for. It has not been done.
    turn: Image.Transpose | None = None

    def upright(self) -> "Thumbnail":
        if self.turn is None:
            return self
        size = self.size[::-1] if self.turn in _SIDEWAYS else self.size
        return Thumbnail(self.image.transpose(self.turn), size, self.is_stretched)


def photo_thumbnail(data: bytes, side: int, name: str) -> Thumbnail | None:
    """None for a TIFF, and for more than 8 bits. A JPEG is decoded at as little as an eighth of its size."""
    if data.startswith(TIFF_STARTS):
        return None
    try:
        image: Image.Image = open_image(io.BytesIO(data))
        if image.mode.startswith(("I", "F")) or (data.startswith(PNG_START) and data[PNG_BITS_AT] == 16):
            return None
        size, drafted = image.size, image.draft(None, (side, side))
        image.load()
        turn = _TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1))
        if image.mode not in ("L", "RGB"):
            image.info.pop("transparency", None)
            image = image.convert("RGB")
    except PILLOW_ERRORS as error:
        raise DataError(f"{name} is not a readable image ({error}). Replace the file.") from error
    small = image.resize(_within(size, side), Image.Resampling.BILINEAR, drafted and drafted[1], _OVERSIZE)
    return Thumbnail(small.convert("RGB"), size, turn=turn)


def pieced_thumbnail(
    read: Callable[[PixelBox], NDArray[Any]], size: tuple[int, int], side: int, nodata: float | None
) -> Thumbnail:
    """`read` gives the pixels of a box, and only one is held. Of many bands the first three are shown.

    Nodata is black.
    """
    width, height = size
    across, down = (max(length // (_OVERSIZE * side), 1) for length in size)
    rows, pieces = max(_PIECE_PIXELS // width // down, 1) * down, []
    for top in range(0, height, rows):
        pixels = np.atleast_3d(read((0, top, width, min(top + rows, height))))
        if pixels.dtype == np.bool_:
            pixels = pixels * np.uint8(_WHITE)
        pieces.append(_reduced(pixels[..., : 3 if pixels.shape[2] >= 3 else 1].real, nodata, (across, down)))
    planes, is_deep = np.concatenate(pieces, axis=1), pixels.dtype != np.uint8
    levels = np.nan_to_num(_stretched(planes, pixels.dtype.kind in "iu") if is_deep else planes)
    bands = [Image.fromarray(plane.round().astype(np.uint8)) for plane in levels]
    image = bands[0] if len(bands) == 1 else Image.merge("RGB", bands)
    box = (0, 0, width / across, height / down)
    small = image.resize(_within(size, side), Image.Resampling.BILINEAR, box)
    return Thumbnail(small.convert("RGB"), size, is_deep)


def _within(size: tuple[int, int], side: int) -> tuple[int, int]:
    return min(size[0], side), min(size[1], side)


def _reduced(pixels: NDArray[Any], nodata: float | None, factors: tuple[int, int]) -> list[NDArray[Any]]:
    """For each band the means of blocks, which are NaN where a block has nodata."""
    with np.errstate(over="ignore"):
        planes = np.moveaxis(pixels, 2, 0).astype(np.float32, order="C")
        if nodata is not None:
            planes[:, (planes == np.float32(nodata)).all(axis=0)] = np.nan
    means = [np.asarray(Image.fromarray(plane).reduce(factors)) for plane in planes]
    return [np.where(np.isinf(own), np.nan, own) for own in means]


def _stretched(planes: NDArray[np.float32], is_whole: bool) -> NDArray[np.float64]:
    """Values that hardly differ are not spread, which would make detail of noise."""
    known = planes[~np.isnan(planes)].astype(np.float64)
    low, high = (known.min(), known.max()) if len(known) else (0, 0)
    span = max(high - low, _WHITE if is_whole else max(abs(high), abs(low)) * _LEAST_SPREAD)
    return np.asarray((planes - low) / (span or 1) * _WHITE)
