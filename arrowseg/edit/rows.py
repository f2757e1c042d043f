"""Relabelling and deleting selected rows. Only the files that hold such rows are written again."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from arrowseg.diagnostics.errors import UsageError, check_names
from arrowseg.diagnostics.reports import counted
from arrowseg.edit.commit import Edit, with_changes
from arrowseg.model.batches import with_column
from arrowseg.model.records import Label
from arrowseg.model.tables import SAMPLE_TABLES
from arrowseg.query.engine import Engine
from arrowseg.query.filters import Filter
from arrowseg.query.matching import select_parts
from arrowseg.storage.files import Staging, read_batches, write_file
from arrowseg.storage.labels import free_label_ids, with_labels
from arrowseg.storage.manifest import DatasetEntry, Part
from arrowseg.storage.selections import Flags, PartSelection
from arrowseg.storage.snapshot import Snapshot


def relabel(engine: Engine, filter_: Filter, names: str | Mapping[str, str]) -> Edit:
    base = engine.snapshot
    labels = {entry.name: base.dataset(entry.name).labels for entry in filter_.datasets(base)}
    mapping = _mapping(names, [label.label for some in labels.values() for label in some])
    selections = select_parts(engine, filter_.narrowed("label", tuple(mapping)))
    selections = [selected for selected in selections if selected.annotations.count]

    ids = _ids_of_new_names(base, mapping, labels)

    def with_new_labels(staging: Staging, entry: DatasetEntry) -> DatasetEntry:
        own = (
            batch
            for selected in selections
            if selected.dataset == entry.name
            for batch in selected.batches("annotations", ["label"])
        )
        used = {name for batch in own for name in batch[0].unique().to_pylist()}
        known = {label.label: label for label in labels[entry.name]}
        new: dict[str, set[bool | None]] = {}
        for old, name in mapping.items():
            if old in used and name not in known:
                new.setdefault(name, set()).add(known[old].is_thing)
        # A label that merges things with stuff is neither.
        added = [
            Label(name, ids[entry.name, name], is_thing=flags.pop() if len(flags) == 1 else None)
            for name, flags in new.items()
        ]
        return with_labels(staging, entry, added)

    old_names, new_names = pa.array(list(mapping)), pa.array(list(mapping.values()))

    def renamed(batch: pa.RecordBatch, flags: Flags) -> pa.RecordBatch:
        new = new_names.take(pc.index_in(batch["label"], old_names))
        return with_column(batch, "label", pc.if_else(flags, new, batch["label"]))

    def rewrite(staging: Staging, selected: PartSelection) -> Part:
        batches = with_changes(selected, renamed)
        return msgspec.structs.replace(selected.part, annotations=write_file(staging, "annotations", batches))

    count = sum(selected.annotations.count for selected in selections)
    summary = (
        f"relabelled {counted(count, 'annotation')} as {', '.join(list(dict.fromkeys(mapping.values()))[:5])}"
    )
    return Edit("relabel", count, summary, selections, rewrite, with_new_labels)


def _ids_of_new_names(
    base: Snapshot, mapping: Mapping[str, str], chosen: Mapping[str, Sequence[Label]]
) -> dict[tuple[str, str], int]:
    """The id that each chosen dataset gives each new name.

    Datasets that share a label and its id, as truth and predictions do, give a new name one id too, whichever
    of them has rows for it, and whether they are relabelled together or in turn.
    """
    ids = {
        entry.name: {label.label: label.label_id or 0 for label in base.dataset(entry.name).labels}
        for entry in base.manifest.datasets
    }
    for dataset in chosen:
        own = ids[dataset]
        family = {name: other for name, other in ids.items() if other.items() & own.items()}
        voids = {base.manifest.dataset(name).void_id for name in family}
        for old, new in mapping.items():
            if old in own and new not in own:
                taken = {*own.values(), base.manifest.dataset(dataset).void_id}
                shared = [other[new] for other in family.values() if new in other and other[new] not in taken]
                in_family = {number for other in family.values() for number in other.values()}
                own[new] = shared[0] if shared else next(free_label_ids(in_family, voids))
    return {(dataset, name): number for dataset in chosen for name, number in ids[dataset].items()}


def _mapping(names: Any, known: list[str]) -> dict[str, str]:
    mapping = dict.fromkeys(known, names) if isinstance(names, str) else names
    if not isinstance(mapping, Mapping) or not all(isinstance(new, str) and new for new in mapping.values()):
        raise UsageError(f"Cannot relabel with {names!r}. Give a new name, or a dict from old names to new.")
    check_names("label", mapping, known)
    return {old: new for old, new in mapping.items() if old != new}


def delete(engine: Engine, filter_: Filter) -> Edit:
    """Delete the chosen rows; or, if no row filter applies, the chosen samples from every table."""
    selections = [
        selected
        for selected in select_parts(engine, filter_)
        if selected.annotations.count or not filter_.chooses_rows
    ]
    tables = ("annotations",) if filter_.chooses_rows else SAMPLE_TABLES

    def rewrite(staging: Staging, selected: PartSelection) -> Part | None:
        if not filter_.chooses_rows and selected.samples.count == selected.samples.size:
            return None
        kept: dict[str, Flags] = {table: ~selected.flags(table) for table in tables}
        files = {
            table: write_file(
                staging, table, read_batches(selected.backend, selected.part.file(table), keep=keep)
            )
            for table, keep in kept.items()
            if not np.all(keep)
        }
        return msgspec.structs.replace(selected.part, **files)

    count = sum(selected.annotations.count for selected in selections)
    samples = (
        "" if filter_.chooses_rows else f"{counted(sum(p.samples.count for p in selections), 'sample')} and "
    )
    summary = f"deleted {samples}{counted(count, 'annotation')}"
    return Edit("delete", count, summary, selections, rewrite)
