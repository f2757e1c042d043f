"""The page's edits. Each is an ordinary commit, made only on the version that the person was looking at."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from arrowseg.diagnostics.errors import ConflictError, UsageError
from arrowseg.query.filters import Filter
from arrowseg.query.head import Head
from arrowseg.selection import Selection
from arrowseg.storage import log, upkeep
from arrowseg.viewer.messages import Mend


class _Step(NamedTuple):
    summary: str
    version_before: int


class Editor:
    def __init__(self, head: Head) -> None:
        self._head = head
        self._steps: list[_Step] = []
        # Undoing restores a version, which is only right while every later one is the viewer's own.
        self._own_version = self._version

    @property
    def undoable(self) -> str | None:
        return self._steps[-1].summary if self._steps and self._own_version == self._version else None

    def mend(self, request: Mend, annotation_ids: Sequence[int], samples: Mapping[str, list[str]]) -> str:
        """`samples` has the picked ids of each dataset. Returns what was done."""
        self._check_newest(request.version)
        if request.action == "split":
            # Datasets may share ids, so the samples of each go into a split by a commit of their own.
            everything = Selection(self._head, Filter())
            targets = [everything.where(dataset=name, video_id=ids) for name, ids in samples.items()]
        else:
            targets = [Selection(self._head, Filter().with_ids("picked", annotation_ids))]
        summaries = []
        for target in targets:
            before = self._version
            _commit(request, target)
            if self._version != before:
                summaries.append(self._remember(before))
        return "; ".join(summaries) or "nothing had to change"

    def undo(self, version: int) -> str:
        self._check_newest(version)
        if self.undoable is None:
            raise UsageError("There is nothing to undo. `arrowseg restore` brings back any kept version.")
        self._head.move(upkeep.restore(self._head.snapshot, self._steps[-1].version_before))
        self._own_version = self._version
        return f"undone: {self._steps.pop().summary}"

    @property
    def _version(self) -> int:
        return self._head.snapshot.manifest.version

    def _remember(self, before: int) -> str:
        if self._own_version != before or self._version != before + 1:
            self._steps.clear()
        summary = self._head.snapshot.manifest.commit.summary
        self._steps.append(_Step(summary, self._version - 1))
        self._own_version = self._version
        return summary

    def _check_newest(self, seen: int) -> None:
        newest = log.newest_version(self._head.snapshot.home)
        if not seen == self._version == newest:
            raise ConflictError(
                f"Another writer has made version {newest} since the version {seen} that you see. "
                "Nothing was changed. Show the newest version, and then try again."
            )


def _commit(request: Mend, target: Selection) -> None:
    if request.action == "split":
        target.add_to_split(request.name)
    elif request.action == "relabel":
        target.relabel(request.name)
    elif request.action == "delete":
        target.delete()
    else:
        target.update(status="approved" if request.action == "approve" else "rejected")
