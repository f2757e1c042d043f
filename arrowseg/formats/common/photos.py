"""A sample's one photo, and exporting it."""

import io
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, TiffImagePlugin

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.errors import DataError, StoreError
from arrowseg.formats.common.interface import WriteContext
from arrowseg.formats.coverage import is_upright
from arrowseg.io.images.files import band_rank, image_size
from arrowseg.io.images.headers import JPEG_START, PNG_START, without_exif
from arrowseg.io.images.pixels import PhotoSize, decode_image, photo_size
from arrowseg.io.volumes.location import Location
from arrowseg.model.records import Asset, Sample

_WITHOUT_PHOTOS = 'or export with images="none" (--images none)'
_CONVERTED = "Loaders would skip these photos, or not see them as their masks do, so they were changed."
_MOST_BANDS = 4
_PNG_BITS_AT = 24
# How Pillow saves a photo of each suffix. Any other is a PNG.
_JPEG: dict[str, Any] = {"format": "JPEG", "quality": 95, "subsampling": 0}
_SAVED_AS: dict[str, dict[str, Any]] = {
    ".jpg": _JPEG,
    ".jpeg": _JPEG,
    ".tif": {"format": "TIFF"},
    ".tiff": {"format": "TIFF"},
    ".bmp": {"format": "BMP"},
    ".webp": {"format": "WEBP", "lossless": True},
}


def photo_name(sample: Sample) -> str:
    """The sample's id, with the suffix of its image."""
    asset = photo(sample)
    return sample.video_id + (PurePosixPath(asset.path).suffix if asset else ".jpg")


def is_on_grid(header: PhotoSize, sample: Sample) -> bool:
    """Some loaders turn a photo as its EXIF asks and some do not. None scales it to its masks."""
    return not header.is_turned and header.stored == (sample.width, sample.height)


def place_photo(
    shard: WriteContext,
    sample: Sample,
    *names: str,
    is_fit: Callable[[PhotoSize, Sample], bool] | None = None,
) -> None:
    """Put the sample's photo at each name, and count its other images.

    `is_fit` says whether the format's loaders see a file as its masks do. If not, the photo is written anew.
    """
    if asset := photo(sample):
        header = look_at(shard, asset) if is_fit else None
        if is_fit is None or header is None or is_fit(header, sample):
            for name in names:
                shard.place_image(asset, name)
        else:
            data = _on_grid(shard, sample, asset, header, PurePosixPath(names[0]).suffix.lower())
            for name in names:
                shard.folder.write(name, data)
            shard.notices.add(Code.CONVERTED_IMAGES, _CONVERTED, sample.video_id)
    _count_other_images(shard, sample)


def photo_bytes(shard: WriteContext, sample: Sample) -> tuple[bytes, str] | None:
    """The sample's photo on the grid of its masks, and a suffix for it. Its other images are counted."""
    _count_other_images(shard, sample)
    if (asset := photo(sample)) is None or (data := shard.image_bytes(asset)) is None:
        return None
    suffix = PurePosixPath(asset.path).suffix.lower()
    if data.startswith((JPEG_START, PNG_START)):
        suffix = ".jpg" if data.startswith(JPEG_START) else ".png"
    elif data.startswith(tuple(TiffImagePlugin.PREFIXES)):
        suffix = ".tif"
    elif suffix not in Image.registered_extensions():
        suffix = ".img"
    try:
        header = photo_size(io.BytesIO(data), name=asset.path)
    except DataError:
        return data, suffix
    if is_on_grid(header, sample):
        return data, suffix
    shard.notices.add(Code.CONVERTED_IMAGES, _CONVERTED, sample.video_id)
    return _on_grid(shard, sample, asset, header, suffix), suffix if suffix in _SAVED_AS else ".png"


def _count_other_images(shard: WriteContext, sample: Sample) -> None:
    shard.notices.add(
        Code.EXTRA_IMAGES,
        "The format has one image per sample, so other captures and bands were left out.",
        sample.video_id,
        count=len(sample.assets) - (photo(sample) is not None),
    )


