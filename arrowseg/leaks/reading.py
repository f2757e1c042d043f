"""The thumbnail of a sample's frame, in any process."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from arrowseg.io.images.files import band_rank
from arrowseg.io.images.thumbnails import Thumbnail, photo_thumbnail, pieced_thumbnail
from arrowseg.model.placements import placement_of
from arrowseg.read.frame_index import DatasetFacts, DatasetReader, PartIndex
from arrowseg.storage.selections import PartSelection


@dataclass(frozen=True)
class PartPhotos:
    """All that a worker needs to reach the images of a part."""

    selected: PartSelection
    facts: DatasetFacts


class ThumbnailReader:
    def __init__(self, parts: Mapping[int, PartPhotos]) -> None:
        self._parts = parts
        self._readers: dict[str, DatasetReader] = {}
        self._opened: dict[int, tuple[PartIndex, list[NDArray[Any]]]] = {}

    def frames(self, part: int, row: int) -> list[int]:
        """Those of a sample that have an image."""
        return sorted({asset.frame for asset, _ in self._open(part)[0].assets(row)})

    def read(self, part: int, row: int, frame: int, side: int) -> Thumbnail:
        """Of the frame's colour image, or else of its first."""
        index, sizes = self._open(part)
        asset, blob = min(
            (own for own in index.assets(row) if own[0].frame == frame),
            key=lambda own: band_rank(own[0].band),
        )
        size = int(sizes[0][row]), int(sizes[1][row])
        image = index.windowed(row, asset, blob, size, frame)
        # A placed image's file would have to be made. Its pixels come straight from the scene or the PNGs.
        if not (placement_of(asset.path) and blob[1] < 0) and image.tiff is None:
            data = index.image_bytes(asset, blob)
            if found := photo_thumbnail(data, side, asset.path):
                return found
        return pieced_thumbnail(image.pixels, size, side, image.nodata)

    def _open(self, part: int) -> tuple[PartIndex, list[NDArray[Any]]]:
        if part not in self._opened:
            selected, facts = self._parts[part].selected, self._parts[part].facts
            if selected.dataset not in self._readers:
                self._readers[selected.dataset] = DatasetReader(selected.home, facts)
            sizes = [own.to_numpy() for own in selected.columns("samples", ["width", "height"]).columns]
            self._opened[part] = PartIndex(selected, self._readers[selected.dataset]), sizes
        return self._opened[part]
