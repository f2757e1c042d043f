"""Giving selected rows other labels. A class that is renamed whole takes along what is known of it."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from arrowseg.diagnostics.errors import check_names
from arrowseg.diagnostics.reports import counted
from arrowseg.edit.commit import Edit, with_changes
from arrowseg.edit.renaming import Renaming, check_mapping, merged_label, names_in_use
from arrowseg.edit.stuff import GROUP_COLUMNS, united
from arrowseg.formats.coverage import all_class_lists, names_by_id, with_class_lists
from arrowseg.model.annotations import Annotations
from arrowseg.model.batches import Span, annotation_columns, annotations_batch, with_column
from arrowseg.model.records import Dataset, Label
from arrowseg.query.engine import Engine
from arrowseg.query.filter_rows import select_parts
from arrowseg.query.filters import Filter
from arrowseg.storage.files import Staging, read_batches, write_file
from arrowseg.storage.labels import free_label_ids
from arrowseg.storage.manifest import Part
from arrowseg.storage.sample_extras import with_extras
from arrowseg.storage.selections import Flags, PartSelection, RowSet, SelectedParts

_NAMES_IN_A_SUMMARY = 5


@dataclass(frozen=True)
class _Plan:
    """What becomes of one dataset's labels."""

    before: Dataset
    after: Dataset
    whole: Renaming
    # The classes that are renamed only in some rows, each with its new name if that is a new label.
    split_off: Mapping[str, str]


def relabel(engine: Engine, filter_: Filter, names: str | Mapping[str, str]) -> Edit:
    base = engine.snapshot
    datasets = {entry.name: base.dataset(entry.name) for entry in base.manifest.datasets}
    chosen = [entry.name for entry in filter_.datasets(base)]
    mapping = _mapping(names, [datasets[name] for name in chosen], filter_)
    matching = {own.part: own for own in select_parts(engine, filter_.narrowed("label", tuple(mapping)))}
    # With no rows to go by, a class is renamed only if the selection says nothing but which classes it means.
    takes_classes = replace(
        filter_, values=tuple(v for v in filter_.values if v[0] != "label")
    ).takes_whole_datasets
    asked = set(mapping) if isinstance(names, Mapping) or filter_.labels is not None else set()

    plans, selections, extras = {}, [], {}
    for name in chosen:
        everything = SelectedParts.everything(base.home, base.manifest.dataset(name))
        own = [matching.get(whole.part) or _no_rows(whole) for whole in everything.selections]
        plan = plans[name] = _plan(
            datasets[name], datasets, everything, own, mapping, asked if takes_classes else set()
        )
        datasets[name] = plan.after
        for selected in own:
            extras[selected.part] = _changed_lists(plan, selected)
            if selected.annotations.count or extras[selected.part]:
                selections.append(selected)

    def rewrite(staging: Staging, selected: PartSelection) -> Part:
        part = with_extras(staging, selected.part, extras[selected.part])
        if not selected.annotations.count:
            return part
        batches = _relabelled(selected, mapping, plans[selected.dataset].after.stuff())
        return msgspec.structs.replace(part, annotations=write_file(staging, "annotations", batches))

    count = sum(selected.annotations.count for selected in selections)
    new_names = ", ".join(list(dict.fromkeys(mapping.values()))[:_NAMES_IN_A_SUMMARY])
    labels = {name: plan.after for name, plan in plans.items() if plan.after != plan.before}
    return Edit(
        "relabel",
        count,
        f"relabelled {counted(count, 'annotation')} as {new_names}",
        selections,
        rewrite,
        labels,
    )


def _mapping(names: Any, datasets: Sequence[Dataset], filter_: Filter) -> dict[str, str]:
    known = dict.fromkeys(label.label for dataset in datasets for label in dataset.labels)
    check_mapping("names", {"": names} if isinstance(names, str) else names, may_drop=False)
    mapping = dict.fromkeys(known, names) if isinstance(names, str) else names
    check_names("label", mapping, known)
    allowed = filter_.labels
    return {old: new for old, new in mapping.items() if old != new and (allowed is None or old in allowed)}


def _no_rows(whole: PartSelection) -> PartSelection:
    return replace(whole, annotations=RowSet.of(np.zeros(whole.annotations.size, bool)))


def _count_labels(rows: SelectedParts) -> Counter[str]:
    counts: Counter[str] = Counter()
    for batch in rows.batches("annotations", ["label"]):
        found = batch[0].value_counts()
        counts.update(dict(zip(found.field(0).to_pylist(), found.field(1).to_pylist(), strict=True)))
    return counts


def _plan(
    dataset: Dataset,
    datasets: Mapping[str, Dataset],
    everything: SelectedParts,
    selections: Sequence[PartSelection],
    mapping: Mapping[str, str],
    asked: set[str],
) -> _Plan:
    known = {label.label: label for label in dataset.labels}
    totals, changing = _count_labels(everything), _count_labels(SelectedParts(selections))
    whole = {
        old: new
        for old, new in mapping.items()
        if old in known and changing[old] == totals[old] and (changing[old] or old in asked)
    }
    some = {old: mapping[old] for old in changing if old not in whole}
    used = names_in_use(dataset, everything) if whole else set()
    renaming = Renaming.of(dataset, {name: whole.get(name, name) for name in known}, used, asked)

    sources = defaultdict(list, {new: list(renaming.sources[new]) for new in whole.values()})
    for old, new in some.items():
        sources[new].append(old)
    # A name that is new, or whose own class has gone to another, is what its rows were.
    made = {
        new: merged_label(new, [known[old] for old in olds])
        for new, olds in sources.items()
        if new not in known or new in whole
    }
    ids = _new_ids(dataset, datasets, mapping) | {name: label.label_id for name, label in known.items()}
    labels = known | {
        name: msgspec.structs.replace(label, label_id=ids[name]) for name, label in made.items()
    }
    after = msgspec.structs.replace(
        dataset, labels=tuple(labels.values()), meaning=renaming.of_meaning(dataset.meaning)
    )
    return _Plan(dataset, after, renaming, {old: new for old, new in some.items() if new not in known})


