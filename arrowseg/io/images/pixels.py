"""The bytes of a photo or a satellite band as pixels that line up with the masks, and a photo's size."""

import io
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageFile, ImageOps, JpegImagePlugin, PngImagePlugin, TiffImagePlugin

from arrowseg.diagnostics.blame import blame
from arrowseg.diagnostics.errors import DataError
from arrowseg.diagnostics.limits import check_file_size, check_frame
from arrowseg.io.images.headers import JPEG_START, PNG_BITS_AT, PNG_START
from arrowseg.io.images.rasters import TIFF_STARTS, open_raster
from arrowseg.io.images.tiffs import GEOTIFF_TAGS, is_read_by_pillow
from arrowseg.masks.png import Png
from arrowseg.masks.windows import nearest

# What Pillow raises for a file that it cannot decode.
PILLOW_ERRORS = (OSError, SyntaxError, ValueError, EOFError, Image.DecompressionBombError)

# The EXIF orientations that swap width and height.
_SIDEWAYS = (5, 6, 7, 8)


class PhotoSize(NamedTuple):
    """Width and height as the pixels are stored, and once they are turned as the photo's EXIF asks."""

    stored: tuple[int, int]
    upright: tuple[int, int]
    # Whether its EXIF asks for any turn or mirror, also one that keeps the size.
    is_turned: bool
    is_rgb: bool


def photo_size(stream: IO[bytes], *, name: str) -> PhotoSize:
    """Reads only the header of a stream that can seek, and leaves the stream open."""
    try:
        image = open_image(stream)
        # A PNG's own getexif() decodes all its pixels, in case the EXIF comes after them.
        orientation = Image.Image.getexif(image).get(ExifTags.Base.Orientation)
    except PILLOW_ERRORS as error:
        raise DataError(f"{name} is not a readable image ({error}). Replace it or remove it.") from error
    stored = upright = image.size
    if orientation in _SIDEWAYS and image.format == "TIFF":
        stored = (image.height, image.width)  # Pillow reports a TIFF's upright size.
    elif orientation in _SIDEWAYS:
        upright = (image.height, image.width)
    return PhotoSize(stored, upright, is_turned=orientation in range(2, 9), is_rgb=image.mode == "RGB")


def decode_image(data: bytes, *, width: int, height: int, name: str, upright: bool = False) -> NDArray[Any]:
    """Pixels of shape (height, width) or (height, width, channels), in the file's own depth.

    They are turned as the EXIF asks with `upright`, or if only that gives them the labels' shape.
    """
    try:
        pixels = _through_pillow(data, None if upright else (width, height))
    except PILLOW_ERRORS as error:
        if isinstance(error, DataError) or not data.startswith(TIFF_STARTS):
            raise DataError(f"{name} is not a readable image ({error}). Replace the file.") from error
        pixels = None
    if pixels is None:
        pixels = through_gdal(data, width, height, name)
    return fitted(pixels, width, height, name)


def is_photo(data: bytes) -> bool:
    """Whether it has only greys or colours. A TIFF may have measured bands instead."""
    if not data.startswith(tuple(TiffImagePlugin.PREFIXES)):
        return True
    try:
        image: Any = open_image(io.BytesIO(data))
    except PILLOW_ERRORS:
        return False
    has_more_bands = image.tag_v2.get(TiffImagePlugin.SAMPLESPERPIXEL, 1) != len(image.getbands())
    return not has_more_bands and image.mode not in ("F", "I") and GEOTIFF_TAGS.isdisjoint(image.tag_v2)


def fitted(pixels: NDArray[Any], width: int, height: int, name: str) -> NDArray[Any]:
    """The pixels at the frame's size."""
    rows, columns = pixels.shape[:2]
    if (rows, columns) == (height, width):
        return pixels
    check_fit(rows, columns, width, height, name)
    return np.asarray(pixels[nearest(rows, height)][:, nearest(columns, width)])


