"""The images that reach a label tile, as its captures and their bands."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import lru_cache
from posixpath import splitext
from typing import NamedTuple

from arrowseg.formats.geotiff.scene_names import as_capture, band_in, words_in
from arrowseg.geo.alignment import Footprint
from arrowseg.model.placements import TIFF, Piece, Placement
from arrowseg.model.records import Asset

_PHOTO = "rgb"
# Files that share this much of the box around both are layers of one place, and not neighbours.
_SAME_GROUND = 0.8


class Scene(NamedTuple):
    name: str
    footprint: Footprint
    # West, south, east and north in its own coordinates.
    box: tuple[float, ...]
    bands: int
    dtype: str
    has_holes: bool
    # As digits. It is empty if the name has none.
    date: str

    @property
    def stem(self) -> str:
        return splitext(self.name)[0]

    @property
    def shape(self) -> tuple[int, int]:
        return self.footprint.height, self.footprint.width


class Captures(NamedTuple):
    assets: list[Asset]
    # A file of each band that was dropped, since its files leave out some of the tile.
    partial: list[str]


def as_captures(video_id: str, pieces: Mapping[Scene, Piece], width: int, height: int) -> Captures:
    """A frame for each date, in order."""
    of_date = defaultdict(list)
    for scene in sorted(pieces, key=lambda scene: (scene.date, -scene.bands, scene.name)):
        of_date[scene.date].append(scene)
    assets, partial = found = Captures([], [])
    words = set(filter(str.isalpha, words_in(video_id)))
    for digits, scenes in of_date.items():
        frame, layers = assets[-1].frame + 1 if assets else 0, _layers(tuple(scenes))
        # As the label `a_pre` names one of the scenes `pre` and `post`.
        named = [layer for layer in layers if layer.words and words.issuperset(layer.words)]
        is_named = len({layer.words for layer in named}) == 1
        for layer in named if is_named else layers:
            if path := _path({scene: pieces[scene] for scene in layers[layer]}, width, height):
                assets.append(Asset(path, layer.band if is_named else str(layer), frame, *as_capture(digits)))
            else:
                partial.append(layers[layer][0].name)
    return found


class _Layer(NamedTuple):
    band: str
    # What tells it from others of that band.
    words: tuple[str, ...] = ()

    def __str__(self) -> str:
        return "_".join(self.words if self.band == _PHOTO and self.words else [self.band, *self.words])


@lru_cache(maxsize=1024)
def _layers(scenes: tuple[Scene, ...]) -> dict[_Layer, list[Scene]]:
    """The files of each image of one date."""
    usual = {scene: band_in(scene.stem, scene.bands) or _PHOTO for scene in scenes}
    layers: dict[_Layer, list[Scene]] = {}
    for scene, band in usual.items():
        layer = _Layer(band)
        rivals = [other for other in scenes if usual[other] == band and _is_rival(scene, other)]
        if any(other.bands >= scene.bands for other in rivals):
            rivals = [other for other in rivals if other.bands == scene.bands] or rivals
            shared = set.intersection(*(set(words_in(own.stem)) for own in (scene, *rivals)))
            layer = _Layer(band, tuple(word for word in words_in(scene.stem) if word not in shared))
        if any(_is_rival(scene, other) for other in layers.get(layer, ())):
            layer = _Layer(band, tuple(words_in(scene.name)))
        layers.setdefault(layer, []).append(scene)
    return layers


def _is_rival(scene: Scene, other: Scene) -> bool:
    """Whether the two cannot be pieces of one image."""
    if (scene.bands, scene.dtype) != (other.bands, other.dtype):
        return True
    west, south, east, north = zip(scene.box, other.box, strict=True)
    shared = max(min(east) - max(west), 0) * max(min(north) - max(south), 0)
    return scene != other and shared >= _SAME_GROUND * (max(east) - min(west)) * (max(north) - min(south))


def _path(pieces: Mapping[Scene, Piece], width: int, height: int) -> str | None:
    """The scene whose centre is nearest comes first, of those that hold the whole tile if any does."""

    def placed(scenes: Sequence[Scene]) -> Placement:
        return Placement(tuple(pieces[scene] for scene in scenes), width, height, TIFF)

    def holds(*scenes: Scene) -> bool:
        return placed(scenes).is_covered([scene.shape for scene in scenes])

    def off_centre(scene: Scene) -> float:
        piece, (rows, columns) = pieces[scene], scene.shape
        x, y = (
            (2 * piece.x + piece.width - columns) / piece.width,
            (2 * piece.y + piece.height - rows) / piece.height,
        )
        return abs(complex(x, y))

    whole = set(filter(holds, pieces))
    scenes = sorted(pieces, key=lambda scene: (scene not in whole, off_centre(scene)))
    first, (rows, columns) = scenes[0], scenes[0].shape
    is_reduced = rows <= height and columns <= width and rows * width == columns * height
    if is_reduced and pieces[first][1:5] == (0, 0, columns, rows):
        return first.name
    if whole:
        return placed(scenes if first.has_holes else [first]).path
    return placed(scenes).path if holds(*scenes) else None
