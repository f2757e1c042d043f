"""Pairing each label raster with the image that covers the same ground on the same date."""

import re
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from itertools import product
from posixpath import splitext
from typing import NamedTuple

import numpy as np

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.errors import DataError
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.formats.geotiff.headers import SUFFIXES, read_header
from arrowseg.geo.alignment import UNTURNED, Footprint, Turn
from arrowseg.io.volumes.location import Location

# A year, perhaps with its month and its day: 2019, 2019-05, 20190521T1030.
_DATE = re.compile(
    r"(?<!\d)(19[7-9]\d|20[0-3]\d)(?:([-_/]?)(0[1-9]|1[0-2])(?:\2(0[1-9]|[12]\d|3[01]))?)?(?!\d)"
)


class Scene(NamedTuple):
    name: str
    # What lays the labels on it.
    turn: Turn = UNTURNED


def pair_by_ground(
    labels: Mapping[str, Location],
    named: Mapping[str, str | None],
    photos: Location,
    names: list[str],
    notices: NoticeLog,
) -> dict[str, Scene]:
    """Each label's image, among `names` below `photos`.

    `named` has the image of the same name. It is taken if it lies in the right place, or says no place.
    """
    scenes = {
        name: own for name in names if name.lower().endswith(SUFFIXES) and (own := _footprint(photos / name))
    }
    index, found, by_ground = _Index(scenes), {}, {}
    for video_id, file in labels.items():
        label, name = _footprint(file) if scenes else None, named.get(video_id)
        turn = label.turn_onto(scenes[name]) if label and name in scenes else UNTURNED
        if name and turn is not None:
            found[video_id] = Scene(name, turn)
        elif label and (near := index.covering(label)):
            if scene := _of_same_date(video_id, near, f"{file} covers the same ground as", photos):
                by_ground[video_id] = scene
            else:
                message = (
                    "The images of these labels' ground are of other dates. "
                    "To pair one all the same, give it its label's name."
                )
                notices.add(Code.NO_IMAGE, message, video_id)

    # An image belongs to the labels whose names are most like its own. The others are of another capture.
    likeness: dict[str, int] = defaultdict(int)
    for video_id, scene in (found | by_ground).items():
        likeness[scene.name] = max(likeness[scene.name], _shared_words(video_id, scene.name))
    return found | {
        video_id: scene
        for video_id, scene in by_ground.items()
        if _shared_words(video_id, scene.name) == likeness[scene.name]
    }


def _of_same_date(video_id: str, near: list[Scene], subject: str, photos: Location) -> Scene | None:
    ours = _dates(video_id)
    near = [scene for scene in near if _may_agree(ours, _dates(splitext(scene.name)[0]))]
    ranks = [(bool(ours and _dates(scene.name)), _shared_words(video_id, scene.name)) for scene in near]
    best = [scene for scene, rank in zip(near, ranks, strict=True) if rank == max(ranks)]
    if len(best) > 1:
        raise DataError(
            f"{subject} both {best[0].name} and {best[1].name} in {photos}. "
            "Give the right image the label's name."
        )
    return best[0] if best else None


def _dates(name: str) -> list[str]:
    return [year + month + day for year, _, month, day in _DATE.findall(name)]


def _may_agree(ours: list[str], theirs: list[str]) -> bool:
    return not ours or not theirs or any(a.startswith(b) or b.startswith(a) for a, b in product(ours, theirs))


def _shared_words(video_id: str, name: str) -> int:
    return len(set(re.split("[/_-]", video_id)).intersection(re.split("[/_-]", splitext(name)[0])))


def _footprint(file: Location) -> Footprint | None:
    with suppress(DataError):
        return read_header(file).footprint
    return None


class _Index:
    """Images by their centres, in cells of about a label's pixel."""

    def __init__(self, scenes: Mapping[str, Footprint]) -> None:
        self._scenes = scenes
        self._cells: dict[float, dict[tuple[float, ...], list[str]]] = {}

    def covering(self, label: Footprint) -> list[Scene]:
        a, b, _, d, e, _ = label.grid.transform
        # A power of two, so that labels of nearly one pixel size share their cells.
        size = float(2 ** np.ceil(np.log2(max(abs(a) + abs(b), abs(d) + abs(e)))))
        if size not in self._cells:
            self._cells[size] = defaultdict(list)
            for name, scene in self._scenes.items():
                self._cells[size][tuple(scene.centre() // size)].append(name)
        x, y = label.centre() // size
        cells = product((x - 1, x, x + 1), (y - 1, y, y + 1))
        names = sorted(name for cell in cells for name in self._cells[size].get(cell, ()))
        turns = {name: label.turn_onto(self._scenes[name]) for name in names}
        return [Scene(name, turn) for name, turn in turns.items() if turn is not None]
