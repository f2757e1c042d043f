"""The entries of `gt.json`, to rows and back: boxes, polygons and lines."""

from typing import Annotated, Any

import msgspec
from msgspec import UNSET, Meta, Struct

from arrowseg.diagnostics.errors import DataError
from arrowseg.formats.common.reading import blame, read_json
from arrowseg.formats.common.writing import shortest
from arrowseg.formats.satlas.shapes import draw_line, draw_polygon
from arrowseg.formats.satlas.tasks import KEY
from arrowseg.io.location import Location
from arrowseg.masks.runs import Runs
from arrowseg.model.extras import pack_extra, unpack_extra
from arrowseg.model.records import Annotation, Box, Sample
from arrowseg.model.rules import MAX_COORDINATE

_Corner = Annotated[float, Meta(ge=-MAX_COORDINATE, le=MAX_COORDINATE)]
_Points = list[tuple[float, float]]
_Class = Annotated[str, Meta(min_length=1)]
_FORMS = "[x0, y0, x1, y1, class] or [id, rings or points, class, properties]"


class _Box(Struct, array_like=True, forbid_unknown_fields=True):
    x0: _Corner
    y0: _Corner
    x1: _Corner
    y1: _Corner
    label: _Class
    properties: Any = UNSET


class _Shape(Struct, array_like=True, forbid_unknown_fields=True):
    id: Any
    vertices: list[Any]
    label: _Class
    properties: Any = UNSET


def read_vectors(file: Location, height: int, width: int, codec: str) -> list[Annotation]:
    entries = read_json(file, list[list[Any]])
    rows = []
    with blame(file):
        for number, entry in enumerate(entries, 1):
            try:
                is_shape = len(entry) > 1 and isinstance(entry[1], list)
                rows.append(_shape_row(entry, height, width, codec) if is_shape else _box_row(entry))
            except msgspec.ValidationError as error:
                raise DataError(f"entry {number} is not {_FORMS} ({error}). Correct it.") from error
    return rows


def box_entry(row: Annotation, box: Box) -> list[Any]:
    kept = unpack_extra(KEY, row.extra)
    corners = _plain(box)
    try:
        if _plain(msgspec.convert(kept.get("box"), tuple[_Corner, _Corner, _Corner, _Corner])) == corners:
            corners = kept["box"]
    except msgspec.ValidationError:
        pass
    return [*corners, row.label, *_properties(kept)]


def shape_entry(row: Annotation, sample: Sample) -> list[Any] | None:
    """The entry that a mask row was read from, if its vertices still draw its mask."""
    kept = unpack_extra(KEY, row.extra)
    vertices = kept.get("rings", kept.get("points"))
    if not isinstance(vertices, list) or row.mask is None:
        return None
    try:
        drawn = _draw(vertices, sample.height, sample.width)
    except msgspec.ValidationError:
        return None
    if drawn.to_rle() != Runs.decode([row.mask]).to_rle():
        return None
    return [kept.get("id"), vertices, row.label, *_properties(kept)]


def _box_row(entry: list[Any]) -> Annotation:
    parsed = msgspec.convert(entry, _Box)
    box = (parsed.x0, parsed.y0, parsed.x1, parsed.y1)
    if parsed.x1 < parsed.x0 or parsed.y1 < parsed.y0:
        raise DataError(f"the box {entry[:4]} ends before it starts. Give it as [x0, y0, x1, y1].")
    kept = {"box": entry[:4] if _plain(box) != entry[:4] else UNSET, "properties": parsed.properties}
    return Annotation("box", parsed.label, box=box, extra=_pack(kept))


def _shape_row(entry: list[Any], height: int, width: int, codec: str) -> Annotation:
    shape = msgspec.convert(entry, _Shape)
    runs = _draw(shape.vertices, height, width)
    key = "rings" if _is_polygon(shape.vertices) else "points"
    extra = _pack({"id": shape.id, key: shape.vertices, "properties": shape.properties})
    return Annotation("mask", shape.label, runs.encode(codec)[0], int(runs.areas[0]), extra=extra)


def _is_polygon(vertices: list[Any]) -> bool:
    first = vertices[0] if vertices else None
    return isinstance(first, list) and (not first or isinstance(first[0], list))


def _draw(vertices: list[Any], height: int, width: int) -> Runs:
    if _is_polygon(vertices):
        return draw_polygon(msgspec.convert(vertices, list[_Points]), height, width)
    return draw_line(msgspec.convert(vertices, _Points), height, width)


def _plain(box: Box) -> list[float]:
    """The shortest numbers that give the same float32 corners."""
    numbers = map(shortest, box)
    return [int(number) if number.is_integer() else number for number in numbers]


def _pack(values: dict[str, Any]) -> str | None:
    return pack_extra(KEY, {key: value for key, value in values.items() if value is not UNSET})


def _properties(kept: dict[str, Any]) -> list[Any]:
    return [kept["properties"]] if "properties" in kept else []
