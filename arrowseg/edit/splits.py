"""Putting samples into a split, taking them out, and moving them."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from arrowseg.diagnostics.errors import UsageError, check_type
from arrowseg.diagnostics.reports import counted
from arrowseg.edit.commit import Edit
from arrowseg.model.tables import SPLITS
from arrowseg.query.filter_rows import select_parts
from arrowseg.query.filters import Filter
from arrowseg.storage.changes import Changes, NumberedRows


def add_to_split(edit: Edit, filter_: Filter, split: str) -> int:
    return _change(edit, filter_, split, "added {} to {!r}", joins=True, leaves_others=False)


def move_to_split(edit: Edit, filter_: Filter, split: str) -> int:
    return _change(edit, filter_, split, "moved {} to {!r}", joins=True, leaves_others=True)


def remove_from_split(edit: Edit, filter_: Filter, split: str) -> int:
    check_type("split", split, str, "a split's name")
    Filter().with_values(edit.engine.snapshot, split=split)  # Refuses a name that no dataset has.
    return _change(edit, filter_, split, "removed {} from {!r}", joins=False, leaves_others=False)


def _change(
    edit: Edit, filter_: Filter, split: str, summary: str, *, joins: bool, leaves_others: bool
) -> int:
    if joins and (not isinstance(split, str) or not split.strip() or not split.isprintable()):
        raise UsageError(f"{split!r} cannot name a split. Give a name of printable text.")
    count = 0
    for selected in select_parts(edit.engine, filter_):
        wanted = selected.samples_with_rows() if filter_.chooses_rows else selected.samples.flags()
        owners = selected.owners("splits")
        is_own = pc.equal(selected.columns("splits", ["split"])[0], split).to_numpy().astype(bool)
        removed = wanted[owners] & np.where(is_own, not joins, leaves_others)
        joining = np.setdiff1d(np.flatnonzero(wanted & joins), owners[is_own])
        new = selected.columns("samples", ["dataset", "video_id"]).take(joining).combine_chunks()
        new = new.append_column("split", pa.repeat(split, len(new))).cast(SPLITS)
        inserted = [
            NumberedRows(owners.searchsorted(joining, "right"), own) for own in new.to_batches() if own
        ]
        if changed := len(np.union1d(joining, owners[removed])):
            edit.change(selected, splits=Changes(removed=removed, inserted=inserted))
            count += changed
    edit.commit(summary.format(counted(count, "sample"), split))
    return count
