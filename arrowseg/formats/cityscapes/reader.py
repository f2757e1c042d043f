"""Reading Cityscapes, from its root or from any folder in `gtFine/` or `gtCoarse/`."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from posixpath import basename, dirname
from typing import Any

from msgspec.structs import replace

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.errors import DataError
from arrowseg.formats.cityscapes import results
from arrowseg.formats.cityscapes.classes import (
    CLASSES,
    SCORED,
    UNSCORED_MESSAGE,
    VOID,
    CityClass,
    are_cityscapes,
    labels,
)
from arrowseg.formats.classmaps.class_files import class_file_in, is_class_file
from arrowseg.formats.classmaps.class_lists import Classes, read_classes
from arrowseg.formats.classmaps.map_reader import MapFiles, MapReader, Segment, first_folder, segment_rows
from arrowseg.formats.common.gaps import note_other_entries, note_stranger, note_unpaired
from arrowseg.formats.common.interface import DatasetPlan, Item, ReadContext, Source
from arrowseg.formats.common.like_ids import with_ids_of_like
from arrowseg.formats.common.pairing import SPLIT_FOLDER, Key, ids_in_splits, is_photo, pair
from arrowseg.formats.common.reading import distinct_labels
from arrowseg.io.volumes.location import Location
from arrowseg.masks.labelmap import LabelMap
from arrowseg.model.annotations import Annotations
from arrowseg.model.class_ids import free_fill
from arrowseg.model.meaning import Meaning, Task, is_void_name
from arrowseg.model.records import Label

_TREES, _PHOTOS = ("gtFine", "gtCoarse"), "leftImg8bit"
# CVAT and Datumaro write the second.
_PHOTO_TREES = (_PHOTOS, f"imgsFine/{_PHOTOS}")
_DATUMARO_LISTS = ("label_colors.txt", "dataset_meta.json")
# The kinds of map, of which the first that a sample has is read.
_KINDS = ("instanceIds", "instanceTrainIds", "labelIds", "labelTrainIds")
_MAP = re.compile(rf"(?P<id>.+)_(?P<tree>{'|'.join(_TREES)})_(?P<kind>{'|'.join(_KINDS)})\.(?i:png)")
# These say the same as the maps.
_COMPANION = re.compile(r".*_(color\.png|polygons\.json)")
_SPLITS = ("train", "val", "test", "train_extra")
_BY_ID = dict(enumerate(CLASSES))
_INSTANCE_BASE = 1000
_FRAME_PIXELS = 2048 * 1024
_GLANCE = 8


def detect(path: Location) -> bool:
    """A flat folder of class maps is read rightly as `png`, so there only instance maps count."""
    if any(_has_maps(path / tree, depth=2) for tree in _TREES) or results.detect(path):
        return True
    entries = path.entries(_GLANCE * _GLANCE)
    if any((found := _MAP.fullmatch(name)) and found["kind"] == _KINDS[0] for name, _ in entries):
        return True
    return any(
        _has_maps(path / name, depth=1)
        for name, is_folder in entries[:_GLANCE]
        if is_folder and _is_in_tree(path, name)
    )


def _is_in_tree(path: Location, name: str) -> bool:
    return bool(SPLIT_FOLDER.fullmatch(name) or SPLIT_FOLDER.fullmatch(path.name)) or path.name in _TREES


def _has_maps(folder: Location, *, depth: int) -> bool:
    return any(
        depth and _has_maps(folder / name, depth=depth - 1) if is_folder else _MAP.fullmatch(name)
        for name, is_folder in folder.entries(_GLANCE)
    )


def doubt(path: Location) -> str | None:
    if path.name == _PHOTOS or (path / _PHOTOS).is_folder():
        return (
            "It holds Cityscapes's photos and no labels. "
            "Ingest the gtFine download, with this as images= (--images)."
        )
    return None


def plan(
    source: Source,
    *,
    images: Location | None = None,
    all_classes: bool = False,
    classes: Classes | None = None,
) -> list[DatasetPlan[Any]]:
    path, follows = source.path, source.follows(source.path.name)
    all_classes = all_classes or bool(follows and follows.meaning.unscored_labels)
    if results.detect(path):
        return [results.plan(source, labels(all_classes=all_classes))]
    tree = _tree_of(path)
    top = tree.parent if tree else path
    root, photos = _find_photos(path, tree, images)
    maps = _find_maps(source, tree)
    pairs = pair(path, maps, photos)
    ids = ids_in_splits([key for key, own in pairs.items() if own.labels], source.notices)
    note_unpaired(
        dict.fromkeys(ids.values()),
        {ids.get(key, key.name) for key, own in pairs.items() if own.photo},
        source.notices,
    )
    items = [
        Item(id_, MapFiles(*pairs[key], [key.split] if key.split else ()), _FRAME_PIXELS)
        for key, id_ in ids.items()
    ]
    items = with_ids_of_like(items, source)
    found = class_file_in(top) if classes is None else None
    if (own := _own_classes(found if classes is None else classes)) is None:
        unscored = tuple(own.name for own in CLASSES if all_classes and own.train_id is None)
        meaning = Meaning(Task.PANOPTIC, has_void=True, unscored_labels=unscored)
        read = MapReader(path, root, _CitySegments(all_classes))
        kept = labels(all_classes=all_classes)
        return [
            DatasetPlan(
                path.name, items, read, "cityscapes", root, kept, VOID, meaning=meaning, inputs=read.inputs
            )
        ]
    own = [label for label in own if label.label_id != VOID or not is_void_name(label.label)]
    voids = tuple(label.label for label in own if is_void_name(label.label) and not label.is_thing)
    meaning = Meaning(Task.PANOPTIC, stuff_by_default=True, has_void=True, void_labels=voids)
    named = {label.label_id: label for label in own}
    notes = (
        [f"Took the classes from {found.name}. To change that, give classes= (--classes)."] if found else []
    )
    read = MapReader(path, root, _OwnSegments(named))
    return [
        DatasetPlan(
            path.name,
            items,
            read,
            "cityscapes",
            root,
            own,
            free_fill(named),
            meaning=meaning,
            notes=notes,
            inputs=read.inputs,
        )
    ]


def _own_classes(classes: Classes | None) -> list[Label] | None:
    """None if they are Cityscapes's."""
    listed = None if classes is None else read_classes(classes).labels
    if listed is None:
        return None
    is_datumaro = isinstance(classes, Location) and classes.name.lower() in _DATUMARO_LISTS
    if is_datumaro and all(label.color != "#000000" for label in listed):
        # Datumaro then puts a background first, and may leave it out of the file.
        first = next((own for own in listed if own.label == "background"), Label("background"))
        listed = [first, *(own for own in listed if own is not first)]
        listed = [replace(own, label_id=value) for value, own in enumerate(listed)]
    # Datumaro's maps hold places in its list, whatever their names say.
    is_by_place = is_datumaro and len(listed) < len(CLASSES)
    return None if are_cityscapes(listed) and not is_by_place else distinct_labels(listed)


