"""Exporting a sample's image to a format that has one photo per sample."""

from pathlib import PurePosixPath
from typing import Any

from numpy.typing import NDArray

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.errors import DataError
from arrowseg.formats.common.interface import WriteContext
from arrowseg.formats.common.writing import photo
from arrowseg.io.images import image_size
from arrowseg.io.pixels import PhotoSize, decode_image
from arrowseg.model.records import Asset, Sample


def photo_name(sample: Sample) -> str:
    """The sample's id, with the suffix of its image."""
    asset = photo(sample)
    return sample.video_id + (PurePosixPath(asset.path).suffix if asset else ".jpg")


def place_photo(shard: WriteContext, sample: Sample, *names: str) -> None:
    """Put the sample's photo at each name, and count its other images."""
    if asset := photo(sample):
        for name in names:
            shard.place_image(asset, name)
    note_other_images(shard, sample)


def note_other_images(shard: WriteContext, sample: Sample) -> None:
    shard.notices.add(
        Code.EXTRA_IMAGES,
        "The format has one image per sample, so other captures and bands were left out.",
        sample.video_id,
        count=len(sample.assets) - (photo(sample) is not None),
    )


def look_at(shard: WriteContext, asset: Asset) -> PhotoSize | None:
    """What an image's header says. None if it is not exported, is missing or cannot be read."""
    file = shard.image_file(asset)
    try:
        return None if file is None else image_size(file)
    except DataError:
        return None


def image_bytes(shard: WriteContext, asset: Asset) -> bytes:
    """The file of an image that `look_at` has seen."""
    file = shard.image_file(asset)
    assert file is not None
    return file.read()


def plain_pixels(shard: WriteContext, sample: Sample, asset: Asset) -> NDArray[Any]:
    """An image as it lines up with its masks, for a program that would take its file in another way."""
    return decode_image(image_bytes(shard, asset), width=sample.width, height=sample.height, name=asset.path)
