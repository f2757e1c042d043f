"""A new dataset from a selection of one or several."""

import pickle
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from arrowseg.diagnostics.errors import UsageError, check_type
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.edit.joining import Group, find_groups, joined
from arrowseg.edit.merged_labels import Origin, merged_dataset, origins_of
from arrowseg.edit.renaming import names_in_use
from arrowseg.edit.stuff import with_stuff_united
from arrowseg.formats import coverage
from arrowseg.io.spill import new_spill
from arrowseg.model.records import Sample, with_root_ids
from arrowseg.query.engine import Engine
from arrowseg.query.filters import Filter
from arrowseg.query.frame_samples import select_samples
from arrowseg.read.frame_rows import framed_records
from arrowseg.storage.additions import Addition, commit_additions
from arrowseg.storage.selections import PartSelection, SelectedParts
from arrowseg.storage.sink import SampleSink
from arrowseg.storage.snapshot import Snapshot
from arrowseg.storage.transaction import Transaction


@dataclass(frozen=True)
class CopyRequest:
    """The arguments of `Selection.copy_to`."""

    name: str
    classes: Any
    keep_empty: bool
    join: bool | None


def copy(engine: Engine, filter_: Filter, request: CopyRequest) -> tuple[Snapshot, int]:
    check_type("join", request.join, bool | None, "True, False or None")
    base = engine.snapshot
    selections = select_samples(engine, filter_, NoticeLog(), keep_empty=request.keep_empty, unlabelled=True)
    if not selections:
        raise UsageError(f"No sample matches {filter_}, so there is nothing to copy.")
    datasets = [base.dataset(name) for name in dict.fromkeys(selected.dataset for selected in selections)]
    used = {
        dataset.name: names_in_use(
            dataset, SelectedParts.everything(base.home, base.manifest.dataset(dataset.name))
        )
        for dataset in datasets
    }
    origins = origins_of(datasets, request.classes, filter_.labels, used)
    addition = Addition(base, merged_dataset(request.name, list(origins.values())), "create", ["create"])
    addition.sources += [source for name in origins for source in base.manifest.dataset(name).sources]
    groups = find_groups(selections, origins, request.join)

    stuff = addition.dataset.stuff()
    with Transaction(base, "copy") as transaction:
        with SampleSink(transaction.staging, request.name, addition.id_seed) as sink:
            for sample in _samples(selections, origins, groups, addition):
                sink.add(replace(sample, annotations=with_stuff_united(sample.annotations, stuff)))
        addition.parts = sink.parts
        snapshot = commit_additions(transaction, [addition], f" from {', '.join(origins)}")
    return snapshot, sum(part.rows("annotations") for part in sink.parts)


def _samples(
    selections: Sequence[PartSelection],
    origins: Mapping[str, Origin],
    groups: Mapping[tuple[str, str], Group],
    addition: Addition,
) -> Iterator[Sample]:
    """A sample that joins an earlier dataset's waits on disk until that one is reached."""
    joining = {dataset for group in groups.values() for dataset in group.datasets[1:]}
    with new_spill() as spill:
        places: dict[tuple[str, str], int] = {}
        for selected in (own for own in selections if own.dataset in joining):
            for sample in _converted(selected, origins[selected.dataset], addition):
                key = selected.dataset, sample.video_id
                if key in groups and groups[key].datasets[0] != selected.dataset:
                    places[key] = len(places)
                    spill.add(pickle.dumps(sample))
        waiting = spill.blocks() if places else []

        for selected in selections:
            for sample in _converted(selected, origins[selected.dataset], addition):
                group = groups.get((selected.dataset, sample.video_id))
                if group is None:
                    yield sample
                elif group.datasets[0] == selected.dataset:
                    others = [
                        pickle.loads(waiting[places[name, sample.video_id]]) for name in group.datasets[1:]
                    ]
                    if others:
                        sample = joined([sample, *others], group.datasets, has_void=addition.meaning.has_void)
                    yield replace(sample, video_id=group.video_id)


def _converted(selected: PartSelection, origin: Origin, addition: Addition) -> Iterator[Sample]:
    """The samples with the copy's labels and roots, and with lists that say the same of those."""
    old, new, names = origin.dataset, addition.dataset, origin.names
    root_ids = [addition.roots.index(root) for root in old.roots]
    old_names, new_ids = (
        coverage.names_by_id(old.labels),
        {label.label: label.label_id for label in new.labels},
    )
    for sample, frames in framed_records(selected):
        rows = sample.annotations.where(label in names for label in sample.annotations.label)
        extra, labelled = coverage.moved_between(sample.extra, old.meaning, new.meaning), sample.labelled
        if labelled and sample.frame_count > 1:
            extra = coverage.with_frames(
                extra, frames, set(rows.column("start_frame")), sample.frame_count - 1
            )
        if before := coverage.class_lists(extra, old_names):
            lists = origin.renaming.of_lists(before, set(rows.label))
            extra = coverage.with_class_lists(extra, lists, new_ids)
            # Nobody looked for any of the classes that are left.
            if len(names) < len(old.labels) and not rows and not lists.searched:
                labelled = False
        rows = rows.replace(label=[names[label] for label in rows.label], annotation_id=[None] * len(rows))
        moved = replace(sample, labelled=labelled, extra=extra, annotations=rows)
        yield with_root_ids(origin.renumbering.of_sample(moved), root_ids)
