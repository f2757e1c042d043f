"""Deleting selected rows or samples. Only the files that hold some are written again."""

from dataclasses import replace

import msgspec
import numpy as np

from arrowseg.diagnostics.reports import Deleted
from arrowseg.edit.commit import Edit
from arrowseg.formats.coverage import with_frames
from arrowseg.model.tables import SAMPLE_TABLES
from arrowseg.query.engine import Engine
from arrowseg.query.filter_rows import select_parts
from arrowseg.query.filters import Filter
from arrowseg.read.frame_rows import frames_by_sample
from arrowseg.storage.files import Staging, read_batches, write_file
from arrowseg.storage.manifest import Part
from arrowseg.storage.sample_extras import with_extras
from arrowseg.storage.selections import PartSelection, RowSet


def delete(engine: Engine, filter_: Filter) -> Edit:
    """Delete the chosen rows; or, if no row filter applies, the chosen samples from every table."""
    selections = select_parts(engine, filter_)
    count = Deleted(sum(selected.annotations.count for selected in selections))
    if filter_.chooses_rows:
        with_rows = [selected for selected in selections if selected.annotations.count]
        return Edit("delete", count, f"deleted {count.describe()}", with_rows, _without_rows)
    count.samples = sum(selected.samples.count for selected in selections)
    return Edit(
        "delete", count, f"deleted {count.describe()}", selections, _without_samples, removes_samples=True
    )


def _without_samples(staging: Staging, selected: PartSelection) -> Part | None:
    if selected.samples.count == selected.samples.size:
        return None
    return _without(staging, selected, SAMPLE_TABLES)


def _without_rows(staging: Staging, selected: PartSelection) -> Part:
    return with_extras(staging, _without(staging, selected, ("annotations",)), _emptied_frames(selected))


def _without(staging: Staging, selected: PartSelection, tables: tuple[str, ...]) -> Part:
    kept = {table: ~selected.flags(table) for table in tables}
    files = {
        table: write_file(staging, table, read_batches(selected.home, selected.part.file(table), keep=keep))
        for table, keep in kept.items()
        if not np.all(keep)
    }
    return msgspec.structs.replace(selected.part, **files)


def _emptied_frames(selected: PartSelection) -> dict[int, str | None]:
    """A frame that loses its last row is still labelled, so its sample's `extra` comes to list it."""
    touched = replace(selected, samples=RowSet.of(selected.samples_with_rows()), keeps_frames=True)
    if not (labelled := frames_by_sample(touched)):
        return {}
    left = ~selected.annotations.flags()
    owners, starts = selected.owners("annotations")[left], selected.columns("annotations", ["start_frame"])[0]
    with_rows = np.split(starts.to_numpy()[left], owners.searchsorted(np.arange(1, selected.samples.size)))
    samples = selected.columns("samples", ["video_id", "frame_count", "extra"]).to_pylist()
    extras = {}
    for row, sample in enumerate(samples):
        if frames := labelled.get(sample["video_id"]):
            extra = with_frames(
                sample["extra"], frames, set(with_rows[row].tolist()), sample["frame_count"] - 1
            )
            if extra != sample["extra"]:
                extras[row] = extra
    return extras
