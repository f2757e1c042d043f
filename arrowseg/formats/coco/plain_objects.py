"""The usual objects of a COCO file, read for many images at once: polygons, and only the standard keys.

It gives the rows that `objects.py` would, several times sooner. All else, and every fault, is left to that.
"""

from collections.abc import Mapping, Sequence
from itertools import accumulate, compress, pairwise
from typing import Annotated, Literal

import msgspec
from msgspec import UNSET, Meta, Raw, Struct, UnsetType

from arrowseg.formats.coco.documents import Entries, PlainRows
from arrowseg.formats.coco.shapes import CHECKSUM, mask_checksums
from arrowseg.formats.common.interface import Item
from arrowseg.masks.runs import Runs
from arrowseg.masks.shapes import draw_coco_texts
from arrowseg.model.annotations import Annotations

_Number = int | float
_Side = Annotated[int, Meta(ge=1, le=2**30)]


class _Image(Struct, gc=False):
    height: _Side
    width: _Side


class _Plain(Struct, gc=False, forbid_unknown_fields=True):
    id: Annotated[int, Meta(gt=-(2**63), le=2**63 - 1)]
    image_id: int
    category_id: int
    segmentation: Raw
    area: _Number
    bbox: tuple[_Number, _Number, _Number, _Number]
    iscrowd: Literal[0, 1] = 0


class _Kept(Struct, gc=False, rename={"checksum": CHECKSUM}):
    segmentation: Raw
    area: _Number | UnsetType
    bbox: tuple[_Number, ...] | UnsetType
    checksum: int


class _Extra(Struct, gc=False):
    coco: _Kept


_decode_image, _decode_plain = msgspec.json.Decoder(_Image).decode, msgspec.json.Decoder(_Plain).decode
_encode_lines = msgspec.json.Encoder().encode_lines
_NOT_PLAIN = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
_WHITE_SPACE = b" \t\r\n"


def with_plain_rows(
    names: Mapping[int, str], items: Sequence[Item[Entries]], codec: str
) -> list[Item[Entries]]:
    """The items, with the rows of those of their annotations that are plain."""
    entries: list[_Plain] = []
    sizes: list[tuple[int, int]] = []
    positions = []
    for item in items:
        size, found = _find_plain(item.payload, names)
        entries += found.values()
        sizes += [size] * len(found)
        positions.append(list(found))
    texts = [bytes(entry.segmentation).translate(None, _WHITE_SPACE) for entry in entries]
    rows = _rows(entries, texts, draw_coco_texts(texts, sizes), names, codec)
    spans = pairwise(accumulate(map(len, positions), initial=0))
    return [
        _with_rows(item, own, rows.span(*span))
        for item, own, span in zip(items, positions, spans, strict=True)
    ]


def _find_plain(entries: Entries, names: Mapping[int, str]) -> tuple[tuple[int, int], dict[int, _Plain]]:
    """An image's height and width, and its plain entries by their positions."""
    if entries.in_shares:
        return (0, 0), {}
    try:
        image = _decode_image(entries.images[0])
    except (IndexError, *_NOT_PLAIN):
        return (0, 0), {}
    found = {}
    for position, raw in enumerate(entries.annotations):
        try:
            entry = _decode_plain(raw)
        except _NOT_PLAIN:
            continue
        if entry.category_id in names:
            found[position] = entry
    return (image.height, image.width), found


def _rows(
    entries: Sequence[_Plain], texts: Sequence[bytes], runs: Runs, names: Mapping[int, str], codec: str
) -> Annotations:
    areas = runs.areas.tolist()
    extras = [
        _Extra(
            _Kept(
                Raw(text if area else b"null"),
                UNSET if entry.area == area else entry.area,
                UNSET if entry.bbox == (x0, y0, x1 - x0, y1 - y0) else entry.bbox,
                checksum,
            )
        )
        for entry, text, area, checksum, x0, y0, x1, y1 in zip(
            entries, texts, areas, mask_checksums(runs), *runs.boxes.T.tolist(), strict=True
        )
    ]
    return Annotations(
        [names[entry.category_id] for entry in entries],
        mask=runs.encode(codec),
        area=areas,
        segment_id=[entry.id for entry in entries],
        is_crowd=[entry.iscrowd == 1 for entry in entries],
        extra=_encode_lines(extras).decode().splitlines(),
    )


def _with_rows(item: Item[Entries], positions: list[int], rows: Annotations) -> Item[Entries]:
    # A shape with no pixel was not drawn, or is one that the report must count.
    is_sound = list(map(bool, rows.area))
    plain = PlainRows(list(compress(positions, is_sound)), rows.where(is_sound))
    return Item(item.video_id, msgspec.structs.replace(item.payload, plain=plain), item.pixels)
