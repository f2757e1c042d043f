"""Putting samples into a split, taking them out, and moving them."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from arrowseg.diagnostics.errors import UsageError, check_type
from arrowseg.diagnostics.reports import counted
from arrowseg.edit.commit import Edit
from arrowseg.model.tables import SPLITS
from arrowseg.query.filter_rows import select_parts
from arrowseg.query.filters import Filter
from arrowseg.storage.changes import Changes, NumberedRows
from arrowseg.storage.selections import Flags, PartSelection


def add_to_split(edit: Edit, filter_: Filter, split: str) -> int:
    return _change(edit, filter_, split, "added {} to {!r}", joins=True, leaves_others=False)


def move_to_split(edit: Edit, filter_: Filter, split: str) -> int:
    return _change(edit, filter_, split, "moved {} to {!r}", joins=True, leaves_others=True)


def remove_from_split(edit: Edit, filter_: Filter, split: str) -> int:
    check_type("split", split, str, "a split's name")
    Filter().with_values(edit.engine.snapshot, split=split)  # Refuses a name that no dataset has.
    return _change(edit, filter_, split, "removed {} from {!r}", joins=False, leaves_others=False)


def check_split_name(split: object) -> None:
    if not isinstance(split, str) or not split.strip() or not split.isprintable():
        raise UsageError(f"{split!r} cannot name a split. Give a name of printable text.")


def set_splits(
    edit: Edit, part: PartSelection, choices: Sequence[list[str] | None], chosen: NDArray[np.int64]
) -> int:
    """Give each of a part's samples the splits of its choice, and count them. With None it keeps its own."""
    is_changed = np.array([own is not None for own in choices])[chosen]
    if is_changed.any():
        splits = pa.array(choices, pa.list_(pa.string())).take(chosen)
        joining = pc.list_parent_indices(splits).to_numpy()
        _write(edit, part, is_changed[part.owners("splits")], joining, splits.flatten())
    return int(is_changed.sum())


def _write(
    edit: Edit, part: PartSelection, removed: Flags, joining: NDArray[np.int64], splits: pa.Array
) -> None:
    """`removed` flags rows of `splits`. `joining` has the sample of each new row, in order."""
    new = part.columns("samples", ["dataset", "video_id"]).take(joining).combine_chunks()
    new = new.append_column("split", splits).cast(SPLITS)
    places = part.owners("splits").searchsorted(joining, "right")
    inserted = [NumberedRows(places, own) for own in new.to_batches() if own]
    edit.change(part, splits=Changes(removed=removed, inserted=inserted))


def _change(
    edit: Edit, filter_: Filter, split: str, summary: str, *, joins: bool, leaves_others: bool
) -> int:
    if joins:
        check_split_name(split)
    count = 0
    for selected in select_parts(edit.engine, filter_):
        wanted = selected.samples_with_rows() if filter_.chooses_rows else selected.samples.flags()
        owners = selected.owners("splits")
        is_own = pc.equal(selected.columns("splits", ["split"])[0], split).to_numpy().astype(bool)
        removed = wanted[owners] & np.where(is_own, not joins, leaves_others)
        joining = np.setdiff1d(np.flatnonzero(wanted & joins), owners[is_own])
        if changed := len(np.union1d(joining, owners[removed])):
            _write(edit, selected, removed, joining, pa.repeat(split, len(joining)))
            count += changed
    edit.commit(summary.format(counted(count, "sample"), split))
    return count
