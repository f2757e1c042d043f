"""What a GeoTIFF's tags say: where it lies, and which value is void."""

from typing import Any, NamedTuple

import numpy as np

from arrowseg.diagnostics.errors import UsageError
from arrowseg.formats.classmaps.class_masks import PNG_VALUES
from arrowseg.geo.grids import Grid
from arrowseg.io.images.rasters import open_tiff_header
from arrowseg.io.volumes.location import Location

SUFFIXES = (".tif", ".tiff")
# Its value is the label of a file that holds amounts, and not classes.
RASTER_TAG = "ARROWSEG_RASTER"

_NOWHERE = (1, 0, 0, 0, 1, 0)


class TiffHeader(NamedTuple):
    width: int
    height: int
    grid: Grid | None
    nodata: int | None
    dtype: str


def header_of(raster: Any) -> TiffHeader:
    code = raster.crs.to_epsg(confidence_threshold=100) if raster.crs else None
    crs = f"EPSG:{code}" if code else raster.crs.to_wkt() if raster.crs else None
    transform = tuple(raster.transform)[:6]
    grid = None if transform == _NOWHERE or not np.isfinite(transform).all() else Grid(crs, transform)
    is_whole = raster.nodata is not None and float(raster.nodata).is_integer()
    return TiffHeader(
        raster.width, raster.height, grid, int(raster.nodata) if is_whole else None, raster.dtypes[0]
    )


def read_header(file: Location) -> TiffHeader:
    with open_tiff_header(file) as raster:
        return header_of(raster)


def check_void(void: object) -> int | None:
    if void is None:
        return None
    if isinstance(void, bool) or not isinstance(void, int | np.integer) or not -(2**31) <= void < 2**32:
        raise UsageError(f"void is {void!r}. Give a pixel value, which may be negative.")
    return int(void)


def void_id_for(void: int, dtype: str) -> int:
    """A `void_id` is never negative, so such a void gets one that its files are too narrow to use."""
    if void in PNG_VALUES:
        return void
    return 255 if dtype == "int8" else PNG_VALUES[-1]
