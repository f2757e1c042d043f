"""The objects of an instances or results file as rows. An image's polygons are drawn in one call."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import msgspec
import numpy as np
from msgspec import Raw, Struct

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.errors import DataError
from arrowseg.formats.coco.categories import KEY, category_label
from arrowseg.formats.coco.documents import Entries
from arrowseg.formats.coco.repairs import repair_flags, repair_object
from arrowseg.formats.coco.rotation import turn_box
from arrowseg.formats.coco.scores import take_confidence
from arrowseg.formats.coco.shapes import (
    LISTED,
    ONLY_A_BOX,
    SHAPE_KEYS,
    Entry,
    box_shape,
    entry_name,
    keep_shape,
    mask_shapes,
)
from arrowseg.formats.coco.shares import scale_to_pixels
from arrowseg.formats.common.interface import ReadContext
from arrowseg.formats.common.reading import blame
from arrowseg.formats.image_ids import id_text
from arrowseg.masks.runs import Runs
from arrowseg.masks.shapes import MAX_COORDINATE, Rule, ShapeError, draw
from arrowseg.model.annotations import Annotations, Box
from arrowseg.model.extras import pack_extra
from arrowseg.model.records import Sample

_Result = TypeVar("_Result")

_decode_entry = msgspec.json.Decoder(Entry).decode
_FORMS = (
    "A segmentation is a list of polygons, [[x1, y1, x2, y2, ...]], or one RLE, and a bbox is "
    "[x, y, width, height]. NaN and Infinity are read as null."
)


class _Rle(Struct):
    size: tuple[int, int]
    counts: str | list[int]


class _Values(Struct):
    category_id: int
    segmentation: list[list[float]] | _Rle | None = None
    bbox: list[float] | None = None
    iscrowd: bool | None = None
    score: float | None = None


class _Object(Struct, gc=False):
    """One entry, with polygons, an RLE or a box. `kept` is what export needs to write it as it was."""

    name: str
    kept: Entry
    label: str = ""
    segment_id: int | None = None
    is_crowd: bool = False
    confidence: float | None = None
    polygons: list[list[float]] | None = None
    rle: Entry | None = None
    box: Box | None = None


@dataclass(frozen=True)
class ObjectReader:
    """Reads the objects of one image."""

    file: str
    sample: Sample
    names: Mapping[int, str]
    context: ReadContext
    is_results: bool

    def read(self, entries: Entries) -> Annotations:
        raws, plain = entries.annotations, entries.plain
        if plain is None or not plain.positions:
            return self._read_each(raws, entries.in_shares)
        if len(plain.positions) == len(raws):
            return plain.rows
        others = sorted(set(range(len(raws))).difference(plain.positions))
        rest = self._read_each([raws[position] for position in others], entries.in_shares)
        if len(rest) < len(others):  # Some were captions, which make no rows.
            others = [position for position in others if not _is_caption(_decode_entry(raws[position]))]
        order = np.argsort([*plain.positions, *others]).tolist()
        return Annotations.concatenate([plain.rows, rest]).take(order)

    def _read_each(self, raws: Sequence[Raw], in_shares: Sequence[str]) -> Annotations:
        if not raws:
            return Annotations()
        with blame(f"{self.file}, image {self.sample.video_id}"):
            entries = list(map(_decode_entry, raws))
        return self.read_entries(entries, in_shares)

    def read_entries(self, entries: Sequence[Entry], in_shares: Sequence[str] = ()) -> Annotations:
        """The entries are used up. `in_shares` names their keys that hold shares of the image."""
        objects = []
        for entry in entries:
            if _is_caption(entry):
                self._note(
                    Code.CAPTIONS, "Captions have no place in a store, and were left out.", entry_name(entry)
                )
            else:
                objects.append(self._named(entry_name(entry), self._parse, entry, in_shares))
        runs = self._masks([found for found in objects if found.box is None])
        masks = zip(runs.encode(self.context.codec), mask_shapes(runs), strict=True)
        drawn = [(None, box_shape(found.box)) if found.box else next(masks) for found in objects]
        for found, (_, shape) in zip(objects, drawn, strict=True):
            if found.polygons is not None and not shape["area"]:
                self._note(
                    Code.EMPTY_SEGMENTS, "Polygons that cover no pixel became empty masks.", found.name
                )
        return Annotations(
            [found.label for found in objects],
            kind=["box" if found.box else "mask" for found in objects],
            mask=[blob for blob, _ in drawn],
            area=[blob and shape["area"] for blob, shape in drawn],
            box=[found.box for found in objects],
            segment_id=[found.segment_id for found in objects],
            is_crowd=[found.is_crowd for found in objects],
            confidence=[found.confidence for found in objects],
            origin=["model" if self.is_results else "imported"] * len(objects),
            extra=[
                self._named(found.name, self._extra, found, shape)
                for found, (_, shape) in zip(objects, drawn, strict=True)
            ],
        )

    def _named(self, name: str, step: Callable[..., _Result], *arguments: Any) -> _Result:
        """Like `blame`, at no cost for an entry that is sound."""
        try:
            return step(*arguments)
        except (DataError, msgspec.ValidationError, RecursionError):
            with blame(f"{self.file}, image {self.sample.video_id}, {name}"):
                raise

    def _note(self, code: Code, message: str, name: str, count: int = 1) -> None:
        self.context.notices.add(code, message, f"{name} of image {self.sample.video_id}", count=count)

    def _parse(self, kept: Entry, in_shares: Sequence[str]) -> _Object:
        found = _Object(entry_name(kept), kept)
        if "segments_info" in kept:
            raise DataError("it is a panoptic annotation. Ingest the file with the format 'coco-panoptic'.")
        if not id_text(kept.pop("image_id", None)):
            raise DataError("its image_id is missing, or is not a whole number or a name. Give it one.")
        if kept.pop(ONLY_A_BOX, False):
            kept.pop("segmentation", None)
        repair_flags(kept, "iscrowd")
        if wrong_form := repair_object(kept):
            self._note(Code.RESHAPED, f"These objects have {wrong_form}, and were read as meant.", found.name)
        values = _values(kept)
        if in_shares:
            scale_to_pixels(kept, in_shares, self.sample.width, self.sample.height)
            values = _values(kept)
            message = "These objects have coordinates from 0 to 1, and were scaled to their images."
            self._note(Code.RESHAPED, message, found.name)
        found.label, found.is_crowd = category_label(self.names, values.category_id), bool(values.iscrowd)
        del kept["category_id"]
        if not self.is_results:
            kept.pop("iscrowd", None)
        if type(kept.get("id")) is int and abs(kept["id"]) < 2**63:
            found.segment_id = kept.pop("id")
        found.confidence = take_confidence(kept, self.sample.video_id, self.context.notices)
        self._take_shape(found, values)
        return found

    def _take_shape(self, found: _Object, values: _Values) -> None:
        segmentation, kept = values.segmentation, found.kept
        size = (self.sample.height, self.sample.width)
        if isinstance(segmentation, _Rle):
            if segmentation.size != size:
                raise DataError(
                    f"its RLE has the size {list(segmentation.size)}, but the image's [height, width] is "
                    f"{list(size)}. Correct one of them."
                )
            del kept["segmentation"]
            if type(segmentation.counts) is list:
                kept[LISTED] = True
            found.rle = {"size": size, "counts": segmentation.counts}
            return
        if segmentation:
            polygons = self._long_polygons(found, segmentation)
            if polygons or not values.bbox:
                found.polygons = polygons
                if not polygons:
                    del kept["segmentation"]
                return
        box = _box(values.bbox)
        if not turn_box(kept, box):
            found.box = box
        elif kept.get("segmentation"):
            found.polygons = kept["segmentation"]
        else:
            found.box = _box(kept["bbox"])

    def _long_polygons(self, found: _Object, segmentation: list[list[float]]) -> list[list[float]]:
        polygons = [polygon for polygon in segmentation if len(polygon) >= 6]
        if any(len(polygon) % 2 for polygon in polygons):
            raise DataError("a polygon has an odd count of numbers. Write it as x1, y1, x2, y2, ...")
        if len(polygons) < len(segmentation):
            message = (
                "Polygons of under three points were skipped. An object with no other is kept as its box."
            )
            self._note(Code.SHORT_POLYGON, message, found.name, len(segmentation) - len(polygons))
            found.kept["segmentation"] = [
                polygon for polygon in found.kept["segmentation"] if len(polygon) >= 6
            ]
        return polygons

    def _masks(self, objects: Sequence[_Object]) -> Runs:
        outlined = [found for found in objects if found.rle is None]
        try:
            runs = draw(
                [found.polygons for found in outlined],
                Rule.COCO_POLYGONS,
                self.sample.height,
                self.sample.width,
            )
        except ShapeError as error:
            with blame(f"{self.file}, image {self.sample.video_id}, {outlined[error.position].name}"):
                raise
        if len(outlined) == len(objects):
            return runs
        encoded = [found for found in objects if found.rle]
        try:
            decoded = Runs.from_rle([found.rle for found in objects if found.rle])
        except DataError:
            for found in encoded:  # Find which one it was.
                self._named(found.name, Runs.from_rle, [found.rle])
            raise
        drawn_first = np.argsort([found.rle is not None for found in objects], kind="stable")
        return Runs.concatenate([runs, decoded]).take(np.argsort(drawn_first).tolist())

    def _extra(self, found: _Object, shape: Entry) -> str | None:
        return pack_extra(KEY, keep_shape(found.kept, shape, computed=() if self.is_results else SHAPE_KEYS))


def _is_caption(entry: Entry) -> bool:
    return "caption" in entry and "category_id" not in entry


def _values(entry: Entry) -> _Values:
    try:
        return msgspec.convert(entry, _Values, strict=False)
    except msgspec.ValidationError as error:
        raise DataError(f"{error}. Correct that value. {_FORMS}") from error


def _box(bbox: list[float] | None) -> Box:
    if not bbox:
        raise DataError("it has neither a segmentation nor a bbox. Give it one, or remove it.")
    if len(bbox) != 4 or min(bbox[2:]) < 0 or not all(abs(value) < MAX_COORDINATE for value in bbox):
        raise DataError(f"its bbox {bbox[:8]} is not [x, y, width, height] in pixels. Correct it.")
    x, y, width, height = bbox
    return x, y, x + width, y + height
