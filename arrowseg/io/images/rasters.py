"""TIFFs and deep PNGs through rasterio, which takes any number of bands at any depth."""

import uuid
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from types import MappingProxyType, ModuleType
from typing import Any, BinaryIO

from numpy.typing import NDArray

from arrowseg.diagnostics.errors import DataError, import_extra
from arrowseg.diagnostics.limits import check_frame
from arrowseg.io.volumes.location import Location

TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
MASK_ENDING, METADATA_ENDING = ".msk", ".aux.xml"

_WORLD_ENDINGS = (".tfw", ".tifw", ".tiffw", ".wld")
_PURPOSE = "GeoTIFF"
# What GDAL calls any file that it is handed.
_NAME = "raster.tif"
_NONE: Mapping[str, Location] = MappingProxyType({})


@contextmanager
def open_raster(
    data: bytes, name: str, *, sidecars: Mapping[str, Location] = _NONE, purpose: str = _PURPOSE
) -> Iterator[Any]:
    """`sidecars` are the files that GDAL reads beside a TIFF, as `find_sidecars` gives them."""
    rasterio = import_extra("rasterio", extra="geo", purpose=purpose)
    # Some of GDAL's other drivers follow a file's references to other files or to the network.
    driver = "PNG" if data.startswith(b"\x89PNG") else "GTiff"
    files = {"": data} | {ending: _sidecar_bytes(ending, file) for ending, file in sidecars.items()}
    folder = uuid.uuid4().hex
    with _quietly(rasterio, name), ExitStack() as stack:
        file, *_ = (
            stack.enter_context(rasterio.MemoryFile(content, dirname=folder, filename=_NAME + ending))
            for ending, content in files.items()
        )
        with file.open(driver=driver) as raster:
            check_frame(raster.height, raster.width)
            if "OVERVIEW_FILE" in map(str.upper, raster.tags(ns="OVERVIEWS")):
                raise DataError(
                    f"{name} names another file for its overviews, which GDAL would open. "
                    "Remove OVERVIEW_FILE from its metadata."
                )
            if MASK_ENDING in sidecars and not has_mask(raster):
                raise DataError(
                    f"GDAL cannot use {sidecars[MASK_ENDING].name} as a mask. Restore it or remove it."
                )
            yield raster


def has_mask(raster: Any) -> bool:
    """Whether it has a mask of its own, and not just one that follows from its nodata or its alpha band."""
    return {flag.name for flag in raster.mask_flag_enums[0]} <= {"per_dataset"}


def find_sidecars(file: Location) -> dict[str, Location]:
    """The mask and the metadata that GDAL keeps beside a TIFF, by their endings."""
    found = {}
    for ending in (MASK_ENDING, METADATA_ENDING):
        if own := _beside(file, file.name, [ending]):
            found[ending] = own
    return found


def world_file(file: Location) -> Location | None:
    """ESRI's six numbers, which place a TIFF that has no place of its own."""
    return _beside(file, file.stem, _WORLD_ENDINGS)


def is_sidecar(name: str) -> bool:
    """Whether a file only adds to a TIFF. Overviews hold nothing of their own."""
    return name.lower().endswith((MASK_ENDING, METADATA_ENDING, ".ovr", *_WORLD_ENDINGS))


def _beside(file: Location, start: str, endings: Sequence[str]) -> Location | None:
    names = (start + spelled for ending in endings for spelled in (ending, ending.upper()))
    return next((own for name in names if (own := file.parent / name).is_file()), None)


def _sidecar_bytes(ending: str, file: Location) -> bytes:
    """GDAL opens a mask with any of its drivers."""
    data = file.read()
    if ending == MASK_ENDING and not data.startswith(TIFF_STARTS):
        raise DataError(f"{file.name} is no TIFF, as a mask must be. Restore it or remove it.")
    return data


@contextmanager
def open_tiff_header(file: Location, metadata: Location | None = None) -> Iterator[Any]:
    """For a look at a TIFF's tags and its `.aux.xml`. Only the parts of the file that hold them are read."""
    rasterio = import_extra("rasterio", extra="geo", purpose=_PURPOSE)
    files = {_NAME: file, _NAME + METADATA_ENDING: metadata}

    def opener(path: str, mode: str = "rb") -> BinaryIO:
        if (own := files.get(path)) is None:
            raise FileNotFoundError(path)
        return own.open()

    with _quietly(rasterio, str(file)), rasterio.open(_NAME, driver="GTiff", opener=opener) as raster:
        yield raster


def geotiff_bytes(
    pixels: NDArray[Any],
    tags: Mapping[str, str],
    colours: Mapping[int, Sequence[int]] | None = None,
    **profile: Any,
) -> bytes:
    """A compressed GeoTIFF of one band. `profile` may have `crs`, `transform` and `nodata`."""

    def write(raster: Any) -> None:
        # A TIFF has a colour table only for unsigned values of 8 or 16 bits.
        if colours and pixels.dtype in ("uint8", "uint16"):
            raster.write_colormap(
                1, {value: rgb for value, rgb in colours.items() if value < 256**pixels.itemsize}
            )
        raster.write(pixels, 1)
        raster.update_tags(**tags)

    return new_geotiff((1, *pixels.shape), pixels.dtype, write, **profile)


def new_geotiff(shape: Sequence[int], dtype: object, write: Callable[[Any], None], **profile: Any) -> bytes:
    """A compressed GeoTIFF of these bands, rows and columns, which `write` fills."""
    rasterio = import_extra("rasterio", extra="geo", purpose=_PURPOSE)
    if "transform" in profile:
        profile["transform"] = rasterio.Affine(*profile["transform"])
    profile |= dict(zip(("count", "height", "width"), shape, strict=True), dtype=dtype, compress="deflate")
    with _quietly(rasterio, "The GeoTIFF"), rasterio.MemoryFile() as file:
        with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=True), file.open(driver="GTiff", **profile) as raster:
            write(raster)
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
