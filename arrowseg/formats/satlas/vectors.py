"""The entries of `gt.json`, to rows and back: boxes, polygons and lines."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any, TypeVar

import msgspec
import numpy as np
from msgspec import UNSET, Meta, Struct

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.errors import DataError
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.formats.common.reading import blame, read_json
from arrowseg.formats.satlas.tasks import KEY
from arrowseg.io.volumes.location import Location
from arrowseg.masks.runs import Keep, Runs
from arrowseg.masks.shapes import MAX_COORDINATE, Rule, ShapeError, draw
from arrowseg.model.annotations import Annotations, Box
from arrowseg.model.extras import pack_extra, unpack_extra
from arrowseg.model.records import Sample
from arrowseg.model.tables import shortest

_Corner = Annotated[float, Meta(ge=-MAX_COORDINATE, le=MAX_COORDINATE)]
_Class = Annotated[str, Meta(min_length=1)]
_FORMS = "[x0, y0, x1, y1, class] or [id, rings or points, class, properties]"
_NEIGHBOURS = [(right, down) for right in (-1, 0, 1) for down in (-1, 0, 1)]
_OUTLINED = (
    "These masks differ along their edges from what Satlas draws, as arrowseg 0.1 added an outline. Their "
    "vertices were written. To correct the store, ingest the source again with mode='replace'."
)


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


_Entry = TypeVar("_Entry", _Box, _Shape)


def read_vectors(file: Location, height: int, width: int, codec: str) -> Annotations:
    entries = read_json(file, list[list[Any]])
    with blame(file):
        return vector_rows(entries, height, width, codec, name=lambda place: f"entry {place + 1}")


def vector_rows(
    entries: list[list[Any]], height: int, width: int, codec: str, *, name: Callable[[int], str]
) -> Annotations:
    """`name` says how an error calls the entry at a position."""
    is_shape = [len(entry) > 1 and isinstance(entry[1], list) for entry in entries]
    shape_places = [place for place, flag in enumerate(is_shape) if flag]
    box_places = [place for place, flag in enumerate(is_shape) if not flag]
    shapes = _parse(entries, shape_places, _Shape, name)
    try:
        runs = _draw([shape.vertices for shape in shapes], height, width)
    except ShapeError as error:
        raise DataError(f"{name(shape_places[error.position])}: {error}") from error
    masks = Annotations.of_masks(
        runs, codec, [shape.label for shape in shapes], extra=list(map(_shape_extra, shapes))
    )
    boxes = _box_rows(_parse(entries, box_places, _Box, name), [entries[place][:4] for place in box_places])
    if not boxes:
        return masks
    return Annotations.concatenate([masks, boxes]).take(np.argsort(shape_places + box_places).tolist())


def _parse(
    entries: list[list[Any]], places: list[int], form: type[_Entry], name: Callable[[int], str]
) -> list[_Entry]:
    parsed = []
    for place in places:
        try:
            parsed.append(msgspec.convert(entries[place], form))
        except msgspec.ValidationError as error:
            raise DataError(f"{name(place)} is not {_FORMS} ({error}). Correct it.") from error
    return parsed


def _box_rows(parsed: Sequence[_Box], as_written: Sequence[list[Any]]) -> Annotations:
    boxes = [(box.x0, box.y0, box.x1, box.y1) for box in parsed]
    extras = []
    for entry, box, written in zip(parsed, boxes, as_written, strict=True):
        if entry.x1 < entry.x0 or entry.y1 < entry.y0:
            raise DataError(f"the box {written} ends before it starts. Give it as [x0, y0, x1, y1].")
        extras.append(
            _pack({"box": UNSET if _plain(box) == written else written, "properties": entry.properties})
        )
    return Annotations([entry.label for entry in parsed], kind=["box"] * len(parsed), box=boxes, extra=extras)


def _shape_extra(shape: _Shape) -> str | None:
    kept = {"id": shape.id, "rings" if _is_polygon(shape.vertices) else "points": shape.vertices}
    if shape.properties is not UNSET:
        kept["properties"] = shape.properties
    return pack_extra(KEY, kept)


def _is_polygon(vertices: list[Any]) -> bool:
    first = vertices[0] if vertices else None
    return isinstance(first, list) and (not first or isinstance(first[0], list))


def _draw(shapes: Sequence[list[Any]], height: int, width: int) -> Runs:
    """Polygons and lines, in any mix."""
    rules = [Rule.RINGS if _is_polygon(vertices) else Rule.LINE for vertices in shapes]
    order, drawn = [], []
    for rule in set(rules):
        positions = [position for position, own in enumerate(rules) if own is rule]
        try:
            drawn.append(draw([shapes[position] for position in positions], rule, height, width))
        except ShapeError as error:
            raise ShapeError(str(error), positions[error.position]) from error
        order += positions
    return drawn[0] if len(drawn) == 1 else Runs.concatenate(drawn).take(np.argsort(order).tolist())


def vector_entries(sample: Sample, notices: NoticeLog) -> list[list[Any] | None]:
    """Each row's entry in gt.json. A mask has one only while the vertices in its `extra` still draw it."""
    rows = sample.annotations
    kept = [unpack_extra(KEY, extra) for extra in rows.extra]
    entries: list[list[Any] | None] = [None] * len(rows)
    shapes = {}
    for position, (kind, label, box) in enumerate(zip(rows.kind, rows.label, rows.box, strict=True)):
        own = kept[position]
        if kind == "box" and box:
            entries[position] = [*_corners(box, own), label, *_properties(own)]
        elif kind == "mask" and isinstance(vertices := own.get("rings", own.get("points")), list):
            shapes[position] = vertices
    for position in _still_drawn(sample, shapes, notices):
        own = kept[position]
        if own.get("id") is None:
            # A feature of SatlasPretrain may lack properties, which the loader of a gt.json needs.
            own = {"properties": {}} | own
        entries[position] = [own.get("id"), shapes[position], rows.label[position], *_properties(own)]
    return entries


