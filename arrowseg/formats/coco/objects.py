"""The objects of an instances or results file as rows, by column and for many images at once.

The kernel draws each segmentation from its JSON, which is kept as it is. Only one that gives no pixel is
parsed, to be mended, taken for a box, or refused.
"""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate, chain, compress, pairwise
from typing import Any

import msgspec
import numpy as np
from msgspec import Raw, Struct
from msgspec.structs import replace

from arrowseg.diagnostics import limits
from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.errors import DataError
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.formats.coco.categories import category_label
from arrowseg.formats.coco.documents import Entries, ReadObjects
from arrowseg.formats.coco.repairs import repair_flags, repair_object
from arrowseg.formats.coco.rotation import turn_box
from arrowseg.formats.coco.scores import take_confidences
from arrowseg.formats.coco.shapes import LISTED, ONLY_A_BOX, Entry, entry_name, extras_of
from arrowseg.formats.coco.shares import scale_to_pixels
from arrowseg.formats.common.interface import Item, ReadContext
from arrowseg.formats.common.reading import blame
from arrowseg.masks.runs import Runs
from arrowseg.masks.shapes import MAX_COORDINATE, Rule, draw, draw_coco_objects
from arrowseg.model.annotations import Annotations, Box
from arrowseg.model.records import Sample

_FAULTS = (DataError, msgspec.DecodeError, UnicodeDecodeError, RecursionError)
_FORMS = (
    "A segmentation is a list of polygons, [[x1, y1, x2, y2, ...]], or one RLE, and a bbox is "
    "[x, y, width, height]. NaN and Infinity are read as null."
)


class _Rle(Struct):
    size: tuple[int, int]
    counts: str | list[int]


class _Values(Struct, gc=False):
    category_id: int
    segmentation: list[list[float]] | _Rle | None = None
    bbox: tuple[float, ...] | None = None
    iscrowd: bool | None = None
    score: float | None = None


class _Image(Struct, gc=False):
    video_id: str
    # Its height and width.
    size: tuple[int, int]
    annotations: Sequence[Raw]
    in_shares: Sequence[str]


@dataclass(frozen=True)
class ObjectReader:
    names: Mapping[int, str]
    is_results: bool

    def prepare(self, items: Sequence[Item[Entries]], codec: str) -> list[Item[Entries]]:
        """The items, with the objects of those whose size is known. A fault leaves them all to `read`."""
        images = [
            _Image(item.video_id, own.size, own.annotations, own.in_shares)
            for item in items
            if (own := item.payload).size
        ]
        found = {}
        with suppress(*_FAULTS):
            found = self._objects(images, codec)
        return [replace(item, payload=replace(item.payload, read=found.get(item.video_id))) for item in items]

    def read(self, file: object, sample: Sample, entries: Entries, context: ReadContext) -> Annotations:
        found = entries.read
        if found is None:
            size = (sample.height, sample.width)
            image = _Image(sample.video_id, size, entries.annotations, entries.in_shares)
            try:
                [found] = self._objects([image], context.codec).values()
            except _FAULTS:
                with blame(f"{file}, image {sample.video_id}{self._culprit(image, context.codec)}"):
                    raise
        if found.notices:
            context.notices.merge(found.notices)
        return found.rows.span(*found.span)

    def _culprit(self, image: _Image, codec: str) -> str:
        """Names the first of an image's objects that fails on its own."""
        for raw in image.annotations:
            try:
                self._objects([replace(image, annotations=[raw])], codec)
            except _FAULTS:
                with suppress(*_FAULTS):
                    return f", {entry_name(msgspec.json.decode(raw))}"
                break
        return ""

    def _objects(self, images: Sequence[_Image], codec: str) -> dict[str, ReadObjects]:
        batch = _Batch(images)
        rows = batch.rows(self.names, codec, is_results=self.is_results)
        spans = pairwise(accumulate(batch.counts.values(), initial=0))
        return {
            video_id: ReadObjects(rows, span, batch.notices.get(video_id))
            for video_id, span in zip(batch.counts, spans, strict=True)
        }


