"""A sample that lies on a grid of its own."""

import msgspec
from msgspec.structs import asdict, replace

from arrowseg.geo.grids import GRID_KEY, Bounds, Grid
from arrowseg.model.extras import extra_text
from arrowseg.model.records import Sample


def on_grid(sample: Sample, grid: Grid) -> Sample:
    """With the grid in its `extra`, and its bounds, which are null if the grid is not tied to the Earth."""
    bounds = grid.bounds(sample.width, sample.height)
    extra = msgspec.json.decode(sample.extra or "{}") | {GRID_KEY: asdict(grid)}
    sides = bounds._asdict() if bounds else dict.fromkeys(Bounds._fields)
    return replace(sample, extra=extra_text(extra), **sides)
