"""NAIP, whose tiles lie at zoom 17: 16 by 16 of them make one image of a tile at zoom 13."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from datetime import date
from functools import reduce
from operator import or_

from msgspec.structs import replace

from arrowseg.formats.satlas_raw.features import TILE_PIXELS
from arrowseg.masks.labelmap import LabelMap
from arrowseg.masks.windows import nearest
from arrowseg.model.placements import PNG, Piece, Placement, placement_of
from arrowseg.model.records import Asset

# The tasks of PNGs that Satlas gives no aerial images.
LOW_RESOLUTION = ("flood", "cloud", "wildfire")

_SIDE, _ACROSS = 512, 16
_FILE = re.compile(r"(.*)/([0-9]{1,6})_([0-9]{1,6})(\.png)", re.IGNORECASE)


class Sheets:
    """The PNGs that each scene has of each band and each tile at zoom 13, as a bit for each."""

    def __init__(self) -> None:
        self._present: dict[tuple[int, int], dict[str, int]] = defaultdict(lambda: defaultdict(int))

    def add(self, path: str) -> bool:
        """False if it is not named as a tile is."""
        found = _FILE.fullmatch(path)
        if not found or f"{int(found[2])}_{int(found[3])}" != f"{found[2]}_{found[3]}":
            return False
        (column, x), (row, y) = divmod(int(found[2]), _ACROSS), divmod(int(found[3]), _ACROSS)
        self._present[column, row][f"{found[1]}/{{x}}_{{y}}{found[4]}"] |= 1 << (y * _ACROSS + x)
        return True

    def images(self, day_of: Callable[[str], date | None]) -> Iterator[tuple[str, str, str, str]]:
        """Each one's tile, capture, band and path. As in Satlas, the scenes of one day are one capture."""
        for (column, row), sheets in self._present.items():
            names: dict[object, str] = {}
            pieces: dict[tuple[str, str], list[Piece]] = defaultdict(list)
            window = (column * TILE_PIXELS, row * TILE_PIXELS, TILE_PIXELS, TILE_PIXELS)
            for path, present in sorted(sheets.items()):
                scene, band = path.split("/")[-3:-1]
                capture = names.setdefault(day_of(scene) or scene, scene)
                pieces[capture, band].append(Piece(path, *window, _SIDE, present))
            for (capture, band), own in pieces.items():
                yield f"{column}_{row}", capture, band, Placement(tuple(own), *window[2:], PNG).path


def for_task(assets: Sequence[Asset], task: str) -> Sequence[Asset]:
    if task not in LOW_RESOLUTION:
        return assets
    kept = [asset for asset in assets if not placement_of(asset.path)]
    frames = sorted({asset.frame for asset in kept})
    return [replace(asset, frame=frames.index(asset.frame)) for asset in kept]


def at_size(assets: Sequence[Asset], width: int, height: int) -> Sequence[Asset]:
    return [
        replace(asset, path=own._replace(width=width, height=height).path)
        if (own := placement_of(asset.path))
        else asset
        for asset in assets
    ]


def led_by(assets: Sequence[Asset], scene: str) -> list[Asset]:
    """The capture that has this scene takes its name, and shows it where others overlap it."""

    def is_other(piece: Piece) -> bool:
        return piece.path.split("/")[-3] != scene

    placed = {asset: own for asset in assets if (own := placement_of(asset.path))}
    frames = {asset.frame for asset, own in placed.items() if not all(map(is_other, own.pieces))}
    led = {
        asset: replace(
            asset, capture=scene, path=own._replace(pieces=tuple(sorted(own.pieces, key=is_other))).path
        )
        for asset, own in placed.items()
        if asset.frame in frames
    }
    return [led.get(asset, asset) for asset in assets]


def is_partial(capture: Sequence[Asset]) -> bool:
    placements = filter(None, (placement_of(asset.path) for asset in capture))
    return any(
        reduce(or_, (piece.present for piece in own.pieces)).bit_count() < _ACROSS**2 for own in placements
    )


def enlarged(pixels: LabelMap) -> LabelMap:
    """A task's PNG at the size of the aerial images."""
    rows, columns = nearest(pixels.height, TILE_PIXELS), nearest(pixels.width, TILE_PIXELS)
    return LabelMap.from_array(pixels.to_array().take(columns, axis=1).take(rows, axis=0))
