"""Mapillary Vistas, versions 1 and 2: a config of classes, and 16-bit maps of instances in each split."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated

from msgspec import Meta, Struct

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.errors import DataError, unknown_name
from arrowseg.formats.classmaps.map_reader import MapFiles, MapReader, Segment, first_folder, segment_rows
from arrowseg.formats.common.gaps import note_unlabelled, note_unpaired
from arrowseg.formats.common.interface import DatasetPlan, Item, ReadContext, Source
from arrowseg.formats.common.pairing import files_by_stem, photos_by_stem
from arrowseg.formats.common.reading import distinct_labels, read_json
from arrowseg.io.volumes.location import Location
from arrowseg.masks.labelmap import LabelMap
from arrowseg.model.annotations import Annotations
from arrowseg.model.extras import pack_extra
from arrowseg.model.meaning import PANOPTIC_MAPS
from arrowseg.model.records import Label

_CONFIG = re.compile(r"config(?:_(v[0-9]+(?:\.[0-9]+)*))?\.json")
# The folders of maps, of which the first that is there is read.
_INSTANCES, _CLASS_MAPS = "instances", "labels"
_INSTANCE_BASE = 256
_VOID = 255
_FRAME_PIXELS = 3264 * 2448

_Channel = Annotated[int, Meta(ge=0, le=255)]


class _Class(Struct):
    name: Annotated[str, Meta(min_length=1)]
    instances: bool
    evaluate: bool
    color: tuple[_Channel, _Channel, _Channel]
    readable: str = ""


class _Config(Struct):
    labels: Annotated[list[_Class], Meta(max_length=_VOID)]


def detect(path: Location) -> bool:
    with suppress(DataError):
        root, configs = _find_configs(path)
        return any(_splits(path, root, version) for version in configs)
    return False


def _find_configs(path: Location) -> tuple[Location, dict[str, Location]]:
    """The download's root, which may be above a split, and its configs by version, oldest first."""
    for root in (path, path.parent) if path.is_folder() else ():
        found = [match for entry in root.entries(limit=100) if (match := _CONFIG.fullmatch(entry.name))]
        found.sort(key=lambda match: list(map(int, re.findall("[0-9]+", match[0]))))
        if found:
            return root, {match[1] or "": root / match[0] for match in found}
    return path, {}


def _splits(path: Location, root: Location, version: str) -> dict[Location, Location | None]:
    """Each split folder, with its folder of maps. There are none unless the config is Vistas's."""
    folders = [path] if path != root else [root / name for name, is_folder in root.entries() if is_folder]
    splits = {}
    for split in folders:
        maps = first_folder(split / version, (_INSTANCES, _CLASS_MAPS))
        if maps or (split / "images").is_folder():
            splits[split] = maps
    config = root / (f"config_{version}.json" if version else "config.json")
    return (
        splits if splits and config.is_file() and b'"evaluate"' in config.read().replace(b"\0", b"") else {}
    )


def plan(
    source: Source, *, images: Location | None = None, vistas_version: str | None = None
) -> list[DatasetPlan[MapFiles]]:
    root, configs = _find_configs(source.path)
    version = _choose_version(source, root, configs, vistas_version)
    classes = read_json(configs[version], _Config).labels
    splits = _splits(source.path, root, version)
    elsewhere = (
        {stem.rpartition("/")[2]: name for stem, name in photos_by_stem(images.walk()).items()}
        if images
        else {}
    )
    items: list[Item[MapFiles]] = []
    for split, folder in splits.items():
        maps = files_by_stem(folder, [".png"], source.notices) if folder else {}
        maps = {stem: f"{folder.relative_to(root)}/{name}" for stem, name in maps.items()} if folder else {}
        if images:
            photos = {stem: elsewhere[stem] for stem in maps if stem in elsewhere}
        else:
            own = photos_by_stem((split / "images").walk())
            photos = {stem: f"{split.relative_to(root)}/images/{name}" for stem, name in own.items()}
        ids = maps if folder else dict.fromkeys(sorted(photos))
        note_unpaired(ids, photos, source.notices)
        note_unlabelled([] if folder else list(ids), source.notices)
        items += [
            Item(id_, MapFiles(maps.get(id_), photos.get(id_), (split.name,)), _FRAME_PIXELS) for id_ in ids
        ]
    labels = distinct_labels(
        Label(
            own.name,
            index,
            own.instances,
            f"#{bytes(own.color).hex()}",
            extra=pack_extra("vistas", {"readable": own.readable}),
        )
        for index, own in enumerate(classes)
        if own.evaluate
    )
    read = MapReader(
        root, images or root, _VistasSegments(classes, {label.label_id: label.label for label in labels})
    )
    return [
        DatasetPlan(
            source.path.name,
            items,
            read,
            "vistas",
            images or root,
            labels,
            _VOID,
            meaning=PANOPTIC_MAPS,
            inputs=read.inputs,
        )
    ]


def _choose_version(source: Source, root: Location, configs: dict[str, Location], wanted: str | None) -> str:
    if not configs:
        raise DataError(
            f"{source.path} has no config.json or config_v2.0.json. Name the folder that has one."
        )
    if wanted is not None:
        version = f"v{str(wanted).removeprefix('v')}"
        if version not in configs:
            raise unknown_name("vistas_version", wanted, filter(None, configs))
        return version
    present = [version for version in configs if any(_splits(source.path, root, version).values())]
    *older, newest = present or configs
    message = f"Version {newest} was read, and these were not. vistas_version= (--vistas-version) chooses."
    source.notices.add(Code.OTHER_VERSIONS, message, *older, count=len(older))
    return newest


@dataclass(frozen=True)
class _VistasSegments:
    classes: Sequence[_Class]
    names: dict[int | None, str]

    def __call__(self, pixels: LabelMap, files: MapFiles, context: ReadContext) -> Annotations:
        base = _INSTANCE_BASE if _INSTANCES in (files.map or "").split("/")[1:3] else 1

        def segment_of(value: int) -> Segment | None:
            index = value // base
            if index >= len(self.classes):
                raise DataError(
                    f"its value {value} is class {index}, but the config lists {len(self.classes)}. "
                    "Use the config of this version."
                )
            own = self.classes[index]
            if not own.evaluate:
                context.notices.add(
                    Code.UNSCORED_CLASSES, "Segments of classes that are not scored became void.", own.name
                )
                return None
            return Segment(self.names[index], is_crowd="group" in own.name)

        return segment_rows(pixels, segment_of, context.codec)
