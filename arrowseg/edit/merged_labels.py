"""One table of labels for a dataset that is copied from several."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from arrowseg.diagnostics.errors import UsageError, check_names
from arrowseg.formats.common.writing import stuff_labels
from arrowseg.model.records import Dataset, Label
from arrowseg.storage.labels import numbered


def new_names(classes: Any, datasets: Sequence[Dataset], allows: Callable[[str], bool]) -> dict[str, str]:
    """The name that each label gets. Those that are dropped are not in it."""
    classes = {} if classes is None else classes
    if not isinstance(classes, Mapping) or not all(
        new is None or (isinstance(new, str) and new) for new in classes.values()
    ):
        raise UsageError(f"classes is {classes!r}. Give a dict from old names to new ones, or to None.")
    known = dict.fromkeys(label.label for dataset in datasets for label in dataset.labels)
    check_names("label", classes, known)
    return {old: new for old in known if (new := classes.get(old, old)) is not None and allows(old)}


def merged_labels(datasets: Sequence[Dataset], names: Mapping[str, str]) -> tuple[Label, ...]:
    """A name keeps the id that its first dataset gave it, unless an earlier name or the void has that id."""
    sources: dict[str, list[Label]] = {}
    for dataset in datasets:
        stuff = stuff_labels(dataset)
        for label in dataset.labels:
            if label.label in names:
                known = replace(label, is_thing=False) if label.label in stuff else label
                sources.setdefault(names[label.label], []).append(known)
    void = datasets[0].void_id
    named_void = next((label.label for label in datasets[0].labels if label.label_id == void), None)
    labels, taken = [], set()
    for name, own in sources.items():
        namesakes = [label for label in own if label.label == name]
        label = namesakes[0] if namesakes else Label(name)
        if label.label_id in taken or (label.label_id == void and name != named_void):
            label = replace(label, label_id=None)
        taken.add(label.label_id)
        # A label that merges things with stuff is neither, so its objects are not made one mask.
        flags = {source.is_thing for source in own} - {None}
        labels.append(replace(label, is_thing=flags.pop() if len(flags) == 1 else None))
    return numbered(labels, void)
