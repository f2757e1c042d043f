"""GeoParquet: outlines in longitude and latitude, of each row or of each region of a class."""
