"""Reading one folder of labels, and laying its rows on the scene that they belong to."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.errors import DataError
from arrowseg.formats.common.interface import Item, ReadContext
from arrowseg.formats.common.reading import blame, read_label_map
from arrowseg.formats.coverage import with_frames
from arrowseg.formats.satlas.pixels import pixel_rows
from arrowseg.formats.satlas.tasks import KEY, Task
from arrowseg.formats.satlas.tiles import ZOOM, parent_tile, place
from arrowseg.formats.satlas_raw.aerial import at_size, enlarged, is_partial
from arrowseg.formats.satlas_raw.features import TILE_PIXELS, feature_rows, read_vector_file
from arrowseg.formats.satlas_raw.layout import VECTORS
from arrowseg.formats.satlas_raw.scenes import with_event
from arrowseg.io.volumes.location import Location
from arrowseg.model.extras import pack_extra, unpack_extra
from arrowseg.model.records import Asset, Sample


class Labels(Struct, frozen=True):
    """Those of a tile, or of one event on it."""

    path: str
    is_event: bool
    has_vectors: bool
    splits: Sequence[str]
    assets: Sequence[Asset]
    # The file to read, for a task of PNGs.
    png: str | None = None


@dataclass(frozen=True)
class VectorReader:
    root: Location
    categories: frozenset[str] | None

    def __call__(self, item: Item[Labels], context: ReadContext) -> Sample:
        sample, folder = Sample(item.video_id, TILE_PIXELS, TILE_PIXELS), self.root / item.payload.path
        if not item.payload.has_vectors:
            return _on_scene(replace(sample, labelled=False), item.payload, folder, {}, context)
        vectors = read_vector_file(file := folder / VECTORS)
        chosen = [name for name in vectors.categories if self.categories is None or name in self.categories]
        rows = feature_rows(file, vectors, chosen, context)
        with blame(file):
            extra = pack_extra(KEY, {"annotated": chosen} | _kept(vectors.metadata))
        # To Satlas's evaluation, a model that lists no category found nothing.
        labelled = bool(chosen) or context.like is not None
        sample = replace(sample, labelled=labelled, extra=extra, annotations=rows)
        return _on_scene(sample, item.payload, folder, vectors.metadata, context)


@dataclass(frozen=True)
class PngReader:
    root: Location
    task: Task
    # Whether the images are NAIP's alone. Satlas then repeats each pixel of a label, to meet theirs.
    is_high_resolution: bool = False

    def __call__(self, item: Item[Labels], context: ReadContext) -> Sample:
        labels, folder = item.payload, self.root / item.payload.path
        pixels = read_label_map(folder / (labels.png or ""))
        if context.like.width == TILE_PIXELS if context.like else self.is_high_resolution:
            pixels = enlarged(pixels)
        metadata = (
            read_vector_file(folder / VECTORS).metadata if labels.is_event and labels.has_vectors else {}
        )
        rows, extra = pixel_rows(self.task, pixels, context), pack_extra(KEY, _kept(metadata))
        sample = Sample(item.video_id, pixels.width, pixels.height, extra=extra, annotations=rows)
        return _on_scene(sample, labels, folder, metadata, context)


def _kept(metadata: Mapping[str, Any]) -> dict[str, Any]:
    return {"metadata": metadata} if metadata else {}


def _on_scene(
    sample: Sample, labels: Labels, folder: Location, metadata: Mapping[str, Any], context: ReadContext
) -> Sample:
    """The rows of an event lie on the scene that it names, and those of a tile on the newest."""
    name, assets = metadata.get("ImageName"), at_size(labels.assets, sample.width, sample.height)
    if context.like:
        theirs = unpack_extra(KEY, context.like.extra).get("metadata")
        if name and isinstance(theirs, dict) and theirs.get("ImageName", name) != name:
            raise DataError(
                f"{folder / VECTORS} is of the scene {name}, but in the dataset that like= names this sample "
                f"is of {theirs['ImageName']}. Correct its ImageName, or leave it out."
            )
        return sample  # Rows that name no frame go to the one that is labelled there.
    frame = assets[-1].frame if assets else 0
    if sample.labelled and (labels.is_event or name):
        assets, frame = with_event(assets, metadata)
        if assets and not any(asset.frame == frame for asset in assets):
            message = (
                "The scenes of these events are not there, so their labels lie on a frame with no image."
            )
            context.notices.add(Code.NO_IMAGE, message, sample.video_id)
    if sample.labelled and is_partial([asset for asset in assets if asset.frame == frame]):
        message = "The labels of these samples lie on a NAIP capture that covers only some of the tile."
        context.notices.add(Code.NAIP_IMAGES, f"{message} The rest of its image is black.", sample.video_id)
    last = max(frame, assets[-1].frame if assets else 0)
    rows = sample.annotations.replace(start_frame=[frame] * len(sample.annotations))
    extra = with_frames(sample.extra, [frame], [frame] if rows else [], last)
    sample = replace(
        sample, frame_count=last + 1, extra=extra, splits=labels.splits, assets=assets, annotations=rows
    )
    tile = parent_tile(sample.video_id)
    return place(sample, tile, ZOOM) if tile and max(tile) < 2**ZOOM else sample
