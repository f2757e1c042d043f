"""Exporting a sample's image to a format that has one photo per sample."""

from pathlib import PurePosixPath

from arrowseg.diagnostics.codes import Code
from arrowseg.formats.common.interface import WriteContext
from arrowseg.formats.common.writing import photo
from arrowseg.model.records import Sample


def photo_name(sample: Sample) -> str:
    """The sample's id, with the suffix of its image."""
    asset = photo(sample)
    return sample.video_id + (PurePosixPath(asset.path).suffix if asset else ".jpg")


def place_photo(shard: WriteContext, sample: Sample, *names: str) -> None:
    """Put the sample's photo at each name, and count its other images."""
    if asset := photo(sample):
        for name in names:
            shard.place_image(asset, name)
    shard.notices.add(
        Code.EXTRA_IMAGES,
        "The format has one image per sample, so other captures and bands were left out.",
        sample.video_id,
        count=len(sample.assets) - (asset is not None),
    )
