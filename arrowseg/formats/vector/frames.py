"""The frames that features are drawn on: the samples of `like=`, or the scenes in `images=`."""

from collections.abc import Iterable
from typing import NamedTuple

from arrowseg.diagnostics.errors import DataError
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.formats.common.gaps import note_stranger
from arrowseg.formats.common.interface import Rows
from arrowseg.formats.common.pairing import photos_by_stem
from arrowseg.formats.geotiff.headers import SUFFIXES, read_header
from arrowseg.geo.alignment import Footprint
from arrowseg.geo.places import Place
from arrowseg.io.images.rasters import is_sidecar
from arrowseg.io.volumes.location import Location


class Frame(NamedTuple):
    video_id: str
    # None if it says nothing of where it lies.
    footprint: Footprint | None
    # Its file, below `images=`.
    scene: str | None = None


def frames_of_like(rows: Rows) -> list[Frame]:
    frames = []
    for batch in rows.batches("samples", ["video_id", *Place._fields]):
        for video_id, *place in zip(*(column.to_pylist() for column in batch.columns), strict=True):
            frames.append(Frame(video_id, Footprint.of(Place(*place))))
    return frames


def folder_of(images: Location) -> Location:
    """`images` is one scene, or a folder of them."""
    return images.parent if images.is_file() else images


def frames_of_scenes(images: Location) -> list[Frame]:
    folder, names = folder_of(images), _names(images)
    scenes = photos_by_stem(name for name in names if name.lower().endswith(SUFFIXES))
    if not scenes:
        raise DataError(f"{images} has no GeoTIFF. Give a scene, or their folder, as images= (--images).")
    return [Frame(video_id, _footprint(folder / name), name) for video_id, name in scenes.items()]


def note_strangers(
    images: Location, frames: Iterable[Frame], layers: Iterable[Location], notices: NoticeLog
) -> None:
    """Count what lies among the scenes, and belongs neither to one nor to a layer that is read."""
    folder, stems = folder_of(images), {file.stem for file in layers}
    for name in sorted(set(_names(images)).difference(frame.scene for frame in frames)):
        if not is_sidecar(name) and (folder / name).stem not in stems:
            note_stranger(notices, folder / name)


def _names(images: Location) -> list[str]:
    return [images.name] if images.is_file() else list(images.walk())


def _footprint(file: Location) -> Footprint | None:
    """A damaged file fails when its sample is read, where `on_error` has a say."""
    try:
        return read_header(file).footprint
    except DataError:
        return None
