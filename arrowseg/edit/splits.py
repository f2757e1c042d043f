"""Putting samples into a split, taking them out, and moving them."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from arrowseg.diagnostics.errors import UsageError, check_type
from arrowseg.diagnostics.reports import counted
from arrowseg.edit.commit import Edit
from arrowseg.model.tables import SPLITS
from arrowseg.query.engine import Engine
from arrowseg.query.filter_rows import select_parts
from arrowseg.query.filters import Filter
from arrowseg.storage.files import Staging, write_file
from arrowseg.storage.manifest import Part
from arrowseg.storage.selections import Flags, PartSelection, RowSet


def add_to_split(engine: Engine, filter_: Filter, split: str) -> Edit:
    _check_name(split)
    selections = _changing(engine, filter_, lambda selected: ~_is_member(selected, split))
    count = sum(selected.samples.count for selected in selections)
    summary = f"added {counted(count, 'sample')} to {split!r}"
    return Edit("add_to_split", count, summary, selections, partial(_rewrite, joins=split))


def move_to_split(engine: Engine, filter_: Filter, split: str) -> Edit:
    def is_elsewhere(selected: PartSelection) -> Flags:
        memberships = np.bincount(selected.owners("splits"), minlength=selected.samples.size)
        return np.asarray(~_is_member(selected, split) | (memberships > 1))

    _check_name(split)
    selections = _changing(engine, filter_, is_elsewhere)
    count = sum(selected.samples.count for selected in selections)
    summary = f"moved {counted(count, 'sample')} to {split!r}"
    return Edit(
        "move_to_split", count, summary, selections, partial(_rewrite, joins=split, leaves=lambda name: True)
    )


def remove_from_split(engine: Engine, filter_: Filter, split: str) -> Edit:
    check_type("split", split, str, "a split's name")
    Filter().with_values(engine.snapshot, split=split)  # Refuses a name that no dataset has.
    selections = _changing(engine, filter_, lambda selected: _is_member(selected, split))
    count = sum(selected.samples.count for selected in selections)
    summary = f"removed {counted(count, 'sample')} from {split!r}"
    return Edit("remove_from_split", count, summary, selections, partial(_rewrite, leaves=split.__eq__))


def _check_name(split: str) -> None:
    if not isinstance(split, str) or not split.strip() or not split.isprintable():
        raise UsageError(f"{split!r} cannot name a split. Give a name of printable text.")


def _rewrite(
    staging: Staging,
    selected: PartSelection,
    *,
    joins: str | None = None,
    leaves: Callable[[str], bool] = lambda name: False,
) -> Part:
    rows = selected.columns("splits", SPLITS.names)
    left = pa.array(filter(leaves, rows["split"].unique().to_pylist()), pa.string())
    kept = ~(selected.flags("splits") & pc.is_in(rows["split"], left).to_numpy().astype(bool))
    rows, owners = rows.filter(kept), selected.owners("splits")[kept]
    if joins is not None:
        joining = np.flatnonzero(selected.samples.flags())
        new = selected.columns("samples", ["dataset", "video_id"]).take(joining)
        rows = pa.concat_tables([rows, new.append_column("split", pa.repeat(joins, len(new))).cast(SPLITS)])
        rows = rows.take(np.argsort(np.concatenate([owners, joining]), kind="stable"))
    return msgspec.structs.replace(selected.part, splits=write_file(staging, "splits", rows.to_batches()))


def _is_member(selected: PartSelection, split: str) -> Flags:
    flags = np.zeros(selected.samples.size, bool)
    names = selected.columns("splits", ["split"])[0]
    flags[selected.owners("splits")[pc.equal(names, split).to_numpy().astype(bool)]] = True
    return flags


def _changing(
    engine: Engine, filter_: Filter, would_change: Callable[[PartSelection], Flags]
) -> list[PartSelection]:
    selections = []
    for selected in select_parts(engine, filter_):
        wanted = selected.samples_with_rows() if filter_.chooses_rows else selected.samples.flags()
        if wanted.any():
            wanted &= would_change(selected)
        if wanted.any():
            selections.append(replace(selected, samples=RowSet.of(wanted)))
    return selections
