"""A row's `segmentation`, `bbox` and `area`, and what is kept of a source's own.

A source's own polygons, bbox and area are kept beside a checksum of the row's shape, so that export
can tell, whatever the codec, whether they still describe it.
"""

import zlib
from collections.abc import Mapping, Sequence
from itertools import compress, count
from typing import Any

import msgspec
import numpy as np

from arrowseg.formats.coco.categories import KEY
from arrowseg.formats.coco.scores import as_stored, with_score
from arrowseg.masks.runs import Runs
from arrowseg.model.annotations import Annotations, Box
from arrowseg.model.extras import pack_extra, unpack_extra
from arrowseg.model.tables import shortest

CHECKSUM = "$shape"
# In `extra`: the source wrote the RLE's counts as a list.
LISTED = "$list_counts"
# In an entry: its segmentation only repeats its box.
ONLY_A_BOX = "arrowseg_box"
SHAPE_KEYS = ("segmentation", "bbox", "area")

Entry = dict[str, Any]


def entry_name(entry: Entry) -> str:
    return f"annotation {entry['id']}" if "id" in entry else "an annotation"


def mask_shapes(runs: Runs) -> list[Entry]:
    """The `segmentation`, `bbox` and `area` of each mask."""
    columns = zip(runs.to_rle(), runs.sizes.tolist(), runs.boxes.tolist(), runs.areas.tolist(), strict=True)
    return [
        {"segmentation": {"size": size, "counts": counts}, "bbox": [x0, y0, x1 - x0, y1 - y0], "area": area}
        for counts, size, (x0, y0, x1, y1), area in columns
    ]


def box_shape(box: Box) -> Entry:
    x0, y0, x1, y1 = map(shortest, box)
    width, height = shortest(x1 - x0), shortest(y1 - y0)
    return {"bbox": [x0, y0, width, height], "area": width * height}


def describe_objects(rows: Annotations, *, computed: Sequence[str] = SHAPE_KEYS) -> list[Entry]:
    """Each row's entry, without its ids and crowd flag. Only `computed` keys are added to the source's.

    Without a bbox, pycocotools takes nothing but compressed RLE as a result, whatever form the source had.
    """
    runs = rows.runs()
    masks = enumerate(mask_shapes(runs))
    entries = []
    for has_mask, box, confidence, extra in zip(
        rows.has_mask, rows.box, rows.confidence, rows.extra, strict=True
    ):
        mask_number, shape = (None, box_shape(box)) if box and not has_mask else next(masks)
        entry = {key: shape[key] for key in computed if key in shape}
        if kept := unpack_extra(KEY, extra):
            entry |= _restore_shape(kept, shape)
            if mask_number is not None and "bbox" not in computed:
                entry["segmentation"] = shape["segmentation"]
            elif mask_number is not None and kept.get(LISTED):
                entry["segmentation"] = shape["segmentation"] | {"counts": runs.rle_counts(mask_number)}
        entries.append(with_score(entry, confidence))
    return entries


def outline_boxes(entries: Sequence[Entry]) -> int:
    """Give each box a polygon, without which an evaluation of masks fails. Returns how many there were."""
    boxes = [entry for entry in entries if not entry.get("segmentation")]
    for entry in boxes:
        left, top, width, height = map(float, entry["bbox"])
        right, bottom = left + width, top + height
        entry |= {"segmentation": [[left, top, right, top, right, bottom, left, bottom]], ONLY_A_BOX: True}
    return len(boxes)


def extras_of(
    entries: Sequence[Entry],
    runs: Runs,
    boxes: Mapping[int, Box],
    checksums: Mapping[int, int],
    *,
    computes_shapes: bool = True,
) -> list[str | None]:
    """The `extra` of entries, which are used up. Their shapes are the `runs`, but for the rows in `boxes`.

    `checksums` has those that are known already. If export `computes_shapes`, a bbox or an area to which it
    would give the same value is not kept.
    """
    box_bboxes = dict(zip(boxes, _bboxes(list(boxes.values())), strict=True))
    if computes_shapes:
        _drop_computed(entries, runs, box_bboxes)
    for row, known in checksums.items():
        entries[row][CHECKSUM] = known
    others = (row for row in compress(count(), entries) if row not in checksums)
    shaped = [row for row in others if not entries[row].keys().isdisjoint(SHAPE_KEYS)]
    masks = runs.take(shaped)
    for row, counts, *size in zip(shaped, masks.to_rle(), *masks.sizes.T.tolist(), strict=True):
        entries[row][CHECKSUM] = _crc(box_bboxes.get(row) or {"size": size, "counts": counts})
    return [pack_extra(KEY, entry) if entry else None for entry in entries]


def _drop_computed(entries: Sequence[Entry], runs: Runs, box_bboxes: Mapping[int, list[float]]) -> None:
    x0, y0, x1, y1 = runs.boxes.T
    columns = (column.tolist() for column in (runs.areas, x0, y0, x1 - x0, y1 - y0))
    for row, entry, area, *bbox in zip(count(), entries, *columns):
        if row in box_bboxes:
            bbox = box_bboxes[row]
            area = bbox[2] * bbox[3]
        if entry.get("bbox") == bbox:
            del entry["bbox"]
        if entry.get("area") == area:
            del entry["area"]


def _bboxes(boxes: Sequence[Box]) -> list[list[float]]:
    """The bbox of each `box_shape`."""
    corners = np.reshape(as_stored(boxes), (-1, 4))
    return list(as_stored(np.column_stack([corners[:, :2], corners[:, 2:] - corners[:, :2]])))


def _restore_shape(kept: Entry, shape: Entry) -> Entry:
    """The source's keys of what was kept, less those that describe another shape."""
    stale = () if kept.get(CHECKSUM) == checksum(shape) else SHAPE_KEYS
    return {key: value for key, value in kept.items() if key not in (*stale, CHECKSUM, LISTED)}


def other_keys(extra: str | None) -> Entry:
    """What was kept of an entry, apart from its shape."""
    return {
        key: value
        for key, value in unpack_extra(KEY, extra).items()
        if key not in (*SHAPE_KEYS, CHECKSUM, LISTED)
    }


def checksum(shape: Entry) -> int:
    return _crc(shape.get("segmentation") or shape["bbox"])


def _crc(value: object) -> int:
    return zlib.crc32(msgspec.json.encode(value))
