"""Decoding masks that come again and again: a join meets each many times, and in many calls."""

import sys
from collections.abc import Iterator, Sequence

import pyarrow as pa

from arrowseg import limits, readahead
from arrowseg.masks import _kernel, zstd
from arrowseg.masks.codecs import layout
from arrowseg.masks.runs import Runs

# Each of DuckDB's threads has some thousands of masks in play.
_REMEMBERED_BYTES = min(32 * readahead.core_count(), 256) << 20

_memo = _kernel.new_memo()


def decode_repeats(column: pa.Array) -> Runs:
    return _recall(column, range(len(column)), sys.maxsize)


def decode_pairs(first: pa.Array, second: pa.Array, rows: list[int]) -> Iterator[tuple[Runs, Runs]]:
    """These rows of both columns, in pieces whose new masks can be decoded together."""
    while rows:
        left = _recall(first, rows, readahead.SPAN_PIXELS)
        right = _recall(second, rows[: len(left)], readahead.SPAN_PIXELS)
        if len(right) < len(left):
            left = _recall(first, rows[: len(right)], sys.maxsize)
        yield left, right
        rows = rows[len(right) :]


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
