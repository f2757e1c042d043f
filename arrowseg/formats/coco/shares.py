"""Coordinates that are shares of the image, from 0 to 1, where COCO has pixels.

One shape cannot tell shares from a speck in the image's corner, so a whole file decides. It decides for
polygons and for boxes apart, since tools also write boxes as shares beside masks in pixels.
"""

from collections.abc import Iterable, Iterator, Sequence
from enum import Enum, auto
from itertools import chain
from typing import Any, NamedTuple

import msgspec
from msgspec import Raw, Struct

from arrowseg.diagnostics.errors import DataError
from arrowseg.formats.coco.repairs import repair_flags, repair_object
from arrowseg.formats.coco.shapes import Entry, entry_name

# A share may lie somewhat outside the frame.
_LARGEST_SHARE = 1.5
# Boxes that reach further than this are likely to be centres and sizes, or two corners.
_FARTHEST_EDGE = 1.1
# A file is in pixels if none of this many of its objects, evenly spread, could be in shares.
_GLANCE = 256
# Up to this many objects, or this part of a file, may be specks among shapes in pixels.
_FEW_SPECKS, _SHARE_OF_SPECKS = 2, 0.1
_MEND = "multiply each x by its image's width and each y by its height"


class _Unit(Enum):
    PIXELS = auto()
    SHARES = auto()
    # No numbers, or none but 0 and 1.
    EITHER = auto()


class _Shape(Struct, gc=False):
    segmentation: list[list[float]] | dict[str, Any] | None = None
    bbox: list[float] | None = None
    iscrowd: bool | None = None


class _Seen(NamedTuple):
    name: str
    # Of `segmentation` and `bbox`.
    units: dict[str, _Unit]
    is_rle: bool
    overhangs: bool

    def has(self, unit: _Unit) -> bool:
        return unit in self.units.values()


def keys_in_shares(annotations: Sequence[Raw]) -> tuple[str, ...]:
    """Which of `segmentation` and `bbox` a file gives in shares. One that leaves it unclear is refused."""
    glance = annotations[:: len(annotations) // _GLANCE + 1]
    if not any(seen.has(_Unit.SHARES) for seen in _look(glance)):
        return ()
    objects = list(_look(annotations))
    keys = tuple(key for key in ("segmentation", "bbox") if _is_in_shares(key, objects))
    specks = [
        seen
        for seen in objects
        if any(unit is _Unit.SHARES and key not in keys for key, unit in seen.units.items())
    ]
    if len(specks) > min(len(objects) / 2, max(_FEW_SPECKS, _SHARE_OF_SPECKS * len(objects))):
        raise DataError(
            f"{len(specks):,} of its objects, such as {specks[0].name}, have coordinates from 0 to 1, and "
            f"others have pixels. For the former, {_MEND}."
        )
    if "bbox" in keys and (wide := next((seen for seen in objects if seen.overhangs), None)):
        raise DataError(
            f"its boxes are shares from 0 to 1, but as [x, y, width, height] that of {wide.name} leaves the "
            f"image, so they may be centres or corners. Write them in that form, and {_MEND}."
        )
    return keys


def scale_to_pixels(entry: Entry, keys: Sequence[str], width: int, height: int) -> None:
    """Scale the `keys` of an entry that is in COCO's own form."""
    shape, sides = msgspec.convert(entry, _Shape, strict=False), (width, height)
    if "segmentation" in keys and isinstance(shape.segmentation, list):
        entry["segmentation"] = [_scaled(polygon, sides) for polygon in shape.segmentation]
    if "bbox" in keys and shape.bbox and _unit(shape.bbox) is not _Unit.PIXELS:
        entry["bbox"] = _scaled(shape.bbox, sides)
    if _is_number(entry.get("area")) and entry["area"] <= 1:
        del entry["area"]
    points = entry.get("keypoints")
    is_numbers = type(points) is list and all(map(_is_number, points))
    if points and is_numbers and _unit([*points[::3], *points[1::3]]) is _Unit.SHARES:
        entry["keypoints"] = _scaled(points, (*sides, 1))


def is_box_in_shares(box: object) -> bool:
    """For the box of a mask, which has no fractions in pixels."""
    return type(box) is list and all(map(_is_number, box)) and _unit(box) is _Unit.SHARES


def _is_in_shares(key: str, objects: Sequence[_Seen]) -> bool:
    small = [seen for seen in objects if seen.units[key] is _Unit.SHARES]
    in_pixels = [seen for seen in objects if seen.has(_Unit.PIXELS)]
    if not small or any(
        seen.units[key] is _Unit.PIXELS and (key == "bbox" or not seen.is_rle) for seen in in_pixels
    ):
        return False
    # A speck is small in its outline and in its box alike.
    are_no_specks = any(seen.has(_Unit.PIXELS) for seen in small)
    return are_no_specks or all(seen.has(_Unit.SHARES) for seen in in_pixels)


def _look(annotations: Iterable[Raw]) -> Iterator[_Seen]:
    """Faulty entries are passed over, since reading them says what is wrong."""
    for raw in annotations:
        try:
            entry = msgspec.json.decode(raw, type=Entry)
            repair_flags(entry, "iscrowd")
            repair_object(entry)
            shape = msgspec.convert(entry, _Shape, strict=False)
            x, y, width, height = shape.bbox or (0, 0, 0, 0)
        except (msgspec.DecodeError, ValueError, RecursionError):
            continue
        outline, box = shape.segmentation or [], _unit(shape.bbox or ())
        is_rle = isinstance(outline, dict)
        # A crowd is an RLE in any file, so it says nothing of the other objects.
        if is_rle and shape.iscrowd and box is not _Unit.SHARES:
            continue
        unit = _Unit.PIXELS if isinstance(outline, dict) else _unit(list(chain.from_iterable(outline)))
        overhangs = max(x + width, y + height) > _FARTHEST_EDGE
        yield _Seen(entry_name(entry), {"segmentation": unit, "bbox": box}, is_rle, overhangs)


def _unit(numbers: Sequence[float]) -> _Unit:
    if any(abs(number) > _LARGEST_SHARE for number in numbers):
        return _Unit.PIXELS
    return _Unit.SHARES if any(number % 1 for number in numbers) else _Unit.EITHER


def _scaled(numbers: Sequence[float], factors: Sequence[int]) -> list[float]:
    return [number * factors[place % len(factors)] for place, number in enumerate(numbers)]


def _is_number(value: object) -> bool:
    return type(value) in (int, float)
