"""From a raster's bands to whole numbers, and the pixels that GDAL says have none."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from arrowseg.diagnostics.errors import DataError
from arrowseg.io.images.rasters import has_mask

_CHANNEL_WEIGHTS = np.array([1, 256, 256**2], np.uint32)
_MOST_VALUES = 2**32 - 1


class Band(NamedTuple):
    values: NDArray[Any]
    # Where a mask, transparency or NaN hides the value. None if nothing does.
    hidden: NDArray[np.bool_] | None
    # Whether each value is red + 256 green + 65536 blue.
    is_colour: bool = False

    def hiding(self, voids: Collection[int]) -> "Band":
        is_void = np.isin(self.values, list(voids))
        return self._replace(hidden=is_void if self.hidden is None else is_void | self.hidden)

    def whole(self, fill: int | None) -> tuple[NDArray[Any], int]:
        """Unsigned values, and the one that hidden pixels got: `fill`, or else one above all the others."""
        shown = self.values if self.hidden is None else np.where(self.hidden, 0, self.values)
        lowest, highest = shown.min().item(), shown.max().item()
        if shown.dtype.kind == "f" and (is_fraction := np.floor(shown) != shown).any():
            raise DataError(
                f"it has the value {shown[is_fraction][0]:g}, and labels are whole numbers. If it was "
                "resampled, do that again with `-r near`. If it holds scores, apply a threshold first."
            )
        if lowest < -(2**31) or highest >= _MOST_VALUES:
            raise DataError(
                f"it has the value {lowest if lowest < 0 else highest:g}, which cannot be a class. "
                "If it means no class, make it the file's nodata, as with `gdal_edit -a_nodata`."
            )
        if lowest < 0:
            raise DataError(
                f"it has the negative value {lowest:.0f}, which cannot be a class. "
                f"If it means no class, give void={lowest:.0f} (--void={lowest:.0f})."
            )
        fill = int(highest) + 1 if fill is None else fill
        values = shown.astype(np.min_scalar_type(max(int(highest), fill)))
        if self.hidden is not None:
            values[self.hidden] = fill
        return values, fill


def read_band(raster: Any) -> Band:
    """One band, or three that are grey or a colour. Either may come with an alpha band."""
    has_alpha = raster.count in (2, 4) and raster.colorinterp[-1].name == "alpha"
    count, dtype = raster.count - has_alpha, raster.dtypes[0]
    if count not in (1, 3):
        raise DataError(
            f"it has {count} bands, as an image does, and labels have one, or three of colour. "
            "Name the labels, with the images as images= (--images). If each band is a class, save each "
            "as a file, as with `gdal_translate -b 1`."
        )
    if dtype.startswith("complex"):
        raise DataError(f"it holds {dtype} values, and labels are whole numbers. Name the labels.")
    bands, hiders = raster.read(), []
    if has_alpha:
        hiders.append(bands[-1] == 0)
    is_float = bands.dtype.kind == "f"
    # GDAL allows for the rounding of a float's nodata, which the file holds as text.
    if has_mask(raster) or (raster.nodata is not None and is_float and count == 1):
        hiders.append(raster.read_masks(1) == 0)
    if is_float:
        hiders.append(np.isnan(bands[0]))
    if raster.nodata is not None and (is_float or count == 3):
        hiders.append((bands[:count] == raster.nodata).all(axis=0))
    hidden = np.logical_or.reduce(hiders) if any(map(np.any, hiders)) else None
    if count == 1 or np.array_equal(bands[:2], bands[1:3], equal_nan=is_float):
        return Band(bands[0], hidden)
    if dtype != "uint8":
        raise DataError(
            f"it has 3 bands of {dtype}, as an image does. "
            "Name the labels, with the images as images= (--images)."
        )
    return Band(np.tensordot(_CHANNEL_WEIGHTS, bands[:3], 1), hidden, is_colour=True)


def colour_table(raster: Any) -> list[str]:
    """Each value's colour as #rrggbb, without the black that fills the table up."""
    with suppress(ValueError):  # It has none.
        # GDAL makes one up for a file of one bit a pixel.
        if raster.tags(1, ns="IMAGE_STRUCTURE").get("NBITS") != "1":
            colours = [f"#{bytes(colour[:3]).hex()}" for colour in raster.colormap(1).values()]
            return colours[: max((at + 1 for at, own in enumerate(colours) if own != "#000000"), default=0)]
    return []


def by_colours(band: Band, colours: NDArray[Any], values: Mapping[int, int]) -> Band:
    """The band with the value of each pixel's class, given each pixel's colour and each colour's value."""
    known = np.array(sorted(values) or [-1])
    places = np.searchsorted(known, colours).clip(max=len(known) - 1)
    is_unknown = known[places] != colours
    if band.hidden is not None:
        is_unknown &= ~band.hidden
    if is_unknown.any():
        colour = tuple(int(colours[is_unknown][0]).to_bytes(3, "little"))
        raise DataError(
            f"it has 3 bands, with the colour {colour}, which no class has. Give each class's colour in "
            "classes= (--classes). If it is an image, name the labels, with the images as images= (--images)."
        )
    numbers = [values.get(colour, 0) for colour in known.tolist()]
    return Band(np.array(numbers, np.min_scalar_type(max(numbers)))[places], band.hidden)
