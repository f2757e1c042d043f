"""A TIFF or a deep PNG through rasterio, which reads any number of bands at any depth."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from arrowseg.diagnostics.errors import DataError, import_extra
from arrowseg.diagnostics.limits import check_frame


@contextmanager
def open_raster(data: bytes, name: str, *, purpose: str) -> Iterator[Any]:
    rasterio = import_extra("rasterio", extra="geo", purpose=purpose)
    # Some of GDAL's other drivers follow a file's references to other files or to the network.
    driver = "PNG" if data.startswith(b"\x89PNG") else "GTiff"
    try:
        with warnings.catch_warnings(), rasterio.MemoryFile(data) as file:
            warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
            with file.open(driver=driver) as raster:
                check_frame(raster.height, raster.width)
                yield raster
    except rasterio.errors.RasterioError as error:
        raise DataError(
            f"{name} is not a readable image ({error.__cause__ or error}). Replace the file."
        ) from error
