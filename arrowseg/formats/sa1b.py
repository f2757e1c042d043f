"""SA-1B: a JSON file for each photo, with masks that a model made and no categories."""

import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec import Raw, Struct

from arrowseg.diagnostics.errors import DataError
from arrowseg.formats.classmaps.map_reader import MapFiles
from arrowseg.formats.coco.documents import Entries
from arrowseg.formats.coco.image_entries import SideLength
from arrowseg.formats.coco.objects import ObjectReader
from arrowseg.formats.common.gaps import note_unpaired
from arrowseg.formats.common.interface import DatasetPlan, Item, ReadContext, Source
from arrowseg.formats.common.pairing import files_by_stem, photos_by_stem
from arrowseg.formats.common.reading import IMAGE_SUFFIXES, read_json
from arrowseg.io.volumes.location import Location
from arrowseg.model.extras import pack_extra
from arrowseg.model.meaning import Meaning, Task
from arrowseg.model.records import Asset, Label, Sample

_LABEL = Label("object", 1, is_thing=True)
_OBJECTS = ObjectReader({1: _LABEL.label}, is_results=True)
_FRAME_PIXELS = 2250 * 1500
_GLANCE = 50
# A larger file is COCO's, and is not read just to find that out.
_LARGEST_FILE = 32 << 20
# This much of its start mostly shows that a smaller one is, too.
_START = 1 << 16
_IMAGE_KEY = re.compile(rb'"image"\s*:\s*\{')


class _Image(Struct):
    width: SideLength
    height: SideLength
    image_id: int | str | None = None
    file_name: str | None = None


class _Document(Struct):
    image: _Image
    annotations: list[dict[str, Any]]


def detect(path: Location) -> bool:
    files = [path] if path.is_file() else [path / entry.name for entry in path.entries(_GLANCE)]
    return any(map(_is_ours, [file for file in files if file.suffix.lower() == ".json"][:3]))


def _is_ours(file: Location) -> bool:
    with suppress(DataError):
        if file.is_file() and file.size() <= _LARGEST_FILE:
            start = file.read_start(_START).replace(b"\0", b"")
            if start.lstrip().startswith(b"[") or b'"images"' in start:
                return False
            text = file.read().replace(b"\0", b"")
            return b'"images"' not in text and b'"annotations"' in text and bool(_IMAGE_KEY.search(text))
    return False


def plan(source: Source, *, images: Location | None = None) -> list[DatasetPlan[tuple[str, str | None]]]:
    path = source.path
    if path.is_file():
        folder, files, name = path.parent, {path.stem: path.name}, path.stem
        names = [file for suffix in IMAGE_SUFFIXES if ((images or folder) / (file := name + suffix)).exists()]
    else:
        folder, name = path, path.name
        files, names = (
            files_by_stem(path, [".json"], source.notices, quiet=IMAGE_SUFFIXES),
            list((images or path).walk()),
        )
    photos = photos_by_stem(names)
    note_unpaired(files, photos, source.notices)
    items = [Item(stem, (file, photos.get(stem)), _FRAME_PIXELS) for stem, file in files.items()]
    found = DatasetPlan(
        name,
        items,
        _Reader(folder),
        "sa1b",
        images or folder,
        [_LABEL],
        meaning=Meaning(Task.INSTANCES),
        inputs=lambda item: MapFiles(*item.payload).located(folder, images or folder),
    )
    return [found] if items else []


@dataclass(frozen=True)
class _Reader:
    folder: Location

    def __call__(self, item: Item[tuple[str, str | None]], context: ReadContext) -> Sample:
        name, photo = item.payload
        document = read_json(self.folder / name, _Document, notices=context.notices)
        image, entries = document.image, document.annotations
        extra = pack_extra("sa1b", {"image_id": image.image_id, "file_name": image.file_name})
        sample = Sample(
            item.video_id, image.width, image.height, extra=extra, assets=[Asset(photo)] if photo else ()
        )
        scores = [entry.get("predicted_iou") for entry in entries]
        raws = [Raw(msgspec.json.encode(entry | {"category_id": _LABEL.label_id})) for entry in entries]
        rows = _OBJECTS.read(self.folder / name, sample, Entries(0, [], raws, (), ()), context)
        # The model's estimate of its own IoU may lie a little outside 0 to 1. `extra` has it as it was.
        confidences = [min(max(score, 0), 1) if isinstance(score, int | float) else None for score in scores]
        return msgspec.structs.replace(sample, annotations=rows.replace(confidence=confidences))
