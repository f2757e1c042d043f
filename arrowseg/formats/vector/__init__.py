"""Features on a map, from GeoJSON, GeoPackage, Shapefile or GeoParquet, drawn onto samples."""
