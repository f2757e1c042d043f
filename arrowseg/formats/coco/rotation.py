"""CVAT's turned boxes: `bbox` is the box before it is turned by `rotation` degrees about its centre.

The angle goes from +x toward +y, which is clockwise on a screen.
"""

import math
from contextlib import suppress

from arrowseg.formats.coco.shapes import Entry
from arrowseg.model.annotations import Box

# In an entry: the angle by which its shape has already been turned.
TURNED_BY = "arrowseg_rotation"


def turn_box(entry: Entry, box: Box) -> bool:
    """Give an entry with a rotation its turned shape, in COCO's own terms. False if it has none.

    That is a box after quarter turns, and otherwise a polygon. `rotation` becomes 0, as it is done.
    """
    holders = [holder for holder in (entry.get("attributes"), entry) if _angle(holder)]
    if not holders:
        return False
    angle = entry[TURNED_BY] = _angle(holders[0])
    for holder in filter(None, holders):
        holder["rotation"] = 0.0
    cos, sin = math.cos(math.radians(angle)), math.sin(math.radians(angle))
    if angle % 90 == 0:
        cos, sin = round(cos), round(sin)
    x0, y0, x1, y1 = box
    x, y = (x0 + x1) / 2, (y0 + y1) / 2
    offsets = [(x0 - x, y0 - y), (x1 - x, y0 - y), (x1 - x, y1 - y), (x0 - x, y1 - y)]
    corners = [(x + cos * dx - sin * dy, y + sin * dx + cos * dy) for dx, dy in offsets]
    xs, ys = zip(*corners, strict=True)
    entry["bbox"] = [min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys)]
    if angle % 90:
        entry["segmentation"] = [[number for corner in corners for number in corner]]
    return True


def _angle(holder: object) -> float:
    """0 where `rotation` is not a number, as a user's own attribute of that name may be."""
    value = holder.get("rotation") if isinstance(holder, dict) else None
    if value and type(value) in (int, float, str):
        with suppress(ValueError, OverflowError):
            return angle if math.isfinite(angle := float(value)) else 0
    return 0
