"""Reading a folder of class maps."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from posixpath import splitext
from typing import NamedTuple

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.errors import DataError
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.formats.common import classmaps
from arrowseg.formats.common.interface import (
    DatasetPlan,
    Item,
    ReadContext,
    Source,
)
from arrowseg.formats.common.reading import (
    IMAGE_SUFFIXES,
    distinct_labels,
    note_unknown,
    read_json,
    read_label_map,
    read_lines,
)
from arrowseg.formats.png import doubts
from arrowseg.formats.png.legend import CLASSES, IMAGES, SPLITS, Legend, check_void
from arrowseg.io.location import Location
from arrowseg.masks.labelmap import LabelMap
from arrowseg.model.annotations import Annotations
from arrowseg.model.records import Asset, Label, Sample

_VOID_MEND = " If it is a class, give void=255 (--void 255)."
_GLANCE = 200
_PHOTO_FOLDERS = ("images", "img", "imgs", "photos", "jpegimages")
_MEND = "List the names as classes, from value 0 up. If a value means unlabelled, give it as void."


class _Files(NamedTuple):
    map: str
    photo: str | None
    splits: Sequence[str]


def detect(path: Location) -> bool:
    """Class maps directly in the folder, and nothing that suggests a larger dataset around or below them."""
    with suppress(DataError):
        read_json(path / CLASSES, Legend)
        return True
    with suppress(DataError):
        entries = [entry for entry in path.entries() if entry.name not in (IMAGES, SPLITS)]
        names = [entry.name for entry in entries if entry.name.lower().endswith(".png")]
        # seamseg's msk/ and Satlas's examples and captures hold grey PNGs too, but not of classes.
        foreign = (path.parent / "metadata.bin").exists() or {"gt.png", "tci.png"}.intersection(names)
        if not foreign and not any(entry.is_folder for entry in entries) and 2 * len(names) >= len(entries):
            return any(_is_class_map(path / name) for name in names[:3])
    return False


def doubt(path: Location) -> str | None:
    """Why a folder of pictures is not one of class maps."""
    names = [entry.name for entry in path.entries(_GLANCE) if not entry.is_folder]
    maps = [path / name for name in names if name.lower().endswith(".png")]
    if not maps:
        jpegs = [name for name in names if name.lower().endswith((".jpg", ".jpeg"))]
        cause = "It holds JPEG files, which are photos, or maps whose ids the compression has changed."
        return cause if 2 * len(jpegs) > len(names) else None
    try:
        pixels = read_label_map(maps[0])
    except DataError as error:
        return str(error)
    values = pixels.values()
    if (
        path.name.lower() in _PHOTO_FOLDERS
        or doubts.doubt_values(values, pixels.split(values)) == doubts.PHOTOS
    ):
        return "It seems to hold photos."
    return None


def _is_class_map(file: Location) -> bool:
    with suppress(DataError):
        read_label_map(file)
        return True
    return False


def _first_palette(folder: Location, files: Iterable[str]) -> bytes | None:
    for name in islice(files, 1):
        with suppress(DataError):
            return read_label_map(folder / name).palette
    return None


def plan(
    source: Source,
    *,
    classes: Sequence[str] | None = None,
    void: int | None = None,
    images: Location | None = None,
    splits: Sequence[Location] = (),
) -> list[DatasetPlan[_Files]]:
    folder, notices = source.path, source.notices
    is_default_void = (
        void is None and classes is None and source.like is None and not (folder / CLASSES).exists()
    )
    labels, void = _legend(source, classes, check_void(void))
    image_root = images or folder / IMAGES
    files = _find_maps(
        folder, [folder / CLASSES, folder / IMAGES, folder / SPLITS, image_root, *splits], notices
    )
    photos = _find_photos(image_root, files, notices, maps=folder)
    members = _find_splits([folder / SPLITS, *splits], files, notices)
    items = [Item(id_, _Files(file, photos.get(id_), members.get(id_, ()))) for id_, file in files.items()]
    raster = _raster_label(source) if classes is None else None
    read = _MapReader(
        folder,
        {label.label_id: label for label in labels},
        void,
        raster,
        is_default_void,
        _first_palette(folder, files.values()),
    )
    return [DatasetPlan(folder.name, items, read, "png", image_root if photos else folder, labels, void)]


@dataclass(frozen=True)
class _MapReader:
    folder: Location
    labels: Mapping[int | None, Label]
    void: int
    # Set when the maps hold amounts and not classes.
    raster_label: str | None
    is_default_void: bool
    palette: bytes | None

    def __call__(self, item: Item[_Files], context: ReadContext) -> Sample:
        file, image, splits = item.payload
        pixels = read_label_map(self.folder / file)
        if self.raster_label:
            rows = classmaps.raster_row(pixels, self.raster_label)
        else:
            rows = self._class_rows(pixels, file, context)
        assets = [Asset(image)] if image else []
        return Sample(
            item.video_id, pixels.width, pixels.height, splits=splits, assets=assets, annotations=rows
        )

    def _class_rows(self, pixels: LabelMap, file: str, context: ReadContext) -> Annotations:
        values = [value for value in pixels.values() if value != self.void]
        labels = [
            self.labels.get(value)
            or classmaps.unnamed_label(value, value, self.labels.values(), context, mend=_MEND)
            for value in values
        ]
        runs = pixels.split(values)
        doubts.note_palette(pixels, self.palette, file, context.notices)
        if self.is_default_void:
            doubts.note_default_void(pixels, values, runs, context.notices)
        if not self.labels.keys() >= set(values) and (cause := doubts.doubt_values(values, runs)):
            context.notices.add(Code.MANY_VALUES, cause, file)
        return classmaps.class_rows(runs, labels, context.codec)


def _raster_label(source: Source) -> str | None:
    """Predictions for a dataset that has only rasters, all of one label, are rasters too."""
    found: set[tuple[str, str]] = set()
    for batch in source.like_rows.batches("annotations", ["kind", "label"]):
        found.update(zip(batch["kind"].to_pylist(), batch["label"].to_pylist(), strict=True))
        if len(found) > 1:
            return None
    return next((label for kind, label in found if kind == "raster"), None)


def _legend(source: Source, classes: Sequence[str] | None, void: int | None) -> tuple[list[Label], int]:
    """The labels and the void value: from the options, else `classes.json`, else the dataset of `like`."""
    file = source.path / CLASSES
    labels, usual_void = (list(source.like.labels), source.like.void_id) if source.like else ([], 0)
    if file.exists() and (classes is None or void is None):
        legend = read_json(file, Legend)
        labels = [Label(c.name, c.id, c.is_thing, c.color, c.original_id) for c in legend.classes]
        usual_void = legend.void
        if len({label.label_id for label in labels}) < len(labels):
            raise DataError(f"{file}: two classes have the same id. Give each its own.")
    if classes is not None:
        names = classmaps.check_classes(classes)
        labels = [Label(name, value) for value, name in enumerate(names)]
        if void is None and usual_void < len(names):
            classmaps.note_void_class(names[usual_void], usual_void, source.notices, mend=_VOID_MEND)
    void = usual_void if void is None else void
    return distinct_labels(label for label in labels if label.label_id != void), void


def _find_maps(folder: Location, others: Sequence[Location], notices: NoticeLog) -> dict[str, str]:
    """Each id's file. `others` are the files and folders that are read for another purpose."""
    inside = (other.relative_to(folder) for other in others if other.is_within(folder) and other != folder)
    skipped = tuple(f"{name}/" for name in inside)
    files: dict[str, str] = {}
    strangers = []
    for name in folder.walk():
        id_, suffix = splitext(name)
        if f"{name}/".startswith(skipped):
            continue
        if suffix.lower() != ".png":
            strangers.append(name)
        elif files.setdefault(id_, name) != name:
            raise DataError(f"{folder} has both {files[id_]} and {name}. Remove one.")
    if not files and not (folder / CLASSES).is_file():
        jpeg = any(name.lower().endswith((".jpg", ".jpeg")) for name in strangers)
        cause = " JPEG changes pixel values, so it cannot hold class ids." if jpeg else ""
        raise DataError(f"{folder} holds no PNG files.{cause} Name the folder of class-id PNGs.")
    for name in strangers:
        id_, suffix = splitext(name)
        if not (folder in others and id_ in files and suffix.lower() in IMAGE_SUFFIXES):
            note_unknown(notices, folder / name)
    return files


