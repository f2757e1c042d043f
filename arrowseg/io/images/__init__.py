"""Photos and satellite bands: their files, headers and pixels."""
