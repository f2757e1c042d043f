"""Adding datasets to a store: from a source folder, or from Python values."""