class _Batch:
    """Some images' entries. A key leaves an entry as a column takes it, and what is left is its `extra`."""

    def __init__(self, images: Sequence[_Image]) -> None:
        self.counts = {image.video_id: len(image.annotations) for image in images}
        self.notices: dict[str, NoticeLog] = defaultdict(NoticeLog)
        self._owners = [image for image in images for _ in image.annotations]
        # A frame with no pixels leaves shares of the image undrawn.
        sizes = [(0, 0) if image.in_shares else image.size for image in images]
        self._runs, listed = draw_coco_objects(
            list(chain.from_iterable(image.annotations for image in images)),
            np.repeat(np.array(sizes, np.int64), list(self.counts.values()), axis=0),
        )
        self._entries: list[Entry] = msgspec.json.decode(listed)
        self._keys = set[str]().union(*self._entries)
        if "caption" in self._keys:
            self._drop_captions()

    def rows(self, names: Mapping[int, str], codec: str, *, is_results: bool) -> Annotations:
        entries, texts = self._entries, self._take_drawn()
        values = self._mended_values(texts)
        labels = {key: category_label(names, key) for key in {own.category_id for own in values}}
        runs, boxes = self._other_shapes(texts, values)
        checksums = {}
        for row, (entry, text) in enumerate(zip(entries, texts, strict=True)):
            del entry["category_id"]
            entry.pop("image_id", None)
            if not is_results:
                entry.pop("iscrowd", None)
            if text in ("text", "list"):
                _drop_rle(entry, is_listed=text == "list")
            elif text:
                checksum, _, polygons = text.partition(" ")
                checksums[row], entry["segmentation"] = int(checksum), Raw(polygons)
        columns: dict[str, list[Any]] = {"mask": runs.encode(codec), "area": runs.areas.tolist()}
        if boxes:
            columns |= {"kind": ["mask"] * len(entries), "box": list(map(boxes.get, range(len(entries))))}
            for row in boxes:
                columns["kind"][row], columns["mask"][row], columns["area"][row] = "box", None, None
        if is_results:
            columns["origin"] = ["model"] * len(entries)
        if "score" in self._keys:
            columns["confidence"] = take_confidences(entries, self._note_image)
        return Annotations(
            [labels[own.category_id] for own in values],
            is_crowd=[bool(own.iscrowd) for own in values],
            segment_id=[
                entry.pop("id") if type(own := entry.get("id")) is int and -(2**63) < own < 2**63 else None
                for entry in entries
            ],
            extra=extras_of(entries, runs, boxes, checksums, computes_shapes=not is_results),
            **columns,
        )

    def _note(self, row: int, code: Code, message: str, count: int = 1) -> None:
        video_id = self._owners[row].video_id
        example = f"{entry_name(self._entries[row])} of image {video_id}"
        self.notices[video_id].add(code, message, example, count=count)

    def _note_image(self, row: int, code: Code, message: str) -> None:
        video_id = self._owners[row].video_id
        self.notices[video_id].add(code, message, video_id)

    def _drop_captions(self) -> None:
        is_object = ["caption" not in entry or "category_id" in entry for entry in self._entries]
        for row, owner in enumerate(self._owners):
            if not is_object[row]:
                self._note(row, Code.CAPTIONS, "Captions have no place in a store, and were left out.")
                self.counts[owner.video_id] -= 1
        self._entries = list(compress(self._entries, is_object))
        self._owners = list(compress(self._owners, is_object))
        self._runs = self._runs.take(np.flatnonzero(is_object).tolist())

    def _take_drawn(self) -> list[str | None]:
        """What the kernel left in place of each segmentation that it drew, and None for the others."""
        texts: list[str | None] = [None] * len(self._entries)
        for row, entry in compress(enumerate(self._entries), self._runs.areas.tolist()):
            if type(text := entry["segmentation"]) is str and not entry.get(ONLY_A_BOX):
                texts[row], entry["segmentation"] = text, None
        return texts

    def _mended_values(self, texts: Sequence[str | None]) -> list[_Values]:
        """An entry that was drawn needs no mending, unless its other values are amiss."""
        for row, text in enumerate(texts):
            if not text or "segments_info" in self._keys or ONLY_A_BOX in self._keys:
                self._mend(row, self._entries[row])
        with suppress(DataError):
            return _values(self._entries)
        for row, entry in compress(enumerate(self._entries), texts):
            self._mend(row, entry)
        return _values(self._entries)

    def _mend(self, row: int, entry: Entry) -> None:
        if "segments_info" in entry:
            raise DataError("it is a panoptic annotation. Ingest the file with the format 'coco-panoptic'.")
        if entry.pop(ONLY_A_BOX, False):
            entry.pop("segmentation", None)
        repair_flags(entry, "iscrowd")
        if wrong_form := repair_object(entry):
            self._note(row, Code.RESHAPED, f"These objects have {wrong_form}, and were read as meant.")
        if (owner := self._owners[row]).in_shares:
            _values([entry])
            scale_to_pixels(entry, owner.in_shares, *owner.size[::-1])
            message = "These objects have coordinates from 0 to 1, and were scaled to their images."
            self._note(row, Code.RESHAPED, message)

    def _other_shapes(
        self, texts: Sequence[str | None], values: Sequence[_Values]
    ) -> tuple[Runs, dict[int, Box]]:
        """The masks, now with those that had to be parsed, and the rows that are boxes instead."""
        pieces, places, boxes = [self._runs], list(range(len(values))), {}
        run_count = self._runs.run_counts.sum()
        for row in [row for row, text in enumerate(texts) if not text]:
            shape = self._shape(row, values[row])
            if isinstance(shape, tuple):
                boxes[row] = shape
                continue
            places[row] = len(values) + len(pieces) - 1
            pieces.append(shape)
            if (run_count := run_count + shape.run_counts[0]) > limits.max_runs():
                raise DataError(limits.too_many_runs("the image's shapes have more runs of pixels"))
        return Runs.concatenate(pieces).take(places), boxes

    def _shape(self, row: int, values: _Values) -> Runs | Box:
        segmentation, entry, size = values.segmentation, self._entries[row], self._owners[row].size
        if isinstance(segmentation, _Rle):
            if segmentation.size != size:
                raise DataError(
                    f"its RLE has the size {list(segmentation.size)}, but the image's [height, width] is "
                    f"{list(size)}. Correct one of them."
                )
            _drop_rle(entry, is_listed=type(segmentation.counts) is list)
            return Runs.from_rle([{"size": size, "counts": segmentation.counts}])
        polygons = self._long_polygons(row, segmentation) if segmentation else []
        if segmentation and not polygons and not values.bbox:
            del entry["segmentation"]
        elif not polygons:
            if not turn_box(entry, box := _box(values.bbox)):
                return box
            if not (polygons := entry.get("segmentation", [])):
                return _box(entry["bbox"])
        runs = draw([polygons], Rule.COCO_POLYGONS, *size)
        if not runs.areas[0]:
            self._note(row, Code.EMPTY_SEGMENTS, "Polygons that cover no pixel became empty masks.")
        return runs

    def _long_polygons(self, row: int, segmentation: list[list[float]]) -> list[list[float]]:
        polygons, entry = [polygon for polygon in segmentation if len(polygon) >= 6], self._entries[row]
        if any(len(polygon) % 2 for polygon in polygons):
            raise DataError("a polygon has an odd count of numbers. Write it as x1, y1, x2, y2, ...")
        if len(polygons) < len(segmentation):
            message = (
                "Polygons of under three points were skipped. An object with no other is kept as its box."
            )
            self._note(row, Code.SHORT_POLYGON, message, len(segmentation) - len(polygons))
            entry["segmentation"] = [polygon for polygon in entry["segmentation"] if len(polygon) >= 6]
        return polygons


def _drop_rle(entry: Entry, *, is_listed: bool) -> None:
    """Export makes an RLE again from the mask, in the same form."""
    del entry["segmentation"]
    if is_listed:
        entry[LISTED] = True


def _values(entries: list[Entry]) -> list[_Values]:
    try:
        return msgspec.convert(entries, list[_Values], strict=False)
    except msgspec.ValidationError as error:
        cause = re.sub(r"\$\[\d+]", "$", str(error)).removesuffix(" - at `$`")
        raise DataError(f"{cause}. Correct that value. {_FORMS}") from error


def _box(bbox: Sequence[float] | None) -> Box:
    if not bbox:
        raise DataError("it has neither a segmentation nor a bbox. Give it one, or remove it.")
    x, y, width, height = bbox if len(bbox) == 4 else (0, 0, -1, -1)
    limit = MAX_COORDINATE
    if not (min(width, height) >= 0 and -limit < x <= x + width < limit and -limit < y <= y + height < limit):
        raise DataError(f"its bbox {list(bbox[:8])} is not [x, y, width, height] in pixels. Correct it.")
    return x, y, x + width, y + height