def check_fit(rows: int, columns: int, width: int, height: int, name: str) -> None:
    # A reduced copy has the frame's shape, give or take a pixel. Anything else is another picture.
    if rows > height or columns > width or abs(rows * width - columns * height) > max(width, height):
        raise DataError(
            f"{name} is {columns} x {rows} pixels, but its labels are {width} x {height}. "
            "Replace it with the image that was labelled."
        )


def png_rgba(data: bytes) -> NDArray[np.uint8]:
    """A PNG's colours and their opacity, on its stored grid."""
    try:
        return np.asarray(open_image(io.BytesIO(data)).convert("RGBA"))
    except PILLOW_ERRORS as error:
        raise DataError(f"the PNG is damaged: {error}. Restore it from its source.") from error


def _through_pillow(data: bytes, size: tuple[int, int] | None) -> NDArray[Any] | None:
    """None where Pillow would drop bands or bits in silence."""
    image = open_image(io.BytesIO(data))
    if isinstance(image, TiffImagePlugin.TiffImageFile) and not is_read_by_pillow(image):
        return None
    if data.startswith(PNG_START) and data[PNG_BITS_AT] == 16 and len(image.getbands()) > 1:
        return _deep_png(image, Png.parse(data), size)
    return _lined_up(image, size)


def _deep_png(image: Image.Image, png: Png, size: tuple[int, int] | None) -> NDArray[Any] | None:
    """Pillow keeps each value's first byte. Told that the bytes are swapped, it keeps the second."""
    if not png.is_colour:
        return None
    high = _lined_up(image, size)
    stream = b"".join(chunk[8:-4] for chunk in png.chunks if chunk[4:8] == b"IDAT")
    low = Image.frombytes(image.mode, image.size, stream, "zip", f"{image.mode};16L", png.interlaced)
    low.info = image.info
    return np.asarray(high.astype(np.uint16) << 8 | _lined_up(low, size))


def _lined_up(image: Image.Image, size: tuple[int, int] | None) -> NDArray[Any]:
    # Labels are drawn on the stored pixels or on the rotated ones; with a `size`, its shape tells which.
    if size is None or abs(image.height * size[0] - image.width * size[1]) > max(size):
        image = ImageOps.exif_transpose(image)
    if image.mode in ("P", "CMYK", "YCbCr"):
        image = image.convert("RGB")
    pixels = np.array(image)
    return pixels.astype(pixels.dtype.newbyteorder("="), copy=False)


def through_gdal(data: bytes, width: int, height: int, name: str) -> NDArray[Any]:
    purpose = f"{name} has bands or numbers that Pillow misreads, or is damaged. Reading it"
    with open_raster(data, name, purpose=purpose) as raster:
        bands = frame_planes(raster, width, height, name)
    return np.ascontiguousarray(bands[0] if len(bands) == 1 else np.moveaxis(bands, 0, -1))


def frame_planes(raster: Any, width: int, height: int, name: str) -> NDArray[Any]:
    """All its bands. GDAL fills in what a damaged file only claims to have, so the claim is checked first."""
    check_fit(raster.height, raster.width, width, height, name)
    value_bytes = np.dtype(raster.dtypes[0].replace("complex_int16", "complex64")).itemsize
    with blame(name):
        check_file_size(raster.count * raster.height * raster.width * value_bytes)
    return np.asarray(raster.read())


def open_image(stream: IO[bytes]) -> ImageFile.ImageFile:
    # Image.open applies Pillow's process-wide pixel limit, which is lower than ours and not ours to change.
    plugin = {PNG_START[:2]: PngImagePlugin.PngImageFile, JPEG_START: JpegImagePlugin.JpegImageFile}
    opener: Any = plugin.get(stream.read(2), Image.open)
    stream.seek(0)
    image: ImageFile.ImageFile = opener(stream)
    check_frame(image.height, image.width)
    return image
