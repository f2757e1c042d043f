"""vidlabel datasets, spec 0.4 to 0.6."""
