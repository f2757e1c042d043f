"""A box of an image as a file of its own, with every band and value as it was."""

import io
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import PurePosixPath
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from arrowseg.geo.grids import Grid
from arrowseg.io.images.pngs import LEVEL, png_bytes
from arrowseg.io.images.rasters import (
    METADATA_ENDING,
    TIFF_STARTS,
    find_sidecars,
    has_mask,
    new_geotiff,
    open_tiff_header,
)
from arrowseg.io.images.windows import WindowedImage
from arrowseg.masks.windows import PixelBox, nearest

_PHOTO_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".webp", ".pgm", ".ppm")


def cut_suffix(name: str) -> str:
    """That of the files that are cut from an image. A JPEG would lose more each time that it is saved."""
    return ".png" if PurePosixPath(name).suffix.lower() in _PHOTO_SUFFIXES else ".tif"


class _Header(NamedTuple):
    """What a GeoTIFF says beside its pixels."""

    shape: tuple[int, int]
    crs: Any = None
    transform: Any = None
    control_points: Sequence[Any] = ()
    nodata: float | None = None
    has_mask: bool = False
    tags: Mapping[str, str] = {}
    # Each of rasterio's attributes that has a value for each band.
    of_bands: Mapping[str, tuple[Any, ...]] = {}


class ImageCutter:
    def __init__(self, image: WindowedImage) -> None:
        self._image = image

    def cut(self, box: PixelBox, grid: Grid | None) -> bytes:
        """A file with the `cut_suffix`, at the frame's resolution. `grid` is the box's, if it has one."""
        pixels = self._image.pixels(box)
        if cut_suffix(self._image.name) == ".png":
            return png_bytes(pixels, self._image.name)
        if grid is None and (pixels.dtype == np.uint8 or pixels.ndim == 2) and self._image.is_photo(box):
            Image.fromarray(pixels).save(stream := io.BytesIO(), "TIFF", compression="tiff_adobe_deflate")
            return stream.getvalue()
        return self._geotiff(np.moveaxis(np.atleast_3d(pixels), 2, 0), box, grid)

    @cached_property
    def _header(self) -> _Header:
        file = self._image.locate()
        if not file.read_start(len(TIFF_STARTS[0])).startswith(TIFF_STARTS):
            return _Header((self._image.height, self._image.width))
        with open_tiff_header(file, find_sidecars(file).get(METADATA_ENDING)) as raster:
            names = ("colorinterp", "descriptions", "scales", "offsets", "units")
            points, crs = raster.gcps
            return _Header(
                raster.shape,
                raster.crs or crs,
                raster.transform,
                points,
                raster.nodata,
                has_mask(raster),
                raster.tags(),
                {name: getattr(raster, name) for name in names},
            )

    def _geotiff(self, bands: NDArray[Any], box: PixelBox, grid: Grid | None) -> bytes:
        header, bands = self._header, bands.view(np.uint8) if bands.dtype == np.bool_ else bands
        colours = [colour.name for colour in header.of_bands.get("colorinterp", ())]
        # A palette has become its colours.
        has_own_bands = len(colours) == len(bands) and "palette" not in colours
        is_rgb = colours[:3] == ["red", "green", "blue"] if has_own_bands else len(bands) == 3
        profile = self._place(box, grid) | {
            "nodata": header.nodata if has_own_bands else None,
            "photometric": "RGB" if is_rgb else "MINISBLACK",
            "zlevel": LEVEL,
        }

        def write(raster: Any) -> None:
            for name, values in header.of_bands.items() if has_own_bands else ():
                if values != getattr(raster, name):
                    setattr(raster, name, values)
            raster.update_tags(**header.tags)
            raster.write(bands)
            if header.has_mask:
                raster.write_mask(self._mask(box))

        return new_geotiff(bands.shape, bands.dtype, write, **profile)

    def _place(self, box: PixelBox, grid: Grid | None) -> dict[str, Any]:
        header, (x0, y0, _, _) = self._header, box
        if grid:
            return {"crs": grid.crs or header.crs, "transform": grid.transform}
        down, across = header.shape[0] / self._image.height, header.shape[1] / self._image.width
        if header.control_points:
            moved = [
                type(point)(point.row / down - y0, point.col / across - x0, point.x, point.y, point.z)
                for point in header.control_points
            ]
            return {"crs": header.crs, "gcps": moved}
        if header.transform is None or header.transform.is_identity:
            return {}
        a, b, _, d, e, _ = own = header.transform[:6]
        c, f = map(float, Grid(None, own).on_map(x0 * across, y0 * down))
        return {"crs": header.crs, "transform": (a * across, b * down, c, d * across, e * down, f)}

    def _mask(self, box: PixelBox) -> NDArray[np.uint8]:
        (height, width), (x0, y0, x1, y1) = self._header.shape, box
        rows, columns = nearest(height, self._image.height)[y0:y1], nearest(width, self._image.width)[x0:x1]
        with open_tiff_header(self._image.locate()) as raster:
            mask = raster.read_masks(1, window=((rows[0], rows[-1] + 1), (columns[0], columns[-1] + 1)))
        return np.asarray(mask[np.ix_(rows - rows[0], columns - columns[0])])
