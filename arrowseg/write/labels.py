"""The labels of a write, by name and by id."""

import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from arrowseg.diagnostics.errors import DataError
from arrowseg.model.records import Label
from arrowseg.storage.additions import Addition
from arrowseg.storage.labels import merge_labels, numbered


class WrittenLabels:
    """A label gets its id at the commit, so that racing writers agree. Using ids fixes them sooner."""

    def __init__(
        self, addition: Addition, classes: Mapping[str, int] | None, blanks: Callable[[], set[int]]
    ) -> None:
        # Gives the values of a class map that make no row.
        self.blanks = blanks
        self._addition = addition
        self._lock = threading.Lock()
        # The names that each of the user's own ids has, if the write was given some.
        self._classes: dict[int, list[str]] | None = None
        if classes is not None:
            self._classes = {}
            for name, number in classes.items():
                self._classes.setdefault(number, []).append(name)
        self._existing = addition.existing_labels()
        self._names = {label.label for label in addition.labels}
        self._by_id = self._known_ids(merge_labels(addition.dataset.name, self._existing, addition.labels))

    def add(self, new: Sequence[Label]) -> None:
        addition = self._addition
        with self._lock:
            merged = merge_labels(addition.dataset.name, addition.labels, new)
            known = merge_labels(addition.dataset.name, self._existing, merged)
            if addition.dataset.void_id and not any(label.label_id is not None for label in known):
                # Where 0 is not void, a list of classes starts there, as a model's do.
                ids = (number for number in range(len(merged) + 1) if number != addition.dataset.void_id)
                known = merged = [replace(label, label_id=next(ids)) for label in merged]
            addition.labels = merged
            self._names.update(label.label for label in new)
            self._by_id = self._known_ids(known)

    def use(self, names: Iterable[str]) -> None:
        with self._lock:
            new = [Label(name) for name in dict.fromkeys(names) if name not in self._names]
            self._addition.labels += new
            self._names.update(label.label for label in new)

    def name_of(self, label: Any, what: str, mend: str = "") -> Any:
        """The name of a label that is given by its id. Anything else is left as it is."""
        number = label.tolist() if hasattr(label, "tolist") else label
        if type(number) is float and number.is_integer():
            number = int(number)
        if type(number) is not int:
            return label
        if self._classes is not None:
            return self._class_name(self._classes.get(number, []), f"{what} has the label id {number}", mend)
        if number not in self._by_id:
            with self._lock:
                self._fix_ids(number)
        if number not in self._by_id:
            raise DataError(
                f"{what} has the label id {number}, which the dataset {self._addition.dataset.name!r} lacks. "
                f"Register it with add_labels.{mend}"
            )
        return self._by_id[number]

    @staticmethod
    def _class_name(names: Sequence[str], cause: str, mend: str) -> str:
        if not names:
            raise DataError(f"{cause}, which classes= lacks. Add it there.{mend}")
        if len(names) > 1:
            raise DataError(
                f"{cause}, which classes= gives to both {names[0]!r} and {names[1]!r}. "
                "Make them one class first, with relabel or copy_to."
            )
        return names[0]

    def _fix_ids(self, wanted: int) -> None:
        addition = self._addition
        void_id = (addition.existing or addition.dataset).void_id
        labels = numbered(merge_labels(addition.dataset.name, self._existing, addition.labels), void_id)
        if wanted in (by_id := self._known_ids(labels)):
            addition.labels, self._by_id = list(labels), by_id
            self._names.update(by_id.values())

    @staticmethod
    def _known_ids(labels: Iterable[Label]) -> dict[int, str]:
        return {label.label_id: label.label for label in labels if label.label_id is not None}
