"""The images of exported chips, which are cut only when a writer asks for one."""

from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from arrowseg.formats.common.photos import photo
from arrowseg.formats.coverage import is_upright
from arrowseg.geo.grids import grid_of
from arrowseg.io.images.cutting import ImageCutter, cut_suffix
from arrowseg.io.images.files import in_memory
from arrowseg.io.images.windows import ImageCache, WindowedImage
from arrowseg.io.volumes.location import Location
from arrowseg.masks.windows import PixelBox
from arrowseg.model.records import Asset, Sample


class ChipImages:
    """It knows the images of the last chip that it was given. `locate` finds those of whole frames."""

    def __init__(self, locate: Callable[[Asset], Location]) -> None:
        self._locate = locate
        self._cache = ImageCache()
        # By frame and band: those of the last chip's whole frame, or None where the file is missing.
        self._cutters: dict[tuple[int, str], ImageCutter | None] = {}
        self._makers: dict[str, Callable[[], Location]] = {}
        self._files: dict[str, Location] = {}
        self._frame_number = 0

    def with_own_images(self, chip: Sample, box: PixelBox, whole: Sample) -> Sample:
        if box[:2] == (0, 0):
            self._cutters, self._frame_number = {}, self._frame_number + 1
        self._makers, self._files, assets, main = {}, {}, [], photo(chip)
        for asset in chip.assets:
            stem = chip.video_id if asset is main else f"{chip.video_id}/{asset.frame}/{asset.band}"
            assets.append(replace(asset, path=stem + cut_suffix(asset.path), data=None))
            self._makers[assets[-1].path] = partial(self._cut, asset, box, chip, whole)
        return replace(chip, assets=assets)

    def file(self, asset: Asset) -> Location:
        """If the whole frame's file is missing, it is that one."""
        if asset.path not in self._files:
            self._files[asset.path] = self._makers[asset.path]()
        return self._files[asset.path]

    def _cut(self, asset: Asset, box: PixelBox, chip: Sample, whole: Sample) -> Location:
        file, key = self._locate(asset), (asset.frame, asset.band)
        if key not in self._cutters:
            number, upright = self._frame_number, is_upright(whole.extra)
            image = WindowedImage(
                lambda: file,
                asset.path,
                whole.width,
                whole.height,
                upright,
                self._cache,
                (number, key),
                number,
            )
            self._cutters[key] = ImageCutter(image) if file.is_file() else None
        if (cutter := self._cutters[key]) is None:
            return file
        return in_memory(cutter.cut(box, grid_of(chip.extra)), file.address)
