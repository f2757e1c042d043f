"""`vector.json`: for each category that was annotated, its points, polygons and lines."""

from collections.abc import Collection
from typing import Any, Literal, NamedTuple

import msgspec
from msgspec import UNSET, Raw, Struct

from arrowseg.diagnostics.errors import DataError
from arrowseg.formats.common.interface import ReadContext
from arrowseg.formats.common.reading import blame, read_json
from arrowseg.formats.satlas.tasks import KEY, PUBLISHED
from arrowseg.formats.satlas.vectors import vector_rows
from arrowseg.io.volumes.location import Location
from arrowseg.model.annotations import Annotations
from arrowseg.model.extras import pack_extra
from arrowseg.model.records import Label

TILE_PIXELS = 8192
# How far from its truth Satlas's evaluation lets a point lie.
HIT_DISTANCE = 128

_POINT_REACH = 20
# Each is a polygon around the whole tile, with a class as its property.
_MARKERS = ("smoke", "snow")
_ORIGINAL_IDS = {
    label.label: label.label_id for task in ("point", "polygon") for label in PUBLISHED[task].classes.values()
}
_LINES = ("road", "railway", "river", "airport_runway", "airport_taxiway", "raceway")
CATEGORIES = {*_ORIGINAL_IDS, *_MARKERS, *_LINES, "ms_building", "airplane", "vessel", "rooftop_solar_panel"}


class _Geometry(Struct, rename="pascal"):
    type: Literal["point", "polygon", "polyline"]
    point: tuple[int | float, int | float] | None = None
    polygon: list[list[Any]] | None = None
    polyline: list[Any] | None = None


class _Feature(Struct, rename="pascal"):
    geometry: _Geometry
    properties: Any = UNSET


class Vectors(NamedTuple):
    metadata: dict[str, Any]
    # The features of each category, still as text.
    categories: dict[str, Raw]


def read_vector_file(file: Location) -> Vectors:
    document = read_json(file, dict[str, Raw])
    with blame(f"{file}, metadata"):
        metadata = msgspec.json.decode(document.pop("metadata", b"null"), type=dict[str, Any] | None)
    return Vectors(metadata or {}, document)


def feature_rows(
    file: Location, vectors: Vectors, chosen: Collection[str], context: ReadContext
) -> Annotations:
    entries: list[list[Any]] = []
    places, markers = [], []
    for category in chosen:
        context.labels[category] = Label(category, original_id=_ORIGINAL_IDS.get(category))
        with blame(f"{file}, {category}"):
            features = msgspec.json.decode(vectors.categories[category], type=list[_Feature] | None) or []
            if category in _MARKERS:
                extras = [pack_extra(KEY, {"properties": feature.properties or {}}) for feature in features]
                markers.append(
                    Annotations([category] * len(extras), kind=["marker"] * len(extras), extra=extras)
                )
                continue
            entries += [_entry(feature, category) for feature in features]
        places += [(category, number) for number in range(len(features))]
    with blame(file):
        rows = vector_rows(
            entries, TILE_PIXELS, TILE_PIXELS, context.codec, name=lambda at: "{}[{}]".format(*places[at])
        )
    return Annotations.concatenate([rows, *markers])


def _entry(feature: _Feature, category: str) -> list[Any]:
    """The feature as an entry of a `gt.json`, so that both forms of Satlas give the same rows."""
    geometry = feature.geometry
    shape = getattr(geometry, geometry.type)
    if shape is None:
        raise DataError(f"a feature of the type {geometry.type!r} has no {geometry.type.title()!r}. Add it.")
    properties = [] if feature.properties is UNSET else [feature.properties]
    if geometry.type != "point":
        return [None, shape, category, *properties]
    x, y = shape
    return [x - _POINT_REACH, y - _POINT_REACH, x + _POINT_REACH, y + _POINT_REACH, category, *properties]
