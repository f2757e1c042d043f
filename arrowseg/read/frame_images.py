"""The images of a frame's sample, at the frame's size."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from arrowseg.diagnostics.errors import DataError, UsageError, check_names, check_type
from arrowseg.io.images.bands import FrameBands, ImageFile
from arrowseg.io.images.files import band_rank
from arrowseg.io.images.pixels import decode_image
from arrowseg.io.images.windows import WindowedImage, is_named_as_photo
from arrowseg.masks.windows import PixelBox, Window, nearest
from arrowseg.model.placements import placement_of
from arrowseg.model.records import Asset
from arrowseg.read.frame_index import PartIndex

_MODES = ("RGB", "RGBA", "L")

# One frame's, by band, each with where its embedded bytes lie.
_Assets = Mapping[str, tuple[Asset, Any]]


@dataclass(frozen=True)
class SampleImages:
    index: PartIndex
    sample: int
    name: str
    # Of the sample. With a window, the images are then cut to that.
    width: int
    height: int
    window: Window | None
    # The frame that the window is a patch of.
    frame: int = 0

    @property
    def frame_count(self) -> int:
        return int(self.index.frame_counts[self.sample])

    @property
    def bands(self) -> list[str]:
        return list(dict.fromkeys(asset.band for asset, _ in self.index.assets(self.sample)))

    @property
    def dates(self) -> list[date | None]:
        known = {asset.frame: asset.captured_on for asset, _ in self.index.assets(self.sample)}
        return [known.get(frame) for frame in range(self.frame_count)]

    def within(self, box: PixelBox) -> "SampleImages":
        """Those of a box of the whole frame."""
        return replace(self, window=Window.whole(self.height, self.width).crop(*box))

    def image(self, band: str | None, frame: int, mode: str | None = None) -> NDArray[Any]:
        check_type("band", band, str | None, "a band's name")
        check_type("frame", frame, Integral, "a whole number")
        check_names("mode", [] if mode is None else [mode], _MODES)
        count = self.frame_count
        if not -count <= frame < count:
            raise UsageError(f"There is no frame {frame}: {self.name} has frames 0 to {count - 1}.")
        frame %= count
        assets = {own[0].band: own for own in self.index.assets(self.sample) if own[0].frame == frame}
        if not assets:
            raise DataError(f"{self.name} has no image for frame {frame}: its source had none.")
        band, whole = band or min(assets, key=band_rank), (0, 0, self.width, self.height)
        where = f"Frame {frame} of {self.name}"
        is_placed = any(placement_of(asset.path) for asset, _ in assets.values())

        def read(box: PixelBox) -> NDArray[Any]:
            is_whole = box == whole and not is_placed
            return self._whole(assets, band, where) if is_whole else self._cut(assets, band, where, box)

        nodata = self._nodata(assets, band, where) if self.window and self.window.smoothing else None
        pixels = _patch(read, self.window, nodata) if self.window else read(whole)
        return pixels if mode is None else self._converted(pixels, mode)

    def _whole(self, assets: _Assets, band: str, where: str) -> NDArray[Any]:
        upright = self.sample in self.index.upright_samples
        files = {
            name: ImageFile(asset.path, partial(self.index.image_bytes, asset, blob), upright)
            for name, (asset, blob) in assets.items()
        }
        if file := files.get(band):
            return decode_image(
                file.read(), width=self.width, height=self.height, name=file.path, upright=upright
            )
        return FrameBands.of(files, self.width, self.height, where).one(band).pixels.copy()

    def _cut(self, assets: _Assets, band: str, where: str, box: PixelBox) -> NDArray[Any]:
        if band in assets:
            return self._windowed(assets, band).pixels(box)
        return self._bands_in(assets, where, box).one(band).pixels.copy()

    def _nodata(self, assets: _Assets, band: str, where: str) -> float | None:
        if all(is_named_as_photo(asset.path) for asset, _ in assets.values()):
            return None
        return self._windowed(assets, self._bands_in(assets, where, (0, 0, 1, 1)).file_of(band)).nodata

    def _bands_in(self, assets: _Assets, where: str, box: PixelBox) -> FrameBands:
        return FrameBands(assets, lambda name: self._windowed(assets, name).bands(name, box), where)

    def _windowed(self, assets: _Assets, name: str) -> WindowedImage:
        return self.index.windowed(self.sample, *assets[name], (self.width, self.height), self.frame)

    def _converted(self, pixels: NDArray[Any], mode: str) -> NDArray[Any]:
        if pixels.dtype not in (np.uint8, np.bool_) or np.atleast_3d(pixels).shape[2] > 4:
            raise DataError(
                f"The image of {self.name} is {pixels.dtype} of shape {pixels.shape}, and {mode} would lose "
                "some of it. Leave out mode=, and scale it as your model needs."
            )
        return np.array(Image.fromarray(pixels).convert(mode))

    def captures(self, bands: str | Sequence[str] | None, fill: int | None) -> NDArray[Any]:
        check_type("bands", bands, Iterable | None, "a band's name, or a list of them")
        names = [bands] if isinstance(bands, str) else bands or self.bands or ["rgb"]
        return np.concatenate([self._band_in_time(band, fill) for band in names], axis=1)

    def _band_in_time(self, band: str, fill: int | None) -> NDArray[Any]:
        frames = range(self.frame_count)
        present = {asset.frame for asset, _ in self.index.assets(self.sample) if asset.band == band}
        if fill is not None and not isinstance(fill, int | np.integer):
            raise UsageError(f"fill is {fill!r}. Give a whole number that fits the bands.")
        if fill is not None and not present and band in self.index.reader.bands:
            channels = 1 if band_rank(band) else 3
            size = (
                (len(self.window.rows), len(self.window.columns))
                if self.window
                else (self.height, self.width)
            )
            return np.full((len(frames), channels, *size), fill, np.min_scalar_type(fill))
        wanted = sorted(present) if fill is not None and present else frames
        planes = {frame: np.atleast_3d(self.image(band, frame)).transpose(2, 0, 1) for frame in wanted}
        first = next(iter(planes.values()))
        if any(other.shape != first.shape for other in planes.values()):
            raise DataError(f"The captures of {self.name} differ in the channels of {band!r}. Use image().")
        if fill is not None and not np.can_cast(np.min_scalar_type(fill), first.dtype):
            raise UsageError(f"fill is {fill!r}, but {band!r} is {first.dtype}. Give a value that fits.")
        return np.stack([planes[frame] if frame in planes else np.full_like(first, fill) for frame in frames])


def _patch(read: Callable[[PixelBox], NDArray[Any]], window: Window, nodata: float | None) -> NDArray[Any]:
    if window.smoothing is None:
        return window.of_image(read)
    before, height, width, after = window.smoothing
    return after.of_pixels(_resized_data(_patch(read, before, nodata), height, width, nodata))


def _resized_data(pixels: NDArray[Any], height: int, width: int, nodata: float | None) -> NDArray[Any]:
    """Nodata and NaN blend with nothing. They stay where the nearest pixel has them, as a mask does."""
    if nodata is None and pixels.dtype.kind != "f":
        return _resized(pixels, height, width)
    with np.errstate(over="ignore"):
        is_hole = np.isnan(pixels) | (nodata is not None and pixels == nodata)
    if pixels.dtype == np.uint8 and pixels.ndim == 3:  # A colour may well have none of one channel.
        is_hole &= is_hole.all(axis=2, keepdims=True)
    if not is_hole.any():
        return _resized(pixels, height, width)
    sums, weights = (
        _resized(own.astype(np.float32), height, width) for own in (np.where(is_hole, 0, pixels), ~is_hole)
    )
    places = np.ix_(nearest(pixels.shape[0], height), nearest(pixels.shape[1], width))
    resized, has_data = pixels[places], ~is_hole[places]
    means = sums[has_data] / weights[has_data]
    resized[has_data] = means if pixels.dtype.kind == "f" else means.round()
    return np.asarray(resized)


def _resized(pixels: NDArray[Any], height: int, width: int) -> NDArray[Any]:
    """Bilinear and antialiased, as Pillow and torchvision resize, for any bands of any depth."""

    def resize(planes: NDArray[Any]) -> NDArray[Any]:
        return np.asarray(Image.fromarray(planes).resize((width, height), Image.Resampling.BILINEAR))

    if pixels.dtype == np.uint8 and pixels.shape[2:] in ((), (3,)):
        return resize(pixels)
    if pixels.ndim == 3:  # Pillow would take a fourth band for transparency.
        return np.stack([_resized(band, height, width) for band in np.moveaxis(pixels, 2, 0)], axis=2)
    blended = resize(pixels.astype(np.float32))
    return np.asarray(blended if pixels.dtype.kind == "f" else blended.round(), pixels.dtype)
