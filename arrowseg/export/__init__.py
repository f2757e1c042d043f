"""Writing a selection in another format."""
