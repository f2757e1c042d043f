"""Deleting selected rows or samples. Only the files that hold some are written again."""

from dataclasses import replace

import numpy as np

from arrowseg.diagnostics.reports import Deleted
from arrowseg.edit.commit import Edit
from arrowseg.formats.coverage import with_frames
from arrowseg.model.tables import SAMPLE_TABLES
from arrowseg.query.filter_rows import select_parts
from arrowseg.query.filters import Filter
from arrowseg.read.frame_rows import frames_by_sample
from arrowseg.storage.changes import Changes, new_extras
from arrowseg.storage.selections import PartSelection, RowSet


def delete(edit: Edit, filter_: Filter) -> int:
    """Delete the chosen rows; or, if no row filter applies, the chosen samples from every table."""
    selections = select_parts(edit.engine, filter_)
    count = Deleted(sum(selected.annotations.count for selected in selections))
    for selected in selections:
        if not filter_.chooses_rows:
            count.samples += selected.samples.count
            edit.change(selected, **{own: Changes(removed=selected.flags(own)) for own in SAMPLE_TABLES})
        elif selected.annotations.count:
            samples = Changes([new_extras(_emptied_frames(selected))])
            edit.change(selected, annotations=Changes(removed=selected.annotations.flags()), samples=samples)
    edit.commit(f"deleted {count.describe()}", removes_samples=bool(count.samples))
    return count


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
