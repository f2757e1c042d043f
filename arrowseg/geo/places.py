"""Where a frame lies: by its own grid if it has one, and else by its bounds, as a cut of Web Mercator."""

from typing import NamedTuple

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
            return grid.area(runs, box)
        y, x0, x1 = runs.T
        edges = mercator.latitude(
            np.arange(box[1], box[3] + 1), height=self.height, north=self.north, south=self.south
        )
        row_areas = mercator.zone_areas(edges) * np.radians(self.east - self.west) / self.width
        return float(row_areas[y - box[1]] @ (x1 - x0))
