"""Whether two frames cover the same ground, and how the pixels of one must be turned to lie on the other."""

from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from arrowseg.geo.grids import Grid, grid_of
from arrowseg.geo.places import Place

# In pixels. Under half of one, each pixel's centre still lies in the same pixel of the other frame.
_TOLERANCE = 0.45
# In pixels: how far a row may stray from another grid's, and what rounding adds to a whole number.
_STRAIGHT, _ROUNDING = 0.05, 1e-3
# The places that are compared, in shares of a frame. Its middle shows a difference of projections.
_SHARES = np.array(list(product((0, 0.5, 1), repeat=2)))


class Turn(NamedTuple):
    """Rows and columns are swapped first, and then reversed."""

    swaps: bool = False
    reverses_x: bool = False
    reverses_y: bool = False

    def of_size(self, width: int, height: int) -> tuple[int, int]:
        return (height, width) if self.swaps else (width, height)

    def of_points(self, points: NDArray[Any], width: int, height: int) -> NDArray[Any]:
        """Rows of x and y, in a frame that has this size before the turn."""
        points = points[:, ::-1] if self.swaps else points
        return np.where(self[1:], np.subtract(self.of_size(width, height), points), points)

    def of_pixels(self, pixels: NDArray[Any]) -> NDArray[Any]:
        pixels = pixels.T if self.swaps else pixels
        return pixels[:: -1 if self.reverses_y else 1, :: -1 if self.reverses_x else 1]


UNTURNED = Turn()
_TURNS = [Turn(*steps) for steps in product((False, True), repeat=3)]


class Footprint(NamedTuple):
    grid: Grid
    width: int
    height: int

    @classmethod
    def of(cls, sample: Any) -> "Footprint | None":
        """None for a sample that says nothing of where it lies."""
        grid = place.grid() if (place := Place.of(sample)) else grid_of(sample.extra)
        return cls(grid, sample.width, sample.height) if grid else None

    def box(self, inset: float = 0) -> tuple[float, ...]:
        """West, south, east and north in its own coordinates, from `inset` pixels inside its edges."""
        xs, ys = self.grid.on_map(*(_SHARES * (self.width - 2 * inset, self.height - 2 * inset) + inset).T)
        return float(xs.min()), float(ys.min()), float(xs.max()), float(ys.max())

    def holds_centre_of(self, other: "Footprint") -> bool:
        [(x, y)] = self.grid.pixels_of(other.grid, np.array([[other.width / 2, other.height / 2]]))
        return bool(0 <= x <= self.width and 0 <= y <= self.height)

    def window_in(self, other: "Footprint") -> tuple[float, float, float, float] | None:
        """Its x, y, width and height in the other's pixels. None unless their rows run side by side."""
        points = other.grid.pixels_of(self.grid, _SHARES * (self.width, self.height))
        with np.errstate(invalid="ignore"):
            corner, size = points[0], points[-1] - points[0]
            if not (np.abs(corner + _SHARES * size - points) < _STRAIGHT).all():
                return None
        window = np.concatenate([corner, size])
        x, y, width, height = np.where(np.abs(window - window.round()) < _ROUNDING, window.round(), window)
        return float(x), float(y), float(width), float(height)

    def turn_onto(self, other: "Footprint") -> Turn | None:
        """None if the other covers other ground. Its pixels may be of another size."""
        if self == other:
            return UNTURNED
        size = (self.width, self.height)
        for turn in _TURNS:
            theirs = turn.of_points(_SHARES, 1, 1) * (other.width, other.height)
            if (np.abs(self.grid.pixels_of(other.grid, theirs) - _SHARES * size) < _TOLERANCE).all():
                return turn
        return None

    def turned(self, turn: Turn) -> "Footprint":
        """The same ground, for pixels that were turned."""
        width, height = turn.of_size(self.width, self.height)
        back = Turn(True, turn.reverses_y, turn.reverses_x) if turn.swaps else turn
        x, y = back.of_points(np.array([[0, 0], [1, 0], [0, 1]]), width, height).T
        a, b, _, d, e, _ = self.grid.transform
        (a, b), (d, e) = (np.array([[a, b], [d, e]]) @ [x[1:] - x[0], y[1:] - y[0]]).tolist()
        c, f = map(float, self.grid.on_map(x[0], y[0]))
        return Footprint(Grid(self.grid.crs, (a, b, c, d, e, f)), width, height)

    def __str__(self) -> str:
        (x0, x1), (y0, y1) = self.grid.on_map([0, self.width], [0, self.height])
        crs = (self.grid.crs or "no coordinate system").partition(",")[0]
        return f"from ({x0:.10g}, {y0:.10g}) to ({x1:.10g}, {y1:.10g}) in {crs}"
