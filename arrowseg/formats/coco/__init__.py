"""COCO's three formats: `instances`, `results` and `panoptic`. They share one key of `extra`."""
