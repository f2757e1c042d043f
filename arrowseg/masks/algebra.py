"""Masks made from masks. Like the SQL functions of the same names, these build no full frame.

A mask is a blob or a 2-D array. Given a list or an Arrow column of them, a function returns an Arrow array.
"""

from collections.abc import Iterable
from typing import overload

import pyarrow as pa

from arrowseg.diagnostics.errors import check_type
from arrowseg.masks.codecs import DEFAULT_CODEC, headers
from arrowseg.masks.columns import as_blob, over_rows
from arrowseg.masks.repeats import decode_repeats
from arrowseg.masks.runs import Keep, Runs
from arrowseg.masks.spans import decodable_spans
from arrowseg.masks.types import MaskLike, Masks


@overload
def mask_union(a: MaskLike, b: MaskLike) -> bytes: ...
@overload
def mask_union(a: MaskLike | Masks, b: MaskLike | Masks) -> pa.Array: ...
def mask_union(a: MaskLike | Masks, b: MaskLike | Masks) -> object:
    """The blob of the pixels that are in `a` or `b`.

    >>> masks.mask_area(masks.mask_union(np.array([[0, 1, 1]]), np.array([[1, 1, 0]])))
    3
    """
    return _combine(a, b, Keep.EITHER)


@overload
def mask_intersection(a: MaskLike, b: MaskLike) -> bytes: ...
@overload
def mask_intersection(a: MaskLike | Masks, b: MaskLike | Masks) -> pa.Array: ...
def mask_intersection(a: MaskLike | Masks, b: MaskLike | Masks) -> object:
    """The blob of the pixels that are in both `a` and `b`.

    >>> masks.bbox(masks.mask_intersection(np.array([[0, 1, 1]]), np.array([[1, 1, 0]])))
    (1, 0, 2, 1)
    """
    return _combine(a, b, Keep.BOTH)


@overload
def mask_difference(a: MaskLike, b: MaskLike) -> bytes: ...
@overload
def mask_difference(a: MaskLike | Masks, b: MaskLike | Masks) -> pa.Array: ...
def mask_difference(a: MaskLike | Masks, b: MaskLike | Masks) -> object:
    """The blob of the pixels of `a` that are not in `b`.

    >>> masks.bbox(masks.mask_difference(np.array([[0, 1, 1]]), np.array([[1, 1, 0]])))
    (2, 0, 3, 1)
    """
    return _combine(a, b, Keep.FIRST_ALONE)


def mask_union_agg(masks: Iterable[MaskLike | None] | Masks) -> bytes | None:
    """The blob of the pixels that are in any of `masks`. Nulls are skipped, and with no mask it is None.

    >>> masks.mask_area(masks.mask_union_agg([np.array([[0, 0, 1]]), None, np.array([[1, 0, 0]])]))
    2
    """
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


def _combine(a: MaskLike | Masks, b: MaskLike | Masks, keep: Keep) -> object:
    def combined(first: pa.Array, second: pa.Array) -> list[bytes]:
        return decode_repeats(first).combine(decode_repeats(second), keep).encode(DEFAULT_CODEC)

    return over_rows(combined, pa.large_binary(), [a, b])
