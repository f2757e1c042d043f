"""Reading class maps from PNG files."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.errors import DataError
from arrowseg.formats.classmaps import heuristics
from arrowseg.formats.classmaps.class_lists import Classes
from arrowseg.formats.classmaps.decoding import decode_values
from arrowseg.formats.classmaps.layouts import PHOTO_FOLDERS, find_pairs, first_files, read_layout
from arrowseg.formats.classmaps.legend import CLASSES, IMAGES, SPLITS, Legend, check_void, read_declared
from arrowseg.formats.classmaps.map_reader import MapFiles, MapReader
from arrowseg.formats.classmaps.rows import ClassRows, raster_label
from arrowseg.formats.classmaps.values import ValueKey, decide, with_review
from arrowseg.formats.common.interface import DatasetPlan, Item, Source
from arrowseg.formats.common.pairing import with_ids_of_like
from arrowseg.formats.common.reading import blame, read_json, read_label_map
from arrowseg.io.volumes.location import Location

_SUFFIXES, _JPEG_SUFFIXES = (".png",), (".jpg", ".jpeg")
_GLANCE = 200
_CITYSCAPES_ENDINGS = ("_labelIds.png", "_labelTrainIds.png")


def detect(path: Location) -> bool:
    """Maps that are paired with photos, or that lie in a folder with nothing to suggest a larger dataset."""
    with suppress(DataError):
        read_json(path / CLASSES, Legend)
        return not any(name.lower().endswith(".tif") for name, _ in path.entries(_GLANCE))
    with suppress(DataError):
        if find_pairs(path, _SUFFIXES):
            return True
        entries = [entry for entry in path.entries() if entry.name not in (IMAGES, SPLITS)]
        names = [entry.name for entry in entries if entry.name.lower().endswith(".png")]
        # seamseg's msk/ and Satlas's examples and captures hold grey PNGs too, but not of classes.
        foreign = (path.parent / "metadata.bin").exists() or {"gt.png", "tci.png"}.intersection(names)
        if not foreign and not any(entry.is_folder for entry in entries) and 2 * len(names) >= len(entries):
            return any(_is_class_map(path / name) for name in names[:3])
    return False


def detect_with(path: Location, options: Mapping[str, object]) -> bool:
    """Colour maps are only known for maps once `classes` is given."""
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
        pixels = read_label_map(maps[0])
    except DataError as error:
        return str(error)
    values = pixels.values()
    if (
        path.name.lower() in PHOTO_FOLDERS
        or heuristics.doubt_values(values, pixels.split(values)) == heuristics.PHOTOS
    ):
        return "It seems to hold photos."
    return None


def _is_class_map(file: Location) -> bool:
    with suppress(DataError):
        read_label_map(file)
        return True
    return False


def plan(
    source: Source,
    *,
    classes: Classes | None = None,
    void: int | None = None,
    images: Location | None = None,
    splits: Sequence[Location] = (),
) -> list[DatasetPlan[MapFiles]]:
    folder, void = source.path, check_void(void)
    layout = read_layout(folder, _SUFFIXES, images, splits, source.notices, classes=classes)
    classes = layout.class_file if classes is None else classes
    declared = read_declared(source, folder.name, classes, void)
    has_ids = declared.listed.has_ids
    decode = partial(
        decode_values, declared.listed.values_by_colour(), by_palette=not has_ids, lenient=has_ids
    )
    first = next((files.map for files in layout.samples.values() if files.map), None)
    palette = None
    if first and not declared.is_settled and classes is None and source.like is None:
        if first.endswith(_CITYSCAPES_ENDINGS):
            message = "These look like Cityscapes's maps. format='cityscapes' (--format) names its classes."
            source.notices.add(Code.OTHER_FORMAT, message, first)
        with suppress(DataError), blame(folder):
            palette = decode((folder / first).read()).palette
    items = with_ids_of_like([Item(video_id, files) for video_id, files in layout.samples.items()], source)
    amounts = raster_label(source) if classes is None else None

    def build(key: ValueKey) -> DatasetPlan[MapFiles]:
        read = MapReader(folder, layout.photos, ClassRows(key, declared.is_settled, amounts, palette), decode)
        return DatasetPlan(folder.name, items, read, "png", layout.photos)

    return [with_review(declared, build, decide(declared, frozenset()))]