def _tree_of(path: Location) -> Location | None:
    """The `gtFine/` or `gtCoarse/` that the source is, or lies in."""
    return next((own for own in (path, path.parent, path.parent.parent) if own.name in _TREES), None)


def _find_maps(source: Source, tree: Location | None) -> dict[str, Key]:
    """Each sample's best map: fine before coarse, and instances before classes."""
    path = source.path
    trees = [name for name in _TREES if (path / name).is_folder()]
    if trees:
        lists = [name for name, _ in path.entries() if is_class_file(name)]
        note_other_entries(path, (*_TREES, _PHOTOS, "imgsFine", *lists), source.notices)
    names = [f"{own}/{name}" for own in trees for name in (path / own).walk()] if trees else path.walk()
    ranked: dict[Key, dict[tuple[int, int], str]] = {}
    for name in names:
        if found := _MAP.fullmatch(basename(name)):
            below = name.partition("/")[2] if trees else (path / name).relative_to(tree) if tree else None
            split = _split(path / name) if below is None else dirname(below).partition("/")[0]
            own = ranked.setdefault(Key(split, found["id"]), {})
            other = own.setdefault((_TREES.index(found["tree"]), _KINDS.index(found["kind"])), name)
            if other != name:
                raise DataError(f"{path} has both {other} and {name}. Remove one.")
        elif not _COMPANION.fullmatch(name) and not is_class_file(name):
            note_stranger(source.notices, path / name)
    if not ranked:
        raise DataError(f"{path} has no file named like *_gtFine_instanceIds.png. Name a folder that does.")
    both = [key.name for key, own in ranked.items() if len({tree for tree, _ in own}) > 1]
    message = (
        "These samples have fine and coarse labels, and the fine were read. "
        "For the others, ingest gtCoarse/ alone."
    )
    source.notices.add(Code.OTHER_VERSIONS, message, *both[:5], count=len(both))
    return {own[min(own)]: key for key, own in ranked.items()}


