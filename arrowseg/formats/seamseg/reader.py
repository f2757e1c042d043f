"""Reading a seamseg folder."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import msgspec
import numpy as np
from msgspec import Raw, Struct
from msgspec.structs import astuple, replace

from arrowseg.diagnostics.blame import results_or_errors
from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.errors import DataError
from arrowseg.formats.common.interface import DatasetPlan, Item, ReadContext, Source
from arrowseg.formats.common.reading import blame, distinct_labels, read_label_map
from arrowseg.formats.seamseg.folders import find_images, find_masks, find_splits, note_strangers
from arrowseg.formats.seamseg.metadata import FILE, NAME, VOID, fields, read_meta, take, text, to_json
from arrowseg.io.volumes.location import Location
from arrowseg.masks.labelmap import LabelMap
from arrowseg.masks.png import Png
from arrowseg.masks.runs import Runs
from arrowseg.model.annotations import Annotations
from arrowseg.model.extras import pack_extra
from arrowseg.model.meaning import Meaning, Task
from arrowseg.model.records import Asset, Label, Sample


class _Head(Struct, gc=False):
    id: str
    size: tuple[int, int]


class _Entry(Struct, gc=False, forbid_unknown_fields=True):
    id: str
    size: tuple[int, int]
    cat: list[int]
    iscrowd: list[Literal[0, 1]]


class _Decoded(Struct, gc=False):
    entry: _Entry
    kept: dict[str, Any]
    blobs: list[bytes]
    areas: list[int]


class _Files(Struct, gc=False):
    """An image's entry in the metadata, and what the folders have of it."""

    entry: bytes
    layers: tuple[str, ...] | None
    photo_suffix: str | None
    splits: tuple[str, ...]
    # Set by `prepare`, unless it leaves the image to `read`.
    decoded: _Decoded | None = None


_HEAD = msgspec.msgpack.Decoder(_Head)
_ENTRY = msgspec.msgpack.Decoder(_Entry)


def detect(path: Location) -> bool:
    return (path / FILE).exists()


def plan(source: Source) -> list[DatasetPlan[_Files]]:
    root, notices = source.path, source.notices
    with blame(root / FILE):
        document = fields((root / FILE).read())
        entries = take(document, "images", list[Raw])
        labels, meta = read_meta(take(document, "meta", Raw), notices)
        extra = pack_extra(NAME, to_json(document) | ({"meta": meta} if meta else {}))
    heads = [_head(entry, position) for position, entry in enumerate(entries)]
    ids = {head.id: None for head in heads}
    note_strangers(root, notices)
    masks = find_masks(root, ids, notices)
    images = find_images(root, ids, notices)
    splits = find_splits(root, ids, notices)
    items = [
        Item(
            head.id,
            _Files(bytes(entry), masks.get(head.id), images.get(head.id), splits.get(head.id.strip(), ())),
            abs(head.size[0] * head.size[1]),
        )
        for head, entry in zip(heads, entries, strict=True)
    ]
    names = dict(enumerate(label.label for label in labels))
    void = None
    if VOID in names:
        message = f"seamseg keeps category {VOID} for void, but this folder names it. It was read by name."
        notices.add(Code.TOO_MANY_CATEGORIES, message, names[VOID])
    else:
        void = distinct_labels([*labels, Label("void", VOID)])[-1]
        names[VOID] = void.label
    folder = _Folder(root, names, void)
    meaning = Meaning(Task.PANOPTIC, has_void=True, void_labels=(void.label,) if void else ())
    return [
        DatasetPlan(
            root.name,
            items,
            folder.read,
            NAME,
            root,
            labels,
            VOID,
            extra,
            meaning,
            prepare=folder.prepare,
            inputs=folder.inputs,
        )
    ]


def _head(entry: Raw, position: int) -> _Head:
    """An entry's id and size. A broken entry gets a stand-in, so that it fails alone when it is read."""
    try:
        return _HEAD.decode(entry)
    except ValueError:
        head = _Head(f"images[{position}]", (512, 512))
    try:
        values = fields(entry)
        head.id = str(_take_id(values))
        head.size = take(values, "size", tuple[int, int])
    except (ValueError, TypeError):
        pass
    return head


def _take_id(values: dict[Any, Raw]) -> str | int:
    image_id = text(take(values, "id"))
    if not isinstance(image_id, str | int):
        raise DataError(f"its 'id' is {image_id!r}. Make it the name of the image's files.")
    return image_id


def _parse(data: bytes) -> tuple[_Entry, dict[str, Any]]:
    """An image's entry, and what export needs beyond the columns."""
    try:
        entry, kept = _ENTRY.decode(data), {}
    except msgspec.ValidationError:
        values = fields(data)
        image_id = _take_id(values)
        size, cat = take(values, "size", tuple[int, int]), take(values, "cat", list[int])
        entry = _Entry(str(image_id), size, cat, take(values, "iscrowd", list[Literal[0, 1] | bool]))
        kept = to_json(values) | ({} if image_id == entry.id else {"id": image_id})
    if len(entry.cat) != len(entry.iscrowd):
        raise DataError(
            f"'cat' has {len(entry.cat)} entries, but 'iscrowd' has {len(entry.iscrowd)}. "
            "Give each one entry for void and one for each segment."
        )
    if not entry.cat:
        raise DataError(f"'cat' is empty. Start it with {VOID}, the entry for void.")
    if entry.cat[0] != VOID:
        kept["cat"] = entry.cat[:1]
    if entry.iscrowd[0]:
        kept["iscrowd"] = [1]
    return entry, kept


