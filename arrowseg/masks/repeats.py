"""Decoding masks that come again and again: a join meets each many times, and in many calls."""

import sys
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from arrowseg.diagnostics import limits
from arrowseg.masks import _kernel, spans, zstd
from arrowseg.masks.codecs import layout
from arrowseg.masks.runs import Runs

# Each of DuckDB's threads has some thousands of masks in play.
_REMEMBERED_BYTES = min(32 * limits.core_count(), 256) << 20

_memo = _kernel.new_memo()


def decode_repeats(column: pa.Array) -> Runs:
    return _recall(column, range(len(column)), sys.maxsize)


def decode_pairs(
    first: pa.Array, second: pa.Array, rows: NDArray[np.intp]
) -> Iterator[tuple[NDArray[np.intp], Runs, Runs]]:
    """These rows with their masks from both columns, in pieces whose new masks can be decoded together."""
    while len(rows):
        left = _recall(first, rows.tolist(), spans.SPAN_PIXELS)
        right = _recall(second, rows[: len(left)].tolist(), spans.SPAN_PIXELS)
        some, rows = rows[: len(right)], rows[len(right) :]
        if len(right) < len(left):
            left = _recall(first, some.tolist(), sys.maxsize)
        yield some, left, right


def forget() -> None:
    """Start a new memo. The old one lives on while masks from it are in use."""
    global _memo
    _memo = _kernel.new_memo()


def _recall(column: pa.Array, rows: Sequence[int], pixels: int) -> Runs:
    """The first of these rows: as many as need no more than `pixels` decoded."""
    memo = _memo
    batch, size = _kernel.recall(memo, layout(column), rows, pixels, limits.max_pixels(), zstd.decompress)
    if size > _REMEMBERED_BYTES and memo is _memo:
        forget()
    return Runs(batch)
