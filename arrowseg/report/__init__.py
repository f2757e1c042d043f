"""A report on a selection: its tables, its findings and its page."""
