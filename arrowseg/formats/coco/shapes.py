"""A row's `segmentation`, `bbox` and `area`, and what is kept of a source's own.

A source's own polygons, bbox and area are kept beside a checksum of the row's shape, so that export
can tell, whatever the codec, whether they still describe it.
"""

from collections.abc import Sequence
from typing import Any

import deflate
import msgspec

from arrowseg.formats.coco.categories import KEY
from arrowseg.formats.coco.scores import with_score
from arrowseg.formats.common.writing import shortest
from arrowseg.masks.runs import Runs
from arrowseg.model.annotations import Annotations, Box
from arrowseg.model.extras import unpack_extra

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
    """Each row's entry, without its ids and crowd flag. Only `computed` keys are added to the source's."""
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
            if kept.get(LISTED) and mask_number is not None:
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


def keep_shape(entry: Entry, shape: Entry, *, computed: Sequence[str] = SHAPE_KEYS) -> Entry:
    """What to keep of an entry: all but the `computed` keys that export would give the same values."""
    same = [key for key in computed if key in shape and entry.get(key) == shape[key]]
    kept = {key: value for key, value in entry.items() if key not in same}
    return kept | {CHECKSUM: checksum(shape)} if any(key in kept for key in SHAPE_KEYS) else kept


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
    return int(deflate.crc32(msgspec.json.encode(shape.get("segmentation") or shape["bbox"])))


def mask_checksums(runs: Runs) -> list[int]:
    """The `checksum` of each mask's shape, without the rest of that shape."""
    rles = zip(runs.to_rle(), *runs.sizes.T.tolist(), strict=True)
    return [deflate.crc32(msgspec.json.encode({"size": size, "counts": counts})) for counts, *size in rles]
