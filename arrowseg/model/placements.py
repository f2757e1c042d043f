"""An image that is placed on its sample's frame: a window of a scene, or several files side by side.

Its `path` in `assets` says all of it, so it goes wherever that row does. `schema/README.md` has the syntax.
"""

import math
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from arrowseg.diagnostics.errors import DataError
from arrowseg.diagnostics.limits import check_frame
from arrowseg.model.names import check_relative

TIFF, PNG = ".tif", ".png"

_NUMBER, _COUNT = r"(-?[0-9]{1,12}(?:\.[0-9]{1,12})?)", "([1-9][0-9]{0,8})"
_WINDOW = re.compile(f"#{_NUMBER},{_NUMBER},{_NUMBER},{_NUMBER}(?:,{_COUNT},([0-9a-f]{{1,1024}}))?#")
_END = re.compile(rf"{_COUNT}x{_COUNT}(\.tif|\.png)")
# A centre that lies on the edge between two pixels takes the second, however it was rounded.
_NUDGE = 1e-5


class Piece(NamedTuple):
    """A file, and the frame's window in its pixels. That may pass its edges, or run backwards."""

    path: str
    x: float
    y: float
    width: float
    height: float
    # For a sheet of square PNGs, whose `path` has {x} and {y}: their side, and a bit for each that exists.
    side: int = 0
    present: int = 0

    def __str__(self) -> str:
        numbers = [f"{number:z.6f}".rstrip("0").rstrip(".") for number in self[1:5]]
        sheet = [str(self.side), f"{self.present:x}"] if self.side else []
        return f"{self.path}#{','.join([*numbers, *sheet])}#"

    def files(self) -> Iterator["Piece"]:
        """Itself, or the tiles of its sheet."""
        if not self.side:
            yield self
            return
        left, top = int(self.x // self.side), int(self.y // self.side)
        across = max(math.ceil((self.x + self.width) / self.side) - left, 1)
        for bit in range(self.present.bit_length()):
            if self.present >> bit & 1:
                column, row = left + bit % across, top + bit // across
                path = f"{column}_{row}".join(self.path.rsplit("{x}_{y}", 1))
                yield Piece(path, self.x - column * self.side, self.y - row * self.side, *self[3:6])


class Placement(NamedTuple):
    """Each pixel of the frame is the one under its centre, in the first piece that has data there."""

    pieces: tuple[Piece, ...]
    width: int
    height: int
    suffix: str

    @property
    def path(self) -> str:
        return f"{''.join(map(str, self.pieces))}{self.width}x{self.height}{self.suffix}"

    def indices(self, piece: Piece, box: Sequence[int]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """The piece's rows and columns, for those of a box of the frame."""
        x0, y0, x1, y1 = box
        rows = piece.y + (np.arange(y0, y1) + 0.5) * piece.height / self.height
        columns = piece.x + (np.arange(x0, x1) + 0.5) * piece.width / self.width
        return np.floor(rows + _NUDGE).astype(np.intp), np.floor(columns + _NUDGE).astype(np.intp)

    def is_covered(self, shapes: Sequence[tuple[int, int]]) -> bool:
        """Whether files of these heights and widths, one for each piece, leave out none of the frame."""
        sides = [
            [
                (own >= 0) & (own < size)
                for own, size in zip(self.indices(piece, self.box), shape, strict=True)
            ]
            for piece, shape in zip(self.pieces, shapes, strict=True)
        ]
        if any(rows.all() and columns.all() for rows, columns in sides):
            return True
        rows, columns = (np.unique(np.transpose(own), axis=0) for own in zip(*sides, strict=True))
        return all((row & column).any() for row, column in product(rows, columns))

    @property
    def box(self) -> tuple[int, int, int, int]:
        return 0, 0, self.width, self.height


def placement_of(path: str) -> Placement | None:
    """None for the path of a plain file."""
    return _parsed(path) if "#" in path else None


def image_files(path: str) -> list[str]:
    """The paths of the files that a row of `assets` needs."""
    placement = placement_of(path)
    return [own.path for piece in placement.pieces for own in piece.files()] if placement else [path]


@lru_cache(maxsize=256)
def _parsed(path: str) -> Placement | None:
    pieces, start = [], 0
    for found in _WINDOW.finditer(path):
        x, y, width, height, side, present = found.groups("0")
        file = check_relative(path[start : found.start()], what="image")
        pieces.append(
            Piece(file, float(x), float(y), float(width), float(height), int(side), int(present, 16))
        )
        start = found.end()
    if not pieces or not (end := _END.fullmatch(path, start)):
        return None
    if any(bool(piece.present) != (end[3] == PNG) for piece in pieces):
        raise DataError(f"the image {path!r} must be made of TIFFs, or else of sheets of PNGs. Correct it.")
    check_frame(int(end[2]), int(end[1]))
    return Placement(tuple(pieces), int(end[1]), int(end[2]), end[3])
