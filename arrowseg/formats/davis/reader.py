"""DAVIS and YouTube-VOS: a folder of maps for each video, in which a pixel's value is its object."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence, Set
from dataclasses import dataclass
from pathlib import PurePosixPath
from posixpath import splitext
from typing import Any

from msgspec import Struct

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.errors import DataError
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.formats.classmaps import heuristics
from arrowseg.formats.classmaps.decoding import VOC_INDICES, MapDecoder
from arrowseg.formats.classmaps.legend import check_void
from arrowseg.formats.classmaps.map_reader import MapFiles, first_folder, is_map_file
from arrowseg.formats.classmaps.values import WHITE, are_indices
from arrowseg.formats.common.gaps import note_unlabelled, note_unpaired
from arrowseg.formats.common.interface import DatasetPlan, Item, ReadContext, Review, Source
from arrowseg.formats.common.pairing import SPLIT_FOLDER, files_by_stem, photos_by_stem
from arrowseg.formats.common.reading import blame, read_json
from arrowseg.formats.common.split_lists import SampleFinder, read_split_lists
from arrowseg.io.images.files import image_size
from arrowseg.io.volumes.location import Location
from arrowseg.model.annotations import Annotations
from arrowseg.model.extras import pack_extra
from arrowseg.model.meaning import Meaning, Task
from arrowseg.model.records import Asset, Dataset, Label, Sample

_MAPS, _UNSUPERVISED, _PHOTOS, _LISTS = "Annotations", "Annotations_unsupervised", "JPEGImages", "ImageSets"
_RESOLUTIONS = ("480p", "Full-Resolution", "1080p")
# The folders of split lists. The first that has a split gives it its plain name.
_YEARS = ("2017", "2019", "2016", "480p", "1080p")
_SPLITS = ("train", "training", "val", "valid", "validation", "test", "testing")
_FRAME_NUMBER = re.compile("[0-9]{1,6}")
_OBJECT = "object"
_NO_VIDEOS = b'{"videos":{}}\n'
# Among the values that were seen, this stands for a video that has only black and white.
_WHITE_VIDEO = -1
# DAVIS's palette is VOC's, with 191 for each 192.
_INDICES = VOC_INDICES | {
    int.from_bytes(colour.to_bytes(3).replace(b"\xc0", b"\xbf")): index
    for colour, index in VOC_INDICES.items()
}
_FRAME_PIXELS = 854 * 480
_GLANCE = 8


class _Video(Struct, frozen=True):
    # Each by the stem of its file. The paths are below the folders of the `_VideoReader`.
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
    return bool(_map_folders(path)) or _lists_no_videos(path)


def _lists_no_videos(path: Location) -> bool:
    """As the export of an empty selection does."""
    file = path / "meta.json"
    return file.is_file() and file.read_start(len(_NO_VIDEOS) + 1) == _NO_VIDEOS


def detect_with(path: Location, options: Mapping[str, Any]) -> bool:
    """Results are saved as just a folder for each video."""
    like = options.get("like")
    return bool(like) and (not isinstance(like, Dataset) or like.meaning.videos) and _has_videos(path)


def _map_folders(path: Location) -> dict[Location, Location]:
    """The folder of videos of each root. A root is the source, or each split in it, as in YouTube-VOS."""
    for own in (path, path.parent):
        if own.name in (_MAPS, _UNSUPERVISED) and _has_videos(folder := _at_resolution(path)):
            return {own.parent: folder}
    splits = [path / name for name, _ in path.entries(limit=100) if SPLIT_FOLDER.fullmatch(name)]
    folders = {}
    for root in (path, *splits):
        # On a disk that folds case, ADE20K's annotations/training/ would pass too.
        names = {entry.name for entry in root.entries(limit=100)}
        for name in names.intersection([_MAPS]) or names.intersection([_UNSUPERVISED]):
            if _has_videos(folder := _at_resolution(root / name)):
                folders[root] = folder
    return folders


def _has_videos(maps: Location) -> bool:
    videos = [maps / name for name, is_folder in maps.entries(_GLANCE) if is_folder and name not in _SPLITS]
    return any(entry.name.lower().endswith(".png") for video in videos for entry in video.entries(_GLANCE))


def _at_resolution(folder: Location, wanted: Sequence[str] = _RESOLUTIONS) -> Location:
    return first_folder(folder, wanted) or folder


def plan(
    source: Source,
    *,
    images: Location | None = None,
    splits: Sequence[Location] = (),
    void: int | None = None,
) -> list[DatasetPlan[_Video]]:
    path, void = source.path, check_void(void)
    folders = _map_folders(path) or (
        {path: _at_resolution(path)} if _has_videos(_at_resolution(path)) else {}
    )
    top = next((root for root in folders if path.is_within(root)), path)
    known = _categories_of_like(source)
    items = [
        item
        for root, maps in folders.items()
        for item in _videos(source, top, root, maps, images, splits, known)
    ]
    named = {category for item in items for category in item.payload.categories.values()}
    theirs = [label.label for label in source.like.labels] if source.like else []
    usual = theirs[0] if len(theirs) == 1 else _OBJECT
    labels = [Label(name, is_thing=True) for name in sorted(named or [usual]) if name not in theirs]

    def build(voids: Collection[int], white_is_first: bool, notes: Sequence[str]) -> DatasetPlan[_Video]:
        read = _VideoReader(top, images or top, usual, voids, white_is_first, is_settled=void is not None)

        def review(seen: Set[int], is_whole: bool) -> Review:
            new = _read_white(seen, void, path.name if is_whole else None)
            return Review(build(*new, _notes(seen, new[0])), new != (voids, white_is_first))

        meaning = Meaning(Task.INSTANCES, videos=True)
        return DatasetPlan(
            path.name,
            items,
            read,
            "davis",
            read.photos,
            labels,
            meaning=meaning,
            review=review,
            notes=notes,
            inputs=lambda item: [file for pair in read.files(item) for file in pair],
        )

    return [build(*_read_white(set(), void, None), [])] if items or _lists_no_videos(path) else []


def _read_white(seen: Set[int], void: int | None, whole_of: str | None) -> tuple[tuple[int, ...], bool]:
    """The values that are void, and whether 255 is the first and only object."""
    others = seen - {0, WHITE, _WHITE_VIDEO}
    if void is not None or WHITE not in seen:
        return (WHITE if void is None else void,), False
    if not others or max(others) > WHITE or not are_indices(others, whole_of):
        return (), not others
    if _WHITE_VIDEO in seen and whole_of is not None:
        raise DataError(
            f"Some videos of {whole_of!r} have only the values 0 and 255, and others number their objects "
            "from 1. If 255 is void, give void=255 (--void 255). If not, ingest those videos apart."
        )
    return (WHITE,), False


def _notes(seen: Set[int], voids: Collection[int]) -> list[str]:
    if found := seen & set(voids) - {0}:
        return [
            f"Read {min(found)} as void, which makes no row and is scored as background. To change that, "
            "give void= (--void), with 0 for none."
        ]
    return ["Read 255 as an object. To change that, give void=255 (--void 255)."] if WHITE in seen else []


def _videos(
    source: Source,
    top: Location,
    root: Location,
    map_folder: Location,
    images: Location | None,
    splits: Sequence[Location],
    known: Mapping[str, Mapping[str, str]],
) -> list[Item[_Video]]:
    notices = source.notices
    _note_versions(source, root, map_folder)
    photo_folder = _at_resolution(_at_resolution(images or root, [_PHOTOS]), [map_folder.name])
    maps = _by_video(files_by_stem(map_folder, [".png"], notices), map_folder.relative_to(top))
    photos = {}
    if images or photo_folder.is_within(root / _PHOTOS):
        photos = _by_video(photos_by_stem(photo_folder.walk()), photo_folder.relative_to(images or top))
    index = SampleFinder(dict.fromkeys([*maps, *photos], ()))

    def video_of(line: str) -> str | None:
        # DAVIS 2016 lists each frame's files, and not the videos.
        return index.find(line) or index.find(PurePosixPath(line.split()[0].replace("\\", "/")).parent.name)

    members = _splits_by_year(root / _LISTS, map_folder, video_of, notices)
    for name, own in read_split_lists(splits, video_of, notices).items():
        members[name] += own
    unlabelled = [name for name in members if name not in maps]
    note_unlabelled(unlabelled, notices)
    names = dict.fromkeys([*maps, *unlabelled])
    if not source.like:
        note_unpaired(names, photos, notices)
    own_split = [root.name] if SPLIT_FOLDER.fullmatch(root.name) and root != map_folder else []
    categories = {**known, **_categories(root)}
    videos = {
        name: _Video(
            maps.get(name, {}),
            photos.get(name, {}),
            list(dict.fromkeys([*own_split, *members.get(name, ())])),
            categories.get(name, {}),
        )
        for name in names
    }
    return [Item(name, video, _FRAME_PIXELS * max(len(video.maps), 1)) for name, video in videos.items()]


def _note_versions(source: Source, root: Location, read: Location) -> None:
    tasks = [root / name for name in (_MAPS, _UNSUPERVISED) if (root / name).is_folder()]
    versions = [
        folder
        for task in tasks
        for folder in [task / name for name in _RESOLUTIONS if (task / name).is_folder()] or [task]
    ]
    others = [own.relative_to(root) for own in versions if own != read and own.is_within(source.path)]
    message = f"The maps in {read.relative_to(root)} were read. To read one of these, name it as the source."
    source.notices.add(Code.OTHER_VERSIONS, message, *others, count=len(others))


def _splits_by_year(
    lists: Location, maps: Location, video_of: Callable[[str], str | None], notices: NoticeLog
) -> dict[str, list[str]]:
    """Each video's splits. Where two years list other videos under one name, the second gets its year too."""
    years = list(_YEARS)
    if _UNSUPERVISED in (maps.name, maps.parent.name):
        years[:2] = years[1::-1]
    entries = lists.entries()
    years += [name for name, is_folder in entries if is_folder and name not in years]
    loose = [lists / name for name, is_folder in entries if not is_folder and name.lower().endswith(".txt")]
    videos: dict[str, list[str]] = {}
    for year, places in (*((year, [lists / year]) for year in years), (_LISTS, loose)):
        own = defaultdict(list)
        for video, names in read_split_lists(places, video_of, notices).items():
            for name in names:
                own[name].append(video)
        for name, listed in own.items():
            if set(videos.setdefault(name, listed)) != set(listed):
                videos[f"{name}_{year}"] = listed
    members = defaultdict(list)
    for name, listed in videos.items():
        for video in listed:
            members[video].append(name)
    return members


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
    videos = read_json(file, dict[str, dict[str, str]]) if file.exists() else {}
    return {name: {number: own for number, own in video.items() if own} for name, video in videos.items()}


