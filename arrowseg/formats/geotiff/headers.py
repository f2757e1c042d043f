"""What a GeoTIFF's tags say: where it lies, and which value is void."""

from typing import Any, NamedTuple

import numpy as np

from arrowseg.diagnostics.errors import DataError, UsageError
from arrowseg.formats.classmaps.class_masks import PNG_VALUES
from arrowseg.geo.alignment import Footprint
from arrowseg.geo.given import crs_name
from arrowseg.geo.grids import Grid
from arrowseg.io.images.rasters import METADATA_ENDING, find_sidecars, has_mask, open_tiff_header, world_file
from arrowseg.io.volumes.location import Location

SUFFIXES = (".tif", ".tiff")
# Its value is the label of a file that holds amounts, and not classes.
RASTER_TAG = "ARROWSEG_RASTER"
# In a mosaic, it holds what `classes.json` does in a folder.
LEGEND_TAG = "ARROWSEG_CLASSES"

_VOIDS = range(-(2**31), 2**32)


class TiffHeader(NamedTuple):
    width: int
    height: int
    footprint: Footprint | None
    # None also where it is no value that `void` could be, as NaN or a float's lowest is not.
    nodata: int | None
    dtype: str
    bands: int = 1
    # Whether a nodata or a mask may hide some pixels.
    has_holes: bool = False


def header_of(raster: Any, file: Location) -> TiffHeader:
    crs = crs_name(raster.crs.to_wkt()) if raster.crs else None
    transform = raster.transform
    if transform.is_identity and (beside := world_file(file)):
        transform = _read_world_file(beside)
    is_placed = not (transform.is_identity or transform.is_degenerate) and np.isfinite(transform[:6]).all()
    footprint = Footprint(Grid(crs, transform[:6]), raster.width, raster.height) if is_placed else None
    is_whole = (
        raster.nodata is not None and float(raster.nodata).is_integer() and int(raster.nodata) in _VOIDS
    )
    nodata, has_holes = (
        int(raster.nodata) if is_whole else None,
        raster.nodata is not None or has_mask(raster),
    )
    return TiffHeader(
        raster.width, raster.height, footprint, nodata, raster.dtypes[0], raster.count, has_holes
    )


def read_header(file: Location) -> TiffHeader:
    with open_tiff_header(file, find_sidecars(file).get(METADATA_ENDING)) as raster:
        return header_of(raster, file)


def _read_world_file(file: Location) -> Any:
    from affine import loadsw  # It comes with rasterio.

    try:
        return loadsw(file.read().decode("utf-8-sig"))
    except ValueError as error:
        raise DataError(
            f"{file.name} is not six numbers, as a world file is ({error}). Correct it."
        ) from error


def check_void(void: object) -> int | None:
    if void is None:
        return None
    if isinstance(void, bool) or not isinstance(void, int | np.integer) or int(void) not in _VOIDS:
        raise UsageError(f"void is {void!r}. Give a pixel value, which may be negative.")
    return int(void)


def void_id_for(void: int, dtype: str) -> int:
    """A `void_id` is never negative, so such a void gets one that its files are too narrow to use."""
    if void in PNG_VALUES:
        return void
    return 255 if dtype == "int8" else PNG_VALUES[-1]
