"""Pascal VOC's segmentation, also from CVAT or LabelMe: a map of classes, and perhaps one of objects."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product

from arrowseg.diagnostics.errors import DataError
from arrowseg.formats.classmaps.class_lists import (
    Classes,
    ClassList,
    colour_value,
    read_classes,
)
from arrowseg.formats.classmaps.class_masks import unnamed_label
from arrowseg.formats.classmaps.decoding import decode_values
from arrowseg.formats.classmaps.map_reader import MapFiles, MapReader, first_folder
from arrowseg.formats.common.interface import DatasetPlan, Item, ReadContext, Source
from arrowseg.formats.common.pairing import (
    files_by_stem,
    note_unlabelled,
    note_unpaired,
    photos_by_stem,
    read_split_lists,
)
from arrowseg.formats.common.reading import blame, distinct_labels
from arrowseg.io.volumes.location import Location
from arrowseg.masks.labelmap import LabelMap
from arrowseg.masks.png import Png
from arrowseg.masks.runs import Keep, Runs
from arrowseg.model.annotations import Annotations
from arrowseg.model.meaning import Meaning, Task, is_background_name, is_void_name
from arrowseg.model.records import Label

_NAMES = (
    "background aeroplane bicycle bird boat bottle bus car cat chair cow diningtable dog horse "
    "motorbike person "
    "pottedplant sheep sofa train tvmonitor"
)
_VOID = 255
# An older LabelMe keeps its PNGs in the first of each pair, and NumPy files in the second.
_CLASS_FOLDERS = ("SegmentationClassPNG", "SegmentationClass")
_OBJECT_FOLDERS = ("SegmentationObjectPNG", "SegmentationObject")
_ABOVE = ("", "VOCdevkit", "TrainVal/VOCdevkit")
_MEND = "List it in labelmap.txt, or give classes= (--classes)."


def _colour(index: int) -> str:
    """VOC deals an index's bits out to red, green and blue in turn, from each channel's top bit down."""
    channels = (
        sum((index >> (3 * step + channel) & 1) << (7 - step) for step in range(3)) for channel in range(3)
    )
    return f"#{bytes(channels).hex()}"


_INDEX_OF_COLOUR = {colour_value(_colour(index)): index for index in range(256)}


def detect(path: Location) -> bool:
    return bool(_roots(path))


def _roots(path: Location) -> list[Location]:
    years = [
        path / above / name
        for above in _ABOVE
        for name, _ in (path / above).entries(limit=100)
        if name.startswith("VOC")
    ]
    return [root for root in (path, *years) if first_folder(root, _CLASS_FOLDERS)]


def plan(
    source: Source,
    *,
    images: Location | None = None,
    splits: Sequence[Location] = (),
    classes: Classes | None = None,
) -> list[DatasetPlan[MapFiles]]:
    roots = _roots(source.path)
    return [
        _plan(source, source.path.name if len(roots) == 1 else root.name, root, images, splits, classes)
        for root in roots
    ]


def _plan(
    source: Source,
    name: str,
    root: Location,
    images: Location | None,
    splits: Sequence[Location],
    classes: Classes | None,
) -> DatasetPlan[MapFiles]:
    notices = source.notices
    class_folder, object_folder = first_folder(root, _CLASS_FOLDERS), first_folder(root, _OBJECT_FOLDERS)
    assert class_folder is not None
    maps = files_by_stem(class_folder, [".png"], notices, quiet=[".npy"])
    if not maps:
        raise DataError(f"{class_folder} holds no PNG files. Save the class maps there as PNG.")
    photo_root = images or root / "JPEGImages"
    photo_root = first_folder(photo_root, ["JPEGImages"]) or photo_root
    photos = photos_by_stem(photo_root.walk())
    known = {video_id.strip(): video_id for video_id in (*photos, *maps)}
    members = read_split_lists([root / "ImageSets/Segmentation", *splits], known.get, notices)
    unlabelled = [video_id for video_id in members if video_id not in maps]
    ids = dict.fromkeys([*maps, *unlabelled])
    note_unlabelled(unlabelled, notices)
    note_unpaired(ids, photos, notices)
    items = [Item(id_, MapFiles(maps.get(id_), photos.get(id_), members.get(id_, ()))) for id_ in ids]
    listed = _class_list(source, root, classes)
    own_colours = listed.values_by_colour()
    labels = distinct_labels(
        Label(
            own.label,
            own.label_id,
            not (is_background_name(own.label) or is_void_name(own.label)),
            own.color or _colour(own.label_id or 0),
        )
        for own in listed.labels
        if own.label_id != _VOID and own.color != _colour(_VOID)
    )
    rows_of = _VocSegments({label.label_id: label for label in labels}, object_folder)
    colours = {**own_colours, colour_value(_colour(_VOID)): _VOID} if own_colours else _INDEX_OF_COLOUR
    decode = partial(decode_values, colours, by_palette=bool(own_colours), lenient=True)
    read = MapReader(class_folder, photo_root, rows_of, decode)
    voids = tuple(label.label for label in labels if is_void_name(label.label))
    meaning = Meaning(Task.SEMANTIC, has_void=True, void_labels=voids)
    return DatasetPlan(
        name, items, read, "voc", photo_root if photos else root, labels, _VOID, meaning=meaning
    )


def _class_list(source: Source, root: Location, classes: Classes | None) -> ClassList:
    if classes is not None:
        return read_classes(classes)
    for name in ("labelmap.txt", "class_names.txt"):
        if (root / name).exists():
            return read_classes(root / name)
    if source.like:
        return ClassList([Label(label.label, label.label_id) for label in source.like.labels], has_ids=True)
    return read_classes(_NAMES.split())


@dataclass(frozen=True)
class _VocSegments:
    labels: Mapping[int | None, Label]
    objects: Location | None

    def __call__(self, pixels: LabelMap, files: MapFiles, context: ReadContext) -> Annotations:
        values = [value for value in pixels.values() if value != _VOID]
        labels = [
            self.labels.get(value) or unnamed_label(value, value, self.labels.values(), context, mend=_MEND)
            for value in values
        ]
        names, runs = [label.label for label in labels], pixels.split(values)
        if self.objects is None or not (file := self.objects / (files.map or "")).exists():
            return Annotations.of_masks(runs, context.codec, names, segment_id=values)
        with blame(f"its map of objects, {file}"):
            objects = _object_ids(file.read())
            if (objects.width, objects.height) != (pixels.width, pixels.height):
                raise DataError("it has another size. Make both maps again.")
        is_stuff = [label.is_thing is False for label in labels]
        positions, ids, pairs = _pairs(runs, is_stuff, objects)
        return Annotations.of_masks(pairs, context.codec, [names[at] for at in positions], segment_id=ids)


def _object_ids(data: bytes) -> LabelMap:
    """Objects have VOC's colours, whatever those of the classes are. With any others, a colour is an id."""
    if not Png.parse(data).is_colour:
        return LabelMap.from_png(data)
    colours = LabelMap.from_colour_png(data)
    return colours.renumber(_INDEX_OF_COLOUR) if _INDEX_OF_COLOUR.keys() >= set(colours.values()) else colours


