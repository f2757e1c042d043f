"""Formats for training that pack many frames into each file: `webdataset` and `huggingface`."""
