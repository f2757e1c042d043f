"""Adding datasets to a store from a source's files."""
