"""GeoParquet files, through pyarrow, since the GDAL in pyogrio's wheels has no driver for them."""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from msgspec import Struct

from arrowseg.diagnostics.errors import DataError
from arrowseg.formats.common.reading import blame
from arrowseg.formats.vector.layer import LONGITUDE_LATITUDE, Layer, TableProperties, import_geo
from arrowseg.io.volumes.location import Location

_KEY = b"geo"


class _Column(Struct):
    encoding: str
    crs: dict[str, Any] | str | None = LONGITUDE_LATITUDE
    covering: dict[str, dict[str, list[str]]] = {}


class _Geo(Struct):
    primary_column: str
    columns: dict[str, _Column]


def is_geoparquet(file: Location) -> bool:
    try:
        with file.open() as stream:
            return _KEY in (pq.read_metadata(stream).metadata or {})
    except pa.ArrowException:
        return False


def read_geoparquet(files: Sequence[Location]) -> Layer:
    """One layer, which may come in parts. A feature's number is its place among all their rows."""
    systems, geometries, tables = zip(*map(_read_part, files), strict=True)
    for file, crs, table in zip(files, systems, tables, strict=True):
        if crs != systems[0] or table.schema != tables[0].schema:
            raise DataError(
                f"{file} has other columns or another coordinate system than {files[0]}. Ingest each alone."
            )
    wkb = pa.chunked_array([chunk for own in geometries for chunk in own.chunks], pa.large_binary())
    return Layer(systems[0], np.arange(len(wkb)), wkb, TableProperties(pa.concat_tables(tables)))


def _read_part(file: Location) -> tuple[str | None, pa.ChunkedArray, pa.Table]:
    with blame(file), file.open() as stream:
        try:
            parquet = pq.ParquetFile(stream, pre_buffer=False)
            if _KEY not in (metadata := parquet.metadata.metadata or {}):
                raise DataError("it lacks GeoParquet's metadata. Write it with GeoPandas's to_parquet.")
            geo, table = msgspec.json.decode(metadata[_KEY], type=_Geo), parquet.read()
            if geo.primary_column not in geo.columns.keys() & set(table.column_names):
                raise DataError(f"it lacks its primary column {geo.primary_column!r}. Write it again.")
            own = geo.columns[geo.primary_column]
            wkb = _as_wkb(table[geo.primary_column], own.encoding)
        except pa.ArrowException as error:
            raise DataError(f"it is not readable as GeoParquet ({error}). Restore it.") from error
    boxes = {name for covering in own.covering.values() for path in covering.values() for name in path[:1]}
    kept = [name for name in table.column_names if name not in geo.columns and name not in boxes]
    crs = msgspec.json.encode(own.crs).decode() if isinstance(own.crs, dict) else own.crs
    return crs, wkb, table.select(kept)


def _as_wkb(column: pa.ChunkedArray, encoding: str) -> pa.ChunkedArray:
    if isinstance(column.type, pa.BaseExtensionType):
        column = column.cast(column.type.storage_type)
    if encoding.upper() == "WKB":
        return column.cast(pa.large_binary())
    # GeoArrow nests lists of points, and names its encodings after the types.
    shapely, level = import_geo("shapely"), column.combine_chunks()
    offsets: list[Any] = []
    while pa.types.is_list(level.type) or pa.types.is_large_list(level.type):
        offsets.insert(0, np.concatenate([[0], level.value_lengths().fill_null(0)]).cumsum())
        level = level.flatten()
    try:
        kind = shapely.GeometryType[encoding.upper()]
        points = np.column_stack([axis.to_numpy(zero_copy_only=False) for axis in level.flatten()[:2]])
        shapes = shapely.from_ragged_array(kind, points, offsets or None)
    except (KeyError, ValueError, AttributeError, AssertionError, shapely.errors.GEOSException) as error:
        raise DataError(
            f"its geometries cannot be read as {encoding!r}. Write it again, with WKB."
        ) from error
    is_null = column.is_null().to_numpy(zero_copy_only=False)
    return pa.chunked_array([pa.array(shapely.to_wkb(shapes), pa.large_binary(), mask=is_null)])
