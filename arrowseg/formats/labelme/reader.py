"""Reading LabelMe's JSON files, with the photos that they hold or name."""

import io
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from posixpath import basename, dirname, join, normpath, splitext
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Raw, Struct

from arrowseg.diagnostics.errors import DataError
from arrowseg.formats.classmaps.class_lists import Classes, read_classes
from arrowseg.formats.common.gaps import note_stranger, note_unpaired
from arrowseg.formats.common.interface import DatasetPlan, Item, ReadContext, Source
from arrowseg.formats.common.like_ids import with_ids_of_like
from arrowseg.formats.common.pairing import (
    LABEL_FOLDER,
    PHOTO_FOLDER,
    SPLIT_FOLDER,
    Key,
    Pair,
    ids_in_splits,
    is_photo,
    key_of,
    pair,
)
from arrowseg.formats.common.reading import blame, read_json
from arrowseg.formats.common.split_lists import SampleFinder, lists_in, read_split_lists
from arrowseg.formats.coverage import with_upright
from arrowseg.formats.labelme.shapes import Shape, draw_shapes, from_base64, objects_of
from arrowseg.io.images.files import image_size
from arrowseg.io.images.headers import JPEG_START, PNG_START
from arrowseg.io.images.pixels import photo_size
from arrowseg.io.volumes.location import Location
from arrowseg.model.annotations import Annotations
from arrowseg.model.extras import pack_extra
from arrowseg.model.meaning import Meaning, Task, is_background_name, is_void_name
from arrowseg.model.records import Asset, Label, Sample

_KEY = "labelme"
_CLASS_FILES = ("labels.txt", "classes.txt")
# LabelMe gives it the value -1, and saves that as 255.
_IGNORE, _IGNORE_ID = "__ignore__", 255
_GLANCE = 200
# A larger file is COCO's, and is not read just to find that out.
_LARGEST_FILE = 64 << 20
# The keys that the columns hold, or that describe only the file.
_STORED_KEYS = {
    "version",
    "shapes",
    "imageData",
    "imagePath",
    "imageWidth",
    "imageHeight",
    "label",
    "points",
    "mask",
}

_Side = Annotated[int, Meta(ge=1, lt=2**31)]


class _Named(Struct):
    label: str


class _Head(Struct, rename="camel"):
    """What planning needs of a file."""

    shapes: list[_Named] = []
    image_path: str | None = None
    image_data: Raw = Raw()

    @property
    def has_photo(self) -> bool:
        return len(self.image_data) > len("null")


class _Document(Struct, rename="camel"):
    shapes: list[Shape]
    image_path: str | None = None
    image_data: str | None = None
    image_width: _Side | None = None
    image_height: _Side | None = None


class _Files(Struct, frozen=True):
    labels: str
    photo: str | None
    splits: Sequence[str]


def detect(path: Location) -> bool:
    files = [path] if path.is_file() else [path / entry.name for entry in path.entries(_GLANCE)]
    with suppress(DataError):
        return any(
            file.is_file() and file.size() <= _LARGEST_FILE and _is_ours(file.read())
            for file in [file for file in files if file.suffix.lower() == ".json"][:3]
        )
    return False


def detect_with(path: Location, options: Mapping[str, object], depth: int = 2) -> bool:
    """Files in subfolders count only if no other format does, since converted datasets often keep them."""
    usual = (SPLIT_FOLDER, LABEL_FOLDER, PHOTO_FOLDER)
    folders = [
        path / name
        for name, is_folder in path.entries(_GLANCE)
        if is_folder and ("json" in name.lower() or any(kind.fullmatch(name) for kind in usual))
    ]
    return any(detect(own) or (depth > 1 and detect_with(own, options, depth - 1)) for own in folders)


def _is_ours(data: bytes) -> bool:
    text = data.replace(b"\0", b"")
    return b'"shapes"' in text and (b'"imagePath"' in text or b'"imageData"' in text)