def _categories_of_like(source: Source) -> dict[str, dict[str, str]]:
    """A predicted object has the label of the true one with its number."""
    categories: dict[str, dict[str, str]] = defaultdict(dict)
    if source.like and len(source.like.labels) > 1:
        for batch in source.like_rows.batches("annotations", ["video_id", "track_id", "label"]):
            for video, track, label in zip(*(column.to_pylist() for column in batch.columns), strict=True):
                categories[video].setdefault(str(track), label)
    return categories


@dataclass(frozen=True)
class _VideoReader:
    maps: Location
    photos: Location
    # The label of an object that has no category.
    usual_label: str
    voids: Collection[int]
    white_is_first: bool
    is_settled: bool

    def __call__(self, item: Item[_Video], context: ReadContext) -> Sample:
        video = item.payload
        frames = _frame_numbers(sorted({*video.maps, *video.photos}))
        if context.like and video.maps:
            frames = self._frames_of_like(video, frames, context.like)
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

    def files(self, item: Item[_Video]) -> list[tuple[Location | None, Location | None]]:
        maps, photos = item.payload.maps, item.payload.photos
        return [
            MapFiles(maps.get(stem), photos.get(stem)).located(self.maps, self.photos)
            for stem in maps | photos
        ]

    def is_label_file(self, file: Location) -> bool:
        return is_map_file(file)

    def _frames_of_like(self, video: _Video, own: Mapping[str, int], like: Sample) -> dict[str, int]:
        """A map is of the frame whose photo has its name. Its place among the maps may differ."""
        named = {splitext(PurePosixPath(asset.path).name)[0]: asset.frame for asset in like.assets}
        numbered = {stem: int(stem) for stem in own if _FRAME_NUMBER.fullmatch(stem)}
        frames = {**(own if len(own) == like.frame_count else {}), **numbered, **named}
        for stem, path in video.maps.items():
            if frames.get(stem, like.frame_count) >= like.frame_count:
                raise DataError(
                    f"{self.maps / path} is none of the {like.frame_count} frames of {like.video_id!r} in "
                    "the dataset that like= names. Name it after the frame's photo, or its number from 0."
                )
        return {stem: frames.get(stem, frame) for stem, frame in own.items()}

    def _no_rows(self, video: _Video) -> tuple[Annotations, tuple[int, int]]:
        return Annotations(), image_size(self.photos / next(iter(video.photos.values()))).upright

    def _rows(
        self, item: Item[_Video], frames: Mapping[str, int], context: ReadContext
    ) -> tuple[Annotations, tuple[int, int]]:
        video, decode = item.payload, MapDecoder(usual=_INDICES)
        parts, sizes, seen = [], {}, set()
        # A number that the source gives a category is an object, even 0 or 255.
        named = set() if context.like else set(map(int, filter(str.isdecimal, video.categories)))
        for stem in sorted(video.maps, key=frames.__getitem__):
            with blame(file := self.maps / video.maps[stem]):
                pixels = decode(file.read())
                present = pixels.values()
                values = [value for value in present if value in named or value not in (0, *self.voids)]
                runs = pixels.split(values)
                if not self.is_settled:
                    heuristics.check_shades(runs)
            sizes[pixels.width, pixels.height] = file
            if len(sizes) > 1:
                raise DataError(
                    f"{file} has another size than {next(iter(sizes.values()))}. Make a video's maps alike."
                )
            seen |= set(present) - (named & {WHITE})
            tracks = [1 if self.white_is_first and value not in named else value for value in values]
            names = [video.categories.get(str(track), self.usual_label) for track in tracks]
            rows = Annotations.of_masks(runs, context.codec, names, segment_id=tracks)
            parts.append(rows.replace(start_frame=[frames[stem]] * len(rows), track_id=tracks))
        context.values |= seen
        if seen - {0} == {WHITE}:
            context.values.add(_WHITE_VIDEO)
            message = "These videos have only 0 and 255, as DAVIS 2016 does, so 255 is object 1 and not void."
            context.notices.add(Code.BINARY_MAPS, message, item.video_id, count=self.white_is_first)
        rows = Annotations.concatenate(parts)
        if not context.like:
            context.labels |= {name: Label(name, is_thing=True) for name in rows.label}
        return rows, next(iter(sizes))


def _frame_numbers(stems: Sequence[str]) -> dict[str, int]:
    """The numbers in the files' names, or else their places in the order of names."""
    if all(map(_FRAME_NUMBER.fullmatch, stems)) and len(set(map(int, stems))) == len(stems):
        return {stem: int(stem) for stem in stems}
    in_order = sorted(stems, key=lambda stem: re.sub("[0-9]+", lambda digits: digits[0].zfill(20), stem))
    return {stem: number for number, stem in enumerate(in_order)}
