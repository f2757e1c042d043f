"""What the edits of a selection share: counting first, and then rewriting some parts in one commit."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import msgspec
import pyarrow as pa

from arrowseg.model.records import Dataset
from arrowseg.storage.files import Staging, read_batches
from arrowseg.storage.labels import with_labels
from arrowseg.storage.manifest import DatasetEntry, Part
from arrowseg.storage.selections import Flags, PartSelection
from arrowseg.storage.snapshot import Snapshot
from arrowseg.storage.transaction import Transaction


@dataclass(frozen=True)
class Edit:
    """An edit that has been checked and counted, and has written nothing yet."""

    operation: str
    count: int
    summary: str
    # The parts that change, and what becomes of each. None removes it.
    selections: Sequence[PartSelection]
    rewrite: Callable[[Staging, PartSelection], Part | None]
    # The datasets whose labels change, with the new labels and what they mean.
    labels: Mapping[str, Dataset] = field(default_factory=dict)
    removes_samples: bool = False

    def commit(self, base: Snapshot) -> Snapshot:
        names = list(dict.fromkeys([*(selected.dataset for selected in self.selections), *self.labels]))
        if not names:
            return base
        with Transaction(base, self.operation) as transaction:
            rewritten = {own.part: self.rewrite(transaction.staging, own) for own in self.selections}
            changes: dict[str, DatasetEntry | None] = {}
            for name in names:
                entry = base.manifest.dataset(name)
                if dataset := self.labels.get(name):
                    entry = with_labels(transaction.staging, entry, dataset.labels, dataset.meaning)
                parts = tuple(new for part in entry.parts if (new := rewritten.get(part, part)))
                changes[name] = msgspec.structs.replace(entry, parts=parts)
            return transaction.commit(
                names, lambda newest: changes, self.summary, removes_samples=self.removes_samples
            )


def with_changes(
    selected: PartSelection, change: Callable[[pa.RecordBatch, Flags], pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    """All of a part's annotations. Each batch that has selected rows goes through `change`."""
    chosen, start = selected.annotations.flags(), 0
    for batch in read_batches(selected.home, selected.part.annotations):
        flags = chosen[start : start + len(batch)]
        yield change(batch, flags) if flags.any() else batch
        start += len(batch)
