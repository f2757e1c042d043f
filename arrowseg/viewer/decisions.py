"""A batch of decisions as one commit. Making it a second time changes nothing."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import pyarrow as pa

from arrowseg.diagnostics.reports import counted
from arrowseg.edit.assignment import assign
from arrowseg.edit.commit import Edit
from arrowseg.query.filter_rows import select_parts
from arrowseg.query.filters import Filter
from arrowseg.query.head import Head
from arrowseg.selection import Selection
from arrowseg.storage.files import projected
from arrowseg.viewer import accepting, conflicts, suspects
from arrowseg.viewer.messages import Decision

_STATUSES = {"approve": "approved", "reject": "rejected"}


def commit(head: Head, decisions: Sequence[Decision]) -> tuple[str, bool]:
    """Returns what was done, in words, and whether that made a version."""
    before, gone = head.snapshot.manifest.version, 0
    if decisions and decisions[0].is_alone:
        _commit_alone(Selection(head, Filter()), decisions[0])
    elif decisions:
        gone = _commit_together(head, decisions)
    after = head.snapshot.manifest
    done = after.commit.summary if after.version != before else "nothing had to change"
    if gone:
        done += f". Another writer had removed {counted(gone, 'annotation')} of these"
    return done, after.version != before


def _commit_alone(everything: Selection, decision: Decision) -> None:
    if decision.action == "delete":
        everything.where(annotation_id=list(map(int, decision.rows))).delete()
        return
    pairs = {"d": [own.dataset for own in decision.samples], "v": [own.sample for own in decision.samples]}
    samples = everything.where("(dataset, video_id) IN (FROM picked_ids)", tables={"picked_ids": pairs})
    (samples.move_to_split if decision.action == "move" else samples.add_to_split)(decision.name)


def _commit_together(head: Head, decisions: Sequence[Decision]) -> int:
    """Returns how many of the rows that were decided on are no longer there."""
    values: dict[int, dict[str, Any]] = defaultdict(dict)
    for decision in decisions:
        if own := _values(decision):
            for row in decision.rows:
                values[int(row)] |= own
    accepted, kept = (
        [own.suspect for own in decisions if own.suspect and own.action == action]
        for action in ("accept", "keep")
    )
    with Edit(head, "update", dry_run=False) as edit:
        changed, gone = _assign(edit, values)
        outlines, missing = ([own for own in accepted if own.kind == kind] for kind in ("outline", "missing"))
        shapes, lacking = accepting.outlines(edit, outlines)
        reshaped, _ = _assign(edit, shapes)
        # Last, since it moves the rows that the others name by their numbers.
        added, absent = accepting.add_missing(edit, missing)
        settled = conflicts.settle(edit, {key for decision in decisions for key in decision.settles})
        counts = [
            (_verb(values.values()), changed, "annotation"),
            ("replaced", reshaped, "outline"),
            ("added", added, "missing object"),
            ("dismissed", suspects.dismiss(edit, kept), "suspect"),
            ("settled", settled, "conflict"),
        ]
        edit.commit(", ".join(f"{verb} {counted(count, noun)}" for verb, count, noun in counts if count))
    return gone + lacking + absent


def _values(decision: Decision) -> dict[str, Any]:
    suspect = decision.suspect if decision.action == "accept" else None
    if suspect and suspect.kind == "label":
        return {"label": suspect.label}
    if suspect and suspect.kind == "spurious":
        return {"status": _STATUSES["reject"]}
    if decision.action == "relabel":
        # `relabel` would unite masks of stuff, which the page goes on showing and deciding on apart.
        return {"label": decision.name}
    return {"status": _STATUSES[decision.action]} if decision.action in _STATUSES else {}


def _verb(values: Collection[Mapping[str, Any]]) -> str:
    verbs = {value if name == "status" else "relabelled" for own in values for name, value in own.items()}
    return " or ".join(sorted(verbs))


def _assign(edit: Edit, values: Mapping[int, Mapping[str, Any]]) -> tuple[int, int]:
    """Give each of these rows its own columns. Returns how many change, and how many are not there."""
    if not values:
        return 0, 0
    names = sorted({name for own in values.values() for name in own})
    parts = select_parts(edit.engine, Filter().with_ids("decided", list(values)))
    parts = [selected for selected in parts if selected.annotations.count]
    batches = (
        pa.RecordBatch.from_pylist(
            [row | values[row["annotation_id"]] for row in stored.to_pylist()],
            projected("annotations", names),
        )
        for selected in parts
        for stored in selected.batches("annotations", ["annotation_id", *names])
    )
    changed, _ = assign(edit, parts, names, batches)
    return changed, len(values) - sum(selected.annotations.count for selected in parts)
