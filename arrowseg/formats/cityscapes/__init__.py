"""Cityscapes, as it is downloaded."""
