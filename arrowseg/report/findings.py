"""What may be wrong with a selection. Each finding is worked out when it is first asked for."""

from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa

from arrowseg.diagnostics.errors import unknown_name
from arrowseg.leaks.finding import Leaks, find_leaks, with_samples
from arrowseg.parallel.shards import Runner
from arrowseg.query.condition_columns import resolved
from arrowseg.query.engine import Engine
from arrowseg.query.filters import Filter
from arrowseg.report import rules
from arrowseg.report.census import Census
from arrowseg.report.shapes import Shapes, find_repeats, measure_shapes

# The gravest first.
MEANINGS = {
    "leaks": "Samples of different splits that show the same photo or the same ground.",
    "duplicates": "Masks or boxes that repeat another of their class in their frame, less one of each set.",
    "specks": "Masks that are far smaller than is usual for their class.",
    "fragments": "Masks in far more pieces than is usual for their class.",
    "empty": "Masks with no pixels.",
    "rare": "The rows of classes that some split with labelled samples lacks.",
}


@dataclass(frozen=True)
class Finding:
    name: str
    # What `count` counts: "row" or "sample".
    unit: str
    # It chooses by id, so it keeps what it found when that is edited.
    filter: Filter
    # A row for each thing found, the plainest case first. `rules` or `Leaks` says what its columns are.
    cases: pa.Table

    @property
    def meaning(self) -> str:
        return MEANINGS[self.name]

    @property
    def count(self) -> int:
        return len(self.cases)


class Inspection:
    """The findings of a filter, by the names in `MEANINGS`. Rejected rows count only if it names `status`.

    `empty`, `rare` and `specks` decode no mask, `duplicates` a few, and `fragments` all. `leaks` reads
    the photos.
    """

    def __init__(self, engine: Engine, filter_: Filter, runner: Runner) -> None:
        self.engine, self.filter, self._runner = engine, filter_.as_labels(), runner
        self._shapes: Shapes | None = None
        self._found: dict[str, Finding] = {}

    @cached_property
    def census(self) -> Census:
        return Census(self.engine, self.filter)

    @cached_property
    def leaks(self) -> Leaks:
        return find_leaks(self.engine.snapshot, self.census.selections, self._runner)

    def shapes(self) -> Shapes:
        if self._shapes is None:
            self._shapes = measure_shapes(self.census, self._runner, with_repeats=False)
        return self._shapes

    def finding(self, name: str) -> Finding:
        if name not in MEANINGS:
            raise unknown_name("finding", name, MEANINGS)
        if name not in self._found:
            self._found[name] = self._of_samples(name) if name == "leaks" else self._of_rows(name)
        return self._found[name]

    def findings(self) -> dict[str, Finding]:
        """All of them, from one pass over the masks."""
        if self._shapes is None:
            with_repeats = "duplicates" not in self._found
            self._shapes = measure_shapes(self.census, self._runner, with_repeats=with_repeats)
        return {name: self.finding(name) for name in MEANINGS}

    def _of_samples(self, name: str) -> Finding:
        """They are whole, and stay chosen when they are moved out of the filter's splits."""
        datasets = Filter(tuple(pair for pair in self.filter.values if pair[0] == "dataset"))
        cases = self.leaks.samples
        return Finding(name, "sample", resolved(self.engine, with_samples(datasets, cases)), cases)

    def _of_rows(self, name: str) -> Finding:
        cases = self._cases(name)
        return Finding(name, "row", self.filter.with_only_rows(name, cases["annotation_id"]), cases)

    def _cases(self, name: str) -> pa.Table:
        if name == "duplicates":
            if self._shapes is None or self._shapes.repeats is None:
                return rules.duplicates(self.census, find_repeats(self.census, self._runner))
            return rules.duplicates(self.census, self._shapes.repeats)
        if name == "fragments":
            return rules.fragments(self.census, self.shapes().pieces)
        return {"specks": rules.specks, "empty": rules.empty, "rare": rules.rare}[name](self.census)
