"""Reading a GeoTIFF of labels, or a folder of them."""

from collections import defaultdict
from collections.abc import Sequence, Set
from contextlib import suppress
from posixpath import splitext

from arrowseg.diagnostics.errors import DataError, UsageError, check_names
from arrowseg.formats.classmaps.class_files import class_file_beside
from arrowseg.formats.classmaps.class_lists import Classes, ClassList
from arrowseg.formats.classmaps.layouts import Layout, find_pairs, read_layout
from arrowseg.formats.classmaps.legend import IMAGES, SPLITS, Declared, Legend, read_declared
from arrowseg.formats.classmaps.map_reader import MapFiles
from arrowseg.formats.classmaps.rows import ClassRows, raster_label
from arrowseg.formats.classmaps.values import ValueKey, decide, with_review
from arrowseg.formats.common.gaps import note_unpaired
from arrowseg.formats.common.interface import DatasetPlan, Item, Source
from arrowseg.formats.common.like_ids import with_ids_of_like
from arrowseg.formats.common.pairing import PHOTO_FOLDER, photos_by_stem
from arrowseg.formats.common.split_lists import read_split_lists
from arrowseg.formats.geotiff.bands import colour_table
from arrowseg.formats.geotiff.categories import read_categories, read_legend
from arrowseg.formats.geotiff.headers import (
    SUFFIXES,
    TiffHeader,
    check_void,
    header_of,
    void_id_for,
)
from arrowseg.formats.geotiff.nodata import with_nodata
from arrowseg.formats.geotiff.samples import Tile, TileReader
from arrowseg.formats.geotiff.scenes import Images, pair_by_ground
from arrowseg.geo.grids import GRID_KEY
from arrowseg.io.images.rasters import METADATA_ENDING, find_sidecars, is_sidecar, open_tiff_header
from arrowseg.io.volumes.location import Location
from arrowseg.model.extras import pack_extra, unpack_extra
from arrowseg.model.meaning import Meaning, is_made_up
from arrowseg.model.placements import image_files
from arrowseg.model.records import Asset, Label

_AMOUNTS_KEY = "raster"
_GLANCE = 200
_USUAL_VOID = 255
# The table is kept in the manifest, which must stay small. Each class has its colour anyway.
_MOST_KEPT_COLOURS = 256


def detect(path: Location) -> bool:
    if path.is_file():
        return path.suffix.lower() in SUFFIXES
    if find_pairs(path, SUFFIXES):
        return True
    entries = [entry for entry in path.entries(_GLANCE) if entry.name not in (IMAGES, SPLITS)]
    has_maps = any(name.lower().endswith(SUFFIXES) for name, _ in entries)
    return (
        has_maps and not any(entry.is_folder for entry in entries) and not PHOTO_FOLDER.fullmatch(path.name)
    )


