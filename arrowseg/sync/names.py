"""A delivery's labels in the user's terms: under the names and the ids that the dataset has for them."""

from collections import Counter
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from arrowseg.edit.renaming import Renaming
from arrowseg.edit.stuff import with_stuff_united
from arrowseg.formats.coverage import class_lists, names_by_id, with_class_lists
from arrowseg.model.records import Dataset, Label, Sample
from arrowseg.storage.labels import numbered

_FOLLOWED = ("is_thing", "color", "original_id", "extra")


def synced_labels(stored: Dataset, before: Dataset, now: Sequence[Label]) -> tuple[Label, ...]:
    """The source's word on a label is taken where the user has not said otherwise. No label's id changes."""
    labels, olds = ({label.label: label for label in own.labels} for own in (stored, before))
    taken = {label.label_id for label in stored.labels}
    for new in now:
        own, old = labels.get(new.label), olds.get(new.label)
        if own is None:
            labels[new.label] = replace(new, label_id=None) if new.label_id in taken else new
        elif old:
            follows = (name for name in _FOLLOWED if getattr(own, name) == getattr(old, name))
            labels[new.label] = replace(own, **{name: getattr(new, name) for name in follows})
    return numbered(list(labels.values()), stored.void_id)


class Translation:
    """Does to the source's samples what the renaming of whole classes did to the stored ones."""

    def __init__(self, source: Dataset, stored: Dataset, renamed: Mapping[str, str]) -> None:
        self._renamed = renamed
        self._source_names = names_by_id(source.labels)
        self._ids = {label.label: label.label_id for label in stored.labels}
        self._stuff = stored.stuff().intersection(renamed.values())
        names = {label.label: renamed.get(label.label, label.label) for label in source.labels}
        self._renaming = Renaming.of(source, names, names, renamed)

    @property
    def is_needed(self) -> bool:
        return bool(self._renamed) or any(self._ids[name] != id_ for id_, name in self._source_names.items())

    def of(self, sample: Sample) -> Sample:
        rows, extra = sample.annotations, sample.extra
        if before := class_lists(extra, self._source_names):
            extra = with_class_lists(extra, self._renaming.of_lists(before, set(rows.label)), self._ids)
        labels = [self._renamed.get(name, name) for name in rows.label]
        # As in a relabel, only masks that come from different classes become one.
        meeting = Counter(new for _, new in set(zip(rows.label, labels, strict=True)))
        stuff = [name for name in self._stuff if meeting[name] > 1]
        return replace(sample, extra=extra, annotations=with_stuff_united(rows.replace(label=labels), stuff))
