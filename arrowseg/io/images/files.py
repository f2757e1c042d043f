"""Photos and satellite bands: finding their bytes."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, suppress

from arrowseg.diagnostics.blame import blame
from arrowseg.diagnostics.errors import ArrowsegError, DataError, MissingExtraError, StoreError
from arrowseg.io.images.headers import stored_size
from arrowseg.io.images.pixels import PhotoSize, photo_size
from arrowseg.io.images.placed import MOVED, PlacedImage
from arrowseg.io.images.rasters import open_tiff_header
from arrowseg.io.volumes.addresses import locate
from arrowseg.io.volumes.disk import Disk
from arrowseg.io.volumes.location import Kind, Location
from arrowseg.io.volumes.memory import OneFile
from arrowseg.model.placements import placement_of
from arrowseg.model.records import Asset

_USUAL_HEADER_BYTES = 2048


def band_rank(band: str) -> int:
    """A sort key that puts colour first."""
    return band not in ("rgb", "tci")


class _Embedded(OneFile):
    """The one file that a row of `assets` holds."""

    def __init__(self, data: bytes) -> None:
        self._data = data

    def kind(self, address: str) -> Kind:
        return Kind.FILE

    def read(self, address: str) -> bytes:
        return self._data


def in_memory(data: bytes, name: str) -> Location:
    return Location(_Embedded(data), name)


def reading_image(file: Location) -> AbstractContextManager[None]:
    return blame(file, MOVED)


class ImageRoots:
    """The folders that a dataset's images are relative to. Each is opened when it is first needed."""

    def __init__(self, addresses: Sequence[str], opened: Iterable[Location] = ()) -> None:
        self.addresses = addresses
        self._opened = {root.address: root for root in opened}
        # The last that was asked for, so that its file is made once.
        self._placed: PlacedImage | None = None

    def root(self, root_id: int) -> Location:
        address = self.addresses[root_id]
        if address not in self._opened:
            self._opened[address] = locate(address)
        return self._opened[address]

    def file(self, asset: Asset) -> Location:
        if asset.data is not None:
            return in_memory(asset.data, asset.path)
        root, placed = self.root(asset.root_id), self._placed
        if (placement := placement_of(asset.path)) is None:
            return root / asset.path
        if placed is None or (placed.root, placed.placement) != (root, placement):
            placed = self._placed = PlacedImage(root, placement)
        return placed.file

    def read(self, asset: Asset) -> bytes:
        file = self.file(asset)
        with reading_image(file):
            return file.read()


def file_state(file: Location) -> tuple[str, str]:
    """It changes when a file on a disk does. A bucket is not asked, which would cost a request each time."""
    with reading_image(file):
        return file.address, file.volume.version(file.address) if isinstance(file.volume, Disk) else ""


def image_size(file: Location) -> PhotoSize:
    """The width and height that a file's header gives."""
    try:
        with file.open() as stream:
            return photo_size(stream, name=str(file))
    except DataError:
        with suppress(DataError, MissingExtraError), open_tiff_header(file) as raster:
            size = (raster.width, raster.height)  # Pillow opens no TIFF of many bands.
            return PhotoSize(size, size, is_turned=False, is_rgb=False)
        raise
    except ArrowsegError:
        raise
    except OSError as error:
        raise DataError(f"{file} is not a readable image ({error}). Replace it or remove it.") from error


def other_size(file: Location, size: tuple[int, int]) -> tuple[int, int] | None:
    """A photo's width and height, if they differ from `size` both as stored and upright.

    A file that is no image gives None too, since reading it later says why.
    """
    try:
        if stored_size(file.read_start(_USUAL_HEADER_BYTES)) == size:
            return None
        header = image_size(file)
    except StoreError:
        raise
    except (DataError, OSError):
        return None
    return None if size in (header.stored, header.upright) else header.stored