def _find_photos(
    path: Location, tree: Location | None, images: Location | None
) -> tuple[Location, dict[str, Key]]:
    """The folder that the photos of this part of the download are below, and their keys."""
    root = images or (tree.parent if tree else path)
    folder = first_folder(root, _PHOTO_TREES) or images
    if folder is None:
        return path, {}
    part = folder / path.relative_to(tree) if tree and not images else folder
    keys = {}
    for name in filter(is_photo, part.walk()):
        file = part / name
        is_in_tree = folder.name == _PHOTOS
        split = dirname(file.relative_to(folder)).partition("/")[0] if is_in_tree else _split(file)
        keys[file.relative_to(root)] = Key(split, file.stem.removesuffix(f"_{_PHOTOS}"))
    return root, keys


def _split(file: Location) -> str:
    """A file lies in `<split>/<city>/`, or else perhaps in `<split>/`."""
    return next((folder.name for folder in (file.parent.parent, file.parent) if folder.name in _SPLITS), "")


def _kind(files: MapFiles) -> str:
    return (files.map or "").rpartition("_")[2].partition(".")[0]


def _class_id(value: int, kind: str) -> int:
    return value // _INSTANCE_BASE if kind.startswith("instance") and value >= _INSTANCE_BASE else value


def _is_group(value: int, kind: str) -> bool:
    """Whether it is a crowd, if its class has objects."""
    return kind.startswith("instance") and value < _INSTANCE_BASE


@dataclass(frozen=True)
class _OwnSegments:
    """For a dataset that has Cityscapes's layout, and classes of its own."""

    labels: Mapping[int | None, Label]

    def __call__(self, pixels: LabelMap, files: MapFiles, context: ReadContext) -> Annotations:
        kind = _kind(files)

        def segment_of(value: int) -> Segment | None:
            id_ = _class_id(value, kind)
            if id_ == VOID and id_ not in self.labels:
                return None
            label = self.labels.get(id_)
            if label is None:
                raise DataError(
                    f"it has the value {value}, but the classes have no id {id_}. "
                    "Give the list that it was made with as classes= (--classes)."
                )
            if id_ != value and label.is_thing is None:
                context.labels[label.label] = replace(label, is_thing=True)
            return Segment(label.label, is_crowd=bool(label.is_thing) and _is_group(value, kind))

        return segment_rows(pixels, segment_of, context.codec)


@dataclass(frozen=True)
class _CitySegments:
    all_classes: bool

    def __call__(self, pixels: LabelMap, files: MapFiles, context: ReadContext) -> Annotations | None:
        kind = _kind(files)
        classes = {value: _class_of(value, kind) for value in pixels.values()}
        if kind == "labelIds" and _are_train_ids(classes.keys()):
            raise DataError(
                "it is named for Cityscapes's own ids, but holds train ids: 0 to 18, and 255. "
                "Rename such maps to *_labelTrainIds.png."
            )
        if "test" in (files.splits or ["test"]) and all(own.train_id is None for own in classes.values()):
            message = "These maps hold no scored class, as in the test split. Their samples are not labelled."
            context.notices.add(Code.NO_ANNOTATIONS, message, files.map)
            return None
        segments = {
            value: Segment(own.name, is_crowd=own.has_instances and _is_group(value, kind))
            for value, own in classes.items()
            if own.train_id is not None or (self.all_classes and value != VOID)
        }
        unscored = [own.name for value, own in classes.items() if value not in segments and value != VOID]
        context.notices.add(Code.UNSCORED_CLASSES, UNSCORED_MESSAGE, *unscored, count=len(unscored))
        return segment_rows(pixels, segments.get, context.codec)


def _are_train_ids(values: Collection[int]) -> bool:
    """A map of own ids that has 255 for what is not scored has no id of an unscored class too."""
    others = {*values} - {VOID}
    has_unscored = any(_BY_ID[value].train_id is None for value in others)
    return VOID in values and others <= SCORED.keys() and has_unscored


def _class_of(value: int, kind: str) -> CityClass:
    if value == VOID:
        return CLASSES[0]
    known = SCORED if "Train" in kind else _BY_ID
    if (id_ := _class_id(value, kind)) not in known:
        raise DataError(
            f"it has the value {value}, which is no class of a {kind} map. Restore it from the download, or "
            "give the dataset's own classes as classes= (--classes)."
        )
    return known[id_]
