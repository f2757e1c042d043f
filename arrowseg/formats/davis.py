"""DAVIS and YouTube-VOS: a folder of maps for each video, in which a pixel's value is its object."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from msgspec import Struct

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.errors import DataError
from arrowseg.formats.classmaps.map_reader import Segment, first_folder, segment_rows
from arrowseg.formats.common.interface import DatasetPlan, Item, ReadContext, Source
from arrowseg.formats.common.pairing import (
    SPLIT_FOLDER,
    files_by_stem,
    note_unlabelled,
    note_unpaired,
    photos_by_stem,
    read_split_lists,
)
from arrowseg.formats.common.reading import read_json, read_label_map
from arrowseg.io.images.files import image_size
from arrowseg.io.volumes.location import Location
from arrowseg.model.annotations import Annotations
from arrowseg.model.extras import pack_extra
from arrowseg.model.meaning import Meaning, Task
from arrowseg.model.records import Asset, Label, Sample

_MAPS, _PHOTOS = "Annotations", "JPEGImages"
_RESOLUTIONS = ("480p", "Full-Resolution", "1080p")
# Of the folders of split lists, the first that is there is read.
_SPLIT_FOLDERS = ("ImageSets/2019", "ImageSets/2017", "ImageSets/2016", "ImageSets/480p", "ImageSets")
_FRAME_NUMBER = re.compile("[0-9]{1,6}")
_NO_OBJECT, _VOID = 0, 255
_OBJECT = "object"
_FRAME_PIXELS = 854 * 480
_GLANCE = 8


class _Video(Struct, frozen=True):
    # Each by the stem of its file. The paths are below the source, and below the folder of the photos.
    maps: dict[str, str]
    photos: dict[str, str]
    splits: Sequence[str]
    # The category of each object, by its number as text.
    categories: Mapping[str, str]


class _Object(Struct):
    category: str | None = None


class _Objects(Struct):
    objects: dict[str, _Object] = {}


class _Meta(Struct):
    videos: dict[str, _Objects]


def detect(path: Location) -> bool:
    return bool(_roots(path))


def _roots(path: Location) -> list[Location]:
    """The folders that have `Annotations/`: the source, or else its splits, as in YouTube-VOS."""
    splits = [path / name for name, _ in path.entries(limit=100) if SPLIT_FOLDER.fullmatch(name)]
    return [root for root in (path, *splits) if _has_videos(root)]


def _has_videos(root: Location) -> bool:
    # On a disk that folds case, ADE20K's annotations/training/ would pass too.
    if _MAPS not in (entry.name for entry in root.entries(limit=100)):
        return False
    maps = _at_resolution(root / _MAPS)
    videos = [
        maps / name for name, is_folder in maps.entries(_GLANCE) if is_folder and name not in ("train", "val")
    ]
    return any(entry.name.lower().endswith(".png") for video in videos for entry in video.entries(_GLANCE))


def _at_resolution(folder: Location, wanted: Sequence[str] = _RESOLUTIONS) -> Location:
    return first_folder(folder, wanted) or folder


def plan(
    source: Source, *, images: Location | None = None, splits: Sequence[Location] = ()
) -> list[DatasetPlan[_Video]]:
    items = [item for root in _roots(source.path) for item in _videos(source, root, images, splits)]
    named = {_OBJECT} if not any(item.payload.categories for item in items) else set()
    named.update(category for item in items for category in item.payload.categories.values())
    labels = [Label(name, is_thing=True) for name in sorted(named)]
    read = _VideoReader(source.path, images or source.path)
    meaning = Meaning(Task.INSTANCES, videos=True)
    return (
        [DatasetPlan(source.path.name, items, read, "davis", read.photos, labels, meaning=meaning)]
        if items
        else []
    )


def _videos(
    source: Source, root: Location, images: Location | None, splits: Sequence[Location]
) -> list[Item[_Video]]:
    notices, map_folder = source.notices, _at_resolution(root / _MAPS)
    others = [name for name in _RESOLUTIONS if (root / _MAPS / name).is_folder() and name != map_folder.name]
    notices.add(
        Code.OTHER_VERSIONS,
        f"The maps in {map_folder.name} were read, and these were not.",
        *others,
        count=len(others),
    )
    photo_folder = images or root
    photo_folder = _at_resolution(_at_resolution(photo_folder, [_PHOTOS]), [map_folder.name])
    maps = _by_video(files_by_stem(map_folder, [".png"], notices), map_folder.relative_to(source.path))
    photos = {}
    if images or photo_folder != root:
        photos = _by_video(
            photos_by_stem(photo_folder.walk()), photo_folder.relative_to(images or source.path)
        )

    def video_of(line: str) -> str | None:
        # DAVIS 2016 lists each frame's files, and not the videos.
        name = line.split()[0].split("/")[-2] if "/" in line.split()[0] else line
        return name if name in maps or name in photos else None

    members = read_split_lists(
        [_at_resolution(root, _SPLIT_FOLDERS), *splits] if (root / "ImageSets").is_folder() else splits,
        video_of,
        notices,
    )
    unlabelled = [name for name in members if name not in maps]
    note_unlabelled(unlabelled, notices)
    note_unpaired(names := dict.fromkeys([*maps, *unlabelled]), photos, notices)
    own_split = [root.name] if SPLIT_FOLDER.fullmatch(root.name) else []
    categories = _categories(root)
    videos = {
        name: _Video(
            maps.get(name, {}),
            photos.get(name, {}),
            [*own_split, *members.get(name, ())],
            categories.get(name, {}),
        )
        for name in names
    }
    return [Item(name, video, _FRAME_PIXELS * max(len(video.maps), 1)) for name, video in videos.items()]


def _by_video(files: Mapping[str, str], folder: str) -> dict[str, dict[str, str]]:
    videos: dict[str, dict[str, str]] = {}
    for stem, name in sorted(files.items()):
        video, _, frame = stem.rpartition("/")
        videos.setdefault(video or frame, {})[frame] = f"{folder}/{name}".lstrip("/")
    return videos


def _categories(root: Location) -> dict[str, dict[str, str]]:
    if (root / "meta.json").exists():
        return {
            name: {number: own.category for number, own in video.objects.items() if own.category}
            for name, video in read_json(root / "meta.json", _Meta).videos.items()
        }
    file = root / "davis_semantics.json"
    return dict(read_json(file, dict[str, dict[str, str]])) if file.exists() else {}


@dataclass(frozen=True)
class _VideoReader:
    maps: Location
    photos: Location

    def __call__(self, item: Item[_Video], context: ReadContext) -> Sample:
        video = item.payload
        frames = _frame_numbers(sorted({*video.maps, *video.photos}))
        rows, (width, height) = self._rows(item, frames, context) if video.maps else self._no_rows(video)
        return Sample(
            item.video_id,
            width,
            height,
            max(frames.values()) + 1,
            labelled=bool(video.maps),
            # A frame with no rows may have no objects, or no map.
            extra=pack_extra("davis", {"labelled_frames": sorted(frames[stem] for stem in video.maps)}),
            splits=video.splits,
            assets=sorted(
                (Asset(path, frame=frames[stem]) for stem, path in video.photos.items()),
                key=lambda asset: asset.frame,
            ),
            annotations=rows,
        )

    def _no_rows(self, video: _Video) -> tuple[Annotations, tuple[int, int]]:
        return Annotations(), image_size(self.photos / next(iter(video.photos.values()))).upright

    def _rows(
        self, item: Item[_Video], frames: Mapping[str, int], context: ReadContext
    ) -> tuple[Annotations, tuple[int, int]]:
        video = item.payload
        parts, sizes, has_palette = [], {}, False

        def segment_of(value: int) -> Segment | None:
            return None if value == _NO_OBJECT else Segment(video.categories.get(str(value), _OBJECT))

        for stem in sorted(video.maps, key=frames.__getitem__):
            pixels = read_label_map(file := self.maps / video.maps[stem])
            sizes[pixels.width, pixels.height] = file
            if len(sizes) > 1:
                raise DataError(
                    f"{file} has another size than {next(iter(sizes.values()))}. Make a video's maps alike."
                )
            rows = segment_rows(pixels, segment_of, context.codec)
            parts.append(rows.replace(start_frame=[frames[stem]] * len(rows), track_id=rows.segment_id))
            has_palette |= pixels.palette is not None
        rows = Annotations.concatenate(parts)
        if set(rows.track_id) == {_VOID} and not has_palette:
            message = (
                "These videos have grey maps of only 0 and 255, as DAVIS 2016 does, so 255 is object 1 and "
                "not void."
            )
            context.notices.add(Code.BINARY_MAPS, message, item.video_id)
            rows = rows.replace(track_id=[1] * len(rows), segment_id=[1] * len(rows))
        rows = rows.where(track_id != _VOID for track_id in rows.track_id)
        context.labels |= {name: Label(name, is_thing=True) for name in rows.label}
        return rows, next(iter(sizes))


def _frame_numbers(stems: Sequence[str]) -> dict[str, int]:
    """The numbers in the files' names, or else their places in the order of names."""
    if all(map(_FRAME_NUMBER.fullmatch, stems)) and len(set(map(int, stems))) == len(stems):
        return {stem: int(stem) for stem in stems}
    in_order = sorted(stems, key=lambda stem: re.sub("[0-9]+", lambda digits: digits[0].zfill(20), stem))
    return {stem: number for number, stem in enumerate(in_order)}
