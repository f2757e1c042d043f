"""A selection as the operations see it."""

from dataclasses import dataclass

from arrowseg.diagnostics.errors import UsageError
from arrowseg.model.records import Dataset
from arrowseg.query.engine import Engine
from arrowseg.query.filter_rows import select_parts
from arrowseg.query.filters import Filter


@dataclass(frozen=True)
class BoundFilter:
    """A filter, with the version that it applies to."""

    engine: Engine
    filter: Filter

    def dataset(self, role: str) -> Dataset:
        snapshot = self.engine.snapshot
        names = [entry.name for entry in self.filter.datasets(snapshot)]
        if len(names) > 1:
            names = list(
                dict.fromkeys(
                    own.dataset for own in select_parts(self.engine, self.filter) if own.annotations.count
                )
            )
        if len(names) != 1:
            raise UsageError(
                f"The {role} must be of one dataset, not of {len(names)}. Choose one with dataset=."
            )
        return snapshot.dataset(names[0])

    def as_labels(self) -> "BoundFilter":
        return BoundFilter(self.engine, self.filter.as_labels())

    def of(self, dataset: Dataset) -> "BoundFilter":
        return BoundFilter(self.engine, self.filter.narrowed("dataset", (dataset.name,)))