def check_openable(shard: WriteContext, sample: Sample, *, most_bits: int) -> None:
    """Refuse a photo that Pillow or OpenCV, and so a trainer, cannot take."""
    asset = photo(sample)
    if asset is None or (file := shard.image_file(asset)) is None:
        return
    bits = _bits(file)
    if bits is None or bits > most_bits:
        cause = f"has {bits} bits to a band" if bits else "is damaged, or has too many bands or bits"
        raise DataError(
            f"{file} {cause}, so the format's loaders would skip it or misread it. "
            f"Replace it with an 8-bit grey or RGB photo, {_WITHOUT_PHOTOS}."
        )


def look_at(shard: WriteContext, asset: Asset) -> PhotoSize | None:
    """What an image's header says. None if it is not exported, is missing or cannot be read."""
    file = shard.image_file(asset)
    try:
        return None if file is None else image_size(file)
    except DataError:
        return None


def _image_bytes(shard: WriteContext, asset: Asset) -> bytes:
    """The file of an image that `look_at` has seen."""
    file = shard.image_file(asset)
    assert file is not None
    return file.read()


def plain_pixels(shard: WriteContext, sample: Sample, asset: Asset) -> NDArray[Any]:
    """An image as it lines up with its masks, for a program that would take its file in another way."""
    data, upright = _image_bytes(shard, asset), is_upright(sample.extra)
    return decode_image(data, width=sample.width, height=sample.height, name=asset.path, upright=upright)


def _bits(file: Location) -> int | None:
    """The depth of a photo's bands. None if Pillow cannot open it, or it has more bands than OpenCV takes."""
    start = file.read_start(_PNG_BITS_AT + 1)
    try:
        if not start.startswith(tuple(TiffImagePlugin.PREFIXES)):
            image_size(file)
            return start[_PNG_BITS_AT] if start.startswith(PNG_START) else 8
        with file.open() as stream:
            tags = TiffImagePlugin.TiffImageFile(stream).tag_v2
            bands, bits = (
                tags.get(TiffImagePlugin.SAMPLESPERPIXEL, 1),
                tags.get(TiffImagePlugin.BITSPERSAMPLE),
            )
    except StoreError:
        raise
    except (DataError, SyntaxError, ValueError, OSError):
        return None
    return max(bits or (1,)) if bands <= _MOST_BANDS else None


def _on_grid(shard: WriteContext, sample: Sample, asset: Asset, header: PhotoSize, suffix: str) -> bytes:
    """A file with the pixels that the masks lie on, and with no EXIF that turns them."""
    options = _SAVED_AS.get(suffix, {"format": "PNG"})
    if options is _JPEG and header.stored == (sample.width, sample.height) and not is_upright(sample.extra):
        data = _image_bytes(shard, asset)
        if data.startswith(JPEG_START):
            return without_exif(data)
    try:
        pixels = plain_pixels(shard, sample, asset)
    except DataError as error:
        raise DataError(f"{str(error).removesuffix('.')}, {_WITHOUT_PHOTOS}.") from error
    stream = io.BytesIO()
    try:
        Image.fromarray(np.ascontiguousarray(pixels)).save(stream, **options)
    except (TypeError, OSError) as error:
        raise DataError(
            f"{asset.path} must be turned or scaled to fit its masks, and its bands cannot be saved again. "
            f"Replace it with an upright photo of {sample.width} x {sample.height} pixels, {_WITHOUT_PHOTOS}."
        ) from error
    return stream.getvalue()


def photo(sample: Sample) -> Asset | None:
    """The one image that stands for a sample in a format of photos: its last frame, in colour if it can."""
    last = [asset for asset in sample.assets if asset.frame == sample.frame_count - 1]
    return min(last, key=lambda asset: band_rank(asset.band), default=None)
