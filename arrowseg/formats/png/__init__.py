"""A folder of class maps: `<id>.png`, perhaps with `classes.json`, `images/` and `splits/` beside them."""
