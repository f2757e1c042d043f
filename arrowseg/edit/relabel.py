"""Giving selected rows other labels."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from arrowseg.diagnostics.errors import check_names
from arrowseg.diagnostics.reports import counted
from arrowseg.edit.commit import Edit
from arrowseg.edit.label_moves import follow_labels
from arrowseg.edit.renaming import check_mapping
from arrowseg.edit.stuff import meeting_stuff, united_groups
from arrowseg.model.records import Dataset
from arrowseg.query.condition_columns import chooses_classes
from arrowseg.query.filter_rows import select_parts
from arrowseg.query.filters import Filter
from arrowseg.storage.changes import Changes, NumberedRows
from arrowseg.storage.manifest import Part
from arrowseg.storage.selections import PartSelection

_NAMES_IN_A_SUMMARY = 5


def relabel(edit: Edit, filter_: Filter, names: str | Mapping[str, str]) -> int:
    base = edit.engine.snapshot
    datasets = {entry.name: base.dataset(entry.name) for entry in filter_.datasets(base)}
    mapping = _mapping(names, list(datasets.values()), filter_)
    found = select_parts(edit.engine, filter_.narrowed("label", tuple(mapping)))
    matching = {own.part: own for own in found if own.annotations.count}
    labels_after = partial(
        _labels_after, matching, pa.table({"old": list(mapping), "new": [*mapping.values()]})
    )
    # With no rows to go by, a class is renamed only if the selection says nothing but which classes it means.
    others = replace(filter_, values=tuple(pair for pair in filter_.values if pair[0] != "label"))
    is_asked = others.takes_whole_datasets and (isinstance(names, Mapping) or filter_.labels is not None)
    follow_labels(edit, list(datasets), labels_after, list(mapping.items()), mapping if is_asked else ())
    if chooses_classes(edit.engine, filter_):
        for name, dataset in datasets.items():
            moved = {label.label for label in dataset.labels} if is_asked else _labels_of(found, name)
            if name in edit.labels or any(own.dataset == name for own in matching.values()):
                edit.renamed[name] = {old: new for old, new in mapping.items() if old in moved}

    for selected in matching.values():
        stuff = (datasets | edit.labels)[selected.dataset].stuff().intersection(mapping.values())
        edit.change(selected, annotations=_changes(selected, labels_after(selected), stuff))
    count = sum(selected.annotations.count for selected in matching.values())
    new_names = ", ".join(list(dict.fromkeys(mapping.values()))[:_NAMES_IN_A_SUMMARY])
    edit.commit(f"relabelled {counted(count, 'annotation')} as {new_names}")
    return count


def _mapping(names: Any, datasets: Sequence[Dataset], filter_: Filter) -> dict[str, str]:
    known = dict.fromkeys(label.label for dataset in datasets for label in dataset.labels)
    check_mapping("names", {"": names} if isinstance(names, str) else names, may_drop=False)
    mapping = dict.fromkeys(known, names) if isinstance(names, str) else names
    check_names("label", mapping, known)
    allowed = filter_.labels
    return {old: new for old, new in mapping.items() if old != new and (allowed is None or old in allowed)}


def _labels_of(found: Sequence[PartSelection], dataset: str) -> set[str]:
    batches = (
        batch for own in found if own.dataset == dataset for batch in own.batches("annotations", ["label"])
    )
    return {name for batch in batches for name in batch[0].unique().to_pylist()}


def _labels_after(
    matching: Mapping[Part, PartSelection], mapping: pa.Table, whole: PartSelection
) -> pa.ChunkedArray:
    labels = whole.columns("annotations", ["label"])[0]
    if selected := matching.get(whole.part):
        renamed = mapping["new"].take(pc.index_in(labels, mapping["old"]))
        return pc.if_else(selected.annotations.flags(), renamed, labels)
    return labels


def _changes(selected: PartSelection, labels: pa.ChunkedArray, stuff: frozenset[str]) -> Changes:
    """Masks of stuff that come together become the first of their rows."""
    groups = meeting_stuff(selected, labels, stuff) if stuff else []
    removed = np.zeros(len(labels), bool)
    removed[[row for group in groups for row in group[1:]]] = True
    rows = np.flatnonzero(selected.annotations.flags() & ~removed)
    renamed = NumberedRows(rows, pa.record_batch({"label": labels.take(rows).combine_chunks()}))
    return Changes([[renamed], united_groups(selected, groups)], removed)
