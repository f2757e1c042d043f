"""Pascal VOC's segmentation, also from SBD, CVAT or LabelMe: a map of classes, and perhaps one of objects."""

import io
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product

from msgspec.structs import replace

from arrowseg.diagnostics.errors import DataError, import_extra
from arrowseg.formats.classmaps.class_files import class_file_in, is_class_file
from arrowseg.formats.classmaps.class_lists import Classes, ClassList, colour_value
from arrowseg.formats.classmaps.decoding import VOC_INDICES, MapDecoder, voc_colour
from arrowseg.formats.classmaps.legend import Declared, check_void, read_declared
from arrowseg.formats.classmaps.map_reader import MapFiles, MapReader, first_folder
from arrowseg.formats.classmaps.rows import ClassRows
from arrowseg.formats.classmaps.values import WHITE, ValueKey, decide, with_review
from arrowseg.formats.common.gaps import note_stranger, note_unlabelled, note_unpaired
from arrowseg.formats.common.interface import DatasetPlan, Item, ReadContext, Source
from arrowseg.formats.common.like_ids import with_ids_of_like
from arrowseg.formats.common.pairing import SPLIT_FOLDER, Key, files_by_stem, is_photo, pair, plain_keys
from arrowseg.formats.common.reading import blame
from arrowseg.formats.common.split_lists import SampleFinder, lists_in, read_split_lists
from arrowseg.io.volumes.location import Location
from arrowseg.masks.labelmap import LabelMap
from arrowseg.masks.png import Png
from arrowseg.masks.runs import Keep, Runs
from arrowseg.model.annotations import Annotations
from arrowseg.model.meaning import is_background_name, is_void_name
from arrowseg.model.records import Label

_NAMES = (
    "background aeroplane bicycle bird boat bottle bus car cat chair cow diningtable dog horse "
    "motorbike person pottedplant sheep sofa train tvmonitor"
)
_BACKGROUND = Label("background", 0)
# Datumaro's name for the void, which it lists in the void's colour.
_IGNORED = "ignored"
# Each folder of class maps, with that of its objects. A photo that has several maps gets the first.
_FOLDERS = {
    # An older LabelMe keeps its PNGs here, and NumPy files in the next.
    "SegmentationClassPNG": "SegmentationObjectPNG",
    "SegmentationClass": "SegmentationObject",
    # SBD's coarser maps, as people convert them and as it is downloaded.
    "SegmentationClassAug": "SegmentationObjectAug",
    "cls": "inst",
}
_SBD, _SBD_ABOVE = "cls", ("", "dataset", "benchmark_RELEASE/dataset")
_ABOVE = ("", "VOCdevkit", "TrainVal/VOCdevkit")
_LISTS = ("ImageSets/Segmentation", "ImageSets/SegmentationAug")
# Where people keep their lists otherwise. The last is meant for boxes.
_OTHER_LISTS = ("ImageSets", "", "ImageSets/Main")
# The XML files of another task.
_BOXES = "Annotations"
_GLANCE = 100


def detect(path: Location) -> bool:
    return bool(_roots(path))


def _roots(path: Location) -> list[Location]:
    years = [
        path / above / name
        for above in _ABOVE
        for name, _ in (path / above).entries(_GLANCE)
        if name.startswith("VOC")
    ]
    folders = [name for name in _FOLDERS if name != _SBD]
    roots = [root for root in (path, *years) if first_folder(root, folders)]
    return roots or [path / above for above in _SBD_ABOVE if _is_sbd(path / above)]


def _is_sbd(root: Location) -> bool:
    return any(name.endswith(".mat") for name, _ in (root / _SBD).entries(_GLANCE))


def plan(
    source: Source,
    *,
    images: Location | None = None,
    splits: Sequence[Location] = (),
    classes: Classes | None = None,
    void: int | None = None,
) -> list[DatasetPlan[MapFiles]]:
    roots, plans = _roots(source.path), []
    for root in roots:
        name = source.path.name if len(roots) == 1 else root.name
        found = class_file_in(root, source.path) if classes is None else None
        declared = read_declared(source, name, classes, check_void(void), found)
        photos = first_folder(images or root, ["JPEGImages", "img"]) or images or root / "JPEGImages"
        items = _items(source, root, photos, splits)
        has_photos = any(item.payload.photo for item in items)
        plans.append(_plan(name, items, root, photos if has_photos else root, declared))
    return plans


