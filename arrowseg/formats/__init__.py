"""A reader, a writer or both for each format. `catalog` lists them, and `common` has what they share."""
