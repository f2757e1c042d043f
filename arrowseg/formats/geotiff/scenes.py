"""Pairing each label raster with the image that covers the same ground."""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from itertools import product
from posixpath import splitext

import numpy as np

from arrowseg.diagnostics.errors import DataError
from arrowseg.formats.geotiff.headers import SUFFIXES, TiffHeader, read_header
from arrowseg.io.volumes.location import Location

# Two files cover the same ground if their corners agree to this share of a label's pixel.
_TOLERANCE = 0.1


def pair_by_ground(
    labels: Mapping[str, Location], named: Mapping[str, str | None], photos: Location, names: list[str]
) -> dict[str, str]:
    """Each label's image, among `names` below `photos`.

    `named` has the image of the same name. It is taken if it lies in the right place, or says no place.
    """
    scenes = {
        name: header
        for name in names
        if name.lower().endswith(SUFFIXES) and (header := _placed(photos / name))
    }
    found, by_cell = {}, {}
    for video_id, file in labels.items():
        label, name = _placed(file) if scenes else None, named.get(video_id)
        if label is None or (name and (name not in scenes or _is_same_ground(label, scenes[name]))):
            matches = [name] if name else []
        else:
            size = _cell_size(label)
            if size not in by_cell:
                by_cell[size] = _index(scenes, size)
            x, y = np.floor(_corners(label)[:, 0] / size)
            near = (
                name
                for cell in product((x - 1, x, x + 1), (y - 1, y, y + 1))
                for name in by_cell[size].get(cell, ())
            )
            matches = sorted(name for name in near if _is_same_ground(label, scenes[name]))
        if len(matches) > 1:
            matches = _closest_names(video_id, matches)
        if len(matches) > 1:
            raise DataError(
                f"{file} covers the same ground as both {matches[0]} and {matches[1]} in {photos}. "
                "Give the right image the label's name."
            )
        if matches:
            found[video_id] = matches[0]
    return found


def _placed(file: Location) -> TiffHeader | None:
    with suppress(DataError):
        header = read_header(file)
        return header if header.grid else None
    return None


def _corners(header: TiffHeader) -> np.ndarray:
    assert header.grid is not None
    return np.array(header.grid.on_map([0, header.width, 0], [0, 0, header.height]))


def _pixel_size(header: TiffHeader) -> float:
    origin, right, _ = _corners(header).T
    return float(np.linalg.norm(right - origin)) / header.width


def _cell_size(label: TiffHeader) -> float:
    """A power of two, so that labels of nearly one pixel size share an index."""
    return float(2 ** np.ceil(np.log2(max(_pixel_size(label), 1e-12))))


def _index(scenes: Mapping[str, TiffHeader], size: float) -> dict[tuple[float, ...], list[str]]:
    cells = defaultdict(list)
    for name, header in scenes.items():
        cells[tuple(np.floor(_corners(header)[:, 0] / size))].append(name)
    return cells


def _is_same_ground(label: TiffHeader, scene: TiffHeader) -> bool:
    assert label.grid is not None
    assert scene.grid is not None
    apart = np.abs(_corners(label) - _corners(scene)).max()
    return label.grid.crs == scene.grid.crs and bool(apart <= _TOLERANCE * _pixel_size(label))


def _closest_names(video_id: str, names: list[str]) -> list[str]:
    """Of images of one place, as from several dates, those whose names share most words with the label's."""

    def words(name: str) -> set[str]:
        return set(name.replace("/", "_").replace("-", "_").split("_"))

    shared = {name: len(words(video_id) & words(splitext(name)[0])) for name in names}
    return [name for name in names if shared[name] == max(shared.values())]
