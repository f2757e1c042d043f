"""GeoJSON files.

GDAL gets only their geometries, once those are checked. Given the file, it would fetch a linked coordinate
system, pass over broken rings, and fit the properties to columns of one type.
"""

import re
from collections.abc import Sequence
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec import Meta, Raw, Struct

from arrowseg.diagnostics.errors import DataError
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.formats.common.reading import blame, read_json
from arrowseg.formats.vector.layer import LONGITUDE_LATITUDE, Layer
from arrowseg.formats.vector.ogr import geojson_as_wkb
from arrowseg.io.volumes.location import Location

_WINDOW = 1 << 14
_COLLECTION = re.compile(rb'"type"\s*:\s*"FeatureCollection"')
# Another kind of file may hold a collection too, but does not start with a key of one.
_FIRST_KEY = re.compile(rb'\W*\{\s*"(?!(?:images?|annotations|info|licenses|categories)")')

_Position = Annotated[list[float], Meta(min_length=2)]


class Point(Struct, tag=True):
    coordinates: list[float]


class MultiPoint(Struct, tag=True):
    coordinates: list[_Position]


class LineString(Struct, tag=True):
    coordinates: list[_Position]


class MultiLineString(Struct, tag=True):
    coordinates: list[list[_Position]]


class Polygon(Struct, tag=True):
    coordinates: list[list[_Position]]


class MultiPolygon(Struct, tag=True):
    coordinates: list[list[list[_Position]]]


class GeometryCollection(Struct, tag=True):
    geometries: "list[_Geometry]"


_Geometry = Point | MultiPoint | LineString | MultiLineString | Polygon | MultiPolygon | GeometryCollection


class _Crs(Struct):
    type: str
    properties: dict[str, Any]


class Feature(Struct, tag=True):
    geometry: Raw
    properties: dict[str, Any] | None = None
    id: Any = None
    crs: _Crs | None = None


class FeatureCollection(Struct, tag=True):
    features: list[Feature]
    crs: _Crs | None = None


class _Objects:
    """The properties, as the file has them."""

    def __init__(self, objects: list[dict[str, Any]]) -> None:
        self._objects = objects

    def names(self) -> list[str]:
        return list(dict.fromkeys(name for own in self._objects for name in own))

    def column(self, name: str) -> list[Any]:
        return [own.get(name) for own in self._objects]

    def rows(self, positions: Sequence[int]) -> list[dict[str, Any]]:
        return [self._objects[position] for position in positions]


def is_feature_collection(file: Location) -> bool:
    """By its two ends, so that its size does not matter. UTF-16 passes, so that reading can name it."""
    start = file.read_start(_WINDOW).replace(b"\0", b"")
    if not _FIRST_KEY.match(start):
        return False
    return bool(
        _COLLECTION.search(start)
        or _COLLECTION.search(file.read_range(max(file.size() - _WINDOW, 0), _WINDOW))
    )


def read_geojson(file: Location, notices: NoticeLog) -> Layer:
    document = read_json(file, FeatureCollection | Feature, notices=notices)
    features = document.features if isinstance(document, FeatureCollection) else [document]
    ids, objects = [own.id for own in features], [own.properties or {} for own in features]
    if not all(type(own) is int and 0 <= own < 2**63 for own in ids) or len(set(ids)) < len(ids):
        objects = [own if id_ is None else {"id": id_} | own for id_, own in zip(ids, objects, strict=True)]
        ids = list(range(len(features)))
    with blame(file):
        geometries, faults = _geometries(features, ids)
        wkb = geojson_as_wkb(geometries)
        return Layer(_named(document.crs), np.array(ids, np.int64), wkb, _Objects(objects), faults)


def _geometries(features: Sequence[Feature], ids: Sequence[int]) -> tuple[bytes, dict[int, str]]:
    decode, checked, faults = msgspec.json.Decoder(_Geometry | None).decode, [], {}
    for place, feature in enumerate(features):
        try:
            geometry = msgspec.json.encode(decode(feature.geometry))
        except msgspec.ValidationError as error:
            geometry = b"null"
            faults[place] = f"the geometry of its feature {ids[place]} is broken: {error}. Correct it."
        checked.append(b'{"type":"Feature","properties":null,"geometry":%b}' % geometry)
    return b'{"type":"FeatureCollection","features":[%b]}' % b",".join(checked), faults


def _named(crs: _Crs | None) -> str:
    """GeoJSON's standard has dropped `crs`, but GDAL and QGIS write it."""
    if crs is None:
        return LONGITUDE_LATITUDE
    if crs.type.lower() == "name" and "name" in crs.properties:
        return str(crs.properties["name"])
    if crs.type.lower() == "epsg" and "code" in crs.properties:
        return f"EPSG:{crs.properties['code']}"
    raise DataError(
        "its crs is not given by name, and no link is followed. Write it as "
        '{"type": "name", "properties": {"name": "EPSG:32633"}}, with the right code.'
    )