def plan(
    source: Source,
    *,
    classes: Classes | None = None,
    kind: str | None = None,
    void: int | None = None,
    images: Location | None = None,
    splits: Sequence[Location] = (),
) -> list[DatasetPlan[Tile]]:
    path, void = source.path, check_void(void)
    scene, images = (images, None) if images and images.is_file() else (None, images)
    if path.is_file():
        folder, name = path.parent, path.stem
        members = read_split_lists(splits, {path.stem: name, path.name: name}.get, source.notices)
        photo = photos_by_stem(images.walk()).get(name) if images and images != folder else None
        found = class_file_beside(folder) if classes is None else None
        layout = Layout({name: MapFiles(path.name, photo, members.get(name, ()))}, images or folder, found)
    else:
        folder, name = path, path.name
        layout = read_layout(
            path,
            SUFFIXES,
            images,
            splits,
            source.notices,
            classes=classes,
            by_name=False,
            is_sidecar=is_sidecar,
        )
    if scene:
        labelled = {
            id_: MapFiles(own.map, None, own.splits) for id_, own in layout.samples.items() if own.map
        }
        layout = Layout(labelled, scene.parent, layout.class_file)
    tiles = _with_scenes(source, folder, layout, scene or images)
    maps = [folder / tile.files.map for tile in tiles.values() if tile.files.map]
    first, table, legend = _first_look(maps)
    items = [Item(id_, tile, first.width * first.height if first else 0) for id_, tile in tiles.items()]
    items = with_ids_of_like(items, source, lambda item: item.payload.files.map or item.video_id)
    if label := _amounts_label(source, name, kind, classes):
        return [_plan_amounts(name, items, folder, layout.photos, label, void)]
    dtype = first.dtype if first else ""
    void_id = None if void is None else void_id_for(void, dtype)
    if legend and (layout.class_file or _categories(maps)):
        legend = None
    declared = read_declared(source, name, classes, void_id, layout.class_file, legend)
    categories = {own.id: own.name for own in legend.classes} if legend and classes is None else None
    if not declared.has_own_list and _may_be_named(declared):
        categories = _categories(maps)
        if labels := [Label(text, value) for value, text in sorted(categories.items())]:
            declared = declared._replace(listed=ClassList(labels, has_ids=True), has_own_list=True)
    amounts = None if declared.has_own_list or kind == "mask" else raster_label(source)
    earlier = declared.follows.void_id if declared.follows and declared.is_appended else None
    if earlier in (_USUAL_VOID, declared.void, *(label.label_id for label in declared.listed.labels)):
        earlier = None

    def planned(stated: int | None) -> DatasetPlan[Tile]:
        """`stated` is the dataset's void, as its files hold it."""
        own = declared if stated is None else declared._replace(void=void_id_for(stated, dtype))
        kept = {"void": None if stated == own.void else stated, "colours": table or None}
        extra = pack_extra(GRID_KEY, {key: value for key, value in kept.items() if value is not None})

        def build(key: ValueKey) -> DatasetPlan[Tile]:
            rows_of = ClassRows(key, declared.is_settled, amounts)
            colours, by_palette = declared.listed.values_by_colour(), not declared.listed.has_ids
            read = TileReader(folder, layout.photos, rows_of, void, colours, by_palette, categories, earlier)
            return DatasetPlan(name, items, read, "geotiff", layout.photos, extra=extra, inputs=_Inputs(read))

        return with_review(own, build, decide(own, frozenset()))

    if void is not None or declared.follows:
        return [with_nodata(planned, void, lambda nodatas, values: void)]

    def choose(nodatas: Set[int], values: Set[int]) -> int | None:
        """The files' nodata is the dataset's void, unless that is a class in a file with another."""
        spare = [own for own in nodatas if values.isdisjoint([void_id_for(own, dtype), declared.void])]
        return min(spare, default=None)

    return [with_nodata(planned, first.nodata if first else None, choose)]


def _may_be_named(declared: Declared) -> bool:
    """Maps that follow a dataset whose classes have no names keep those classes."""
    follows = declared.follows
    return not follows or not all(is_made_up(label.label) for label in follows.labels)


def _categories(maps: Sequence[Location]) -> dict[int, str]:
    """The names in all the files' metadata. Reading a file says if that is damaged, or disagrees."""
    names: dict[int, str] = {}
    wanted = {file.parent / (file.name + METADATA_ENDING) for file in maps}
    for folder in dict.fromkeys(file.parent for file in maps):
        for file in filter(wanted.__contains__, (folder / entry.name for entry in folder.entries())):
            with suppress(DataError):
                names = read_categories(file) | names
    return names