@dataclass(frozen=True)
class _Folder:
    root: Location
    names: dict[int, str]
    void: Label | None

    def prepare(self, items: Sequence[Item[_Files]], codec: str) -> list[Item[_Files]]:
        """The items, with the masks of those that have one layer and no fault."""
        flat = {at: item.payload for at, item in enumerate(items) if len(item.payload.layers or ()) == 1}
        results = results_or_errors(partial(self._decode, codec), list(flat.values()))
        prepared = list(items)
        for (at, files), result in zip(flat.items(), results, strict=True):
            if isinstance(result, _Decoded):
                prepared[at] = Item(items[at].video_id, replace(files, decoded=result), items[at].pixels)
        return prepared

    def _decode(self, codec: str, images: Sequence[_Files]) -> Iterator[_Decoded]:
        """Each step is done for all of them before the next, which keeps the processor's caches warm."""
        with blame(self.root):
            files = [self._file(layer) for image in images for layer in image.layers or ()]
            entries = [_parse(image.entry) for image in images]
            pngs = [Png.parse(file.read()) for file in files]
        # A batch is cut by the sizes that the metadata gives, so only those bound what it holds.
        for file, png, (entry, _) in zip(files, pngs, entries, strict=True):
            _check_size(file, png, entry)
        each = zip(files, list(map(LabelMap.of_png, pngs)), entries, strict=True)
        runs = Runs.concatenate([_split(file, pixels, entry) for file, pixels, (entry, _) in each])
        blobs, areas, start = runs.encode(codec), runs.areas.tolist(), 0
        for entry, kept in entries:
            own = slice(start, start := start + len(entry.cat) - 1)
            yield _Decoded(entry, kept, blobs[own], areas[own])

    def read(self, item: Item[_Files], context: ReadContext) -> Sample:
        data, layers, suffix, splits, decoded = astuple(item.payload)
        with blame(f"{self.root}/{FILE}, image {item.video_id!r}"):
            entry, kept = (decoded.entry, decoded.kept) if decoded else _parse(data)
            extra = pack_extra(NAME, kept)
            labels = self._labels(entry.cat[1:], context)
        if layers is None:
            raise DataError(
                f"{self.root}/msk/{item.video_id}.png is missing, but {FILE} lists the image. "
                "Restore the file, or remove the image from the metadata."
            )
        columns = {}
        if decoded is None:
            segments = [_split(file, read_label_map(file), entry) for file in map(self._file, layers)]
            runs = segments[0]
            if len(segments) > 1:
                runs, columns["extra"] = _join_layers(segments, item.video_id, context)
            decoded = _Decoded(entry, kept, runs.encode(context.codec), runs.areas.tolist())
        ids, crowds = range(1, len(entry.cat)), list(map(bool, entry.iscrowd[1:]))
        rows = Annotations(
            labels, mask=decoded.blobs, area=decoded.areas, segment_id=ids, is_crowd=crowds, **columns
        )
        assets = () if suffix is None else (Asset(f"img/{item.video_id}.{suffix}"),)
        height, width = entry.size
        return Sample(
            item.video_id, width, height, extra=extra, splits=splits, assets=assets, annotations=rows
        )

    def inputs(self, item: Item[_Files]) -> list[Location]:
        layers, suffix = item.payload.layers or (), item.payload.photo_suffix
        return [*map(self._file, layers), *([self.root / f"img/{item.video_id}.{suffix}"] if suffix else ())]

    def _labels(self, categories: list[int], context: ReadContext) -> list[str]:
        if self.void and VOID in categories:
            context.labels[self.void.label] = self.void
        try:
            return [self.names[category] for category in categories]
        except KeyError as error:
            raise DataError(f"'cat' has {error}, which is not one of the categories. Correct it.") from error

    def _file(self, layer: str) -> Location:
        return self.root / f"msk/{layer}"


def _check_size(file: Location, image: Png | LabelMap, entry: _Entry) -> None:
    if (image.height, image.width) != entry.size:
        raise DataError(
            f"{file} is {image.width} x {image.height} pixels, but {FILE} says "
            f"{entry.size[1]} x {entry.size[0]}. Correct its 'size', which is (height, width)."
        )


def _split(file: Location, label_map: LabelMap, entry: _Entry) -> Runs:
    _check_size(file, label_map, entry)
    if (highest := int(label_map.values()[-1])) >= len(entry.cat):
        raise DataError(
            f"{file} has id {highest}, but {FILE} lists {len(entry.cat) - 1} segments for it. "
            "Add the missing entries to its 'cat' and 'iscrowd'."
        )
    return label_map.split(range(1, len(entry.cat)))


def _join_layers(
    layers: Sequence[Runs], video_id: str, context: ReadContext
) -> tuple[Runs, list[str | None]]:
    """Each segment's pixels in all the layers, and the `extra` that names its first layer."""
    has_pixels = np.array([layer.areas > 0 for layer in layers])
    message = "Segments that span several layers became one mask, which export writes to one layer."
    context.notices.add(Code.JOINED_LAYERS, message, video_id, count=int((has_pixels.sum(axis=0) > 1).sum()))
    by_segment = np.arange(has_pixels.size).reshape(has_pixels.shape).T.ravel().tolist()
    joined = Runs.concatenate(layers).take(by_segment).unite([len(layers)] * len(layers[0]))
    firsts = has_pixels.argmax(axis=0).tolist()
    return joined, [pack_extra(NAME, {"layer": first} if first else {}) for first in firsts]