def _items(
    source: Source, root: Location, photo_root: Location, splits: Sequence[Location]
) -> list[Item[MapFiles]]:
    notices, is_sbd = source.notices, _is_sbd(root)
    maps: dict[str, str] = {}
    for folder in [name for name in _FOLDERS if name != _SBD or is_sbd]:
        suffix = ".mat" if folder == _SBD else ".png"
        for stem, name in files_by_stem(root / folder, [suffix], notices, quiet=[".npy"]).items():
            maps.setdefault(stem, f"{folder}/{name}")
    if not maps:
        raise DataError(
            f"{first_folder(root, [*_FOLDERS])} holds no PNG files. Save the class maps there as PNG."
        )
    keys = {path: Key("", stem) for stem, path in maps.items()}
    pairs = {
        key.name: own
        for key, own in pair(root, keys, plain_keys(filter(is_photo, photo_root.walk()))).items()
    }
    lists = [root / name for name in _LISTS]
    if is_sbd:
        lists += [
            root / name for name, _ in root.entries() if name.endswith(".txt") and not is_class_file(name)
        ]
    elif not splits and not any(place.entries(1) for place in lists):
        lists = next(filter(None, (_lists_of_ids(root / name) for name in _OTHER_LISTS)), [])
    members = read_split_lists([*lists, *splits], SampleFinder(pairs), notices)
    for id_, own in pairs.items():
        folder, _, name = id_.partition("/")
        if own.labels and name and id_ not in members and SPLIT_FOLDER.fullmatch(folder):
            members[id_] = [folder]
    samples = {id_: own for id_, own in pairs.items() if own.labels or id_ in members}
    for name in (root / _BOXES).walk():
        note_stranger(notices, root / _BOXES / name)
    note_unlabelled([id_ for id_, own in samples.items() if not own.labels], notices)
    note_unpaired(samples, {id_ for id_, own in pairs.items() if own.photo}, notices)
    items = [Item(id_, MapFiles(*own, members.get(id_, ()))) for id_, own in samples.items()]
    return with_ids_of_like(items, source)


def _lists_of_ids(folder: Location) -> list[Location]:
    """`Main/train_val.txt` is about the class `train`."""
    return [file for file in lists_in(folder) if (folder.name, file.stem) != ("Main", "train_val")]


def _plan(
    name: str, items: Sequence[Item[MapFiles]], root: Location, photos: Location, declared: Declared
) -> DatasetPlan[MapFiles]:
    listed, void_colour = declared.listed, voc_colour(WHITE)
    ignored = {
        value
        for value, own in listed.by_value().items()
        if declared.has_own_list
        and own.color == void_colour
        and (is_void_name(own.label) or own.label == _IGNORED)
    }
    named = {value: own for value, own in listed.by_value().items() if value not in ignored}
    if (
        0 not in named
        and not declared.follows
        and not any(is_background_name(c.label) for c in named.values())
    ):
        named = {0: _BACKGROUND, **named}
    declared = declared._replace(listed=ClassList([*named.values()], listed.has_ids), always_has_void=True)
    has_colours = declared.has_own_list and listed.by_colour()
    decoder = MapDecoder.of(declared, {colour_value(void_colour): WHITE} if has_colours else VOC_INDICES)
    followed = {label.label for label in declared.follows.labels} if declared.follows else set()

    def build(key: ValueKey) -> DatasetPlan[MapFiles]:
        labels = dict(key.labels)
        # Maps in which 255 is a class are not of VOC's classes.
        if not listed.labels and key.blank <= WHITE:
            labels = {at: Label(own, at) for at, own in enumerate(_NAMES.split()) if at != key.blank}
        labels = {value: own if own.label in followed else _as_in_voc(own) for value, own in labels.items()}
        rows = ClassRows(ValueKey(key.blank, labels, key.meaning, key.stands_for), declared.is_settled, None)
        stuff = {own.label for own in labels.values() if own.is_thing is False}
        read = MapReader(root, photos, _VocSegments(rows, stuff, root), partial(_classes, decoder, ignored))
        return DatasetPlan(
            name, items, read, "voc", photos, list(labels.values()), inputs=partial(_inputs, read)
        )

    return with_review(declared, build, decide(declared, frozenset()))


