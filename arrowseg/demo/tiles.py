"""A Satlas folder of made-up landscapes, with four tasks on the same tiles."""

import json
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from arrowseg.io.outputs.folder import OutputFolder

_SIDE = 512
_TILES = {(4267, 2839): "train", (4268, 2839): "train", (4267, 2840): "val"}
_CAPTURES = {"image_2021-04-01": 0.85, "anchor_2021-07-01": 1.0}

# Satlas's land cover classes, and how each looks from above.
_WATER, _DEVELOPED, _TREE, _GRASS, _CROP = 1, 2, 3, 5, 6
_LOOKS = np.array(
    [(0, 0, 0), (38, 72, 104), (150, 142, 136), (40, 78, 44), (0, 0, 0), (108, 140, 76), (178, 164, 104)]
)


def write_tiles(folder: OutputFolder) -> None:
    for seed, (column, row) in enumerate(_TILES):
        rng = np.random.default_rng(seed)
        cover, trees = _land(rng)
        # The last tile has neither farms nor turbines: a true negative.
        farms, turbines = _installations(rng, cover, 0 if seed == len(_TILES) - 1 else 3)
        cover[farms], trees[farms] = _DEVELOPED, 0
        looks = _LOOKS[cover] * (0.9 + 0.2 * _field(rng, 96))[..., None]
        looks[farms] = (44, 52, 92)
        for x0, y0, *_ in turbines:
            looks[y0 + 18 : y0 + 23, x0 + 18 : x0 + 23] = 245
        labels = {"land_cover": cover, "tree_cover": trees, "solar_farm": farms, "wind_turbine": None}
        for task, pixels in labels.items():
            example = f"labels/{task}/{column}_{row}"
            _write_captures(folder, example, looks, trees)
            if pixels is None:
                folder.write(f"{example}/gt.json", json.dumps(turbines).encode())
            else:
                Image.fromarray(pixels.astype(np.uint8)).save(folder.new_path(f"{example}/gt.png"))
    for task in labels:
        for split in ("train", "val"):
            tiles = [tile for tile, own in _TILES.items() if own == split]
            folder.write(f"splits/{task}_{split}.json", json.dumps(tiles).encode())


def _field(rng: np.random.Generator, cells: int) -> NDArray[Any]:
    """Smooth noise from about 0 to 1."""
    coarse = Image.fromarray(rng.random((cells, cells), np.float32))
    return np.asarray(coarse.resize((_SIDE, _SIDE), Image.Resampling.BICUBIC))


def _land(rng: np.random.Generator) -> tuple[NDArray[Any], NDArray[Any]]:
    height, wetness, towns = (0.8 * _field(rng, 5) + 0.2 * _field(rng, 24) for _ in range(3))
    kinds = [height < 0.3, towns > 0.72, wetness > 0.56, wetness > 0.42]
    cover = np.select(kinds, [_WATER, _DEVELOPED, _TREE, _GRASS], _CROP)
    return cover, np.where(cover == _WATER, 0, (wetness - 0.35) * 230).clip(0, 100).astype(np.uint8)


def _installations(
    rng: np.random.Generator, cover: NDArray[Any], count: int
) -> tuple[NDArray[np.bool_], list[list[Any]]]:
    farms = Image.new("1", (_SIDE, _SIDE))
    places = [(x, y) for y in range(48, 480, 80) for x in range(48, 480, 80) if cover[y, x] != _WATER]
    chosen = [places[index] for index in rng.permutation(len(places))[: 2 * count]]
    for x, y in chosen[:count]:
        across, down, slant = rng.integers((14, 10, -8), (32, 28, 8)).tolist()
        corners = [(-across, -down), (across, slant - down), (across, slant + down), (-across, down)]
        ImageDraw.Draw(farms).polygon([(x + dx, y + dy) for dx, dy in corners], 1)
    return np.array(farms), [[x - 20, y - 20, x + 20, y + 20, "wind_turbine"] for x, y in chosen[count:]]


def _write_captures(folder: OutputFolder, example: str, looks: NDArray[Any], trees: NDArray[Any]) -> None:
    for capture, light in _CAPTURES.items():
        bands = f"{example}/images/{capture}"
        tci = (looks * light).clip(0, 255).astype(np.uint8)
        Image.fromarray(tci).save(folder.new_path(f"{bands}/tci.png"), compress_level=1)
        Image.fromarray(tci[..., 0] // 2 + trees).save(folder.new_path(f"{bands}/b08.png"), compress_level=1)
