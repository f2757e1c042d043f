"""Giving rows the values that a table has for their ids.

The table may be of any size and in any order. It waits on disk, and only its ids are held.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from arrowseg.diagnostics.errors import DataError, UsageError, naming_the_row
from arrowseg.diagnostics.reports import counted
from arrowseg.edit.assignment import SETTABLE, assign
from arrowseg.edit.commit import Edit
from arrowseg.io.spill import Spill, new_spill
from arrowseg.model.given_columns import stored_names, typed_batch
from arrowseg.parallel.progress import Bar
from arrowseg.query.filter_rows import select_parts
from arrowseg.query.filters import Filter
from arrowseg.query.interrupts import interruptible
from arrowseg.query.tables import as_batches
from arrowseg.read.order import sorted_batches
from arrowseg.storage.selections import PartSelection, RowSet

_ID = "annotation_id"
_Ids = NDArray[np.int64]


def update_from_table(edit: Edit, table: Any) -> int:
    with new_spill() as spill:
        with interruptible():
            given, batches = as_batches(table, "The update")
            names = [name for name in stored_names(given) if name != _ID]
            if _ID not in given or not names:
                raise UsageError(f"The table needs {_ID}, and some of {', '.join(SETTABLE)}. It has {given}.")
            ids, schemas = _set_aside(batches, spill)
        selections, ranks = _locate(edit, ids)
        # Each block is mapped by itself, so that those which have been read take no memory.
        blocks = (
            pa.ipc.read_record_batch(pa.py_buffer(spill.blocks()[n]), own) for n, own in enumerate(schemas)
        )
        count, changed = assign(edit, selections, names, sorted_batches(blocks, ranks))
    edit.commit(f"set {', '.join(changed)} of {counted(count, 'annotation')}")
    return count


def _set_aside(batches: Iterator[pa.RecordBatch], spill: Spill) -> tuple[_Ids, list[pa.Schema]]:
    """The ids, and the schema of each block in which the other columns wait."""
    ids, schemas, start = [np.zeros(0, np.int64)], [], 0
    with Bar.of_rows("read", None) as bar:
        for given in batches:
            batch = naming_the_row(partial(_typed, given), len(given), partial(_name, given, start))
            ids.append(batch[_ID].to_numpy().copy())
            spill.add((values := batch.drop_columns(_ID)).serialize())
            schemas.append(values.schema)
            start += len(batch)
            bar.update(len(batch))
    return np.concatenate(ids), schemas


def _typed(given: pa.RecordBatch, span: slice) -> pa.RecordBatch:
    batch = typed_batch(given[span])
    if batch[_ID].null_count:
        raise DataError("It has no id. New rows are added with write(mode='update').")
    return batch


def _name(given: pa.RecordBatch, start: int, row: int) -> str:
    return f"Row {start + row} of the table, with the {_ID} {given[_ID][row].as_py()!r}, cannot be used."


def _locate(edit: Edit, ids: _Ids) -> tuple[list[PartSelection], _Ids]:
    """The rows that have these ids, and the place of each id among them."""
    order = np.argsort(ids, kind="stable")
    ordered = ids[order]
    for place in np.flatnonzero(ordered[1:] == ordered[:-1]):
        raise DataError(
            f"Rows {order[place]} and {order[place + 1]} of the table both have the {_ID} {ordered[place]}. "
            "Give each annotation once."
        )
    selections, ranks, count = [], np.full(len(ids), -1), 0
    for whole in select_parts(edit.engine, Filter()) if len(ids) else ():
        stored = whole.columns("annotations", [_ID])[0].to_numpy()
        places = ordered.searchsorted(stored).clip(max=len(ids) - 1)
        if (flags := ordered[places] == stored).any():
            selections.append(replace(whole, annotations=(rows := RowSet.of(flags))))
            ranks[order[places[flags]]] = np.arange(count, count + rows.count)
            count += rows.count
    for row in np.flatnonzero(ranks < 0):
        raise DataError(
            f"Row {row} of the table has the {_ID} {ids[row]}, which no annotation has. Its row may have "
            "been deleted or replaced. Leave it out."
        )
    return selections, ranks
