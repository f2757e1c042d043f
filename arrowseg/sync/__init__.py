"""Bringing a dataset up to date with its source, and keeping the user's edits."""