def plan(
    source: Source,
    *,
    images: Location | None = None,
    splits: Sequence[Location] = (),
    classes: Classes | None = None,
) -> list[DatasetPlan[_Files]]:
    path, notices = source.path, source.notices
    root, name = (path.parent, path.stem) if path.is_file() else (path, path.name)
    names = [path.name] if path.is_file() else list(root.walk())
    lists = [] if path.is_file() else [root / "splits", *lists_in(root)]
    named_photos, with_data, used = dict[str, str](), set[str](), set[str]()
    for file in names:
        if file.lower().endswith(".json") and (head := _head(root / file)):
            named_photos[file] = normpath(join(dirname(file), (head.image_path or "").replace("\\", "/")))
            with_data.update([file] if head.has_photo else [])
            used.update(shape.label for shape in head.shapes)
        elif not is_photo(file) and file not in _CLASS_FILES and not any(map((root / file).is_within, lists)):
            note_stranger(notices, root / file)
    if not named_photos:
        return []
    photo_root, pairs = _with_photos(root, named_photos, images, names)
    ids = ids_in_splits([key for key, own in pairs.items() if own.labels], notices)
    photos = {
        ids.get(key) or own.photo or ""
        for key, own in pairs.items()
        if (own.photo or own.labels in with_data) and (own.labels or not path.is_file())
    }
    note_unpaired(dict.fromkeys(ids.values()), photos, notices)
    index = SampleFinder({video_id: pairs[key] for key, video_id in ids.items()})
    listed = read_split_lists([*lists, *splits], index, notices)
    items = []
    for key, video_id in ids.items():
        own_splits = list(dict.fromkeys(filter(None, [key.split, *listed.get(video_id, ())])))
        items.append(Item(video_id, _Files(pairs[key].labels or "", pairs[key].photo, own_splits)))
    if classes is None and not source.follows(name):
        classes = next((root / file for file in _CLASS_FILES if file in names), None)
    labels = _labels(classes, used - {""}, source.labels_in_use(name))
    background = next((own.label for own in labels if is_background_name(own.label)), None)
    voids = tuple(own.label for own in labels if is_void_name(own.label))
    meaning = Meaning(Task.INSTANCES, background=background, void_labels=voids)
    items, read = with_ids_of_like(items, source), _Reader(root, photo_root)
    return [
        DatasetPlan(
            name,
            items,
            read,
            _KEY,
            photo_root,
            labels,
            meaning=meaning,
            inputs=lambda item: read.files(item)[0],
        )
    ]


def _head(file: Location) -> _Head | None:
    """None for another program's JSON. A broken file gets a stand-in, and fails alone when it is read."""
    try:
        keys = read_json(file, dict[str, Raw] | list[Raw])
        if isinstance(keys, list) or not {"shapes", "imagePath", "imageData"} & keys.keys():
            return None
        return msgspec.json.decode(msgspec.json.encode(keys), type=_Head)
    except (DataError, msgspec.ValidationError):
        return _Head()


def _with_photos(
    root: Location, named: Mapping[str, str], images: Location | None, names: Sequence[str]
) -> tuple[Location, dict[Key, Pair]]:
    """The photos' folder, and each file with the photo that it names, or else with the one of its name."""
    photo_root, found = images or root, list(filter(is_photo, images.walk() if images else names))
    wanted = {file: photo for file, photo in named.items() if is_photo(photo) and photo[0] != "/"}
    if images:
        index = SampleFinder({photo: [photo] for photo in found})
        with blame(images):
            photos = {file: index.find(f"/{photo}", key_of(file).split) for file, photo in wanted.items()}
    else:
        # LabelMe's --output puts the files in a folder beside that of the photos. No path may lead further.
        known, near = set(found), {file: photo for file, photo in wanted.items() if photo[:6] != "../../"}
        photos = {file: own for file, own in near.items() if own in known or _is_file(root, own)}
        if any(photo and photo.startswith("../") for photo in photos.values()):
            photo_root, found = root.parent, [f"{root.name}/{photo}" for photo in found]
            photos = {file: normpath(f"{root.name}/{photo}") for file, photo in photos.items()}
    left = sorted({*found} - {*photos.values()})
    pairs = pair(root, {file: key_of(file) for file in named}, {photo: key_of(photo) for photo in left})
    for key, (file, photo) in pairs.items():
        pairs[key] = Pair(file, photos.get(file or "") or photo)
    return photo_root, pairs


