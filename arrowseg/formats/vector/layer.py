"""A layer of features, whatever file it came from."""

from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from arrowseg.diagnostics.errors import DataError, import_extra

# Where a GeoJSON or GeoParquet file names no coordinate system.
LONGITUDE_LATITUDE = "EPSG:4326"


class Properties(Protocol):
    def names(self) -> list[str]: ...

    def column(self, name: str) -> list[Any]: ...

    def rows(self, positions: Sequence[int]) -> list[dict[str, Any]]:
        """With values that JSON can be made of."""


class Layer(NamedTuple):
    # Text that pyproj takes.
    crs: str | None
    # The number by which a GIS knows each feature.
    ids: NDArray[np.int64]
    # Each feature's geometry, or null.
    wkb: pa.ChunkedArray
    properties: Properties
    # By their places, what is wrong with the features whose geometry is null because it is broken.
    faults: Mapping[int, str] = {}


class TableProperties:
    def __init__(self, table: pa.Table) -> None:
        self._table = table

    def names(self) -> list[str]:
        return list(self._table.column_names)

    def column(self, name: str) -> list[Any]:
        return _values(name, self._table.column(self.names().index(name)))

    def rows(self, positions: Sequence[int]) -> list[dict[str, Any]]:
        names = self.names()
        if not names:
            return [{}] * len(positions)
        columns = map(_values, names, self._table.take(pa.array(positions, pa.int64())).columns)
        return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]


def _values(name: str, column: pa.ChunkedArray) -> list[Any]:
    try:
        return list(column.cast(_in_python(column.type), safe=False).to_pylist())
    except (pa.ArrowException, OverflowError) as error:
        raise DataError(f"its column {name!r} cannot be read ({error}). Correct it or remove it.") from error


def _in_python(own: pa.DataType) -> pa.DataType:
    """Python's times end at microseconds."""
    if pa.types.is_timestamp(own):
        return pa.timestamp("us", own.tz)
    if pa.types.is_struct(own):
        return pa.struct([field.with_type(_in_python(field.type)) for field in own])
    if pa.types.is_list(own) or pa.types.is_large_list(own):
        return pa.large_list(_in_python(own.value_type))
    return {pa.time64("ns"): pa.time64("us"), pa.duration("ns"): pa.duration("us")}.get(own, own)


def import_geo(module: str) -> ModuleType:
    return import_extra(module, extra="geo", purpose="The format vector")