def _pairs(
    classes: Runs, is_stuff: Sequence[bool], objects: LabelMap
) -> tuple[list[int], list[int | None], Runs]:
    """The classes, ids and pixels of each class outside the objects, and then within each object."""
    ids = [value for value in objects.values() if value not in (0, _VOID)]
    things = [position for position, stuff in enumerate(is_stuff) if not stuff]
    pairs = list(product(range(len(ids)), things))
    masks, outside = objects.split(ids), objects.split([0, _VOID]).unite([2])
    rest = classes.take(things).combine(outside.take([0] * len(things)), Keep.BOTH)
    inside = masks.take([at for at, _ in pairs]).combine(classes.take([at for _, at in pairs]), Keep.BOTH)
    stuff = [position for position, flag in enumerate(is_stuff) if flag]
    runs = Runs.concatenate([classes.take(stuff), rest, inside])
    owners: list[tuple[int, int | None]] = [(position, None) for position in (*stuff, *things)]
    owners += [(position, ids[at]) for at, position in pairs]
    kept = [row for row, area in enumerate(runs.areas.tolist()) if area]
    # An object that spans two classes gives two rows, and only the first can have its id.
    firsts = {owners[row][1]: row for row in reversed(kept)}
    segment_ids = [owners[row][1] if firsts[owners[row][1]] == row else None for row in kept]
    return [owners[row][0] for row in kept], segment_ids, runs.take(kept)
