"""Pictures of annotations, for files and notebooks."""
