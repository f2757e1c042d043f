"""Masks made from masks. Like the SQL functions of the same names, these build no full frame.

A mask is a blob or a 2-D array. Given a list or an Arrow column of them, a function returns an Arrow array.
"""

from collections.abc import Iterable
from typing import overload

import pyarrow as pa

from arrowseg.diagnostics.errors import UsageError, check_type
from arrowseg.masks import _kernel
from arrowseg.masks.codecs import DEFAULT_CODEC, headers
from arrowseg.masks.columns import as_blob, over_rows
from arrowseg.masks.repeats import decode_repeats
from arrowseg.masks.runs import Keep, Runs
from arrowseg.masks.spans import decodable_spans
from arrowseg.masks.types import Mask, Masks, Number, Numbers


@overload
def mask_union(a: Mask, b: Mask) -> bytes: ...
@overload
def mask_union(a: Mask | Masks, b: Mask | Masks) -> pa.Array: ...
def mask_union(a: Mask | Masks, b: Mask | Masks) -> object:
    """The blob of the pixels that are in either mask."""
    return _combine(a, b, Keep.EITHER)


@overload
def mask_intersection(a: Mask, b: Mask) -> bytes: ...
@overload
def mask_intersection(a: Mask | Masks, b: Mask | Masks) -> pa.Array: ...
def mask_intersection(a: Mask | Masks, b: Mask | Masks) -> object:
    """The blob of the pixels that are in both masks."""
    return _combine(a, b, Keep.BOTH)


@overload
def mask_difference(a: Mask, b: Mask) -> bytes: ...
@overload
def mask_difference(a: Mask | Masks, b: Mask | Masks) -> pa.Array: ...
def mask_difference(a: Mask | Masks, b: Mask | Masks) -> object:
    """The blob of the pixels of `a` that are not in `b`."""
    return _combine(a, b, Keep.FIRST_ALONE)


def mask_union_agg(masks: Iterable[Mask | None] | Masks) -> bytes | None:
    """The blob of the pixels that are in any of the masks. Nulls are skipped; with no mask it is None."""
    if isinstance(masks, pa.Array | pa.ChunkedArray):
        blobs = masks.drop_null() if masks.null_count else masks
    else:
        check_type("masks", masks, Iterable, "a list or a column of masks")
        blobs = [blob for blob in map(as_blob, masks) if blob is not None]
    united: list[bytes] = []
    for span in decodable_spans(headers(blobs).crop_pixels):
        runs = Runs.concatenate([Runs.decode(united), Runs.decode(blobs[span])])
        united = runs.unite([len(runs)]).encode(DEFAULT_CODEC)
    return united[0] if united else None


@overload
def mask_components(mask: Mask, connectivity: Number = 8) -> list[bytes]: ...
@overload
def mask_components(mask: Mask | Masks, connectivity: Number | Numbers = 8) -> pa.Array: ...
def mask_components(mask: Mask | Masks, connectivity: Number | Numbers = 8) -> object:
    """A blob for each connected region, in reading order. With 4, pixels that share a corner are apart."""

    def regions(blobs: pa.Array, neighbours: pa.Array) -> list[list[bytes]]:
        if wrong := set(neighbours.to_pylist()) - {4, 8}:
            raise UsageError(f"connectivity is {wrong.pop()!r}. Give 4 or 8.")
        batch = Runs.decode(blobs).batch
        return [
            Runs(_kernel.components(batch, row, count == 8)).encode(DEFAULT_CODEC)
            for row, count in enumerate(neighbours.to_pylist())
        ]

    return over_rows(regions, pa.list_(pa.large_binary()), [mask], [connectivity])


def _combine(a: Mask | Masks, b: Mask | Masks, keep: Keep) -> object:
    def combined(first: pa.Array, second: pa.Array) -> list[bytes]:
        return decode_repeats(first).combine(decode_repeats(second), keep).encode(DEFAULT_CODEC)

    return over_rows(combined, pa.large_binary(), [a, b])
