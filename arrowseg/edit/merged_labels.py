"""One table of labels, and one meaning, for a dataset that is copied from several."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from arrowseg.diagnostics.errors import check_names
from arrowseg.edit.renaming import Renaming, check_mapping, merged_label
from arrowseg.formats.kept_lists import Renumbering, merged_extra
from arrowseg.model.meaning import Meaning, is_made_up
from arrowseg.model.names import prefixed
from arrowseg.model.records import Dataset, Label
from arrowseg.storage.labels import numbered


@dataclass(frozen=True)
class Origin:
    """One of the datasets that are copied."""

    dataset: Dataset
    # The name of each of its classes among those of all the datasets, before any is renamed.
    classes: Mapping[str, str]
    # The name that each label has in the copy. Those that are dropped are not in it.
    names: Mapping[str, str]
    renaming: Renaming
    renumbering: Renumbering


def origins_of(
    datasets: Sequence[Dataset], classes: Any, allowed: Collection[str] | None, used: Mapping[str, set[str]]
) -> dict[str, Origin]:
    """`allowed` are the labels that the selection keeps, and `used` has those in use in each dataset."""
    classes = {} if classes is None else classes
    check_mapping("classes", classes, may_drop=True)
    apart = _told_apart(datasets)
    check_names("label", classes, {name for own in apart.values() for pair in own.items() for name in pair})
    origins = {}
    for dataset, renumbering in zip(datasets, merged_extra(datasets)[1], strict=True):
        own, names = apart[dataset.name], {}
        for old, distinct in own.items():
            new = classes.get(distinct, classes.get(old, distinct))
            if new is not None and (allowed is None or old in allowed):
                names[old] = new
        origins[dataset.name] = Origin(
            dataset, own, names, Renaming.of(dataset, names, used[dataset.name], classes), renumbering
        )
    return origins


def _told_apart(datasets: Sequence[Dataset]) -> dict[str, dict[str, str]]:
    """class_7 is only a pixel value, so where unrelated datasets have it, each gets a name of its own."""
    # For each such name, the first dataset of each family that has it.
    owners: dict[str, dict[str, str]] = defaultdict(dict)
    for dataset in datasets:
        for label in dataset.labels:
            if is_made_up(label.label) and label.label != dataset.meaning.background:
                owners[label.label].setdefault(dataset.meaning.family, dataset.name)

    def distinct(dataset: Dataset, name: str) -> str:
        families = owners.get(name, {})
        is_shared = len(families) > 1 and dataset.meaning.family in families
        return prefixed(families[dataset.meaning.family], name) if is_shared else name

    return {own.name: {label.label: distinct(own, label.label) for label in own.labels} for own in datasets}


def merged_dataset(name: str, origins: Sequence[Origin]) -> Dataset:
    datasets = [origin.dataset for origin in origins]
    first = datasets[0]
    # Where some have void, a pixel with no mask must not become background in their label maps.
    leading = next((dataset for dataset in datasets if dataset.meaning.has_void), first)
    return Dataset(
        name,
        first.format if all(other.format == first.format for other in datasets) else "arrowseg",
        tuple(dict.fromkeys(root for dataset in datasets for root in dataset.roots)),
        leading.void_id,
        merged_extra(datasets)[0],
        _labels(origins, leading),
        _meaning(origins),
    )


def _labels(origins: Sequence[Origin], leading: Dataset) -> tuple[Label, ...]:
    """A name keeps the id that its first dataset gave it, unless an earlier name or the void has that id."""
    sources: dict[str, list[Label]] = defaultdict(list)
    namesakes: dict[str, Label] = {}
    for origin in origins:
        stuff = origin.dataset.stuff()
        for label in origin.dataset.labels:
            if (name := origin.names.get(label.label)) is None:
                continue
            own = sources[name]
            if label.label in origin.renaming.sources[name]:
                own.append(replace(label, is_thing=False) if label.label in stuff else label)
            if name == origin.classes[label.label]:
                namesakes.setdefault(name, replace(label, label=name))
    void = leading.void_id
    named_void = next((label.label for label in leading.labels if label.label_id == void), None)
    labels, taken = [], set()
    for name, own in sources.items():
        merged = merged_label(name, own)
        label = replace(namesakes.get(name, merged), is_thing=merged.is_thing)
        if label.label_id in taken or (label.label_id == void and name != named_void):
            label = replace(label, label_id=None)
        taken.add(label.label_id)
        labels.append(label)
    return numbered(labels, void)


def _meaning(origins: Sequence[Origin]) -> Meaning:
    meanings = [own.renaming.of_meaning(own.dataset.meaning) for own in origins]
    first = meanings[0]
    with_background = next((meaning for meaning in meanings if meaning.background), first)
    return Meaning(
        task=first.task if all(other.task == first.task for other in meanings) else None,
        stuff_by_default=all(meaning.stuff_by_default for meaning in meanings),
        has_void=any(meaning.has_void for meaning in meanings),
        background=with_background.background,
        background_is_unnamed=with_background.background_is_unnamed,
        void_labels=tuple(dict.fromkeys(name for meaning in meanings for name in meaning.void_labels)),
        unscored_labels=tuple(
            dict.fromkeys(name for meaning in meanings for name in meaning.unscored_labels)
        ),
        hit_distance=first.hit_distance if len({own.hit_distance for own in meanings}) == 1 else None,
        videos=any(meaning.videos for meaning in meanings),
        family=first.family if all(other.family == first.family for other in meanings) else "",
    )
