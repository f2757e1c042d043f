"""A small copy of an image of any size and depth, made as cheaply as its file allows."""

import io
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from arrowseg.diagnostics.errors import DataError
from arrowseg.io.images.pixels import PILLOW_ERRORS, open_image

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
_WHITE = 255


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


def photo_thumbnail(data: bytes, side: int, name: str) -> Thumbnail:
    """For any file but a TIFF. A JPEG is decoded at as little as an eighth of its size."""
    try:
        image: Image.Image = open_image(io.BytesIO(data))
        size, drafted = image.size, image.draft(None, (side, side))
        image.load()
        turn = _TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1))
        if image.mode.startswith(("I", "F")):
            deep = image
            return pieced_thumbnail(lambda box: np.asarray(deep.crop(box)), size, side)._replace(turn=turn)
        if image.mode not in ("L", "RGB"):
            image.info.pop("transparency", None)
            image = image.convert("RGB")
    except PILLOW_ERRORS as error:
        raise DataError(f"{name} is not a readable image ({error}). Replace the file.") from error
    small = image.resize(_within(size, side), Image.Resampling.BILINEAR, drafted and drafted[1], 3)
    return Thumbnail(small.convert("RGB"), size, turn=turn)


def pieced_thumbnail(
    read: Callable[[tuple[int, int, int, int]], NDArray[Any]],
    size: tuple[int, int],
    side: int,
    nodata: float | None = None,
) -> Thumbnail:
    """`read` gives the pixels of a box, and only one is held. Of many bands the first three are shown.

    Nodata is black.
    """
    width, height = size
    across, down = (max(length // (3 * side), 1) for length in size)
    rows = max(_PIECE_PIXELS // width // down, 1) * down
    pieces, is_deep, is_whole = [], False, True
    for top in range(0, height, rows):
        pixels = np.atleast_3d(read((0, top, width, min(top + rows, height))))
        is_deep, is_whole = pixels.dtype != np.uint8, pixels.dtype.kind != "f"
        planes = np.moveaxis(pixels[..., : 3 if pixels.shape[2] >= 3 else 1].real, 2, 0)
        pieces.append([_reduced(plane, nodata, (across, down)) for plane in planes])
    planes = np.concatenate(pieces, axis=1)
    levels = np.nan_to_num(_stretched(planes, is_whole) if is_deep else planes)
    bands = [Image.fromarray(plane.round().astype(np.uint8)) for plane in levels]
    image = bands[0] if len(bands) == 1 else Image.merge("RGB", bands)
    small = image.resize(
        _within(size, side), Image.Resampling.BILINEAR, (0, 0, width / across, height / down)
    )
    return Thumbnail(small.convert("RGB"), size, is_deep)


def _within(size: tuple[int, int], side: int) -> tuple[int, int]:
    return min(size[0], side), min(size[1], side)


def _reduced(plane: NDArray[Any], nodata: float | None, factors: tuple[int, int]) -> NDArray[np.float32]:
    """Means of blocks, which are NaN where a block has nodata."""
    with np.errstate(over="ignore"):
        values = plane.astype(np.float32)
        values[np.isinf(values) if nodata is None else np.isinf(values) | (plane == nodata)] = np.nan
    return np.asarray(Image.fromarray(values).reduce(factors))


def _stretched(planes: NDArray[np.float32], is_whole: bool) -> NDArray[np.float64]:
    """From 1 up, so that only nodata is black. Whole numbers are never spread, which would magnify noise."""
    known = planes[~np.isnan(planes)].astype(np.float64)
    low, high = (known.min(), known.max()) if len(known) else (0, 0)
    span = max(high - low, _WHITE - 1 if is_whole else max(abs(high), abs(low)) / 100)
    return np.asarray(1 + (planes - low) / (span or 1) * (_WHITE - 1))
