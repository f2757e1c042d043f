"""A box of an image, for which as little is read and decoded as its file allows."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from arrowseg.io.images.bands import Band, ImageFile, photo_bands, read_bands
from arrowseg.io.images.files import file_state, in_memory, reading_image
from arrowseg.io.images.pixels import check_fit, decode_image, is_photo
from arrowseg.io.images.placed import PlacedImage, picked
from arrowseg.io.images.tiff_blocks import TiffBlocks
from arrowseg.io.recent import Recent
from arrowseg.io.volumes.location import Location
from arrowseg.masks.windows import PixelBox, nearest
from arrowseg.model.placements import PNG, Piece, placement_of

# These are never cut, so no request is spent on a look at their start.
_PHOTO_SUFFIXES = (".png", ".jpg", ".jpeg")


def is_named_as_photo(name: str) -> bool:
    return name.lower().endswith(_PHOTO_SUFFIXES)


@dataclass(frozen=True)
class ImageCache:
    """What the next windows are likely to need again."""

    # The TIFFs' tags, and the images and rasters that are decoded whole. Their user is a frame.
    files: Recent = field(default_factory=Recent)
    # Tiles and strips. Their user is a row of windows.
    blocks: Recent = field(default_factory=Recent)


@dataclass(frozen=True)
class WindowedImage:
    """One image of a frame. Boxes are in the frame's pixels, lie inside it and are not empty."""

    # It is called only if the cache lacks what is needed.
    locate: Callable[[], Location]
    name: str
    width: int
    height: int
    upright: bool
    cache: ImageCache
    # What tells this file, as it is now, from all others in the cache.
    key: Hashable
    # All the images of one frame have the same, so that none pushes another out.
    user: Hashable
    # As for `TiffBlocks.decode`.
    as_bands: bool = False

    def pixels(self, box: PixelBox) -> NDArray[Any]:
        """A new array, equal to that part of what `decode_image` gives."""
        x0, y0, x1, y1 = box
        if placed := self._placed:
            return self._placed_pixels(placed, box)
        if (tiff := self.tiff) is None:
            return self._whole()[y0:y1, x0:x1].copy()
        if tiff.shape == (self.height, self.width):
            return self.stored_pixels(box, y0)
        check_fit(*tiff.shape, self.width, self.height, self.name)
        rows, columns = nearest(tiff.shape[0], self.height)[y0:y1], nearest(tiff.shape[1], self.width)[x0:x1]
        around = (int(columns[0]), int(rows[0]), int(columns[-1]) + 1, int(rows[-1]) + 1)
        stored = self.stored_pixels(around, y0)
        return np.asarray(stored.take(rows - rows[0], axis=0).take(columns - columns[0], axis=1))

    def bands(self, band: str, box: PixelBox) -> dict[str, Band]:
        """That part of each band that `read_bands` gives, with nothing said of nodata."""
        if self.is_photo(box):
            return photo_bands(band, self.pixels(box))
        x0, y0, x1, y1 = box
        if placed := self._placed:
            return read_bands(
                band, ImageFile(self.name, partial(placed.geotiff, box), False), x1 - x0, y1 - y0
            )
        if self.tiff is None:
            whole = self._kept(("planes", band), lambda: self._whole_bands(band), _bytes_of_bands)
            return {name: Band(own.pixels[y0:y1, x0:x1]) for name, own in whole.items()}
        planes = np.moveaxis(np.atleast_3d(replace(self, as_bands=True).pixels(box)), 2, 0)
        names = self._kept(("names", band), lambda: self._band_names(band, box), lambda _: 0)
        return dict(zip(names, map(Band, planes), strict=True))

    def is_photo(self, box: PixelBox) -> bool:
        """As `is_photo` says of the file. One of the box's blocks tells that."""
        if placed := self._placed:
            corner = (box[0], box[1], box[0] + 1, box[1] + 1)
            return placed.placement.suffix == PNG or self._kept(
                "photo", lambda: is_photo(placed.geotiff(corner)), lambda _: 0
            )
        found = self._kept(
            "photo", lambda: is_photo(self._excerpt(box)[0] if self.tiff else self._read()), lambda _: 0
        )
        return bool(found)

    @cached_property
    def tiff(self) -> TiffBlocks | None:
        """None unless it is a TIFF that can be read block by block."""
        if is_named_as_photo(self.name):
            return None
        found: TiffBlocks | None = self._kept("tiff", self._open, lambda own: own[1])[0]
        return found

    @property
    def nodata(self) -> float | None:
        """The value that a TIFF's tags give to pixels with no data."""
        if (placed := self._placed) and placed.placement.suffix == PNG:
            return None
        tiff = (self._first_scene(placed) if placed else self).tiff
        return tiff.nodata if tiff else None

    def stored_pixels(self, box: PixelBox, top_in_frame: int) -> NDArray[Any]:
        """A box in the own pixels of its `tiff`. Windows with one `top_in_frame` are a row."""
        x0, y0, x1, y1 = box
        pixels = None
        for top, left, block in self._blocks(box, top_in_frame):
            if pixels is None:
                pixels = np.empty((y1 - y0, x1 - x0, *block.shape[2:]), block.dtype)
            piece = block[max(y0 - top, 0) : y1 - top, max(x0 - left, 0) : x1 - left]
            y, x = max(top - y0, 0), max(left - x0, 0)
            pixels[y : y + piece.shape[0], x : x + piece.shape[1]] = piece
        assert pixels is not None
        return pixels

    @cached_property
    def _placed(self) -> PlacedImage | None:
        """None also for one that is embedded, which is a file like any other."""

        def found() -> list[PlacedImage]:
            volume = self.locate().volume
            return [PlacedImage(volume.root, volume.placement)] if isinstance(volume, PlacedImage) else []

        placement = placement_of(self.name)
        is_placed = placement and (placement.width, placement.height) == (self.width, self.height)
        return next(iter(self._kept("placed", found, lambda _: 0)), None) if is_placed else None

    def _placed_pixels(self, placed: PlacedImage, box: PixelBox) -> NDArray[Any]:
        """A scene's blocks and a sheet's PNGs are kept under their own names, so neighbours share them."""

        def decode(tile: Piece) -> NDArray[Any]:
            key, make = file_state(placed.root / tile.path), partial(placed.decode_png, tile)
            return self.cache.blocks.value(key, object(), make, lambda pixels: pixels.nbytes)

        placement = placed.placement
        if placement.suffix == PNG:
            return placed.of_pngs(box, decode)
        piece, scene = placement.pieces[0], self._first_scene(placed)
        if len(placement.pieces) > 1 or scene.tiff is None:
            return decode_image(
                placed.geotiff(box), width=box[2] - box[0], height=box[3] - box[1], name=str(scene.locate())
            )
        placed.check_cover([scene.tiff.shape])
        return picked(lambda own: scene.stored_pixels(own, own[1]), *placement.indices(piece, box))

    def _first_scene(self, placed: PlacedImage) -> "WindowedImage":
        path = placed.placement.pieces[0].path
        file = placed.root / path
        return WindowedImage(lambda: file, path, 0, 0, False, self.cache, file_state(file), self.user)

    def _blocks(self, box: PixelBox, top_in_frame: int) -> Iterator[tuple[int, int, NDArray[Any]]]:
        """Those that a box meets, each after its top and its left. Strips are thin, and come as one."""
        x0, y0, x1, y1 = box
        tiff, cache = self.tiff, self.cache.blocks
        assert tiff is not None
        (height, width), user = tiff.block_shape, (self.user, top_in_frame)
        rows, columns = range(y0 // height, -(-y1 // height)), range(x0 // width, -(-x1 // width))
        numbers = [row * tiff.across + column for row, column in product(rows, columns)]
        firsts = numbers if tiff.is_tiled else numbers[:1]
        key = (self.key, self.as_bands, None if tiff.is_tiled else numbers[-1])
        found = {first: cache.get((key, first), user) for first in firsts}
        if missing := [first for first, block in found.items() if block is None]:
            with reading_image(tiff.file):
                stack = tiff.decode(missing if tiff.is_tiled else numbers, as_bands=self.as_bands)
            for first, block in zip(missing, np.split(stack, len(missing)), strict=True):
                found[first] = block
                cache.put((key, first), user, block, block.nbytes)
        for first, block in found.items():
            yield first // tiff.across * height, first % tiff.across * width, block

    def _kept(self, what: Hashable, make: Callable[[], Any], size: Callable[[Any], int]) -> Any:
        key = (self.key, what, self.width, self.height, self.upright)
        return self.cache.files.value(key, self.user, make, size)

    def _open(self) -> tuple[TiffBlocks | None, int]:
        """With the bytes that it holds."""
        file, held = self.locate(), 0
        with reading_image(file):
            if not file.volume.reads_ranges(file.address):
                file, held = in_memory(file.read(), self.name), file.size()
            tiff = TiffBlocks.of(file, self.name)
        return (tiff, held + sum(len(data) for _, data in tiff.tags.values())) if tiff else (None, 0)

    def _read(self) -> bytes:
        with reading_image(file := self.locate()):
            return file.read()

    def _whole(self) -> NDArray[Any]:
        def decode() -> NDArray[Any]:
            size = {"width": self.width, "height": self.height}
            return decode_image(self._read(), **size, name=self.name, upright=self.upright)

        return np.asarray(self._kept("whole", decode, lambda pixels: pixels.nbytes))

    def _whole_bands(self, band: str) -> dict[str, Band]:
        return read_bands(band, ImageFile(self.name, self._read, self.upright), self.width, self.height)

    def _band_names(self, band: str, box: PixelBox) -> list[str]:
        data, (height, width) = self._excerpt(box)
        return list(read_bands(band, ImageFile(self.name, lambda: data, False), width, height))

    def _excerpt(self, box: PixelBox) -> tuple[bytes, tuple[int, int]]:
        """A TIFF of the first block of a box, and its shape."""
        tiff = self.tiff
        assert tiff is not None
        (height, width), (rows, columns) = tiff.block_shape, tiff.shape
        block = box[1] * rows // self.height // height * tiff.across + box[0] * columns // self.width // width
        with reading_image(tiff.file):
            return tiff.excerpt([block]), tiff.stack_shape([block])


def _bytes_of_bands(bands: dict[str, Band]) -> int:
    return sum(band.pixels.nbytes for band in bands.values())
