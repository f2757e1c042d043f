"""What becomes of a dataset's labels when rows change theirs.

A class that is renamed whole takes along what is known of it.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

import msgspec
import pyarrow as pa

from arrowseg.edit.commit import Edit
from arrowseg.edit.renaming import Renaming, merged_label, names_in_use, with_new_names
from arrowseg.formats.coverage import all_class_lists, names_by_id, with_class_lists
from arrowseg.model.records import Dataset, Label
from arrowseg.storage.changes import Changes, new_extras
from arrowseg.storage.labels import free_label_ids
from arrowseg.storage.selections import PartSelection, SelectedParts

# An old label and a new one.
Move = tuple[str, str]
# Gives the whole `label` column that a part will have.
LabelsAfter = Callable[[PartSelection], pa.ChunkedArray]


@dataclass(frozen=True)
class _Plan:
    before: Dataset
    after: Dataset
    whole: Renaming
    # The moves of only some of a class's rows, to a label that is new.
    split_off: Collection[Move]


def follow_labels(
    edit: Edit,
    names: Sequence[str],
    labels_after: LabelsAfter,
    listed: Sequence[Move] = (),
    asked: Collection[str] = (),
) -> None:
    """Give the edit the new labels of these datasets, and their samples' new lists of classes.

    The new names of the `listed` moves get ids in that order. An `asked` class moves even with no rows.
    """
    base = edit.engine.snapshot
    datasets = {entry.name: base.dataset(entry.name) for entry in base.manifest.datasets}
    for name in names:
        parts = SelectedParts.everything(base.home, base.manifest.dataset(name))
        moves: Counter[Move] = Counter()
        for whole in parts.selections:
            rows = pa.table({"old": whole.columns("annotations", ["label"])[0], "new": labels_after(whole)})
            found = rows.group_by(["old", "new"], use_threads=False).aggregate([([], "count_all")])
            moves.update({(row["old"], row["new"]): row["count_all"] for row in found.to_pylist()})
        if all(old == new for old, new in (*listed, *moves)):
            continue
        plan = _plan(datasets[name], datasets, parts, moves, listed, asked)
        if plan.after != plan.before:
            datasets[name] = edit.labels[name] = plan.after
        for whole in parts.selections:
            if extras := _changed_lists(plan, whole, labels_after):
                edit.change(whole, samples=Changes([new_extras(extras)]))


def _plan(
    dataset: Dataset,
    datasets: Mapping[str, Dataset],
    parts: SelectedParts,
    moves: Counter[Move],
    listed: Sequence[Move],
    asked: Collection[str],
) -> _Plan:
    known = {label.label: label for label in dataset.labels}
    targets = Counter(old for old, _ in moves)
    pairs = [(old, new) for old, new in dict.fromkeys([*listed, *moves]) if old != new and old in known]
    whole = {
        old: new
        for old, new in pairs
        if (targets[old] == 1 and moves[old, new]) or (not targets[old] and old in asked)
    }
    some = [(old, new) for old, new in pairs if moves[old, new] and old not in whole]
    used = names_in_use(dataset, parts) if whole else set()
    renaming = Renaming.of(dataset, {name: whole.get(name, name) for name in known}, used, asked)

    sources = defaultdict(list, {new: list(renaming.sources[new]) for new in whole.values()})
    for old, new in some:
        sources[new].append(old)
    # A name that is new, or whose own class has gone to another, is what its rows were.
    made = {
        new: merged_label(new, [known[old] for old in olds])
        for new, olds in sources.items()
        if new not in known or new in whole
    }
    ids = _new_ids(dataset, datasets, pairs) | {name: label.label_id for name, label in known.items()}
    labels = known | {
        name: msgspec.structs.replace(label, label_id=ids[name]) for name, label in made.items()
    }
    meaning = renaming.of_meaning(dataset.meaning)
    # Rows that were picked out of void get a class, also when they were its last. An old name stays void.
    was_void = dataset.meaning.void_labels
    classed = {new for old, new in whole.items() if old in was_void and old not in asked}
    voids = [name for name in meaning.void_labels if name not in classed or name in was_void]
    voids += [name for name in was_void if name not in renaming.sources]
    meaning = msgspec.structs.replace(meaning, void_labels=tuple(voids))
    meaning = with_new_names(meaning, dataset, {new: sources[new] for new in made})
    after = msgspec.structs.replace(dataset, labels=tuple(labels.values()), meaning=meaning)
    return _Plan(dataset, after, renaming, {move for move in some if move[1] not in known})


def _new_ids(
    dataset: Dataset, datasets: Mapping[str, Dataset], pairs: Sequence[Move]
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
    for old, name in pairs:
        if old in own and name not in own and name not in new:
            shared = [ids[name] for ids in theirs if name in ids and ids[name] not in taken]
            new[name] = id_ = shared[0] if shared else next(free)
            taken.add(id_)
    return new


def _changed_lists(plan: _Plan, whole: PartSelection, labels_after: LabelsAfter) -> dict[int, str | None]:
    """The new `extra` of the samples whose lists of classes change."""
    extras = whole.columns("samples", ["extra"])[0]
    if not (found := all_class_lists(extras, names_by_id(plan.before.labels))):
        return {}
    moves = defaultdict(set)
    olds, news = whole.columns("annotations", ["label"])[0].to_pylist(), labels_after(whole).to_pylist()
    for sample, old, new in zip(whole.owners("annotations").tolist(), olds, news, strict=True):
        moves[sample].add((old, new))

    ids = {label.label: label.label_id for label in plan.after.labels}
    changed = {}
    for sample, before in found.items():
        after = plan.whole.of_lists(before, {old for old, _ in moves[sample]})
        # Only where some rows take it is a new class known to have been looked for.
        for old, new in filter(plan.split_off.__contains__, moves[sample]):
            if old in before.searched:
                after = after._replace(searched=after.searched | {new})
            if old in before.incomplete:
                after = after._replace(incomplete=after.incomplete | {new})
        if after != before:
            changed[sample] = with_class_lists(extras[sample].as_py(), after, ids)
    return changed
