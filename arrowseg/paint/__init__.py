"""Drawing rows over an image. Sheets, notebooks and the viewer all use this one painter."""
