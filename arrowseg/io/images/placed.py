"""The pixels of a placed image, and the file that it would be. Only the parts that a box needs are read."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from arrowseg.diagnostics.blame import blame
from arrowseg.diagnostics.errors import DataError
from arrowseg.io.images.pixels import decode_image
from arrowseg.io.images.pngs import LEVEL, png_bytes
from arrowseg.io.images.rasters import METADATA_ENDING, find_sidecars, has_mask, new_geotiff, open_tiff_header
from arrowseg.io.volumes.location import Kind, Location
from arrowseg.io.volumes.memory import OneFile
from arrowseg.masks.windows import PixelBox
from arrowseg.model.placements import PNG, Piece, Placement

MOVED = " cannot be read ({}). If the images have moved, mend the store with relocate(old, new)."

# Of a scene that is finer than its frame.
_PIXELS_AT_ONCE = 1 << 22
_BAND_ATTRIBUTES = ("colorinterp", "descriptions", "scales", "offsets", "units")

# Gives a box of a file's own pixels, with its bands last.
Read = Callable[[PixelBox], NDArray[Any]]


class PlacedImage(OneFile):
    """It has one file, which is made when it is first read: a GeoTIFF of the frame's ground, or a PNG."""

    def __init__(self, root: Location, placement: Placement) -> None:
        self.root = root
        self.placement = placement
        self.can_be_referenced = root.volume.can_be_referenced
        self.file = Location(self, f"{root.address}/{placement.path}")

    def kind(self, address: str) -> Kind:
        is_there = address == self.file.address and all(
            (self.root / own.path).is_file() for own in self._files
        )
        return Kind.FILE if is_there else Kind.MISSING

    def read(self, address: str) -> bytes:
        return self._whole

    def of_pngs(self, box: PixelBox, decode: Callable[[Piece], NDArray[Any]]) -> NDArray[Any]:
        """A box of a sheet. It is black where that has no tile, with the bands of the first that it has."""
        pixels = None
        for piece in [own for own in self._files if self._meets(own, box)] or self._files[:1]:
            tile = np.atleast_3d(decode(piece))
            if pixels is None:
                pixels = np.zeros((box[3] - box[1], box[2] - box[0], tile.shape[2]), tile.dtype)
            self._lay(pixels, 0, piece, box, tile.shape[:2], partial(_part, tile))
        assert pixels is not None
        return pixels[..., 0] if pixels.shape[2] == 1 else pixels

    def decode_png(self, piece: Piece) -> NDArray[Any]:
        with blame(file := self.root / piece.path, MOVED):
            data = file.read()
        return decode_image(data, width=piece.side, height=piece.side, name=str(file))

    def geotiff(self, box: PixelBox) -> bytes:
        """A box of scenes, with the place and the bands' names, colours and nodata of the first."""
        pieces = self.placement.pieces
        with ExitStack() as stack:
            rasters = [stack.enter_context(_opened(self.root / piece.path)) for piece in pieces]
            self.check_cover([raster.shape for raster in rasters])
            first, shape = rasters[0], (box[3] - box[1], box[2] - box[0])
            fill = 0 if first.nodata is None else first.nodata
            pixels = np.full((*shape, first.count), fill, first.dtypes[0])
            mask = np.zeros((*shape, 1), np.uint8) if any(map(has_mask, rasters)) else None
            for piece, raster in zip(pieces, rasters, strict=True):
                read = partial(_bands, raster, fill if len(pieces) > 1 else None)
                self._lay(pixels, fill, piece, box, raster.shape, read)
                if mask is not None:
                    self._lay(mask, 0, piece, box, raster.shape, partial(_mask, raster))
            profile = self._profile(first, box)
            return new_geotiff(
                (first.count, *shape), pixels.dtype, partial(_write, first, pixels, mask), **profile
            )

    def check_cover(self, shapes: Sequence[tuple[int, int]]) -> None:
        if not self.placement.is_covered(shapes):
            raise DataError(
                f"{self.root / self.placement.pieces[0].path} is smaller than it was when its tiles were "
                "paired with it. Put the old scene back, or sync the dataset."
            )

    @cached_property
    def _files(self) -> list[Piece]:
        return [own for piece in self.placement.pieces for own in piece.files()]

    @cached_property
    def _whole(self) -> bytes:
        if self.placement.suffix == PNG:
            return png_bytes(self.of_pngs(self.placement.box, self.decode_png), self.file.name)
        return self.geotiff(self.placement.box)

    def _meets(self, tile: Piece, box: PixelBox) -> bool:
        across, down = tile.width / self.placement.width, tile.height / self.placement.height
        return (
            tile.x + box[0] * across < tile.side
            and tile.y + box[1] * down < tile.side
            and min(tile.x + box[2] * across, tile.y + box[3] * down) > 0
        )

    def _lay(
        self, pixels: NDArray[Any], fill: float, piece: Piece, box: PixelBox, shape: Sequence[int], read: Read
    ) -> None:
        """Give the piece's pixels to those that have no data yet."""
        rows, columns = self.placement.indices(piece, box)
        ys, xs = (
            np.flatnonzero((own >= 0) & (own < size))
            for own, size in zip((rows, columns), shape, strict=True)
        )
        if not len(ys) or not len(xs):
            return
        target, found = pixels[ys[0] : ys[-1] + 1, xs[0] : xs[-1] + 1], picked(read, rows[ys], columns[xs])
        if (found.shape, found.dtype) != (target.shape, target.dtype):
            raise DataError(
                f"{self.root / piece.path} has {found.shape[2]} bands of {found.dtype}, unlike the files "
                "beside it in its image. Save them all alike."
            )
        is_fill = np.isnan(target) if np.isnan(fill) else target == fill
        np.copyto(target, found, where=True if is_fill.all() else is_fill.all(axis=2, keepdims=True))

    def _profile(self, raster: Any, box: PixelBox) -> dict[str, Any]:
        colours = [colour.name for colour in raster.colorinterp]
        is_rgb = colours[:3] == ["red", "green", "blue"]
        photometric = "RGB" if is_rgb else "PALETTE" if colours[0] == "palette" else "MINISBLACK"
        profile = {"nodata": raster.nodata, "photometric": photometric, "zlevel": LEVEL}
        if raster.transform.is_identity:
            return profile
        piece, (a, b, c, d, e, f) = self.placement.pieces[0], raster.transform[:6]
        across, down = piece.width / self.placement.width, piece.height / self.placement.height
        x, y = piece.x + box[0] * across, piece.y + box[1] * down
        transform = (a * across, b * down, a * x + b * y + c, d * across, e * down, d * x + e * y + f)
        return profile | {"crs": raster.crs, "transform": transform}


