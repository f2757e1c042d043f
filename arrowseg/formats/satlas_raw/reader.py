"""Planning SatlasPretrain: the datasets `static` and `dynamic` of vectors, and one for each task's PNGs."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.errors import DataError, check_type, unknown_name
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.formats.common.interface import DatasetPlan, Item, ReadContext, Source
from arrowseg.formats.common.pairing import note_other_entries
from arrowseg.formats.common.reading import blame, note_unknown, read_json, read_label_map
from arrowseg.formats.satlas.pixels import pixel_rows
from arrowseg.formats.satlas.tasks import KEY, PUBLISHED, TYPES, Task
from arrowseg.formats.satlas.tiles import ZOOM, Tile, parent_tile, place
from arrowseg.formats.satlas_raw.features import CATEGORIES, TILE_PIXELS, feature_rows, read_vector_file
from arrowseg.formats.satlas_raw.scenes import NAIP, SENSORS, find_captures
from arrowseg.io.volumes.location import Location
from arrowseg.model.annotations import Annotations
from arrowseg.model.extras import pack_extra
from arrowseg.model.records import Asset, Sample

_NAME = "satlas-raw"
_GROUPS = _STATIC, _DYNAMIC = ("static", "dynamic")
_VECTORS = "vector.json"
_TILE = re.compile("[0-9]{1,4}_[0-9]{1,4}")
_SPLIT_FILE = re.compile(r"((?:train|val|test)_(?:lowres|highres|event))\.json")
_TASK_OF_FILE = {"water": "flood"}
_GLANCE = 20


class _Folder(Struct, frozen=True):
    """The labels of a tile, or of one event on it."""

    path: str
    has_vectors: bool
    splits: Sequence[str]
    assets: Sequence[Asset]
    # The file to read, for a task of PNGs.
    png: str | None = None


def detect(path: Location) -> bool:
    return any(_has_labels(folder) for folder in _groups(path))


def _groups(path: Location) -> list[Location]:
    return [path] if path.name in _GROUPS else [path / name for name in _GROUPS if (path / name).is_folder()]


def _has_labels(group: Location) -> bool:
    folders = [group / name for name, _ in group.entries(_GLANCE) if _TILE.fullmatch(name)]
    if group.name == _DYNAMIC:
        folders = [tile / name for tile in folders for name, _ in tile.entries(_GLANCE)]
    return any(
        name == _VECTORS or name.endswith(".png") for folder in folders for name, _ in folder.entries(_GLANCE)
    )


def plan(
    source: Source,
    *,
    only: Sequence[str] | None = None,
    images: Location | None = None,
    splits: Sequence[Location] = (),
) -> list[DatasetPlan[_Folder]]:
    notices, root = source.notices, source.path.parent if source.path.name in _GROUPS else source.path
    if root == source.path:
        note_other_entries(root, (*_GROUPS, *SENSORS, NAIP, "metadata"), notices)
    metadata = next((place for place in splits if (place / "image_times.json").exists()), root / "metadata")
    captures = find_captures(images or root, metadata, notices)
    members = _read_splits([root / "metadata", *splits], notices, are_named=bool(splits))
    items: dict[str, list[Item[_Folder]]] = defaultdict(list)
    for group in _groups(source.path):
        for tile, video_id, folder in _label_folders(group, notices):
            files = [entry.name for entry in folder.entries()]
            listed = members.get(parent_tile(tile) or (0, 0), ())
            own = [split for split in listed if split.endswith("event") == (group.name == _DYNAMIC)]
            found = _Folder(folder.relative_to(root), _VECTORS in files, own, captures.get(tile, ()))
            items[group.name].append(Item(video_id, found, TILE_PIXELS * TILE_PIXELS // 16))
            for name in files:
                if name.lower().endswith(".png"):
                    task = _TASK_OF_FILE.get(name[:-4], name[:-4])
                    items[task].append(Item(video_id, replace(found, png=name)))
                elif name != _VECTORS:
                    note_unknown(notices, folder / name)
    bare = [item.video_id for name in _GROUPS for item in items.get(name, ()) if not item.payload.assets]
    message = (
        "These samples have no Sentinel or Landsat scene. "
        "If the scenes are elsewhere, name them with images=."
    )
    notices.add(Code.NO_IMAGE, message, *bare[:5], count=len(bare))
    vector_files = (
        root / item.payload.path / _VECTORS
        for name in _GROUPS
        for item in items.get(name, ())
        if item.payload.has_vectors
    )
    tasks, categories = _chosen(only, [name for name in items if name not in _GROUPS], vector_files)
    plans = [
        _plan_vectors(name, items[name], _VectorReader(root, categories), images or root)
        for name in _GROUPS
        if name in items and categories != frozenset()
    ]
    return plans + [_plan_task(name, items[name], root, images or root) for name in tasks]


def _plan_vectors(
    name: str, items: list[Item[_Folder]], read: "_VectorReader", images: Location
) -> DatasetPlan[_Folder]:
    extra = pack_extra(KEY, {"task": name, "type": "instance", "file": "gt.json", "declared": True})
    return DatasetPlan(
        name, items, read, _NAME, images, extra=extra, meaning=Task(name, "instance").meaning()
    )


def _plan_task(
    name: str, items: list[Item[_Folder]], root: Location, images: Location
) -> DatasetPlan[_Folder]:
    is_known = name in PUBLISHED and TYPES[PUBLISHED[name].type] == "gt.png"
    task = PUBLISHED[name] if is_known else Task(name, "segment")
    extra = pack_extra(KEY, {"task": name, "type": task.type, "file": "gt.png"})
    return DatasetPlan(
        name, items, _PngReader(root, task), _NAME, images, task.labels(), extra=extra, meaning=task.meaning()
    )


def _chosen(
    only: Sequence[str] | None, tasks: Sequence[str], vector_files: Iterable[Location]
) -> tuple[list[str], frozenset[str] | None]:
    """The tasks to read, and the categories, of which None means all."""
    if only is None:
        return sorted(tasks), None
    check_type("only", only, Iterable, "a list of categories and tasks")
    names = {only} if isinstance(only, str) else set(only)
    # A task's name may be a category's too, as solar_farm is.
    categories = frozenset(name for name in names if name in CATEGORIES or name not in (*tasks, *PUBLISHED))
    unknown = categories - CATEGORIES
    for file in vector_files if unknown else ():
        with suppress(DataError):  # Reading its tile says why.
            unknown -= read_vector_file(file).categories.keys()
        if not unknown:
            break
    if unknown:
        raise unknown_name("category or task for only=", min(unknown), CATEGORIES.union(tasks))
    return sorted(names.intersection(tasks)), categories


def _label_folders(group: Location, notices: NoticeLog) -> Iterator[tuple[str, str, Location]]:
    """Each with its tile's name and its sample's id."""
    for tile, is_folder in group.entries():
        if not (is_folder and _TILE.fullmatch(tile)):
            note_unknown(notices, group / tile)
        elif group.name == _STATIC:
            yield tile, tile, group / tile
        else:
            for event, is_event in (group / tile).entries():
                if is_event:
                    yield tile, f"{tile}_{event}", group / tile / event
                else:
                    note_unknown(notices, group / tile / event)


def _read_splits(places: Sequence[Location], notices: NoticeLog, *, are_named: bool) -> dict[Tile, list[str]]:
    files = [place for place in places if place.is_file()]
    files += [place / name for place in places for name, _ in place.entries() if _SPLIT_FILE.fullmatch(name)]
    if not files:
        if are_named:
            raise DataError(
                f"{places[-1]} has no file like train_lowres.json. Name SatlasPretrain's metadata folder."
            )
        notices.add(
            Code.MISSING_SPLIT,
            "There is no metadata/ folder, so the samples are in no split. splits= names one.",
        )
    members: dict[Tile, list[str]] = defaultdict(list)
    for file in dict.fromkeys(files):
        for tile in read_json(file, list[Tile]):
            members[tile].append(file.stem)
    return members


def _sample(
    item: Item[_Folder], size: tuple[int, int], rows: Annotations, image_name: object, **fields: Any
) -> Sample:
    """The rows lie on the scene that the folder names, or else on the newest."""
    assets = item.payload.assets
    frame_count = assets[-1].frame + 1 if assets else 1
    frame = next((asset.frame for asset in assets if asset.capture == image_name), frame_count - 1)
    rows = rows.replace(start_frame=[frame] * len(rows))
    sample = Sample(
        item.video_id,
        *size,
        frame_count,
        splits=item.payload.splits,
        assets=assets,
        annotations=rows,
        **fields,
    )
    tile = parent_tile(item.video_id)
    return place(sample, tile, ZOOM) if tile and max(tile) < 2**ZOOM else sample


@dataclass(frozen=True)
class _VectorReader:
    root: Location
    categories: frozenset[str] | None

    def __call__(self, item: Item[_Folder], context: ReadContext) -> Sample:
        size = (TILE_PIXELS, TILE_PIXELS)
        if not item.payload.has_vectors:
            return _sample(item, size, Annotations(), None, labelled=False)
        vectors = read_vector_file(file := self.root / item.payload.path / _VECTORS)
        chosen = [name for name in vectors.categories if self.categories is None or name in self.categories]
        rows = feature_rows(file, vectors, chosen, context)
        with blame(file):
            extra = pack_extra(
                KEY, {"annotated": chosen} | ({"metadata": vectors.metadata} if vectors.metadata else {})
            )
        return _sample(
            item, size, rows, vectors.metadata.get("ImageName"), labelled=bool(chosen), extra=extra
        )


@dataclass(frozen=True)
class _PngReader:
    root: Location
    task: Task

    def __call__(self, item: Item[_Folder], context: ReadContext) -> Sample:
        folder = self.root / item.payload.path
        pixels, metadata = read_label_map(folder / (item.payload.png or "")), {}
        if item.payload.has_vectors and item.payload.path.startswith(_DYNAMIC):
            metadata = read_vector_file(folder / _VECTORS).metadata
        rows, extra = (
            pixel_rows(self.task, pixels, context),
            pack_extra(KEY, {"metadata": metadata} if metadata else {}),
        )
        return _sample(item, (pixels.width, pixels.height), rows, metadata.get("ImageName"), extra=extra)
