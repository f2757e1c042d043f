"""The numbers that a frame's label map is painted with."""

import itertools
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from arrowseg.diagnostics.errors import DataError, UsageError, check_type, unknown_name
from arrowseg.read.frame_index import BOX, MASK, NO_ID, DatasetReader


def fill_and_dtype(
    reader: DatasetReader, by: str, fill: int | None, dtype: DTypeLike | None
) -> tuple[int, np.dtype[Any]]:
    check_type("by", by, str, "'segment_id', 'label_id' or 'index'")
    if by not in reader.dtypes:
        raise unknown_name("label map by", by, reader.dtypes)
    if fill is None:
        fill = reader.facts.void if by == "label_id" else 0
    elif not isinstance(fill, int | np.integer) or not -(2**63) <= fill < 2**64:
        raise UsageError(f"fill is {fill!r}. Give a whole number.")
    if dtype is not None:
        try:
            return int(fill), np.dtype(dtype)
        except TypeError:
            raise UsageError(f"dtype is {dtype!r}. Give one of NumPy's, such as 'int64'.") from None
    if fill < 0:
        raise UsageError(
            f"fill is {fill}, but a label map is unsigned. Give a signed dtype too, such as 'int64'."
        )
    return int(fill), np.promote_types(reader.dtypes[by], np.min_scalar_type(fill))


def mask_values(reader: DatasetReader, rows: NDArray[Any], by: str, fill: int, name: str) -> list[int]:
    """One for each of the rows that is a mask."""
    is_mask = rows["kind"] == MASK
    values: list[int]
    if by == "index":
        values = (np.flatnonzero(is_mask[rows["kind"] <= BOX]) + 1).tolist()
    elif by == "label_id":
        values = [reader.label_ids[label] or 0 for label in rows["label"][is_mask].tolist()]
    else:
        values = rows["segment_id"][is_mask].tolist()
        lacking = {NO_ID} if fill else {NO_ID, 0}
        if not lacking.isdisjoint(values):
            free = itertools.filterfalse({fill, *values}.__contains__, itertools.count(1))
            values = [next(free) if value in lacking else value for value in values]
    if fill in values:
        fault = f"equal to the fill, {fill}"
    elif values and min(values) < 0:
        fault = "that is negative"
    elif by == "segment_id" and len(set(values)) < len(values):
        fault = "that another mask has too"
    else:
        return values
    mend = "Use label_map(by='index')." if by != "index" else ""
    mend = f"Give another fill. {mend}".strip() if fill in values else mend
    raise DataError(f"A mask of {name} has a {by} {fault}, so it would be lost in the map. {mend}")
