"""Cutting COCO files into samples. Entries stay unparsed until a shard reads them."""

from collections.abc import Iterable, Sequence
from typing import Any

import msgspec
from msgspec import Raw, Struct

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.errors import DataError
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.formats.coco.categories import KEY, read_categories
from arrowseg.formats.common.interface import Item
from arrowseg.formats.common.reading import blame, read_json
from arrowseg.io.location import Location
from arrowseg.model.extras import pack_extra
from arrowseg.model.records import Label

# The dataset's `extra` has the first file's other keys, and under this one those of files that differ.
BY_SPLIT = "$splits"


class CocoFile(Struct, frozen=True):
    """One file of a source."""

    file: Location
    split: str | None
    labelled: bool = True


class Entries(Struct):
    """One image's entries in one file: the payload of an item. `part` indexes the source's files."""

    part: int
    images: list[Raw]
    annotations: list[Raw]
    splits: tuple[str, ...]


class Contents(Struct, frozen=True):
    parts: list[CocoFile]
    items: list[Item[Entries]]
    labels: list[Label]
    extra: str | None


class _Image(Struct, gc=False):
    id: Any = None


class _Annotation(Struct, gc=False):
    image_id: Any = None


def read_documents(files: Sequence[tuple[Location, str | None]], notices: NoticeLog) -> Contents:
    parts: list[CocoFile] = []
    grouped, categories, heads = [], [], []
    for file, split in files:
        document = read_json(file, dict[str, Raw])
        part = CocoFile(file, split, labelled="annotations" in document)
        message = "These files have no 'annotations', so their images are not labelled."
        notices.add(Code.NO_ANNOTATIONS, message, file, count=not part.labelled)
        if "images" not in document:
            raise DataError(f"{file}: it has no 'images'. Add the list, with each image's id and size.")
        images, annotations, listed = (
            document.pop(key, b"[]") for key in ("images", "annotations", "categories")
        )
        grouped.append(group(len(parts), part, images, annotations))
        parts.append(part)
        with blame(f"{file}, categories"):
            categories.append((file, msgspec.json.decode(listed, type=list[dict[str, Any]])))
        with blame(file):
            heads.append({key: msgspec.json.decode(value) for key, value in document.items()})
    others = {part.split or "": head for part, head in zip(parts, heads, strict=True) if head != heads[0]}
    with blame(parts[0].file):
        extra = pack_extra(KEY, heads[0] | ({BY_SPLIT: others} if others else {}))
    if clash := find_clash(grouped):
        message = "The files use one image id for different things, so each video_id starts with its split."
        notices.add(Code.PREFIXED_IDS, message, clash)
        grouped = [
            {f"{part.split or part.file.stem}_{key}": entries for key, entries in by_id.items()}
            for part, by_id in zip(parts, grouped, strict=True)
        ]
        if clash := find_clash(grouped):
            raise DataError(
                f"{parts[0].file.parent} has two files for one split that both have the image {clash!r}. "
                "Ingest each file by its own path."
            )
    return Contents(parts, merge(grouped), read_categories(categories), extra)


def group(index: int, part: CocoFile, images: Raw | bytes, annotations: Raw) -> dict[str, Entries]:
    """A file's entries by image id. An entry with no usable id is named by its place, and fails alone."""
    splits = () if part.split is None else (part.split,)
    by_id: dict[str, Entries] = {}
    for section, data, head, field in (
        ("images", images, list[_Image], "id"),
        ("annotations", annotations, list[_Annotation], "image_id"),
    ):
        with blame(f"{part.file}, {section}"):
            heads: Any = msgspec.json.decode(data, type=head)
            raws = msgspec.json.decode(data, type=list[Raw])
        for position, (entry, raw) in enumerate(zip(heads, raws, strict=True)):
            key = id_text(getattr(entry, field)) or f"{section}[{position}]"
            if key not in by_id:
                by_id[key] = Entries(index, [], [], splits)
            getattr(by_id[key], section).append(raw)
    return by_id


def id_text(image_id: object) -> str | None:
    if type(image_id) is float and image_id.is_integer():
        image_id = int(image_id)
    return str(image_id) if type(image_id) in (int, str) else None


def find_clash(grouped: Iterable[dict[str, Entries]]) -> str | None:
    """An id that two files use differently. With the same entries, it is one sample in two splits."""
    seen: dict[str, Entries] = {}
    for by_id in grouped:
        for key, entries in by_id.items():
            first = seen.setdefault(key, entries)
            if first is not entries and _values(first) != _values(entries):
                return key
    return None


def merge(grouped: Iterable[dict[str, Entries]]) -> list[Item[Entries]]:
    merged: dict[str, Entries] = {}
    for by_id in grouped:
        for key, entries in by_id.items():
            first = merged.setdefault(key, entries)
            first.splits += tuple(split for split in entries.splits if split not in first.splits)
    return [Item(key, entries) for key, entries in merged.items()]


def _values(entries: Entries) -> list[Any]:
    raws = [*entries.images, *entries.annotations]
    try:
        return [msgspec.json.decode(raw) for raw in raws]
    except ValueError:
        return raws
