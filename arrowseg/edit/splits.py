"""Putting samples into a split, and taking them out."""

from dataclasses import replace

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from arrowseg.diagnostics.errors import UsageError, check_type
from arrowseg.diagnostics.reports import counted
from arrowseg.edit.commit import Edit
from arrowseg.model.tables import SPLITS
from arrowseg.query.engine import Engine
from arrowseg.query.filters import Filter
from arrowseg.query.matching import select_parts
from arrowseg.storage.files import Staging, write_file
from arrowseg.storage.manifest import Part
from arrowseg.storage.selections import PartSelection, RowSet


def add_to_split(engine: Engine, filter_: Filter, split: str) -> Edit:
    if not isinstance(split, str) or not split.strip() or not split.isprintable():
        raise UsageError(f"{split!r} cannot name a split. Give a name of printable text.")

    def rewrite(staging: Staging, selected: PartSelection) -> Part:
        joining = np.flatnonzero(selected.samples.flags())
        new = selected.columns("samples", ["dataset", "video_id"]).take(joining)
        new = new.append_column("split", pa.repeat(split, len(new))).cast(SPLITS)
        rows = pa.concat_tables([selected.columns("splits", SPLITS.names), new])
        rows = rows.take(np.argsort(np.concatenate([selected.owners("splits"), joining]), kind="stable"))
        return msgspec.structs.replace(selected.part, splits=write_file(staging, "splits", rows.to_batches()))

    selections = _changing(engine, filter_, split, are_members=False)
    count = sum(selected.samples.count for selected in selections)
    return Edit("add_to_split", count, f"added {counted(count, 'sample')} to {split!r}", selections, rewrite)


def remove_from_split(engine: Engine, filter_: Filter, split: str) -> Edit:
    check_type("split", split, str, "a split's name")
    Filter().with_values(engine.snapshot, split=split)  # Refuses a name that no dataset has.

    def rewrite(staging: Staging, selected: PartSelection) -> Part:
        rows = selected.columns("splits", SPLITS.names)
        rows = rows.filter(~(selected.flags("splits") & pc.equal(rows["split"], split).to_numpy()))
        return msgspec.structs.replace(selected.part, splits=write_file(staging, "splits", rows.to_batches()))

    selections = _changing(engine, filter_, split, are_members=True)
    count = sum(selected.samples.count for selected in selections)
    summary = f"removed {counted(count, 'sample')} from {split!r}"
    return Edit("remove_from_split", count, summary, selections, rewrite)


def _changing(engine: Engine, filter_: Filter, split: str, *, are_members: bool) -> list[PartSelection]:
    """The selected samples that are in the split, or those that are not."""
    selections = []
    for selected in select_parts(engine, filter_):
        wanted = selected.samples_with_rows() if filter_.chooses_rows else selected.samples.flags()
        if not wanted.any():
            continue
        is_member = np.zeros(len(wanted), bool)
        names = selected.columns("splits", ["split"])[0]
        is_member[selected.owners("splits")[pc.equal(names, split).to_numpy().astype(bool)]] = True
        wanted &= is_member == are_members
        if wanted.any():
            selections.append(replace(selected, samples=RowSet.of(wanted)))
    return selections
