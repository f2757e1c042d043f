"""The objects of an instances or results file as rows, and back.

A source's own polygons, bbox and area are kept beside a checksum of the row's shape, so that export
can tell, whatever the codec, whether they still describe it.
"""

import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
from msgspec import Raw, Struct

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.errors import DataError
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.formats.coco.categories import KEY, category_label
from arrowseg.formats.coco.documents import id_text
from arrowseg.formats.coco.polygons import polygons_to_rle
from arrowseg.formats.common.interface import ReadContext
from arrowseg.formats.common.reading import blame
from arrowseg.formats.common.writing import decode_masks, shortest
from arrowseg.masks.runs import Runs
from arrowseg.model.extras import pack_extra, unpack_extra
from arrowseg.model.records import Annotation, Box, Sample
from arrowseg.model.rules import MAX_COORDINATE

_CHECKSUM = "$shape"
_LISTED = "$list_counts"
_SHAPE_KEYS = ("segmentation", "bbox", "area")

Entry = dict[str, Any]


class _Rle(Struct):
    size: tuple[int, int]
    counts: str | list[int]


class _Object(Struct):
    category_id: int
    segmentation: list[list[float]] | _Rle | None = None
    bbox: list[float] | None = None
    iscrowd: bool | None = None
    score: float | None = None


def read_objects(
    raws: Sequence[Raw],
    sample: Sample,
    names: Mapping[int, str],
    context: ReadContext,
    *,
    file: str,
    results: bool,
) -> list[Annotation]:
    return [_row(raw, sample, names, context, f"{file}, image {sample.video_id}", results) for raw in raws]


def _row(
    raw: Raw, sample: Sample, names: Mapping[int, str], context: ReadContext, where: str, results: bool
) -> Annotation:
    with blame(where):
        kept = msgspec.json.decode(raw, type=Entry)
    name = f"annotation {kept['id']}" if "id" in kept else "an annotation"
    with blame(f"{where}, {name}"):
        if "segments_info" in kept:
            raise DataError("it is a panoptic annotation. Ingest the file with the format 'coco-panoptic'.")
        if not id_text(kept.pop("image_id", None)):
            raise DataError("its image_id is missing, or is not a whole number or a name. Give it one.")
        found = msgspec.convert(kept, _Object, strict=False)
        label = category_label(names, found.category_id)
        del kept["category_id"]
        if not results:
            kept.pop("iscrowd", None)
        whole_id = type(kept.get("id")) is int and abs(kept["id"]) < 2**63
        segment_id = kept.pop("id") if whole_id else None
        confidence = _confidence(found.score, kept, context.notices, sample.video_id)
        blob = area = box = None
        if rle := _rle(found, kept, sample, context.notices, f"{name} of image {sample.video_id}"):
            runs = Runs.from_rle([rle])
            blob, area = runs.encode(context.codec)[0], int(runs.areas[0])
            (shape,) = mask_shapes(runs)
            if not area and isinstance(found.segmentation, list):
                message = "Polygons that cover no pixel became empty masks. Their coordinates must be pixels."
                context.notices.add(Code.EMPTY_POLYGON, message, f"{name} of image {sample.video_id}")
        else:
            box = _box(found.bbox)
            shape = _box_shape(box)
        return Annotation(
            "mask" if box is None else "box",
            label,
            blob,
            area,
            segment_id,
            bool(found.iscrowd),
            box,
            origin="model" if results else "imported",
            confidence=confidence,
            extra=pack_extra(KEY, keep_shape(kept, shape, computed=() if results else _SHAPE_KEYS)),
        )


def _rle(found: _Object, kept: Entry, sample: Sample, notices: NoticeLog, name: str) -> Entry | None:
    """The object's mask, or None for a box. Leaves in `kept` what export needs to write it as it was."""
    segmentation, size = found.segmentation, (sample.height, sample.width)
    if isinstance(segmentation, _Rle):
        if segmentation.size != size:
            raise DataError(
                f"its RLE has the size {list(segmentation.size)}, but the image's [height, width] is "
                f"{list(size)}. Correct one of them."
            )
        del kept["segmentation"]
        if type(segmentation.counts) is list:
            kept[_LISTED] = True
        return {"size": list(size), "counts": segmentation.counts}
    if not segmentation:
        return None
    polygons = [polygon for polygon in segmentation if len(polygon) >= 6]
    if any(len(polygon) % 2 for polygon in polygons):
        raise DataError("a polygon has an odd count of numbers. Write it as x1, y1, x2, y2, ...")
    message = "Polygons of under three points were skipped. An object with no other is kept as its box."
    notices.add(Code.SHORT_POLYGON, message, name, count=len(segmentation) - len(polygons))
    kept["segmentation"] = [polygon for polygon in kept["segmentation"] if len(polygon) >= 6]
    if polygons:
        return polygons_to_rle(polygons, *size)
    if found.bbox:
        return None
    del kept["segmentation"]
    return {"size": list(size), "counts": [sample.height * sample.width]}


