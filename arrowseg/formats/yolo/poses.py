"""Telling a box with keypoints from a polygon, where no YAML file says which the lines are.

Every pose has as many numbers as the next. They fit a box and points in it, and make no sense as an outline.
"""

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import islice

import numpy as np

from arrowseg.diagnostics.errors import DataError
from arrowseg.formats.common.reading import read_lines
from arrowseg.formats.yolo.lines import BOX_NUMBERS
from arrowseg.io.volumes.location import Location

# Two keypoints of two numbers, and 200 of three.
_LENGTHS = range(BOX_NUMBERS + 4, BOX_NUMBERS + 602)
# A model puts some keypoints a little outside their box. This is a share of the box, from its centre.
_REACH = 0.65
_ROUNDING = 0.01
_LEAST_SCORE = 0.5
_MANY = 8
_FILES_OPENED, _FILES_SAMPLED, _LINES_SAMPLED = 100, 8, 5


def refuse_poses(files: Iterable[Location]) -> None:
    with_lines = ((file, lines) for file in islice(files, _FILES_OPENED) if (lines := _first_lines(file)))
    sampled = dict(islice(with_lines, _FILES_SAMPLED))
    if _are_poses([numbers for lines in sampled.values() for numbers in lines]):
        raise DataError(
            f"{next(iter(sampled))} holds poses: each line is a box and then keypoints, which have no place "
            "here. Give boxes or polygons. If these are polygons, add a data.yaml with the classes' `names`."
        )


def _first_lines(file: Location) -> list[list[float]]:
    """The numbers after each class, less a last whole one, which may be a track's."""
    with suppress(DataError, ValueError):
        lines = [[*map(float, text.split()[1:])] for text in read_lines(file)[:_LINES_SAMPLED]]
        if all(math.isfinite(number) for own in lines for number in own):
            return [own[:-1] if own and own[-1] >= 1 and own[-1].is_integer() else own for own in lines]
    return []


def _are_poses(lines: Sequence[Sequence[float]]) -> bool:
    shortest = min(map(len, lines), default=0)
    if shortest not in _LENGTHS or max(map(len, lines)) > shortest + 1:
        return False
    shapes = [own[: shortest // 2 * 2] for own in lines]
    fitting = max(sum(_fits(shares, step) for shares in shapes) for step in (2, 3))
    if fitting == len(shapes) >= _MANY and len(shapes[0]) > _LENGTHS.start:
        # Outlines of more than four corners hardly all have one length, let alone fit.
        return True
    return 2 * fitting > len(shapes) and 3 * sum(map(_crosses_itself, shapes)) >= len(shapes)


def _fits(shares: Sequence[float], step: int) -> bool:
    """Whether it is a box in the frame, and keypoints of `step` numbers in that box."""
    centre, size = np.reshape(shares[:BOX_NUMBERS], (2, 2))
    # A traced outline starts with two neighbouring pixels.
    if math.dist(centre, size) < _ROUNDING or (abs(centre - 0.5) + size / 2 > 0.5 + _ROUNDING).any():
        return False
    points = [shares[at : at + step] for at in range(BOX_NUMBERS, len(shares) - 1, step)]
    # A hidden keypoint lies at the origin, or has a low score.
    shown = [(x, y) for x, y, *score in points if (x or y) and min(score, default=1) >= _LEAST_SCORE]
    return len(shown) > 1 and bool((abs(np.array(shown) - centre) <= _REACH * size).all())


def _crosses_itself(shares: Sequence[float]) -> bool:
    starts = np.array(shares[::2]) + 1j * np.array(shares[1::2])
    edges = np.roll(starts, -1) - starts
    # Which side of each edge every vertex lies on.
    sides = (edges.conj()[:, None] * (starts - starts[:, None])).imag.round(12)
    straddles = sides * np.roll(sides, -1, axis=1) < 0
    return bool((straddles & straddles.T).any())
