"""The functions of `arrowseg.masks`, in SQL."""

from collections.abc import Callable
from typing import Any

import duckdb
import pyarrow as pa

from arrowseg import masks
from arrowseg.masks.places import PLACE


def _union_of_lists(lists: Any) -> Any:
    return pa.array([masks.mask_union_agg(blobs.values or ()) for blobs in lists], pa.large_binary())


def _of_point(function: Callable[[Any, Any, Any], Any]) -> Callable[[Any, Any, Any], Any]:
    return lambda sample, first, second: function(pa.Table.from_struct_array(sample), first, second)


def _of_mask(function: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    return lambda sample, mask: function(pa.Table.from_struct_array(sample), mask)


def _row_area(sample: Any, row: Any) -> Any:
    return masks.ground_area(*map(pa.Table.from_struct_array, (sample, row)))


_SAMPLE = (
    "STRUCT(width INTEGER, height INTEGER, west DOUBLE, south DOUBLE, east DOUBLE, north DOUBLE, extra "
    "VARCHAR)"
)
_SHAPE = "STRUCT(kind VARCHAR, mask BLOB, x0 DOUBLE, y0 DOUBLE, x1 DOUBLE, y1 DOUBLE)"
_STATS = "STRUCT(count BIGINT, mean DOUBLE, min INTEGER, max INTEGER)"

# Each name's function, parameters and result. Those that start with _ are reached through a macro.
_FUNCTIONS: dict[str, tuple[Callable[..., Any], list[str], str]] = {
    "mask_area": (masks.mask_area, ["BLOB"], "BIGINT"),
    "mask_bbox": (masks.mask_bbox, ["BLOB"], "STRUCT(x0 INTEGER, y0 INTEGER, x1 INTEGER, y1 INTEGER)"),
    "mask_centroid": (masks.mask_centroid, ["BLOB"], "STRUCT(x DOUBLE, y DOUBLE)"),
    "mask_contains": (masks.mask_contains, ["BLOB", "DOUBLE", "DOUBLE"], "BOOLEAN"),
    "mask_to_rle": (masks.mask_to_rle, ["BLOB"], "STRUCT(size INTEGER[], counts VARCHAR)"),
    "mask_iou": (masks.mask_iou, ["BLOB", "BLOB"], "DOUBLE"),
    "mask_intersection_area": (masks.mask_intersection_area, ["BLOB", "BLOB"], "BIGINT"),
    "mask_union": (masks.mask_union, ["BLOB", "BLOB"], "BLOB"),
    "mask_intersection": (masks.mask_intersection, ["BLOB", "BLOB"], "BLOB"),
    "mask_difference": (masks.mask_difference, ["BLOB", "BLOB"], "BLOB"),
    "mask_perimeter": (masks.mask_perimeter, ["BLOB"], "BIGINT"),
    "mask_axes": (masks.mask_axes, ["BLOB"], "STRUCT(major DOUBLE, minor DOUBLE, angle DOUBLE)"),
    "mask_distance": (masks.mask_distance, ["BLOB", "BLOB"], "DOUBLE"),
    "mask_dilate": (masks.mask_dilate, ["BLOB", "DOUBLE"], "BLOB"),
    "mask_erode": (masks.mask_erode, ["BLOB", "DOUBLE"], "BLOB"),
    "mask_holes": (masks.mask_holes, ["BLOB"], "BLOB[]"),
    "mask_remove_small": (masks.mask_remove_small, ["BLOB", "DOUBLE"], "BLOB"),
    "mask_resize": (masks.mask_resize, ["BLOB", "DOUBLE", "DOUBLE"], "BLOB"),
    "_mask_fill_holes": (masks.mask_fill_holes, ["BLOB", "DOUBLE"], "BLOB"),
    "_raster_stats": (masks.raster_stats, ["BLOB", "BLOB"], _STATS),
    "_whole_raster_stats": (lambda raster: masks.raster_stats(raster), ["BLOB"], _STATS),
    "_mask_components": (masks.mask_components, ["BLOB", "INTEGER"], "BLOB[]"),
    "_mask_union_of_list": (_union_of_lists, ["BLOB[]"], "BLOB"),
    "_pixel_lon": (_of_point(masks.pixel_lon), [_SAMPLE, "DOUBLE", "DOUBLE"], "DOUBLE"),
    "_pixel_lat": (_of_point(masks.pixel_lat), [_SAMPLE, "DOUBLE", "DOUBLE"], "DOUBLE"),
    "_ground_area": (_of_mask(masks.ground_area), [_SAMPLE, "BLOB"], "DOUBLE"),
    "_row_area": (_row_area, [_SAMPLE, _SHAPE], "DOUBLE"),
    "_mask_geometry": (_of_mask(masks.mask_geometry), [_SAMPLE, "BLOB"], "BLOB"),
}

# The cast gives a null `extra` to a struct that has none.
_EXTRA = "struct_extract(sample::STRUCT(width INTEGER, extra VARCHAR), 'extra')"
_PLACE = "{" + "".join(f"{name}: struct_extract(sample, '{name}'), " for name in PLACE) + f"extra: {_EXTRA}}}"
_CORNERS = ", ".join(f"struct_extract({box}, '{c}')" for box in "ab" for c in ("x0", "y0", "x1", "y1"))

# least and greatest skip nulls, so it is the two boxes' areas that make a null corner give NULL.
_MACROS = f"""
CREATE MACRO mask_components(mask, connectivity := 8) AS _mask_components(mask, connectivity);
CREATE MACRO mask_fill_holes(mask, max_area := 'inf') AS _mask_fill_holes(mask, max_area);
CREATE MACRO raster_stats(raster) AS _whole_raster_stats(raster),
    (raster, mask) AS _raster_stats(raster, mask);
CREATE MACRO mask_union_agg(mask) AS _mask_union_of_list(list(mask));
CREATE MACRO pixel_lon(sample, x, y := 'NaN') AS _pixel_lon({_PLACE}, x, y);
CREATE MACRO pixel_lat(sample, y, x := 'NaN') AS _pixel_lat({_PLACE}, y, x);
CREATE MACRO ground_area(sample, mask BLOB) AS _ground_area({_PLACE}, mask),
    (sample, annotation) AS _row_area({_PLACE}, annotation::{_SHAPE});
CREATE MACRO mask_geometry(sample, mask) AS
    st_setcrs(st_geomfromwkb(_mask_geometry({_PLACE}, mask)), 'OGC:CRS84');
CREATE MACRO _box_area(x0, y0, x1, y1) AS (x1::DOUBLE - x0::DOUBLE) * (y1::DOUBLE - y0::DOUBLE);
CREATE MACRO _overlap(a0, a1, b0, b1) AS greatest(least(a1, b1)::DOUBLE - greatest(a0, b0)::DOUBLE, 0);
CREATE MACRO _iou(shared, total) AS shared / (total - shared + (total = shared)::INTEGER);
CREATE MACRO _box_iou(ax0, ay0, ax1, ay1, bx0, by0, bx1, by1) AS _iou(
    _overlap(ax0, ax1, bx0, bx1) * _overlap(ay0, ay1, by0, by1),
    _box_area(ax0, ay0, ax1, ay1) + _box_area(bx0, by0, bx1, by1));
CREATE MACRO box_iou(a, b) AS _box_iou({_CORNERS}),
    (ax0, ay0, ax1, ay1, bx0, by0, bx1, by1) AS _box_iou(ax0, ay0, ax1, ay1, bx0, by0, bx1, by1);
"""


def register(connection: duckdb.DuckDBPyConnection) -> None:
    """Add the functions to a root connection. One that is made on a cursor dies with it, and crashes."""
    options: dict[str, Any] = {"type": "arrow", "null_handling": "special"}
    for name, (function, parameters, result) in _FUNCTIONS.items():
        types: list[Any] = [connection.sqltype(parameter) for parameter in parameters]
        connection.create_function(name, function, types, connection.sqltype(result), **options)
    connection.execute(_MACROS)