def _box(bbox: list[float] | None) -> Box:
    if not bbox:
        raise DataError("it has neither a segmentation nor a bbox. Give it one, or remove it.")
    if len(bbox) != 4 or min(bbox[2:]) < 0 or not all(abs(value) < MAX_COORDINATE for value in bbox):
        raise DataError(f"its bbox {bbox[:8]} is not [x, y, width, height] in pixels. Correct it.")
    x, y, width, height = bbox
    return x, y, x + width, y + height


def _confidence(score: float | None, kept: Entry, notices: NoticeLog, video_id: str) -> float | None:
    if score is None:
        return None
    if not 0 <= score <= 1:
        notices.add(
            Code.SCORE_OUT_OF_RANGE, "Scores outside 0 to 1 are in `extra`, not in `confidence`.", video_id
        )
        return None
    if score == shortest(score):
        del kept["score"]
    return score


def mask_shapes(runs: Runs) -> list[Entry]:
    """The `segmentation`, `bbox` and `area` of each mask."""
    columns = zip(runs.to_rle(), runs.sizes.tolist(), runs.boxes.tolist(), runs.areas.tolist(), strict=True)
    return [
        {"segmentation": {"size": size, "counts": counts}, "bbox": [x0, y0, x1 - x0, y1 - y0], "area": area}
        for counts, size, (x0, y0, x1, y1), area in columns
    ]


def _box_shape(box: Box) -> Entry:
    x0, y0, x1, y1 = map(shortest, box)
    width, height = shortest(x1 - x0), shortest(y1 - y0)
    return {"bbox": [x0, y0, width, height], "area": width * height}


def describe_objects(sample: Sample, *, computed: Sequence[str] = _SHAPE_KEYS) -> list[Entry]:
    """Each row's entry, without its ids and crowd flag. Only `computed` keys are added to the source's."""
    masks = iter(mask_shapes(decode_masks(sample.annotations)))
    entries = []
    for row in sample.annotations:
        shape = _box_shape(row.box) if row.mask is None and row.box else next(masks)
        entry = {key: shape[key] for key in computed if key in shape}
        if row.confidence is not None:
            entry["score"] = shortest(row.confidence)
        if kept := unpack_extra(KEY, row.extra):
            entry |= _still_true(kept, row, shape)
        entries.append(entry)
    return entries


def keep_shape(entry: Entry, shape: Entry, *, computed: Sequence[str] = _SHAPE_KEYS) -> Entry:
    """What to keep of an entry: all but the `computed` keys that export would give the same values."""
    same = [key for key in computed if key in shape and entry.get(key) == shape[key]]
    kept = {key: value for key, value in entry.items() if key not in same}
    return kept | {_CHECKSUM: _checksum(shape)} if any(key in kept for key in _SHAPE_KEYS) else kept


def restore_shape(kept: Entry, shape: Entry) -> Entry:
    """The source's keys of what was kept, less those that describe another shape."""
    stale = () if kept.get(_CHECKSUM) == _checksum(shape) else _SHAPE_KEYS
    return {key: value for key, value in kept.items() if key not in (*stale, _CHECKSUM, _LISTED)}


def _still_true(kept: Entry, row: Annotation, shape: Entry) -> Entry:
    listed, kept = kept.get(_LISTED), restore_shape(kept, shape)
    if listed and row.mask is not None:
        kept["segmentation"] = shape["segmentation"] | {"counts": Runs.decode([row.mask]).rle_counts(0)}
    score = kept.get("score")
    fits = type(score) is float and 0 <= score <= 1 and shortest(score) == shortest(row.confidence or 0)
    if row.confidence is not None and not fits:
        kept.pop("score", None)
    return kept


def _checksum(shape: Entry) -> int:
    return zlib.crc32(msgspec.json.encode(shape.get("segmentation") or shape["bbox"]))
