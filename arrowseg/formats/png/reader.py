"""Reading class maps from PNG files."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.errors import DataError
from arrowseg.formats.classmaps import heuristics
from arrowseg.formats.classmaps.class_files import class_file_beside, class_file_in, is_class_file
from arrowseg.formats.classmaps.class_lists import Classes, read_classes
from arrowseg.formats.classmaps.decoding import MapDecoder
from arrowseg.formats.classmaps.layouts import find_pairs, first_files, read_layout
from arrowseg.formats.classmaps.legend import (
    CLASSES,
    IMAGES,
    SPLITS,
    check_void,
    is_legend,
    read_declared,
)
from arrowseg.formats.classmaps.map_reader import MapFiles, MapReader
from arrowseg.formats.classmaps.rows import ClassRows, raster_label
from arrowseg.formats.classmaps.values import ValueKey, decide, with_review
from arrowseg.formats.common.interface import DatasetPlan, Item, Source
from arrowseg.formats.common.like_ids import with_ids_of_like
from arrowseg.formats.common.pairing import PHOTO_FOLDER
from arrowseg.formats.common.reading import blame
from arrowseg.formats.png import brushes
from arrowseg.io.volumes.location import Location
from arrowseg.model.records import Dataset

_SUFFIXES, _JPEG_SUFFIXES = (".png",), (".jpg", ".jpeg")
# Exports for training have a `classes.json` too.
_SHARD_SUFFIXES = (".tar", ".parquet")
_GLANCE = 200
_STREET_FRAME = re.compile(r"[^/]+?_[0-9]{6}_[0-9]{6}(?=[^/]*$)")
_CITYSCAPES_ENDINGS = ("_labelIds.png", "_labelTrainIds.png")


def detect(path: Location) -> bool:
    """Maps that are paired with photos, or that lie in a folder with nothing to suggest a larger dataset."""
    with suppress(DataError):
        if is_legend(path / CLASSES):
            return not any(name.lower().endswith(".tif") for name, _ in path.entries(_GLANCE))
    with suppress(DataError):
        if find_pairs(path, _SUFFIXES):
            return True
        entries = [entry for entry in path.entries() if entry.name not in (IMAGES, SPLITS)]
        names = [entry.name for entry in entries if entry.name.lower().endswith(".png")]
        lists = sum(is_class_file(entry.name) for entry in entries)
        # seamseg's msk/ and Satlas's examples and captures hold grey PNGs too, but not of classes.
        foreign = (path.parent / "metadata.bin").exists() or {"gt.png", "tci.png"}.intersection(names)
        is_flat = not any(entry.is_folder for entry in entries)
        if not foreign and is_flat and 2 * len(names) >= len(entries) - lists:
            return any(_is_class_map(path / name) for name in names[:3]) or bool(names and _has_colours(path))
    return False


def _has_colours(folder: Location) -> bool:
    found = class_file_in(folder) or class_file_beside(folder)
    return found is not None and bool(read_classes(found).by_colour())


def detect_with(path: Location, options: Mapping[str, object]) -> bool:
    """Colour maps, and results in folders of their own, are only known for maps by these options."""
    if like := options.get("like"):
        return not (isinstance(like, Dataset) and like.meaning.videos) and bool(first_files(path, _SUFFIXES))
    return options.get("classes") is not None and bool(first_files(path, _SUFFIXES, depth=0))


def doubt(path: Location) -> str | None:
    """Why a folder of pictures is not one of class maps."""
    if pairs := find_pairs(path, _JPEG_SUFFIXES):
        return f"{pairs[0].maps} holds JPEG files, whose compression changes the ids. Get the maps as PNG."
    names = [entry.name for entry in path.entries(_GLANCE) if not entry.is_folder]
    maps = [path / name for name in names if name.lower().endswith(".png")]
    if not maps:
        jpegs = [name for name in names if name.lower().endswith(_JPEG_SUFFIXES)]
        cause = "It holds JPEG files, which are photos, or maps whose ids the compression has changed."
        return cause if 2 * len(jpegs) > len(names) else None
    try:
        with blame(maps[0]):
            pixels = MapDecoder()(maps[0].read())
    except DataError as error:
        return str(error)
    shades = heuristics.doubt_shades(pixels.split(pixels.values()))
    if PHOTO_FOLDER.fullmatch(path.name) or shades == heuristics.PHOTOS:
        return "It seems to hold photos."
    return None


def _is_class_map(file: Location) -> bool:
    with suppress(DataError), blame(file):
        MapDecoder()(file.read())
        return True
    return False


def plan(
    source: Source,
    *,
    classes: Classes | None = None,
    void: int | None = None,
    images: Location | None = None,
    splits: Sequence[Location] = (),
) -> list[DatasetPlan[Any]]:
    folder, void = source.path, check_void(void)
    if brushes.detect(folder):
        return [brushes.plan(source, images, splits)]
    layout = read_layout(folder, _SUFFIXES, images, splits, source.notices, classes=classes)
    if not layout.samples and (others := first_files(folder, _SHARD_SUFFIXES)):
        raise DataError(
            f"{folder} has no PNG class map, and {others[0]} is in a format that arrowseg only writes. "
            "To take a dataset to another store, export it as parquet."
        )
    declared = read_declared(source, folder.name, classes, void, layout.class_file)
    decode = MapDecoder.of(declared)
    first = next((files.map for files in layout.samples.values() if files.map), "")
    palette = None
    if first and not declared.is_settled and not declared.has_own_list:
        if first.endswith(_CITYSCAPES_ENDINGS) and source.like is None:
            message = "These look like Cityscapes's maps. format='cityscapes' (--format) names its classes."
            source.notices.add(Code.OTHER_FORMAT, message, first)
        with suppress(DataError), blame(folder):
            palette = None if source.like else decode((folder / first).read()).palette
            # Colours give the labels' ids, and leave no doubt.
            is_result = bool(_STREET_FRAME.search(first)) and _is_class_map(folder / first)
            declared = declared._replace(may_have_original_ids=is_result)
    items = [Item(video_id, files) for video_id, files in layout.samples.items()]
    items = with_ids_of_like(items, source, _named_for)
    amounts = None if declared.has_own_list else raster_label(source)

    def build(key: ValueKey) -> DatasetPlan[MapFiles]:
        read = MapReader(folder, layout.photos, ClassRows(key, declared.is_settled, amounts, palette), decode)
        return DatasetPlan(folder.name, items, read, "png", layout.photos, inputs=read.inputs)

    return [with_review(declared, build, decide(declared, frozenset()))]


def _named_for(item: Item[MapFiles]) -> str:
    """Cityscapes's benchmark takes any file whose name starts with a frame's."""
    found = _STREET_FRAME.search(item.video_id)
    return found[0] if found else item.video_id
