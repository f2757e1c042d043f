"""Decoded masks and frames, read with pyarrow and the kernel. This package knows no SQL."""
