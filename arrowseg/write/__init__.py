"""`Store.write`: a dataset from Python values."""
