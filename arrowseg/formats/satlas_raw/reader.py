"""Planning SatlasPretrain: the datasets `static` and `dynamic` of vectors, and one for each task's PNGs."""

import dataclasses
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.errors import DataError, check_type, unknown_name
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.formats.common.gaps import note_other_entries
from arrowseg.formats.common.interface import DatasetPlan, Item, Source
from arrowseg.formats.common.reading import read_json
from arrowseg.formats.satlas.tasks import KEY, PUBLISHED, TYPES, Task
from arrowseg.formats.satlas.tiles import Tile, parent_tile
from arrowseg.formats.satlas.vanished import vanished_tasks
from arrowseg.formats.satlas_raw.aerial import LOW_RESOLUTION, for_task
from arrowseg.formats.satlas_raw.features import (
    CATEGORIES,
    HIT_DISTANCE,
    TILE_PIXELS,
    read_vector_file,
)
from arrowseg.formats.satlas_raw.layout import (
    DYNAMIC,
    GROUPS,
    VECTORS,
    detect,
    label_folders,
    root_of,
    task_of,
)
from arrowseg.formats.satlas_raw.samples import Labels, PngReader, VectorReader
from arrowseg.formats.satlas_raw.scenes import NAIP, SENSORS, SMALL, find_captures, read_times, sensor_of
from arrowseg.io.volumes.location import Location
from arrowseg.model.extras import pack_extra, unpack_extra
from arrowseg.model.placements import image_files

__all__ = ["detect", "plan"]

_NAME = "satlas-raw"
_SPLIT_FILE = re.compile(r"((?:train|val|test)_(?:lowres|highres|event))\.json")
_BESIDE_LABELS = ("metadata", *(name + ending for name in (*SENSORS, NAIP) for ending in ("", SMALL)))

# By the name of their dataset.
_Items = dict[str, list[Item[Labels]]]


def plan(
    source: Source,
    *,
    only: Sequence[str] | None = None,
    images: Location | None = None,
    splits: Sequence[Location] = (),
) -> list[DatasetPlan[Labels]]:
    root = root_of(source.path)
    items = _items(source, root, images, splits)
    if source.like:
        items = _of_like(items, source, unpack_extra(KEY, source.like.extra).get("task"))
    vector_files = (
        root / item.payload.path / VECTORS
        for name in GROUPS
        for item in items.get(name, ())
        if item.payload.has_vectors
    )
    tasks, categories = _chosen(only, [name for name in items if name not in GROUPS], vector_files)
    plans = [
        _plan_vectors(name, items[name], VectorReader(root, categories), root, images or root)
        for name in GROUPS
        if name in items and categories != frozenset()
    ]
    plans += [_plan_task(name, items[name], root, images or root) for name in tasks]
    if source.like and len(plans) == 1:
        return [dataclasses.replace(plans[0], name=root.name)]
    return plans + (vanished_tasks(source, plans) if plans and only is None else [])


def _items(source: Source, root: Location, images: Location | None, splits: Sequence[Location]) -> _Items:
    notices = source.notices
    if root == source.path and any((root / name).is_folder() for name in GROUPS):
        note_other_entries(root, (*GROUPS, *_BESIDE_LABELS), notices)
    captures, members = {}, {}
    # Predictions have the scenes and the splits of their truth.
    if source.like is None:
        metadata = next((own for own in splits if (own / "image_times.json").exists()), root / "metadata")
        captures = find_captures(images or root, read_times(metadata), notices)
        members = _read_splits([root / "metadata", *splits], notices, are_named=bool(splits))
    items: _Items = defaultdict(list)
    for folder in label_folders(source.path, notices, others=_BESIDE_LABELS):
        is_event = folder.group == DYNAMIC
        others = ("lowres", "highres") if is_event else ("event",)
        own = [
            name for name in members.get(parent_tile(folder.tile) or (0, 0), ()) if not name.endswith(others)
        ]
        path = folder.path.relative_to(root)
        labels = Labels(path, is_event, VECTORS in folder.files, own, captures.get(folder.tile, ()))
        items[folder.group].append(Item(folder.video_id, labels, TILE_PIXELS * TILE_PIXELS // 16))
        for name in folder.files:
            if task := task_of(name):
                items[task].append(
                    Item(folder.video_id, replace(labels, png=name, assets=for_task(labels.assets, task)))
                )
    if source.like is None:
        bare = [item.video_id for name in GROUPS for item in items.get(name, ()) if not item.payload.assets]
        message = "These samples have no scene. If the scenes are elsewhere, name them"
        notices.add(Code.NO_IMAGE, f"{message} with images=.", *bare[:5], count=len(bare))
    return dict(items)


def _of_like(items: _Items, source: Source, task: object) -> _Items:
    """A model writes all its tasks to one folder, and each for any tile. Satlas scores what the truth has."""
    if not isinstance(task, str) or task not in items:
        return items
    ids = {own for batch in source.like_rows.batches("samples", ["video_id"]) for own in batch[0].to_pylist()}
    given = [item for item in items[task] if item.payload.png or item.payload.has_vectors]
    known = [item for item in given if item.video_id in ids]
    if not known:
        return {task: items[task]}
    strangers = [item.video_id for item in given if item.video_id not in ids]
    message = "The dataset that like= names does not have these samples, so they were left out."
    source.notices.add(Code.NOT_IN_TRUTH, message, *strangers[:5], count=len(strangers))
    return {task: known}


def _plan_vectors(
    name: str, items: list[Item[Labels]], read: VectorReader, root: Location, images: Location
) -> DatasetPlan[Labels]:
    extra = pack_extra(KEY, {"task": name, "type": "instance", "file": "gt.json", "declared": True})
    meaning = replace(Task(name, "instance").meaning(), hit_distance=HIT_DISTANCE)
    inputs = partial(_inputs, root, images)
    return DatasetPlan(name, items, read, _NAME, images, extra=extra, meaning=meaning, inputs=inputs)


def _plan_task(name: str, items: list[Item[Labels]], root: Location, images: Location) -> DatasetPlan[Labels]:
    is_known = name in PUBLISHED and TYPES[PUBLISHED[name].type] == "gt.png"
    task = PUBLISHED[name] if is_known else Task(name, "segment")
    extra = pack_extra(KEY, {"task": name, "type": task.type, "file": "gt.png"})
    return DatasetPlan(
        name,
        items,
        PngReader(root, task, sensor_of(images) == NAIP and name not in LOW_RESOLUTION),
        _NAME,
        images,
        task.labels(),
        extra=extra,
        meaning=task.meaning(),
        inputs=partial(_inputs, root, images),
    )


def _inputs(root: Location, images: Location, item: Item[Labels]) -> list[Location]:
    labels = item.payload
    # The image of an event's task is named in its vectors.
    names = {labels.png or VECTORS, *([VECTORS] if labels.is_event else ())}
    files = [images / path for own in labels.assets for path in image_files(own.path)]
    return [root / labels.path / name for name in sorted(names)] + files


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
            if file.stem not in members[tile]:
                members[tile].append(file.stem)
    return members