def _with_scenes(source: Source, folder: Location, layout: Layout, given: Location | None) -> dict[str, Tile]:
    """`given` is the option `images`."""
    samples, are_named = layout.samples, given is not None
    maps = {video_id: folder / files.map for video_id, files in samples.items() if files.map}
    own = set(maps.values())
    is_alone = source.path != folder and not are_named
    if given and given.is_file():
        names = [given.name]
    else:
        names = [] if is_alone else [name for name in layout.photos.walk() if layout.photos / name not in own]
    if not are_named and layout.photos == folder:
        paired = {files.photo for files in samples.values()}
        names = [
            name for name in names if name in paired or any(map(PHOTO_FOLDER.fullmatch, name.split("/")[:-1]))
        ]
    found = {id_: Images([Asset(files.photo)]) for id_, files in samples.items() if files.photo}
    if names or are_named:
        named = {video_id: files.photo for video_id, files in samples.items()}
        found = {id_: own for id_, own in found.items() if id_ not in maps}
        found |= pair_by_ground(maps, named, layout.photos, names, source.notices)
        used = {path for own in found.values() for asset in own.assets for path in image_files(asset.path)}
        note_unpaired(samples, {*found, *set(photos_by_stem(names).values()) - used}, source.notices)
    tiles = {}
    for video_id, files in samples.items():
        images = found.get(video_id, Images())
        photo = image_files(images.assets[0].path)[0] if images.assets else None
        tiles[video_id] = Tile(MapFiles(files.map, photo, files.splits), images)
    return tiles


class _Inputs:
    """The files that a sample is read from. Each folder is listed once, for the sidecars."""

    def __init__(self, read: TileReader) -> None:
        self._read = read
        self._sidecars: dict[Location, dict[str, list[str]]] = {}

    def __call__(self, item: Item[Tile]) -> list[Location]:
        files = list(dict.fromkeys(file for pair in self._read.files(item) for file in pair if file))
        return files + [file.parent / name for file in files for name in self._beside(file)]

    def _beside(self, file: Location) -> list[str]:
        if (names := self._sidecars.get(file.parent)) is None:
            names = self._sidecars[file.parent] = defaultdict(list)
            for name in filter(is_sidecar, (entry.name for entry in file.parent.entries())):
                names[splitext(name.lower().removesuffix(".xml"))[0]].append(name)
        return [*names.get(file.name.lower(), ()), *names.get(file.stem.lower(), ())]


def _amounts_label(source: Source, name: str, kind: str | None, classes: Classes | None) -> str | None:
    """The label of files that hold amounts. A dataset that was made of such stays so."""
    check_names("kind", [] if kind is None else [kind], ("mask", "raster"))
    follows = source.follows(name)
    kept = unpack_extra(GRID_KEY, follows.extra).get(_AMOUNTS_KEY) if follows and kind != "mask" else None
    if kind != "raster" and not kept:
        return None
    if classes is None:
        return kept or raster_label(source) or name
    names = [classes] if isinstance(classes, str) else classes
    if not (isinstance(names, Sequence) and len(names) == 1 and isinstance(names[0], str)):
        raise UsageError(
            'A raster of amounts has one label. Give it as classes=["height"], or leave that out.'
        )
    return names[0]


def _plan_amounts(
    name: str, items: list[Item[Tile]], maps: Location, photos: Location, label: str, void: int | None
) -> DatasetPlan[Tile]:
    rows_of = ClassRows(ValueKey(0, {}, Meaning()), is_settled=True, raster_label=label)
    read = TileReader(maps, photos, rows_of, void, {}, by_palette=False, categories=None, earlier_nodata=None)
    extra = pack_extra(GRID_KEY, {_AMOUNTS_KEY: label})
    return DatasetPlan(
        name, items, read, "geotiff", photos, [Label(label, 1)], extra=extra, inputs=_Inputs(read)
    )


def _first_look(maps: Sequence[Location]) -> tuple[TiffHeader | None, list[str], Legend | None]:
    """The header, the colour table and the legend of the first file that can be read."""
    for file in maps:
        with suppress(DataError), open_tiff_header(file, find_sidecars(file).get(METADATA_ENDING)) as raster:
            return header_of(raster, file), colour_table(raster)[:_MOST_KEPT_COLOURS], read_legend(raster)
    return None, [], None
