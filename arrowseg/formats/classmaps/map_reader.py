"""What the formats of label maps share. Each says only where its files are, and what their values mean."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from msgspec import Struct

from arrowseg.diagnostics.errors import DataError
from arrowseg.formats.common.interface import Item, ReadContext
from arrowseg.formats.common.reading import blame
from arrowseg.io.images.files import image_size
from arrowseg.io.volumes.location import Location
from arrowseg.masks.labelmap import LabelMap
from arrowseg.model.annotations import NO_ANNOTATIONS, Annotations
from arrowseg.model.records import Asset, Sample

MOST_USUAL_VALUES = 64


class MapFiles(Struct, frozen=True):
    """A sample's files, below the folders of its `MapReader`. With no map, the sample is not labelled."""

    map: str | None
    photo: str | None
    splits: Sequence[str] = ()

    def located(self, maps: Location, photos: Location) -> tuple[Location | None, Location | None]:
        return maps / self.map if self.map else None, photos / self.photo if self.photo else None


class Segment(NamedTuple):
    """What one value of a map stands for."""

    label: str
    is_crowd: bool = False


# Gives a map's rows, or None if the map says that nobody labelled the sample.
RowsOfMap = Callable[[LabelMap, MapFiles, ReadContext], Annotations | None]


@dataclass(frozen=True)
class MapReader:
    """The `read` of a plan whose samples are one map and one photo each."""

    maps: Location
    photos: Location
    rows_of: RowsOfMap
    decode: Callable[[bytes], LabelMap] = LabelMap.from_png

    def __call__(self, item: Item[MapFiles], context: ReadContext) -> Sample:
        files, rows = item.payload, None
        if files.map is not None:
            with blame(file := self.maps / files.map):
                pixels = self.decode(file.read())
                rows = self.rows_of(pixels, files, context)
            width, height = pixels.width, pixels.height
        else:
            width, height = image_size(self.photos / (files.photo or "")).upright
        return Sample(
            item.video_id,
            width,
            height,
            labelled=rows is not None,
            splits=files.splits,
            assets=[Asset(files.photo)] if files.photo else (),
            annotations=rows or NO_ANNOTATIONS,
        )

    def files(self, item: Item[MapFiles]) -> list[tuple[Location | None, Location | None]]:
        return [item.payload.located(self.maps, self.photos)]

    def inputs(self, item: Item[MapFiles]) -> tuple[Location | None, ...]:
        """For a format whose `rows_of` opens no file."""
        return item.payload.located(self.maps, self.photos)

    def is_label_file(self, file: Location) -> bool:
        return is_map_file(file, self.decode)


def is_map_file(file: Location, decode: Callable[[bytes], LabelMap] = LabelMap.from_png) -> bool:
    """Whether it is a PNG of a few ids, unlike a grey photo or a map of depths."""
    with suppress(DataError), blame(file):
        return file.suffix.lower() == ".png" and len(decode(file.read()).values()) <= MOST_USUAL_VALUES
    return False


def first_folder(parent: Location, names: Sequence[str]) -> Location | None:
    return next((parent / name for name in names if (parent / name).is_folder()), None)


def segment_rows(pixels: LabelMap, segment_of: Callable[[int], Segment | None], codec: str) -> Annotations:
    """A mask for each value that stands for a segment, from one pass. Its `segment_id` is the value."""
    segments = {value: segment for value in pixels.values() if (segment := segment_of(value))}
    return Annotations.of_masks(
        pixels.split(list(segments)),
        codec,
        [segment.label for segment in segments.values()],
        segment_id=list(segments),
        is_crowd=[segment.is_crowd for segment in segments.values()],
    )
