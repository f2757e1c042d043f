"""The usual object of a COCO file, read as columns: sound polygons, and no key but the standard ones.

It gives the rows that `objects.py` would, several times sooner. All else, and every fault, is left to that.
"""

from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Annotated, Literal

import msgspec
from msgspec import UNSET, Meta, Raw, Struct, UnsetType

from arrowseg.formats.coco.shapes import CHECKSUM, mask_checksums
from arrowseg.masks.shapes import Rule, ShapeError, draw
from arrowseg.model.annotations import Annotations
from arrowseg.model.records import Sample

_Number = int | float
_Polygons = Annotated[list[Annotated[list[_Number], Meta(min_length=6)]], Meta(min_length=1)]


class _Plain(Struct, gc=False, forbid_unknown_fields=True):
    id: Annotated[int, Meta(gt=-(2**63), le=2**63 - 1)]
    image_id: int
    category_id: int
    segmentation: _Polygons
    area: _Number
    bbox: list[_Number]
    iscrowd: Literal[0, 1] = 0


class _Kept(Struct, gc=False, rename={"checksum": CHECKSUM}):
    segmentation: _Polygons
    area: _Number | UnsetType
    bbox: list[_Number] | UnsetType
    checksum: int


class _Extra(Struct, gc=False):
    coco: _Kept


_decode, _encode_lines = msgspec.json.Decoder(_Plain).decode, msgspec.json.Encoder().encode_lines


def read_plain(
    raws: Sequence[Raw], sample: Sample, names: Mapping[int, str], codec: str
) -> tuple[list[int], Annotations]:
    """The positions of the entries that are plain, and their rows."""
    found = {
        position: entry
        for position, raw in enumerate(raws)
        if (entry := _plain(raw)) and entry.category_id in names
    }
    try:
        runs = draw(
            [entry.segmentation for entry in found.values()], Rule.COCO_POLYGONS, sample.height, sample.width
        )
    except ShapeError:
        return [], Annotations()
    entries, areas = list(found.values()), runs.areas.tolist()
    extras = [
        _Extra(
            _Kept(
                entry.segmentation,
                UNSET if entry.area == area else entry.area,
                UNSET if entry.bbox == [x0, y0, x1 - x0, y1 - y0] else entry.bbox,
                checksum,
            )
        )
        for entry, area, (x0, y0, x1, y1), checksum in zip(
            entries, areas, runs.boxes.tolist(), mask_checksums(runs), strict=True
        )
    ]
    rows = Annotations(
        [names[entry.category_id] for entry in entries],
        mask=runs.encode(codec),
        area=areas,
        segment_id=[entry.id for entry in entries],
        is_crowd=[entry.iscrowd == 1 for entry in entries],
        extra=_encode_lines(extras).decode().splitlines(),
    )
    # A shape of a pixel or none may be a mistake, which the report must mention.
    is_sound = [area > 1 for area in areas]
    return list(compress(found, is_sound)), rows.where(is_sound)


def _plain(raw: Raw) -> _Plain | None:
    try:
        return _decode(raw)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return None
