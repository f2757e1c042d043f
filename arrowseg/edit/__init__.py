"""Changing the rows of a dataset that exists."""
