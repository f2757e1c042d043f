"""Columns of a user's table or query, with the types that `annotations` has. No id is rounded."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from arrowseg.diagnostics.errors import DataError, UsageError, check_names
from arrowseg.masks.codecs import DEFAULT_CODEC, FIRST_BYTES, RASTER_CODEC, headers
from arrowseg.masks.runs import Runs
from arrowseg.model.batches import BOX_COLUMNS
from arrowseg.model.rules import refusal
from arrowseg.model.tables import ANNOTATIONS

_TEXT = (pa.string(), pa.large_string(), pa.string_view())
_BLOBS = (pa.binary(), pa.large_binary(), pa.binary_view())
_WANTED = {
    "mask": "blobs, as masks.encode makes of arrays",
    "extra": "JSON text, as to_json makes in SQL",
    "is_crowd": "true or false",
}


def stored_names(given: Sequence[str]) -> list[str]:
    """The columns of `annotations` that a table with these columns gives. `box` is the four corners."""
    if unnamed := [name for name in given if "(" in name]:
        raise UsageError(
            f"The column {unnamed[0]!r} has no name of its own. Give it one with AS, as in AS mask."
        )
    check_names("column of annotations", given, [*ANNOTATIONS.names, "box"])
    names = [own for name in given for own in (BOX_COLUMNS if name == "box" else [name])]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise UsageError(f"The column {repeated[0]} is given twice. Give it once, and a box or its corners.")
    return names


def typed_batch(given: pa.RecordBatch) -> pa.RecordBatch:
    names, columns = stored_names(given.schema.names), []
    for name, column in zip(given.schema.names, given.columns, strict=True):
        columns += _corners(column) if name == "box" else [column]
    return pa.record_batch(list(map(typed_column, names, columns)), names)


def typed_column(name: str, column: pa.Array) -> pa.Array:
    type_ = ANNOTATIONS.field(name).type
    if pa.types.is_dictionary(column.type):
        column = column.dictionary.cast(_plain(column.type.value_type)).take(column.indices)
    if isinstance(column, pa.ExtensionArray):
        column = column.storage
    if column.null_count == len(column):
        return pa.nulls(len(column), type_)
    if _family(column.type) != _family(type_):
        wanted = _WANTED.get(name, _family(type_))
        raise DataError(f"Its {name} is of the type {column.type}. Give {wanted}.")
    if pa.types.is_floating(column.type) and pa.types.is_integer(type_):
        exact = 2 ** (np.finfo(column.type.to_pandas_dtype()).nmant + 1)
        if (pc.max(pc.abs(column.cast(pa.float64()))).as_py() or 0) > exact:
            raise DataError(f"Its {name} is a float, which has rounded it. Keep that column as integers.")
    if type_ == pa.bool_() and column.type != type_ and not set(column.unique().to_pylist()) <= {0, 1, None}:
        raise DataError(f"Its {name} is neither true nor false. Correct it.")
    try:
        # A decimal is a literal of SQL, and must become the float that the same literal in Python does.
        if pa.types.is_decimal(column.type) and not pa.types.is_integer(type_):
            column = column.cast(pa.string()).cast(pa.float64())
        return column.cast(type_, safe=not pa.types.is_floating(type_))
    except pa.ArrowException as error:
        raise DataError(f"Its {name} does not fit {type_}: {error}.") from error


def _plain(type_: pa.DataType) -> pa.DataType:
    return pa.large_string() if type_ in _TEXT else type_


def _family(type_: pa.DataType) -> str:
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean)
    if any(test(type_) for test in tests):
        return "numbers"
    return "text" if type_ in _TEXT else "blobs" if type_ in _BLOBS else str(type_)


def _corners(boxes: pa.Array) -> list[pa.Array]:
    if boxes.null_count == len(boxes):
        return [boxes] * 4
    if pa.types.is_struct(boxes.type) and sorted(boxes.type.names) == sorted(BOX_COLUMNS):
        return [pc.struct_field(boxes, name) for name in BOX_COLUMNS]
    if hasattr(boxes, "value_lengths") and set(boxes.value_lengths().unique().to_pylist()) <= {4, None}:
        return [pc.list_element(boxes, place) for place in range(4)]
    raise DataError("Its box is not four numbers. Give [x0, y0, x1, y1], or a struct of those.")


@contextmanager
def bad_blobs() -> Iterator[None]:
    try:
        yield
    except DataError as error:
        raise DataError(f"{refusal('Its mask', 'bad_blob')} {error}") from error


def fitted_blobs(blobs: pa.Array, codecs: NDArray[np.object_]) -> tuple[pa.Array, Runs]:
    """Blobs from elsewhere as they are stored, and their runs. `codecs` has the one that each row asks for.

    A stored blob's header gives its box, so its crop must be tight. The default codec takes any other.
    """
    with bad_blobs():
        runs, found = Runs.decode(blobs), headers(blobs)
    is_mask = found.first_byte != FIRST_BYTES[RASTER_CODEC]
    is_loose = (found.crop_boxes != runs.boxes).any(axis=1)
    for codec in set(codecs) - {RASTER_CODEC}:
        is_other = (codec != DEFAULT_CODEC) & (found.first_byte != FIRST_BYTES[codec])
        flags = (is_loose | is_other) & (codecs == codec) & is_mask
        encoded = runs.take(np.flatnonzero(flags).tolist()).encode(codec)
        blobs = pc.replace_with_mask(blobs, flags, pa.array(encoded, blobs.type))
    return blobs, runs
