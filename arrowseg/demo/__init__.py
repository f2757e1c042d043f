"""Synthetic datasets, for trying arrowseg with no data of one's own."""
