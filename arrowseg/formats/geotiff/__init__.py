"""Label rasters as GeoTIFF, in any coordinate system. The folders are laid out as for `png`."""
