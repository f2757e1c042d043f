"""Places on the Earth: projections, grids, alignment and the areas of pixels. It knows no masks."""
