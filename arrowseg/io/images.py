"""Photos and satellite bands: finding their bytes."""

from collections.abc import Sequence
from pathlib import Path

from arrowseg.diagnostics.errors import DataError
from arrowseg.io.pixels import photo_size
from arrowseg.model.records import Asset


def band_rank(band: str) -> int:
    """A sort key that puts colour first."""
    return band not in ("rgb", "tci")


def asset_file(asset: Asset, roots: Sequence[str]) -> Path:
    return Path(roots[asset.root_id], asset.path)


def asset_bytes(asset: Asset, roots: Sequence[str]) -> bytes:
    if asset.data is not None:
        return asset.data
    file = asset_file(asset, roots)
    try:
        return file.read_bytes()
    except OSError as error:
        raise DataError(
            f"{file} cannot be read ({error.strerror}). "
            "If the images have moved, mend the store with relocate(old, new)."
        ) from error


def image_size(file: Path) -> tuple[int, int]:
    """The width and height that a file's header gives."""
    try:
        with file.open("rb") as stream:
            return photo_size(stream, name=str(file)).stored
    except OSError as error:
        raise DataError(f"{file} is not a readable image ({error}). Replace it or remove it.") from error
