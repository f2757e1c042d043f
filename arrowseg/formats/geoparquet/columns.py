"""The columns that make a Parquet file a GeoParquet file."""

import json
from collections.abc import Iterable

import pyarrow as pa

CORNERS = ("xmin", "ymin", "xmax", "ymax")

_BBOX = pa.struct([(corner, pa.float64()) for corner in CORNERS])
# With no `crs`, coordinates are WGS 84 longitude and latitude. Meridians and parallels are straight
# lines there, so in Web Mercator a pixel's edges need no points between its corners.
_GEO = {
    "version": "1.1.0",
    "primary_column": "geometry",
    "columns": {
        "geometry": {
            "encoding": "WKB",
            "geometry_types": ["MultiPolygon"],
            "orientation": "counterclockwise",
            "covering": {"bbox": {corner: ["bbox", corner] for corner in CORNERS}},
        }
    },
}


def with_geometry(fields: Iterable[pa.Field]) -> pa.Schema:
    return pa.schema(
        [*fields, ("bbox", _BBOX), ("geometry", pa.binary())], metadata={"geo": json.dumps(_GEO)}
    )
