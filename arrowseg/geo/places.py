"""Where a frame lies: by its own grid if it has one, and else by its bounds, as a cut of Web Mercator."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from arrowseg.geo import mercator
from arrowseg.geo.grids import WEB_MERCATOR, Grid, grid_of, overriding_grid


class Place(NamedTuple):
    """Its fields are columns of `samples`."""

    width: int
    height: int
    west: float
    south: float
    east: float
    north: float
    extra: str | None

    @classmethod
    def of(cls, sample: object) -> "Place | None":
        """None for a sample with no georeference."""
        place = cls(*(getattr(sample, name) for name in cls._fields))
        return None if None in place[:-1] else place

    def grid(self) -> Grid:
        if grid := grid_of(self.extra):
            return grid
        left, top = mercator.web_mercator(self.west, self.north)
        right, bottom = mercator.web_mercator(self.east, self.south)
        return Grid(
            WEB_MERCATOR, ((right - left) / self.width, 0, left, 0, (bottom - top) / self.height, top)
        )

    def degrees(self, points: NDArray[np.float64]) -> NDArray[np.float64]:
        """Rows of x and y as rows of longitude and latitude."""
        x, y = points.T
        if grid := overriding_grid(self.extra):
            return np.column_stack(grid.degrees(x, y, middle=(self.west + self.east) / 2))
        # Far outside the frame the formula overflows, to the right answer: a pole.
        with np.errstate(over="ignore"):
            lat = mercator.latitude(y, height=self.height, north=self.north, south=self.south)
        return np.column_stack([mercator.longitude(x, width=self.width, west=self.west, east=self.east), lat])

    def area(self, runs: NDArray[np.int32], box: NDArray[np.int64]) -> float:
        """The square metres of a mask's runs on the WGS 84 ellipsoid. `box` is the mask's own."""
        if grid := overriding_grid(self.extra):
            return grid.area(as_rectangles(runs), box) if len(runs) else 0.0
        y, x0, x1 = runs.T
        return float(self._column_areas(np.arange(box[1], box[3] + 1))[y - box[1]] @ (x1 - x0))

    def box_area(self, box: NDArray[np.float64]) -> float:
        if grid := overriding_grid(self.extra):
            return grid.area(box[None], box) if (box[:2] < box[2:]).all() else 0.0
        return abs(float(self._column_areas(box[1::2])[0] * (box[2] - box[0])))

    def corner_areas(self, points: NDArray[Any]) -> NDArray[np.float64]:
        """For corners of pixels: the square metres of the rectangle from the top left of them all to each."""
        x, y = points.T
        box = np.array([x.min(), y.min(), x.max(), y.max()], np.int64)
        x, y = x - box[0], y - box[1]
        if grid := overriding_grid(self.extra):
            return grid.corner_areas(x, y, box)
        return np.asarray(x * np.append(0, np.cumsum(self._column_areas(np.arange(box[1], box[3] + 1))))[y])

    def _column_areas(self, y: NDArray[Any]) -> NDArray[np.float64]:
        """In Web Mercator, of a column of pixels between each of these rows' edges and the next."""
        with np.errstate(over="ignore"):
            edges = mercator.latitude(y, height=self.height, north=self.north, south=self.south)
        return np.asarray(mercator.zone_areas(edges) * np.radians(self.east - self.west) / self.width)


def as_rectangles(runs: NDArray[np.int32]) -> NDArray[np.int32]:
    """Rows of y, x0 and x1 as rows of x0, y0, x1 and y1."""
    y, x0, x1 = runs.T
    return np.column_stack([x0, y, x1, y + 1])
