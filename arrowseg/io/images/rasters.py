"""TIFFs and deep PNGs through rasterio, which takes any number of bands at any depth."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from types import ModuleType
from typing import Any, BinaryIO

from numpy.typing import NDArray

from arrowseg.diagnostics.errors import DataError, import_extra
from arrowseg.diagnostics.limits import check_frame
from arrowseg.io.volumes.location import Location

_PURPOSE = "GeoTIFF"


@contextmanager
def open_raster(data: bytes, name: str, *, purpose: str = _PURPOSE) -> Iterator[Any]:
    rasterio = import_extra("rasterio", extra="geo", purpose=purpose)
    # Some of GDAL's other drivers follow a file's references to other files or to the network.
    driver = "PNG" if data.startswith(b"\x89PNG") else "GTiff"
    with _quietly(rasterio, name), rasterio.MemoryFile(data) as file, file.open(driver=driver) as raster:
        check_frame(raster.height, raster.width)
        yield raster


@contextmanager
def open_tiff_header(file: Location) -> Iterator[Any]:
    """For a look at a TIFF's tags. Only the parts of the file that hold them are read."""
    rasterio = import_extra("rasterio", extra="geo", purpose=_PURPOSE)

    def opener(path: str, mode: str = "rb") -> BinaryIO:
        if path != "header.tif":
            raise FileNotFoundError(path)
        return file.open()

    with _quietly(rasterio, str(file)), rasterio.open("header.tif", driver="GTiff", opener=opener) as raster:
        yield raster


def geotiff_bytes(pixels: NDArray[Any], tags: Mapping[str, str], **profile: Any) -> bytes:
    """A compressed GeoTIFF of one band. `profile` may have `crs`, `transform` and `nodata`."""
    rasterio = import_extra("rasterio", extra="geo", purpose=_PURPOSE)
    if "transform" in profile:
        profile["transform"] = rasterio.Affine(*profile["transform"])
    height, width = pixels.shape
    profile |= {"height": height, "width": width, "count": 1, "dtype": pixels.dtype, "compress": "deflate"}
    with _quietly(rasterio, "The GeoTIFF"), rasterio.MemoryFile() as file:
        with file.open(driver="GTiff", **profile) as raster:
            raster.write(pixels, 1)
            raster.update_tags(**tags)
        return bytes(file.read())


@contextmanager
def _quietly(rasterio: ModuleType, name: str) -> Iterator[None]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
            yield
    except (rasterio.errors.RasterioError, rasterio.errors.CRSError) as error:
        raise DataError(
            f"{name} is not a readable image ({error.__cause__ or error}). Replace the file."
        ) from error
