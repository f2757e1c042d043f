"""Reading Cityscapes, from its root or from any folder in `gtFine/` or `gtCoarse/`."""

import re
from dataclasses import dataclass

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.errors import DataError
from arrowseg.formats.cityscapes.classes import CLASSES, SCORED, VOID, CityClass, labels
from arrowseg.formats.classmaps.map_reader import MapFiles, MapReader, Segment, segment_rows
from arrowseg.formats.common.interface import DatasetPlan, Item, ReadContext, Source
from arrowseg.formats.common.pairing import (
    SPLIT_FOLDER,
    note_other_entries,
    note_stranger,
    note_unpaired,
    photos_by_stem,
)
from arrowseg.io.volumes.location import Location
from arrowseg.masks.labelmap import LabelMap
from arrowseg.model.annotations import Annotations
from arrowseg.model.meaning import Meaning, Task

_TREES, _PHOTOS = ("gtFine", "gtCoarse"), "leftImg8bit"
# The kinds of map, of which the first that a sample has is read.
_KINDS = ("instanceIds", "labelIds", "labelTrainIds")
_MAP = re.compile(
    rf"(?:.*/)?(?P<id>[^/]+)_(?P<tree>{'|'.join(_TREES)})_(?P<kind>{'|'.join(_KINDS)})\.(?i:png)"
)
# These say the same as the maps.
_COMPANION = re.compile(r".*_(color\.png|polygons\.json|instanceTrainIds\.png)")
_SPLITS = ("train", "val", "test", "train_extra")
_BY_ID = dict(enumerate(CLASSES))
_INSTANCE_BASE = 1000
_FRAME_PIXELS = 2048 * 1024
_GLANCE = 8


def detect(path: Location) -> bool:
    """A flat folder of class maps is read rightly as `png`, so there only instance maps count."""
    if any(_has_maps(path / tree, depth=2) for tree in _TREES):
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
    source: Source, *, images: Location | None = None, all_classes: bool = False
) -> list[DatasetPlan[MapFiles]]:
    maps = _find_maps(source)
    root, below = (images, "") if images else _find_photos(source.path)
    found = (
        photos_by_stem(f"{below}/{name}".lstrip("/") for name in (root / below).walk())
        if images or below
        else {}
    )
    photos = {stem.rpartition("/")[2].removesuffix(f"_{_PHOTOS}"): name for stem, name in found.items()}
    note_unpaired(maps, photos, source.notices)
    items = [
        Item(video_id, MapFiles(name, photos.get(video_id), _split(source.path / name)), _FRAME_PIXELS)
        for video_id, name in maps.items()
    ]
    read = MapReader(source.path, root, _CitySegments(all_classes))
    unscored = tuple(own.name for own in CLASSES if all_classes and own.train_id is None)
    meaning = Meaning(Task.PANOPTIC, has_void=True, unscored_labels=unscored)
    kept = labels(all_classes=all_classes)
    return [DatasetPlan(source.path.name, items, read, "cityscapes", root, kept, VOID, meaning=meaning)]


def _find_maps(source: Source) -> dict[str, str]:
    """Each sample's best map: fine before coarse, and instances before classes."""
    trees = [tree for tree in _TREES if (source.path / tree).is_folder()]
    if trees:
        note_other_entries(source.path, (*_TREES, _PHOTOS), source.notices)
    names = (
        [f"{tree}/{name}" for tree in trees for name in (source.path / tree).walk()]
        if trees
        else source.path.walk()
    )
    ranked: dict[str, dict[tuple[int, int], str]] = {}
    for name in names:
        if found := _MAP.fullmatch(name):
            own = ranked.setdefault(found["id"], {})
            other = own.setdefault((_TREES.index(found["tree"]), _KINDS.index(found["kind"])), name)
            if other != name:
                raise DataError(f"{source.path} has both {other} and {name}. Remove one.")
        elif not _COMPANION.fullmatch(name):
            note_stranger(source.notices, source.path / name)
    if not ranked:
        raise DataError(
            f"{source.path} has no file named like *_gtFine_instanceIds.png. Name a folder that does."
        )
    both = [video_id for video_id, own in ranked.items() if len({tree for tree, _ in own}) > 1]
    message = (
        "These samples have fine and coarse labels, and the fine were read. "
        "For the others, ingest gtCoarse/ alone."
    )
    source.notices.add(Code.OTHER_VERSIONS, message, *both[:5], count=len(both))
    return {video_id: own[min(own)] for video_id, own in ranked.items()}


def _find_photos(path: Location) -> tuple[Location, str]:
    """The download's root, and the folder in it that has the photos of this part of it."""
    if (path / _PHOTOS).is_folder():
        return path, _PHOTOS
    for tree in (path, path.parent, path.parent.parent):
        if tree.name in _TREES and (tree.parent / _PHOTOS).is_folder():
            return tree.parent, f"{_PHOTOS}/{path.relative_to(tree)}".rstrip("/")
    return path, ""


def _split(file: Location) -> tuple[str, ...]:
    """A map lies in `<split>/<city>/`, or else perhaps in `<split>/`."""
    folders = (file.parent.parent, file.parent)
    return tuple(folder.name for folder in folders if folder.parent.name in _TREES or folder.name in _SPLITS)[
        :1
    ]


@dataclass(frozen=True)
class _CitySegments:
    all_classes: bool

    def __call__(self, pixels: LabelMap, files: MapFiles, context: ReadContext) -> Annotations | None:
        name = files.map or ""
        kind = name.rpartition("_")[2].partition(".")[0]
        classes = {value: _class_of(value, kind) for value in pixels.values()}
        if "test" in (files.splits or ["test"]) and all(own.train_id is None for own in classes.values()):
            message = "These maps hold no scored class, as in the test split. Their samples are not labelled."
            context.notices.add(Code.NO_ANNOTATIONS, message, name)
            return None
        segments = {
            value: Segment(
                own.name, is_crowd=kind == _KINDS[0] and own.has_instances and value < _INSTANCE_BASE
            )
            for value, own in classes.items()
            if own.train_id is not None or (self.all_classes and value != VOID)
        }
        unscored = [own.name for value, own in classes.items() if value not in segments and value != VOID]
        message = (
            "Segments of classes that are not scored became void. "
            "all_classes=True (--all-classes) keeps them."
        )
        context.notices.add(Code.UNSCORED_CLASSES, message, *unscored, count=len(unscored))
        return segment_rows(pixels, segments.get, context.codec)


def _class_of(value: int, kind: str) -> CityClass:
    if value == VOID:
        return CLASSES[0]
    id_ = value // _INSTANCE_BASE if kind == _KINDS[0] and value >= _INSTANCE_BASE else value
    known = SCORED if kind == "labelTrainIds" else _BY_ID
    if id_ not in known:
        raise DataError(
            f"it has the value {value}, which is no class of a {kind} map. Restore it from the download."
        )
    return known[id_]