def task_type_of(entry: Sequence[Any]) -> str | None:
    """The type of task whose loader takes an entry. None takes a line."""
    if not isinstance(entry[1], list):
        return "detect"
    return "instance" if _is_polygon(entry[1]) else None


def _still_drawn(sample: Sample, shapes: dict[int, list[Any]], notices: NoticeLog) -> list[int]:
    positions = list(shapes)
    while True:
        try:
            drawn = _draw([shapes[position] for position in positions], sample.height, sample.width)
            break
        except ShapeError as error:
            del positions[error.position]
    rows = sample.annotations.take(positions)
    differences = drawn.combine(rows.runs(), Keep.JUST_ONE)
    fits = (differences.areas == 0).tolist()
    for row in np.flatnonzero(differences.areas).tolist():
        if rows.tool[row] == KEY and _is_along_edges(differences.take([row]), shapes[positions[row]], sample):
            fits[row] = True
            notices.add(Code.OUTLINED_POLYGONS, _OUTLINED, sample.video_id)
    return [position for position, is_drawn in zip(positions, fits, strict=True) if is_drawn]


def _is_along_edges(pixels: Runs, vertices: list[Any], sample: Sample) -> bool:
    paths = [[*ring, *ring[:1]] for ring in vertices] if _is_polygon(vertices) else [vertices]
    shifted = [[(x + right, y + down) for x, y in path] for path in paths for right, down in _NEIGHBOURS]
    try:
        near = draw(shifted, Rule.LINE, sample.height, sample.width).unite([len(shifted)])
    except ShapeError:
        return False
    return not pixels.combine(near, Keep.FIRST_ALONE).areas[0]


def _corners(box: Box, kept: dict[str, Any]) -> list[Any]:
    """The source's own numbers, while they still give the box."""
    try:
        written = msgspec.convert(kept.get("box"), tuple[_Corner, _Corner, _Corner, _Corner])
    except msgspec.ValidationError:
        return _plain(box)
    return list(kept["box"]) if _plain(written) == _plain(box) else _plain(box)


def _plain(box: Box) -> list[float]:
    """The shortest numbers that give the same float32 corners."""
    numbers = map(shortest, box)
    return [int(number) if number.is_integer() else number for number in numbers]


def _pack(values: dict[str, Any]) -> str | None:
    return pack_extra(KEY, {key: value for key, value in values.items() if value is not UNSET})


def _properties(kept: dict[str, Any]) -> list[Any]:
    return [kept["properties"]] if "properties" in kept else []
