"""Cutting many masks into spans that can be decoded together in bounded memory."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

# Masks are decoded together up to this many crop pixels, which bounds their runs even if they are noise.
SPAN_PIXELS = 1 << 25


def decodable_spans(pixels: NDArray[Any]) -> Iterator[slice]:
    """Cut masks with crops of these sizes into spans that can be decoded together."""
    totals = np.cumsum(pixels)
    start = 0
    while start < len(pixels):
        before = totals[start - 1] if start else 0
        stop = max(int(np.searchsorted(totals, before + SPAN_PIXELS, "right")), start + 1)
        yield slice(start, stop)
        start = stop
