"""What all edits share: changes to some parts and to some datasets' labels, as one commit or as a dry run."""

from collections import deque
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import Any, Self

import msgspec

from arrowseg.model.records import Dataset
from arrowseg.query.head import Head
from arrowseg.storage.changes import Changes, changed_part
from arrowseg.storage.deliveries import before_label_edit
from arrowseg.storage.files import Staging
from arrowseg.storage.labels import with_labels
from arrowseg.storage.manifest import DatasetEntry, Delivery, File, Part
from arrowseg.storage.renames import delivery_after_renaming
from arrowseg.storage.selections import PartSelection
from arrowseg.storage.transaction import Transaction


class Edit:
    """Use it in a `with` block, which leaves nothing behind unless `commit` is called."""

    def __init__(self, head: Head, operation: str, *, dry_run: bool) -> None:
        self.engine = head.engine
        self.dry_run = dry_run
        # The datasets whose labels change, with the new labels and what they mean.
        self.labels: dict[str, Dataset] = {}
        # If the edit only renames whole classes: for each dataset, the new name of each.
        self.renamed: dict[str, dict[str, str]] = {}
        # What some datasets are to remember of their sources, and the new files of the user's tables.
        self.deliveries: dict[str, Delivery] = {}
        self.tables: dict[str, File] = {}
        self._head = head
        self._operation = operation
        # What each stored part has become. None if it has gone.
        self._parts: dict[Part, Part | None] = {}
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: Any) -> None:
        self._stack.__exit__(*details)

    @property
    def staging(self) -> Staging:
        return self._transaction.staging

    def change(self, selected: PartSelection, **changes: Changes) -> None:
        """Change some tables of a part. A dry run reads the new values too, so it meets the same errors."""
        if self.dry_run:
            deque(chain.from_iterable(stream for own in changes.values() for stream in own.assigned), 0)
        else:
            part = self.changed(selected).part
            self._parts[selected.part] = changed_part(self.staging, part, changes)

    def changed(self, selected: PartSelection) -> PartSelection:
        """The same row numbers, in the files that have been written so far."""
        return replace(selected, part=self._parts.get(selected.part) or selected.part)

    def commit(self, summary: str, *, removes_samples: bool = False) -> None:
        """It makes no version if nothing has changed."""
        changes: dict[str, DatasetEntry | None] = {}
        for entry in () if self.dry_run else self.engine.snapshot.manifest.datasets:
            parts = tuple(new for part in entry.parts if (new := self._parts.get(part, part)))
            delivery = self.deliveries.get(entry.name, entry.delivery)
            after = msgspec.structs.replace(entry, parts=parts, delivery=delivery)
            if names := self.renamed.get(entry.name):
                delivery = delivery_after_renaming(self.staging, entry, parts, names)
                after = msgspec.structs.replace(after, delivery=delivery)
            if dataset := self.labels.get(entry.name):
                after = before_label_edit(self.staging, after)
                after = with_labels(self.staging, after, dataset.labels, dataset.meaning)
            if after != entry:
                changes[entry.name] = after
        if changes or self.tables:
            snapshot = self._transaction.commit(
                list(changes),
                lambda newest: changes,
                summary,
                removes_samples=removes_samples,
                tables=self.tables,
            )
            self._head.move(snapshot)

    @cached_property
    def _transaction(self) -> Transaction:
        return self._stack.enter_context(Transaction(self.engine.snapshot, self._operation))
