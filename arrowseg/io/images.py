"""Photos and satellite bands: finding their bytes, and decoding them to line up with the masks."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFile, ImageOps, JpegImagePlugin, PngImagePlugin

from arrowseg.diagnostics.errors import DataError
from arrowseg.diagnostics.limits import check_frame
from arrowseg.model.records import Asset

# What Pillow raises for a file that it cannot decode.
_PILLOW_ERRORS = (OSError, SyntaxError, ValueError, EOFError, Image.DecompressionBombError)


def band_rank(band: str) -> int:
    """A sort key that puts colour first."""
    return band not in ("rgb", "tci")


def asset_file(asset: Asset, roots: Sequence[str]) -> Path:
    return Path(roots[asset.root_id], asset.path)


def asset_bytes(asset: Asset, roots: Sequence[str]) -> bytes:
    if asset.data is not None:
        return asset.data
    file = asset_file(asset, roots)
    try:
        return file.read_bytes()
    except OSError as error:
        raise DataError(
            f"{file} cannot be read ({error.strerror}). "
            "If the images have moved, mend the store with relocate(old, new)."
        ) from error


def image_size(file: Path) -> tuple[int, int]:
    """The width and height that a file's header gives."""
    try:
        with file.open("rb") as stream:
            return _open(stream).size
    except _PILLOW_ERRORS as error:
        raise DataError(f"{file} is not a readable image ({error}). Replace it or remove it.") from error


def decode_image(data: bytes, *, width: int, height: int, name: str) -> NDArray[Any]:
    """Pixels of shape (height, width) or (height, width, channels), in the file's own depth."""
    try:
        image: Image.Image = _open(io.BytesIO(data))
        if image.size != (width, height):
            # Labels are drawn on the stored pixels or on the rotated ones; only the size tells which.
            image = ImageOps.exif_transpose(image)
        if image.mode in ("P", "CMYK", "YCbCr"):
            image = image.convert("RGB")
        pixels = np.array(image)
    except _PILLOW_ERRORS as error:
        raise DataError(f"{name} is not a readable image ({error}). Replace the file.") from error
    rows, columns = pixels.shape[:2]
    if (rows, columns) == (height, width):
        return pixels
    # A reduced copy has the frame's shape, give or take a pixel. Anything else is another picture.
    if rows > height or columns > width or abs(rows * width - columns * height) > max(width, height):
        raise DataError(
            f"{name} is {columns} x {rows} pixels, but its labels are {width} x {height}. "
            "Replace it with the image that was labelled."
        )
    return pixels[_repeats(rows, height)][:, _repeats(columns, width)]


def _repeats(have: int, want: int) -> NDArray[np.int64]:
    return (2 * np.arange(want, dtype=np.int64) + 1) * have // (2 * want)


def _open(stream: io.BufferedIOBase) -> ImageFile.ImageFile:
    # Image.open applies Pillow's process-wide pixel limit, which is lower than ours and not ours to change.
    plugin = {b"\x89P": PngImagePlugin.PngImageFile, b"\xff\xd8": JpegImagePlugin.JpegImageFile}
    opener: Any = plugin.get(stream.read(2), Image.open)
    stream.seek(0)
    image: ImageFile.ImageFile = opener(stream)
    check_frame(image.height, image.width)
    return image
