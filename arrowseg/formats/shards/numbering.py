"""The values of exported label maps, which are those of `Frame.label_map(by="label_id")`."""

from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from arrowseg.diagnostics.errors import DataError
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.formats.classmaps.class_masks import PNG_VALUES, class_values, note_renumbered
from arrowseg.formats.classmaps.legend import Legend, LegendClass
from arrowseg.formats.common.interface import ExportJob, Rows
from arrowseg.formats.coverage import own_voids
from arrowseg.model.class_ids import background_beside_void


@dataclass(frozen=True)
class Numbering:
    # For every label that a selected row may have.
    values: dict[str, int]
    # The value of a pixel with no mask.
    fill: int
    # The same, in a sample where such a pixel is background although the dataset has void.
    background: int
    legend: Legend
    # One for the whole dataset, so that its maps can be stacked.
    dtype: np.dtype[np.unsignedinteger]


def number_labels(job: ExportJob, rows: Rows, notices: NoticeLog) -> Numbering:
    dataset, meaning = job.dataset, job.dataset.meaning
    fill = job.fill if job.fill in PNG_VALUES else PNG_VALUES[-1]
    unpainted = dataset.like_no_mask()
    classes = [
        label
        for label in dataset.labels
        if label.label not in unpainted and (label.label_id != fill or _has_rows(rows, label.label))
    ]
    values = class_values(classes, PNG_VALUES, void=fill)
    if len(values) < len(classes):
        raise DataError(
            f"{dataset.name!r} has {len(classes):,} classes, and a PNG has room for {len(values):,}. "
            "Relabel it to fewer, or choose another format."
        )
    chosen = {label.label for label in job.labels}
    kept = [label for label in classes if label.label in chosen]
    note_renumbered(kept, values, notices)

    entries = [LegendClass(values[c.label], c.label, c.is_thing, c.color, c.original_id) for c in kept]
    background = fill
    if meaning.has_void:
        ids = {label.label: values.get(label.label, label.label_id) for label in dataset.labels}
        background = background_beside_void(ids, meaning, fill)
        is_used = meaning.background in values or any(
            own_voids(b[0]) for b in rows.batches("samples", ["extra"])
        )
        legend = Legend(void=fill, background=background if is_used else None, classes=entries)
    else:
        if meaning.background and not meaning.background_is_unnamed:
            entries.insert(0, LegendClass(fill, meaning.background))
        void = next((values[label] for label in meaning.void_labels if label in values), None)
        legend = Legend(void=void, background=fill, classes=entries)
    dtype = np.min_scalar_type(max([fill, background, *values.values()]))
    return Numbering(values | dict.fromkeys(unpainted, fill), fill, background, legend, dtype)


def _has_rows(rows: Rows, label: str) -> bool:
    return any(pc.any(pc.equal(batch[0], label)).as_py() for batch in rows.batches("annotations", ["label"]))
