"""Places on the Earth: projections, grids and the areas of pixels. It knows no masks."""