def _find_photos(
    root: Location, ids: Collection[str], notices: NoticeLog, *, maps: Location
) -> dict[str, str]:
    # Where the photos lie among the class maps, a PNG is a map, and other files were counted already.
    apart = root != maps
    rank = {suffix: n for n, suffix in enumerate(IMAGE_SUFFIXES) if apart or suffix != ".png"}
    photos: dict[str, str] = {}
    for name in sorted(root.walk(), key=lambda name: rank.get(splitext(name)[1].lower(), 0)):
        id_, suffix = splitext(name)
        if id_ in ids and suffix.lower() in rank and id_ not in photos:
            photos[id_] = name
        elif apart:
            note_unknown(notices, root / name)
    if root.is_folder():
        lacking = [id_ for id_ in ids if id_ not in photos]
        notices.add(
            Code.NO_IMAGE,
            "These class maps have no image of the same name.",
            *lacking[:5],
            count=len(lacking),
        )
    return photos


def _find_splits(
    places: Sequence[Location], files: Mapping[str, str], notices: NoticeLog
) -> dict[str, list[str]]:
    """Each id's splits. A line of `<split>.txt` is an id, or the name of its file."""
    ids = {name: id_ for id_, name in files.items()} | {id_.strip(): id_ for id_ in files}
    splits: dict[str, list[str]] = defaultdict(list)
    for place in dict.fromkeys(places):
        alone = place.is_file()
        for name in [place.name] if alone else place.walk():
            split, suffix = splitext(name)
            if not alone and suffix.lower() != ".txt":
                note_unknown(notices, place / name)
                continue
            for line in read_lines(place if alone else place / name):
                if line not in ids:
                    notices.add(
                        Code.UNKNOWN_ID, "Listed ids without a class map were left out.", f"{name}: {line}"
                    )
                elif split not in splits[ids[line]]:
                    splits[ids[line]].append(split)
    return splits
