"""Applying a function of decoded masks to single values or to whole columns, with SQL's rule for nulls."""

import math
import reprlib
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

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
    pixels: Callable[..., Any] | None = None,
) -> Any:
    """`function` of the rows that have no null: one value if every argument is one, else an Arrow array.

    It is given Arrow arrays, and no more of them than can be decoded together. `pixels` says from the same
    arrays how many each row will hold, if not those of its masks' crops.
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
    sizes = pixels(*columns) if pixels else sum(headers(own).crop_pixels for own in columns[: len(masks)])
    spans = decodable_spans(np.broadcast_to(sizes, len(columns[0])))
    pieces = [function(*(column[span] for column in columns)) for span in spans]
    values = pa.concat_arrays([pa.array(piece, result) for piece in pieces or [[]]])
    if present is not None:
        flags = present.to_numpy(zero_copy_only=False)
        values = values.take(pa.array(np.cumsum(flags) - 1, mask=~flags))
    return values if lengths else values[0].as_py()


def as_numbers(name: str, column: pa.Array, *, least: int = 0, most: float = math.inf) -> NDArray[np.float64]:
    wanted = f"Give a number from {least}" + (f" to {most:,}." if most < math.inf else " up.")
    try:
        numbers: NDArray[np.float64] = column.cast(pa.float64(), safe=False).to_numpy()
    except pa.ArrowException:
        raise UsageError(f"{name} is of type {column.type}. {wanted}") from None
    if len(wrong := numbers[~((numbers >= least) & (numbers <= most))]):
        raise UsageError(f"{name} is {wrong[0]:g}. {wanted}")
    return numbers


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
    is_single = isinstance(values, Mapping | str) or not hasattr(values, "__len__")
    try:
        return pa.array([values] if is_single else values), is_single
    except (pa.ArrowException, OverflowError) as error:
        raise UsageError(f"{reprlib.repr(values)} is no number or column of numbers: {error}.") from error