def _is_file(root: Location, path: str) -> bool:
    return (root.parent / path[3:] if path.startswith("../") else root / path).is_file()


def _labels(classes: Classes | None, used: Collection[str], known: Sequence[Label]) -> list[Label]:
    """The listed classes with the values that LabelMe's converter gives them, and then the others."""
    ids: dict[str, int | None] = {}
    if classes is not None:
        listed = read_classes(classes)
        own = [label for label in listed.labels if label.label != _IGNORE]
        ids = {label.label: label.label_id if listed.has_ids else at for at, label in enumerate(own)}
    free = (
        number for number in count(max(filter(None, ids.values()), default=0) + 1) if number != _IGNORE_ID
    )
    for name in sorted({*used} - {*ids}):
        usual = _IGNORE_ID if name == _IGNORE else 0 if is_background_name(name) else next(free)
        ids[name] = None if known or usual in ids.values() else usual
    before = {label.label for label in known}
    return [
        Label(name, number, None if name in before else not (is_background_name(name) or is_void_name(name)))
        for name, number in ids.items()
    ]


@dataclass(frozen=True)
class _Reader:
    root: Location
    photos: Location

    def __call__(self, item: Item[_Files], context: ReadContext) -> Sample:
        files = item.payload
        content = read_json(file := self.root / files.labels)
        with blame(file):
            document = msgspec.convert(content, _Document, strict=False)
            asset = self._photo(files, document)
            width, height, is_turned = self._size(document, asset, context.like)
            objects = objects_of(document.shapes)
            runs = draw_shapes(document.shapes, width, height).take(at for own in objects for at in own)
            rows = Annotations.of_masks(
                runs.unite(map(len, objects)),
                context.codec,
                [document.shapes[own[0]].label for own in objects],
                segment_id=range(1, len(objects) + 1),
                extra=[
                    pack_extra(_KEY, {"shapes": [_kept(content["shapes"][at]) for at in own]})
                    for own in objects
                ],
            )
            extra = with_upright(pack_extra(_KEY, _kept(content)), is_turned=is_turned)
        assets = [asset] if asset else []
        return Sample(
            item.video_id, width, height, extra=extra, splits=files.splits, assets=assets, annotations=rows
        )

    def files(self, item: Item[_Files]) -> list[tuple[Location | None, Location | None]]:
        return [
            (self.root / item.payload.labels, self.photos / photo if (photo := item.payload.photo) else None)
        ]

    def is_label_file(self, file: Location) -> bool:
        return detect(file)

    def _photo(self, files: _Files, document: _Document) -> Asset | None:
        """As in LabelMe, `imageData` wins. It is not stored where the photo's file has the same bytes."""
        if not document.image_data:
            return Asset(files.photo) if files.photo else None
        data = from_base64(document.image_data, "imageData")
        if files.photo and (self.photos / files.photo).read() == data:
            return Asset(files.photo)
        # LabelMe saves other kinds of photo again as one of these two.
        usual = ".jpg" if data.startswith(JPEG_START) else ".png" if data.startswith(PNG_START) else None
        suffix = usual or splitext(basename(document.image_path or ""))[1]
        return Asset(splitext(files.labels)[0] + suffix, data=data)

    def _size(self, document: _Document, asset: Asset | None, like: Sample | None) -> tuple[int, int, bool]:
        """The frame's size, and whether it is that of a turned photo. LabelMe turns files, but not data."""
        width, height = document.image_width, document.image_height
        stated = (width, height) if width and height else None
        if asset and asset.data:
            header = photo_size(io.BytesIO(asset.data), name="its `imageData`")
            return *(stated or header.stored), False
        if asset:
            header = image_size(self.photos / asset.path)
            size = stated or header.upright
            return *size, header.is_turned and size == header.upright
        if found := stated or (like and (like.width, like.height)):
            return *found, False
        raise DataError(
            "it has no imageWidth and imageHeight, and no photo. Name the photos with images= (--images)."
        )


def _kept(entry: Mapping[str, Any]) -> dict[str, Any]:
    return {
        key: value for key, value in entry.items() if key not in _STORED_KEYS and value not in (None, "", {})
    }
