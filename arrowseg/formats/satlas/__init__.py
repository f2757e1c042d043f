"""Satlas: a folder per task, and in it a folder per example with its label file and its captures."""
