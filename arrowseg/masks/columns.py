"""Applying a function of decoded masks to single values or to whole columns, with SQL's rule for nulls."""

from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from arrowseg.diagnostics.errors import UsageError
from arrowseg.masks.codecs import headers
from arrowseg.masks.convert import encode
from arrowseg.masks.spans import decodable_spans


def over_rows(
    function: Callable[..., Any],
    result: pa.DataType,
    masks: Sequence[Any],
    others: Sequence[Any] = (),
    *,
    in_spans: bool = True,
) -> Any:
    """`function` of the rows that have no null: one value if every argument is one, else an Arrow array.

    It is given Arrow arrays, and with `in_spans` no more of them than can be decoded together.
    """
    given = [*map(_blobs, masks), *map(_values, others)]
    lengths = {len(column) for column, is_single in given if not is_single}
    if len(lengths) > 1:
        raise UsageError(f"Columns of {sorted(lengths)} values cannot be paired. Give them one length.")
    count = min(lengths, default=1)
    columns = [pa.repeat(column[0], count) if is_single else column for column, is_single in given]
    present = None
    if any(column.null_count for column in columns):
        present = reduce(pc.and_, (column.is_valid() for column in columns))
        columns = [column.filter(present) for column in columns]
    pixels = np.zeros(len(columns[0]), np.int64)
    for column in columns[: len(masks)] if in_spans else ():
        pixels += headers(column).crop_pixels
    pieces = [function(*(column[span] for column in columns)) for span in decodable_spans(pixels)]
    values = pa.concat_arrays([pa.array(piece, result) for piece in pieces or [[]]])
    if present is not None:
        flags = present.to_numpy(zero_copy_only=False)
        values = values.take(pa.array(np.cumsum(flags) - 1, mask=~flags))
    return values if lengths else values[0].as_py()


def as_blob(mask: Any) -> bytes | None:
    if isinstance(mask, pa.Scalar):
        return as_blob(mask.as_py())
    if mask is None or isinstance(mask, bytes):
        return mask
    return bytes(mask) if isinstance(mask, bytearray | memoryview) else encode(mask)


def _blobs(masks: Any) -> tuple[pa.Array, bool]:
    """A column of blobs, and whether it was given as a single mask."""
    if isinstance(masks, pa.ChunkedArray | pa.Array):
        return _values(masks)
    is_picture = getattr(masks, "ndim", None) == 2 or not hasattr(masks, "__iter__")
    if is_picture or isinstance(masks, bytes | bytearray | memoryview | str | pa.Scalar | Mapping):
        return pa.array([as_blob(masks)], pa.large_binary()), True
    return pa.array(list(map(as_blob, masks)), pa.large_binary()), False


def _values(values: Any) -> tuple[pa.Array, bool]:
    if isinstance(values, pa.ChunkedArray):
        return values.combine_chunks(), False
    if isinstance(values, pa.Table):
        return values.to_struct_array().combine_chunks(), False
    is_single = isinstance(values, Mapping) or not hasattr(values, "__len__")
    return pa.array([values] if is_single else values), is_single
