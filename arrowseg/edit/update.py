"""Giving selected rows new values."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import repeat
from typing import Any

import numpy as np
import pyarrow as pa

from arrowseg.diagnostics.errors import DataError, UsageError, check_names
from arrowseg.diagnostics.reports import counted
from arrowseg.edit.assignment import changed_rows
from arrowseg.edit.commit import Edit
from arrowseg.masks.codecs import DEFAULT_CODEC
from arrowseg.model.annotations import Annotation
from arrowseg.model.batches import BOX_COLUMNS
from arrowseg.model.rules import check_column
from arrowseg.model.values import to_blob, to_record
from arrowseg.query.filter_rows import select_parts
from arrowseg.query.filters import Filter
from arrowseg.storage.changes import BatchQueue, Changes, NumberedRows
from arrowseg.storage.files import GROUP_BYTES, GROUP_ROWS, projected
from arrowseg.storage.selections import PartSelection

COLUMNS = ("status", "is_crowd", "confidence", "track_id", "origin", "author", "mask", "box", "extra")
_NEVER_NULL = ("status", "is_crowd", "origin", "mask", "box")


def update(edit: Edit, filter_: Filter, given: Mapping[str, Any]) -> int:
    _check_columns(given)
    selections = [own for own in select_parts(edit.engine, filter_) if own.annotations.count]
    row = _one_row(given, selections)
    most = min(
        sum(own.annotations.count for own in selections), GROUP_ROWS, GROUP_BYTES // (row.nbytes + 1) + 1
    )
    values, count = BatchQueue(repeat(row.take(np.zeros(most, np.int64)))), 0

    def counting(selected: PartSelection) -> Iterator[NumberedRows]:
        nonlocal count
        for rows in changed_rows(selected, row.schema.names, values):
            count += len(rows.numbers)
            yield rows

    for selected in selections:
        edit.change(selected, annotations=Changes([counting(selected)]))
    summary = f"set {', '.join(given)} of {counted(count, 'annotation')}"
    edit.commit(f"{summary} to {given['status']}" if list(given) == ["status"] else summary)
    return count


def _check_columns(given: Mapping[str, Any]) -> None:
    if "label" in given:
        raise UsageError("A label is changed with relabel, which also keeps the table of labels right.")
    if not given:
        raise UsageError(f"There is nothing to set. Give some of {', '.join(COLUMNS)}.")
    check_names("column to update", given, COLUMNS)
    if empty := [name for name in _NEVER_NULL if name in given and given[name] is None]:
        raise DataError(f"{empty[0]} cannot be None. Give it a value.")
    if "mask" in given and "box" in given:
        raise UsageError("A new mask brings its own box. Give a mask or a box.")


def _one_row(given: Mapping[str, Any], selections: Sequence[PartSelection]) -> pa.RecordBatch:
    """Python's values, with the types that their columns have."""
    values = dict(given)
    if "mask" in values and selections:
        kind = next(selections[0].batches("annotations", ["kind"]))[0][0].as_py()
        values["mask"] = to_blob(values["mask"], kind, DEFAULT_CODEC)
    elif "mask" in values:
        values["mask"] = None
    record = to_record(Annotation, values, "The update")
    values = {name: getattr(record, name) for name in values}
    for name, value in values.items():
        check_column(name, [value])
    values |= dict(zip(BOX_COLUMNS, values.pop("box", ()), strict=False))
    return pa.RecordBatch.from_pylist([values], projected("annotations", list(values)))
