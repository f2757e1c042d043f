"""The named bands of one frame's image files."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from arrowseg.diagnostics.errors import UsageError, unknown_name
from arrowseg.io.images.files import band_rank
from arrowseg.io.images.pixels import decode_image, fitted, frame_planes, is_photo
from arrowseg.io.images.rasters import open_raster


class ImageFile(NamedTuple):
    path: str
    read: Callable[[], bytes]
    # Whether the labels were drawn on the photo as its EXIF turns it.
    upright: bool


class Band(NamedTuple):
    """(H, W) pixels in the file's own depth, and which of them hold no data."""

    pixels: NDArray[Any]
    nodata: float | None = None
    # False where the file's own mask hides a pixel.
    is_shown: NDArray[np.bool_] | None = None

    def floats(self) -> NDArray[np.float64]:
        """A new array, with NaN for nodata."""
        values = self.pixels.astype(np.float64)
        if self.nodata is not None:
            values[self.pixels == self.nodata] = np.nan
        if self.is_shown is not None:
            values[~self.is_shown] = np.nan
        return values

    def measurable(self) -> NDArray[Any]:
        """The same values, left in their own type if they all count."""
        return self.pixels if self.nodata is None and self.is_shown is None else self.floats()


class FrameBands:
    """A file is decoded when it is first needed. Each is known by its `band` in `assets`."""

    def __init__(self, files: Iterable[str], read: Callable[[str], dict[str, Band]], where: str) -> None:
        self._files = sorted(files, key=band_rank)
        self._where = where
        self._inside = cache(read)

    @classmethod
    def of(cls, files: Mapping[str, ImageFile], width: int, height: int, where: str) -> "FrameBands":
        return cls(files, lambda name: read_bands(name, files[name], width, height), where)

    def all(self) -> dict[str, Band]:
        return {name: band for _, name, band in self._each()}

    def named(self, wanted: str) -> dict[str, Band]:
        """One band, or all those of the file that has this name."""
        if wanted in self._files:
            if len(own := self._inside(wanted)) == 1:
                return dict.fromkeys([wanted], *own.values())
            return {name: band for file, name, band in self._each(until=wanted) if file == wanted}
        for _, name, band in self._each():
            if name == wanted:
                return {name: band}
        raise UsageError(f"{self._where}: {unknown_name('band', wanted, [*self._files, *self.all()])}")

    def one(self, wanted: str) -> Band:
        if len(found := self.named(wanted)) > 1:
            raise UsageError(
                f"{self._where}: {wanted!r} has the bands {', '.join(found)}. Name one of those."
            )
        return found[wanted]

    def file_of(self, wanted: str) -> str:
        """The file that has this name, or else holds a band of it."""
        if wanted in self._files:
            return wanted
        self.named(wanted)
        return next(file for file, name, _ in self._each() if name == wanted)

    def _each(self, until: str | None = None) -> Iterator[tuple[str, str, Band]]:
        """A name that another file has taken gets that of its own file before it."""
        taken = set(self._files)
        for file in self._files:
            for name, band in self._inside(file).items():
                unique = f"{file}_{name}" if name in taken and name != file else name
                taken.add(unique)
                yield file, unique, band
            if file == until:
                return


def photo_bands(name: str, photo: NDArray[Any]) -> dict[str, Band]:
    """The channel after the grey one, or after the three colours, is transparency."""
    pixels = np.atleast_3d(photo)
    if pixels.shape[2] >= 3:
        return {colour: Band(pixels[..., channel]) for channel, colour in enumerate("rgb")}
    return dict.fromkeys([name] if band_rank(name) else "rgb", Band(pixels[..., 0]))


def read_bands(name: str, file: ImageFile, width: int, height: int) -> dict[str, Band]:
    data, is_colour = file.read(), not band_rank(name)
    if is_photo(data):
        return photo_bands(
            name, decode_image(data, width=width, height=height, name=file.path, upright=file.upright)
        )
    with open_raster(data, file.path) as raster:
        planes = frame_planes(raster, width, height, file.path)
        described, nodata = raster.descriptions, raster.nodatavals
        # An alpha band hides nothing, as GDAL takes the last of any four 8-bit bands for one.
        has_mask = [flag.name for flag in raster.mask_flag_enums[0]] == ["per_dataset"]
        is_shown = fitted(raster.read_masks(1) > 0, width, height, file.path) if has_mask else None
    numbered = [name] if len(planes) == 1 and not is_colour else [f"b{at + 1}" for at in range(len(planes))]
    names = [own or number for own, number in zip(described, numbered, strict=True)]
    bands = (
        Band(fitted(plane, width, height, file.path), value, is_shown)
        for plane, value in zip(planes, nodata, strict=True)
    )
    return dict(zip(names if len(set(names)) == len(names) else numbered, bands, strict=True))