def picked(read: Read, rows: NDArray[np.intp], columns: NDArray[np.intp]) -> NDArray[Any]:
    """These rows and columns of a file. Each rises or falls steadily."""
    left, right, strips = int(columns.min()), int(columns.max()) + 1, []
    count = (right - left) * (int(np.ptp(rows)) + 1) // _PIXELS_AT_ONCE + 1
    for some in np.array_split(rows, min(count, len(rows))):
        top, bottom = int(some.min()), int(some.max()) + 1
        strip = read((left, top, right, bottom))
        for axis, own in enumerate((some - top, columns - left)):
            strip = strip if np.array_equal(own, np.arange(strip.shape[axis])) else strip.take(own, axis)
        strips.append(strip)
    return np.asarray(strips[0] if len(strips) == 1 else np.concatenate(strips))


def _opened(file: Location) -> Any:
    with blame(file, MOVED):
        file.size()  # GDAL would not say that it is missing.
    return open_tiff_header(file, find_sidecars(file).get(METADATA_ENDING))


def _part(pixels: NDArray[Any], box: PixelBox) -> NDArray[Any]:
    return pixels[box[1] : box[3], box[0] : box[2]]


def _bands(raster: Any, fill: float | None, box: PixelBox) -> NDArray[Any]:
    """With `fill` where the scene has no data, so that the next may have some."""
    pixels = np.moveaxis(raster.read(window=(box[1::2], box[0::2])), 0, 2)
    if fill is not None and (raster.nodata is not None or has_mask(raster)):
        pixels[_mask(raster, box)[..., 0] == 0] = fill
    return np.asarray(pixels)


def _mask(raster: Any, box: PixelBox) -> NDArray[Any]:
    return np.asarray(raster.read_masks(window=(box[1::2], box[0::2])).max(axis=0)[..., None])


def _write(scene: Any, pixels: NDArray[Any], mask: NDArray[Any] | None, raster: Any) -> None:
    with suppress(ValueError):  # It has no colour table.
        raster.write_colormap(1, scene.colormap(1))
    for name in _BAND_ATTRIBUTES:
        if getattr(scene, name) != getattr(raster, name):
            setattr(raster, name, getattr(scene, name))
    raster.update_tags(**scene.tags())
    raster.write(np.moveaxis(pixels, 2, 0))
    if mask is not None:
        raster.write_mask(mask[..., 0])
