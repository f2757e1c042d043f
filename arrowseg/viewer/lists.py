"""The lists that a viewer offers at one version. Each group is worked out when it is first asked for."""

from functools import partial
from typing import get_args

from arrowseg.diagnostics.errors import UsageError
from arrowseg.viewer.background import Job
from arrowseg.viewer.conflicts import conflict_lists
from arrowseg.viewer.findings import finding_lists
from arrowseg.viewer.messages import Group, RowSet
from arrowseg.viewer.suspects import suspect_lists
from arrowseg.viewer.viewed import Comparison, Plain
from arrowseg.viewer.worklist import Worklist


class Lists:
    """Findings are slow to make, so those of an `earlier` version are kept."""

    def __init__(self, viewed: Plain | Comparison, earlier: "Lists | None") -> None:
        self.jobs: dict[str, Job[dict[str, Worklist]]] = {"conflicts": Job(partial(conflict_lists, viewed))}
        if isinstance(viewed, Comparison) and viewed.scoring.has_suspects:
            self.jobs["suspects"] = Job(partial(suspect_lists, viewed))
        self.jobs["findings"] = earlier.jobs["findings"] if earlier else Job(partial(finding_lists, viewed))

    def group(self, name: str) -> dict[str, Worklist]:
        return self.jobs[name].result() if name in self.jobs else {}

    def find(self, rows: RowSet) -> Worklist | None:
        """None if the rows are not a list's."""
        group = rows.partition(":")[0]
        if group not in get_args(Group):
            return None
        if rows not in (lists := self.group(group)):
            raise UsageError(f"This viewer has no list {rows!r}. Clear the filters.")
        return lists[rows]