def _inputs(read: MapReader, item: Item[MapFiles]) -> list[Location | None]:
    return [*read.inputs(item), _object_map(read.maps, item.payload) if item.payload.map else None]


def _object_map(root: Location, files: MapFiles) -> Location:
    folder, _, name = (files.map or "").partition("/")
    return root / _FOLDERS[folder] / name


def _as_in_voc(label: Label) -> Label:
    is_thing = not (is_background_name(label.label) or is_void_name(label.label))
    return replace(
        label,
        is_thing=is_thing if label.is_thing is None else label.is_thing,
        color=label.color or voc_colour(label.label_id or 0),
    )


def _classes(decoder: MapDecoder, ignored: Collection[int], data: bytes) -> LabelMap:
    pixels = _from_sbd(data, "GTcls") or decoder(data)
    if not ignored:
        return pixels
    return pixels.renumber({value: WHITE if value in ignored else value for value in pixels.values()})


def _object_ids(data: bytes) -> LabelMap:
    """Objects have VOC's colours, whatever those of the classes are. With any others, a colour is an id."""
    if found := _from_sbd(data, "GTinst"):
        return found
    if not Png.parse(data).is_colour:
        return LabelMap.from_png(data)
    colours = LabelMap.from_colour_png(data)
    return colours.renumber(VOC_INDICES) if VOC_INDICES.keys() >= set(colours.values()) else colours


def _from_sbd(data: bytes, variable: str) -> LabelMap | None:
    """None if it is no MATLAB file."""
    if not data.startswith(b"MATLAB"):
        return None
    matlab = import_extra("scipy.io", extra="sbd", purpose="SBD")
    try:
        return LabelMap.from_array(matlab.loadmat(io.BytesIO(data))[variable]["Segmentation"][0, 0])
    except Exception as error:  # SciPy has no one class for a file that it cannot read.
        raise DataError(f"it has no {variable}.Segmentation ({error!r}). Restore it from SBD.") from error


@dataclass(frozen=True)
class _VocSegments:
    class_rows: ClassRows
    stuff: Collection[str]
    root: Location

    def __call__(self, pixels: LabelMap, files: MapFiles, context: ReadContext) -> Annotations:
        rows = self.class_rows(pixels, files, context)
        voids = self.class_rows.key.meaning.void_labels
        for name in context.labels.keys() & set(rows.label) - set(voids):
            context.labels[name] = replace(context.labels[name], is_thing=True)
        if not (file := _object_map(self.root, files)).exists():
            return rows
        with blame(f"its map of objects, {file}"):
            objects = _object_ids(file.read())
            if (objects.width, objects.height) != (pixels.width, pixels.height):
                raise DataError("it has another size. Make both maps again.")
        names = rows.label
        positions, ids, pairs = _pairs(
            rows.runs(), [own in self.stuff or own in voids for own in names], objects
        )
        return Annotations.of_masks(pairs, context.codec, [names[at] for at in positions], segment_id=ids)


def _pairs(
    classes: Runs, is_stuff: Sequence[bool], objects: LabelMap
) -> tuple[list[int], list[int | None], Runs]:
    """The classes, ids and pixels of each class outside the objects, and then within each object."""
    ids = [value for value in objects.values() if value not in (0, WHITE)]
    things = [position for position, stuff in enumerate(is_stuff) if not stuff]
    pairs = list(product(range(len(ids)), things))
    masks, outside = objects.split(ids), objects.split([0, WHITE]).unite([2])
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
