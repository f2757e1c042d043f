"""What a dataset knows of its labels, carried over to their new names."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from msgspec.structs import replace

from arrowseg.diagnostics.errors import UsageError
from arrowseg.diagnostics.notices import printable
from arrowseg.formats.coverage import ClassLists, all_class_lists, merged_label_extra, names_by_id
from arrowseg.model.meaning import Meaning, Task, is_background_name, is_void_name
from arrowseg.model.records import Dataset, Label
from arrowseg.storage.selections import SelectedParts


def is_name(name: Any) -> bool:
    return isinstance(name, str) and bool(name) and printable(name) == name


def check_mapping(what: str, names: Any, *, may_drop: bool) -> None:
    if not isinstance(names, Mapping) or not all(
        is_name(new) or (may_drop and new is None) for new in names.values()
    ):
        raise UsageError(
            f"{what} is {names!r}. Give a dict from old names to new ones, "
            f"{'or to None' if may_drop else 'or one new name'}. A name is Unicode text, and not empty."
        )


def names_in_use(dataset: Dataset, rows: SelectedParts) -> set[str]:
    """The labels that have a row, or that a sample lists. Any other may be the old name of a class."""
    used = {
        name for batch in rows.batches("annotations", ["label"]) for name in batch[0].unique().to_pylist()
    }
    names = names_by_id(dataset.labels)
    for batch in rows.batches("samples", ["extra"]):
        for lists in all_class_lists(batch[0], names).values():
            used |= lists.searched | lists.incomplete
    return used


def merged_label(name: str, sources: Sequence[Label]) -> Label:
    """A new label for the rows of these, with no id. One that merges things with stuff is neither."""
    flags = {source.is_thing for source in sources} - {None}
    alone = sources[0] if len({source.label for source in sources}) == 1 else Label(name)
    return Label(
        name,
        is_thing=flags.pop() if len(flags) == 1 else None,
        color=alone.color,
        original_id=alone.original_id,
        extra=alone.extra or merged_label_extra(sources),
    )


def with_new_names(meaning: Meaning, dataset: Dataset, sources: Mapping[str, Sequence[str]]) -> Meaning:
    """Labels that are made of the dataset's `sources` are void or background if their names say so.

    Among objects such a name is a class like any other, as it is at ingest.
    """
    has_pixel_classes, stuff = dataset.meaning.task in (Task.SEMANTIC, Task.PANOPTIC), dataset.stuff()
    names = [new for new, olds in sources.items() if has_pixel_classes or stuff.issuperset(olds)]
    has_rows = any(label.label == meaning.background for label in dataset.labels)
    is_open = meaning.background is None or (meaning.background_is_unnamed and not has_rows)
    if is_open and (name := next(filter(is_background_name, names), None)):
        meaning = replace(meaning, background=name, background_is_unnamed=False)
    voids = [name for name in meaning.void_labels if name != meaning.background or name not in sources]
    return replace(meaning, void_labels=tuple(dict.fromkeys([*voids, *filter(is_void_name, names)])))


@dataclass(frozen=True)
class Renaming:
    """Whole classes of one dataset under new names."""

    # The classes that each new name is made of. A class that is none's source has gone.
    sources: Mapping[str, Sequence[str]]
    # With the old labels.
    dataset: Dataset
    # The labels that keep their own names.
    staying: Collection[str]

    @classmethod
    def of(
        cls, dataset: Dataset, names: Mapping[str, str], used: Collection[str], asked: Collection[str]
    ) -> "Renaming":
        """`names` has every label that stays, and `asked` those that the user wrote out.

        A label that is not `used` may be left from an earlier rename, and says nothing of the class that it
        joins. It counts if the user lists it among those that make a new class, or if no other does.
        """
        groups = defaultdict(list)
        for old, new in names.items():
            groups[new].append(old)
        sources = {}
        for new, olds in groups.items():
            is_new = new not in olds or new not in used
            counted = [old for old in olds if old in used or (is_new and old in asked and old != new)]
            sources[new] = counted or olds
        return cls(sources, dataset, {old for old, new in names.items() if old == new})

    @cached_property
    def known(self) -> set[str]:
        return {label.label for label in self.dataset.labels}

    @cached_property
    def _new_names(self) -> dict[str, str]:
        return {old: new for new, olds in self.sources.items() for old in olds}

    def of_lists(self, lists: ClassLists, present: Collection[str]) -> ClassLists:
        """A class is complete in a sample only if all that it is made of were. `present` has rows there."""
        # A list may name a class that has no rows anywhere, and so no label.
        searched = {name for name in lists.searched if name not in self.known and name not in self.sources}
        incomplete = set()
        mentioned = (*lists.searched, *lists.incomplete, *present)
        for new in {self._new_names[old] for old in mentioned if old in self._new_names}:
            olds = self.sources[new]
            has_rows = any(old in present for old in olds)
            if all(lists.is_complete(old, has_rows=old in present) for old in olds):
                if all(old in lists.searched for old in olds):
                    searched.add(new)
            elif lists.rows_are_complete and (has_rows or not lists.incomplete.isdisjoint(olds)):
                incomplete.add(new)
        return lists._replace(searched=frozenset(searched), incomplete=frozenset(incomplete))

    def of_meaning(self, meaning: Meaning) -> Meaning:
        """A label that stays means what it did, whatever joins it.

        A new one is void if its name says so, or if all that it is made of were.
        """

        def followed(names: Collection[str], among: Mapping[str, Sequence[str]]) -> tuple[str, ...]:
            return tuple(new for new, olds in among.items() if all(old in names for old in olds))

        made = {new: olds for new, olds in self.sources.items() if new not in self.staying}
        itself = {new: made.get(new, [new]) for new in self.sources}
        background = meaning.background
        if background is not None and background in self.known:
            new = self._new_names.get(background, background if background in self.sources else None)
            background = background if new in self.staying else new
        followed_meaning = replace(
            meaning,
            background=background,
            void_labels=followed(meaning.void_labels, itself),
            unscored_labels=followed(meaning.unscored_labels, self.sources),
        )
        return with_new_names(followed_meaning, self.dataset, made)
