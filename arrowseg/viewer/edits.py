"""The page's edits: whether a batch of decisions may be saved, saving it just once, and undo."""

from functools import lru_cache
from itertools import groupby
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from arrowseg.diagnostics.errors import ConflictError
from arrowseg.diagnostics.reports import counted
from arrowseg.query.diff import diff
from arrowseg.query.head import Head
from arrowseg.storage import log, upkeep
from arrowseg.storage.manifest import Manifest
from arrowseg.viewer.decisions import commit
from arrowseg.viewer.messages import Save

_UNDOABLE = ("update", "relabel", "delete", "add_to_split", "move_to_split")


class Editor:
    def __init__(self, head: Head) -> None:
        self._head = head
        # The page that made each of this run's versions.
        self._authors: dict[int, str] = {}
        # By batch, so that one whose answer was lost is not done again.
        self._answers: dict[str, dict[str, Any]] = {}
        self._undone: dict[str, str] = {}
        self._changed_between = lru_cache(maxsize=16)(self._diff)

    def undoable(self) -> dict[str, Any] | None:
        edit = self._last_edit()
        return {"version": edit.version, "summary": edit.commit.summary} if edit else None

    def save(self, batch: Save) -> dict[str, Any]:
        if batch.id not in self._answers:
            self._head.refresh()
            answer = self._save(batch) if batch.undoes is None else self._undo(batch)
            self._answers[batch.id] = answer | {"version": self._version, "undoable": self.undoable()}
        return self._answers[batch.id]

    @property
    def _version(self) -> int:
        return self._head.snapshot.manifest.version

    def _save(self, batch: Save) -> dict[str, Any]:
        self._check_others(batch)
        done, is_made = commit(self._head, batch.decisions)
        if is_made:
            self._authors[self._version] = batch.page
        return {"done": done, "isMade": is_made}

    def _undo(self, batch: Save) -> dict[str, Any]:
        if batch.id not in self._undone:
            edit = self._last_edit()
            if edit is None or edit.version != batch.undoes:
                done = "nothing was undone, since another change has followed that one"
                return {"done": done, "isMade": False, "isRefused": True}
            self._head.move(upkeep.restore(self._head.snapshot, edit.version - 1))
            self._authors[self._version] = batch.page
            self._undone[batch.id] = "the last decision" if batch.decisions else edit.commit.summary
        return self._save(batch) | {"done": f"undid {self._undone[batch.id]}"}

    def _last_edit(self) -> Manifest | None:
        """The edit that made the store what it is. It is found in the log, so undo outlives a restart."""
        home, newest = self._head.snapshot.home, self._head.snapshot.manifest
        for version in range(newest.version, newest.oldest_version, -1):
            found = newest if version == newest.version else log.read_manifest(home, version)
            is_same = (found.datasets, found.tables) == (newest.datasets, newest.tables)
            if is_same and found.commit.operation != "restore":
                return found if found.commit.operation in _UNDOABLE else None
        return None

    def _check_others(self, batch: Save) -> None:
        """A decision waits only if its own row has been changed by another since the person saw it."""
        if batch.seen is None:
            return
        ids = pa.array([int(row) for decision in batch.decisions for row in decision.rows], pa.int64())
        first = max(batch.seen, self._head.snapshot.manifest.oldest_version) + 1
        versions = range(first, self._version + 1)
        for is_own, run in groupby(versions, lambda version: self._authors.get(version) == batch.page):
            theirs = list(run)
            if is_own or not len(ids):
                continue
            if count := pc.sum(pc.is_in(self._changed_between(theirs[0] - 1, theirs[-1]), ids)).as_py():
                raise ConflictError(
                    f"Another writer has changed {counted(count, 'annotation')} of these "
                    f"since version {batch.seen}, which you saw."
                )

    def _diff(self, old: int, new: int) -> pa.ChunkedArray:
        found = diff(self._head.snapshot, old, new)
        return found["annotation_id"].filter(pc.equal(found["change"], "changed"))
