"""SatlasPretrain as its tars unpack: `static/`, `dynamic/`, the scenes, and `metadata/`."""
