"""Which samples and frames an operation on whole frames includes."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.formats.coverage import all_class_lists, names_by_id
from arrowseg.query.engine import Engine
from arrowseg.query.filter_rows import select_parts
from arrowseg.query.filters import Filter
from arrowseg.storage.selections import Flags, PartSelection


def select_samples(
    engine: Engine,
    filter_: Filter,
    notices: NoticeLog,
    *,
    keep_empty: bool,
    unlabelled: bool,
    unsearched: bool | None = None,
) -> list[PartSelection]:
    """The filter's selections, less the samples that a row filter empties and those that nobody labelled.

    `unsearched` keeps the samples with no row in which nobody looked for the classes that `label=` names.
    By default it follows `unlabelled`.
    """
    keeps_all = keep_empty or not filter_.chooses_rows
    labels = None if (unlabelled if unsearched is None else unsearched) else filter_.labels
    names = {}
    if labels and keeps_all:
        datasets = (engine.snapshot.dataset(entry.name) for entry in filter_.datasets(engine.snapshot))
        names = {dataset.name: names_by_id(dataset.labels) for dataset in datasets}

    selections = []
    for selected in select_parts(engine, filter_):
        wanted = selected.samples.flags()
        if not keeps_all:
            has_rows = selected.samples_with_rows()
            message = "Samples with no matching row were left out. keep_empty=True (--keep-empty) keeps them."
            notices.add(Code.FILTERED_SAMPLES, message, count=int((wanted & ~has_rows).sum()))
            wanted = has_rows
            if not selected.annotations.count:
                continue
        left_out = np.zeros(len(wanted), bool)
        if not unlabelled:
            left_out |= ~selected.columns("samples", ["labelled"])[0].to_numpy()
        if labels and keeps_all:
            left_out |= unsearched_samples(selected, labels, names[selected.dataset])
        _note_unlabelled(selected, wanted & left_out, notices)
        wanted = wanted & ~left_out
        if np.count_nonzero(wanted) < selected.samples.count:
            selected = selected.narrowed(wanted, selected.owners("annotations"))
        if selected.samples.count:
            selections.append(replace(selected, keeps_frames=keeps_all))
    return selections


def _note_unlabelled(selected: PartSelection, left_out: Flags, notices: NoticeLog) -> None:
    if left_out.any():
        notices.add(
            Code.UNLABELLED,
            "Samples that nobody labelled, or not for these classes, were left out. "
            "To treat them as negatives, pass unlabelled=True (--unlabelled).",
            *selected.columns("samples", ["video_id"])[0].filter(left_out)[:5].to_pylist(),
            count=int(left_out.sum()),
        )


def unsearched_samples(
    selected: PartSelection, labels: Collection[str], names: dict[int | None, str]
) -> Flags:
    """The samples with no chosen row that may have objects of one of these classes."""
    flags = np.zeros(selected.samples.size, bool)
    if lists := all_class_lists(selected.columns("samples", ["extra"])[0], names):
        column = selected.columns("annotations", ["label"])[0]
        is_wanted = pc.is_in(column, pa.array(labels, pa.string())).to_numpy().astype(bool)
        rows = is_wanted & selected.unrejected().flags()
        present = defaultdict(set)
        for sample, label in zip(
            selected.owners("annotations")[rows].tolist(), column.filter(rows).to_pylist(), strict=True
        ):
            present[sample].add(label)
        for sample, own in lists.items():
            flags[sample] = not all(
                own.is_complete(name, has_rows=name in present[sample]) for name in labels
            )
    return flags & ~selected.samples_with_rows()
