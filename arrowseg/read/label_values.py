"""The numbers that a frame's label map is painted with."""

import itertools
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from arrowseg.diagnostics.errors import DataError, UsageError, check_type, unknown_name
from arrowseg.read.frame_index import BOX, MASK, NO_ID, DatasetReader, unsigned_type


def fill_and_dtype(
    reader: DatasetReader, by: str, fill: int | None, dtype: DTypeLike | None
) -> tuple[int, np.dtype[Any]]:
    check_type("by", by, str, "'segment_id', 'label_id' or 'index'")
    if by not in reader.dtypes:
        raise unknown_name("label map by", by, reader.dtypes)
    if fill is None:
        fill = reader.facts.fill if by == "label_id" else 0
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
    return int(fill), np.promote_types(reader.dtypes[by], unsigned_type(fill))


def mask_values(reader: DatasetReader, rows: NDArray[Any], by: str, fill: int, name: str) -> list[int]:
    """One for each of the rows that is a mask."""
    is_mask = rows["kind"] == MASK
    values: list[int]
    if by == "index":
        values = (np.flatnonzero(is_mask[rows["kind"] <= BOX]) + 1).tolist()
    elif by == "label_id":
        labels = rows["label"][is_mask].tolist()
        values = reader.ids_of(labels)
        if not reader.unpainted.isdisjoint(labels):
            return _with_fill(reader, labels, values, fill, name)
    else:
        values = rows["segment_id"][is_mask].tolist()
        lacking = {NO_ID} if fill else {NO_ID, 0}
        if not lacking.isdisjoint(values):
            free = itertools.filterfalse({fill, *values}.__contains__, itertools.count(1))
            values = [next(free) if value in lacking else value for value in values]
    _check(values, by, fill, name)
    return values


def _with_fill(
    reader: DatasetReader, labels: list[int], values: list[int], fill: int, name: str
) -> list[int]:
    """Masks of void are the fill, and those of background are what a pixel with no mask would be."""
    is_class = [label not in reader.unpainted for label in labels]
    _check(list(itertools.compress(values, is_class)), "label_id", fill, name)
    return [value if flag else fill for value, flag in zip(values, is_class, strict=True)]


def _check(values: list[int], by: str, fill: int, name: str) -> None:
    if fill in values:
        fault = f"equal to the fill, {fill}"
    elif values and min(values) < 0:
        fault = "that is negative"
    elif by == "segment_id" and len(set(values)) < len(values):
        fault = "that another mask has too"
    else:
        return
    mend = "Use label_map(by='index')." if by != "index" else ""
    mend = f"Give another fill. {mend}".strip() if fill in values else mend
    raise DataError(f"A mask of {name} has a {by} {fault}, so it would be lost in the map. {mend}")
