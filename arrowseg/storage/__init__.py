"""Manifests, commits, Parquet files and upkeep. This package knows no format and no SQL."""