def _new_ids(
    dataset: Dataset, datasets: Mapping[str, Dataset], mapping: Mapping[str, str]
) -> dict[str, int | None]:
    """The id of each new name.

    Datasets that share a label and its id, as truth and predictions do, give a new name one id too, whichever
    of them has rows for it, and whether they are relabelled together or in turn.
    """

    def ids_of(labels: Sequence[Label]) -> dict[str, int]:
        return {label.label: label.label_id or 0 for label in labels}

    own = ids_of(dataset.labels)
    related = [other for other in datasets.values() if ids_of(other.labels).items() & own.items()]
    theirs = [ids_of(other.labels) for other in related]
    taken = {*own.values(), dataset.void_id}
    free = free_label_ids(
        {id_ for ids in theirs for id_ in ids.values()}, {other.void_id for other in related}
    )
    new: dict[str, int | None] = {}
    for old, name in mapping.items():
        if old in own and name not in own and name not in new:
            shared = [ids[name] for ids in theirs if name in ids and ids[name] not in taken]
            new[name] = id_ = shared[0] if shared else next(free)
            taken.add(id_)
    return new


def _changed_lists(plan: _Plan, selected: PartSelection) -> dict[int, str | None]:
    """The new `extra` of the samples whose lists of classes change."""
    extras = selected.columns("samples", ["extra"])[0]
    if not (found := all_class_lists(extras, names_by_id(plan.before.labels))):
        return {}
    present, changing = defaultdict(set), defaultdict(set)
    labels = selected.columns("annotations", ["label"])[0].to_pylist()
    rows = zip(
        selected.owners("annotations").tolist(), labels, selected.annotations.flags().tolist(), strict=True
    )
    for sample, label, is_chosen in rows:
        present[sample].add(label)
        if is_chosen:
            changing[sample].add(label)

    ids = {label.label: label.label_id for label in plan.after.labels}
    changed = {}
    for sample, before in found.items():
        after = plan.whole.of_lists(before, present[sample])
        # Only where some rows take it is a new class known to have been looked for.
        for old in changing[sample] & plan.split_off.keys():
            if old in before.searched:
                after = after._replace(searched=after.searched | {plan.split_off[old]})
            if old in before.incomplete:
                after = after._replace(incomplete=after.incomplete | {plan.split_off[old]})
        if after != before:
            changed[sample] = with_class_lists(extras[sample].as_py(), after, ids)
    return changed


def _renamed(old: pa.Array, new: pa.Array, batch: pa.RecordBatch, flags: Flags) -> pa.RecordBatch:
    return with_column(
        batch, "label", pc.if_else(flags, new.take(pc.index_in(batch["label"], old)), batch["label"])
    )


def _relabelled(
    selected: PartSelection, mapping: Mapping[str, str], stuff: frozenset[str]
) -> Iterator[pa.RecordBatch]:
    rename = partial(_renamed, pa.array(list(mapping)), pa.array(list(mapping.values())))
    groups = [] if stuff.isdisjoint(mapping.values()) else _meeting_stuff(selected, rename, stuff)
    batches = with_changes(selected, rename)
    return _with_groups_united(selected, batches, groups) if groups else batches


def _meeting_stuff(selected: PartSelection, rename: Any, stuff: frozenset[str]) -> list[list[int]]:
    """The rows of each frame and stuff class in which masks of different classes have come together."""
    [before] = (
        selected.columns("annotations", ["video_id", "kind", *GROUP_COLUMNS]).combine_chunks().to_batches()
    )
    rows = pa.table(rename(before, selected.annotations.flags()))
    rows = rows.append_column("was", before["label"]).append_column("row", pa.array(np.arange(len(rows))))
    rows = rows.filter((pc.field("kind") == "mask") & pc.field("label").isin(list(stuff)))
    groups = rows.group_by(["video_id", *GROUP_COLUMNS], use_threads=False).aggregate(
        [("was", "count_distinct"), ("row", "list")]
    )
    return sorted(groups.filter(pc.field("was_count_distinct") > 1)["row_list"].to_pylist())


def _with_groups_united(
    selected: PartSelection, batches: Iterator[pa.RecordBatch], groups: Sequence[Sequence[int]]
) -> Iterator[pa.RecordBatch]:
    """Each group becomes its first row. The others lie later, so they are read by a pass of their own."""
    later = np.zeros(selected.annotations.size, bool)
    later[[row for group in groups for row in group[1:]]] = True
    others = zip(
        np.flatnonzero(later).tolist(),
        (
            row
            for batch in read_batches(selected.home, selected.part.annotations, keep=later)
            for row in annotation_columns(batch).rows()
        ),
        strict=True,
    )
    by_first, waiting, start = {group[0]: group for group in groups}, {}, 0
    for batch in batches:
        rows = list(annotation_columns(batch).rows())
        for position, row in enumerate(rows):
            if group := by_first.get(start + position):
                while group[-1] not in waiting:
                    number, other = next(others)
                    waiting[number] = other
                rows[position] = united([row, *map(waiting.pop, group[1:])])
        spans = [Span(video_id, 0, 0, 1) for video_id in batch["video_id"].to_pylist()]
        rebuilt = annotations_batch(selected.dataset, Annotations.of_rows(rows), spans, id_seed="")
        yield rebuilt.filter(~later[start : start + len(batch)])
        start += len(batch)
