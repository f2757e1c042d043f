"""The page's edits. Each batch of decisions is one ordinary commit, which may safely be asked for twice."""

from collections.abc import Sequence
from typing import Any

from arrowseg.diagnostics.errors import ConflictError, UsageError
from arrowseg.diagnostics.reports import counted
from arrowseg.query.filters import Filter
from arrowseg.query.head import Head
from arrowseg.selection import Selection
from arrowseg.storage import log, upkeep
from arrowseg.storage.manifest import Manifest
from arrowseg.viewer.messages import Decision

_UNDOABLE = ("update", "relabel", "delete", "add_to_split")
_STATUS = "CASE WHEN annotation_id IN (FROM approved_ids) THEN 'approved' ELSE 'rejected' END"


class Editor:
    def __init__(self, head: Head) -> None:
        self._head = head
        self._own_versions: set[int] = set()

    def state(self) -> dict[str, Any]:
        """The version that edits build on, and what an undo would take back."""
        edit = self._last_edit()
        undoable = edit and {
            "version": edit.version,
            "summary": edit.commit.summary,
            "isOwn": edit.version in self._own_versions,
        }
        return {"version": self._version, "undoable": undoable}

    def save(self, decisions: Sequence[Decision]) -> dict[str, Any]:
        self._check_newest()
        before = self._version
        gone = _commit(Selection(self._head, Filter()), decisions) if decisions else 0
        done = "nothing had to change"
        if self._version != before:
            self._own_versions.add(self._version)
            done = self._head.snapshot.manifest.commit.summary
        if gone:
            done += f". Another writer had removed {counted(gone, 'annotation')} of these"
        return self.state() | {"done": done}

    def undo(self, version: int, kept: Sequence[Decision]) -> dict[str, Any]:
        self._check_newest()
        edit = self._last_edit()
        if edit is None or edit.version != version:
            raise UsageError("That is not the last edit. `arrowseg restore` brings back any kept version.")
        self._head.move(upkeep.restore(self._head.snapshot, version - 1))
        return self.save(kept) | {
            "done": "undid the last decision" if kept else f"undid {edit.commit.summary}"
        }

    @property
    def _version(self) -> int:
        return self._head.snapshot.manifest.version

    def _last_edit(self) -> Manifest | None:
        """The edit that made the store what it is. It is found in the log, so undo outlives a restart."""
        home, newest = self._head.snapshot.home, self._head.snapshot.manifest
        for version in range(newest.version, newest.oldest_version, -1):
            found = newest if version == newest.version else log.read_manifest(home, version)
            is_same = (found.datasets, found.tables) == (newest.datasets, newest.tables)
            if is_same and found.commit.operation != "restore":
                return found if found.commit.operation in _UNDOABLE else None
        return None

    def _check_newest(self) -> None:
        newest = log.newest_version(self._head.snapshot.home)
        if newest != self._version:
            raise ConflictError(f"Another writer has made version {newest}. Show it, and saving goes on.")


def _commit(everything: Selection, decisions: Sequence[Decision]) -> int:
    """Returns how many of the rows that were to be changed are no longer there."""
    first = decisions[0]
    if first.action == "split":
        pairs = {"d": [item.dataset for item in first.samples], "v": [item.sample for item in first.samples]}
        samples = everything.where("(dataset, video_id) IN (FROM picked_ids)", tables={"picked_ids": pairs})
        samples.add_to_split(first.name)
        return 0
    actions = {int(row): decision.action for decision in decisions for row in decision.rows}
    rows = everything.where(annotation_id=list(actions))
    if first.action == "delete":
        rows.delete()
        return 0
    gone = len(actions) - rows.count()
    approved = [row for row, action in actions.items() if action == "approve"]
    if first.action == "relabel":
        # `relabel` would unite masks of stuff, which the page goes on showing and deciding on apart.
        rows.where(tables={"new_label": {"name": [first.name]}}).update({"label": "(FROM new_label)"})
    elif len(approved) in (0, len(actions)):
        rows.update(status="approved" if approved else "rejected")
    else:
        rows.where(tables={"approved_ids": {"id": approved}}).update({"status": _STATUS})
    return gone
