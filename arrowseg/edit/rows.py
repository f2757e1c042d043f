"""Relabelling and deleting selected rows. Only the files that hold such rows are written again."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from arrowseg.diagnostics.errors import UsageError, unknown_name
from arrowseg.diagnostics.reports import counted
from arrowseg.model.batches import with_column
from arrowseg.model.records import Label
from arrowseg.model.tables import SAMPLE_TABLES
from arrowseg.query.engine import Engine
from arrowseg.query.filters import Filter, find_picks
from arrowseg.storage.files import Staging, read_batches, write_file
from arrowseg.storage.labels import with_labels
from arrowseg.storage.manifest import DatasetEntry, Part
from arrowseg.storage.selections import Flags, Pick
from arrowseg.storage.snapshot import Snapshot
from arrowseg.storage.transaction import Transaction


def relabel(engine: Engine, filter_: Filter, names: str | Mapping[str, str]) -> tuple[Snapshot, int]:
    base = engine.snapshot
    labels = {entry.name: base.dataset(entry.name).labels for entry in filter_.datasets(base)}
    mapping = _mapping(names, [label.label for some in labels.values() for label in some])
    picks = find_picks(engine, filter_.narrowed("label", tuple(mapping)))
    picks = [pick for pick in picks if pick.annotations.count]

    def with_new_labels(staging: Staging, entry: DatasetEntry) -> DatasetEntry:
        own = (
            batch
            for pick in picks
            if pick.dataset == entry.name
            for batch in pick.batches("annotations", ["label"])
        )
        used = {name for batch in own for name in batch[0].unique().to_pylist()}
        known = {label.label: label for label in labels[entry.name]}
        new: dict[str, set[bool | None]] = {}
        for old, name in mapping.items():
            if old in used and name not in known:
                new.setdefault(name, set()).add(known[old].is_thing)
        # A label that merges things with stuff is neither.
        added = [
            Label(name, is_thing=flags.pop() if len(flags) == 1 else None) for name, flags in new.items()
        ]
        return with_labels(staging, entry, added)

    def rewrite(staging: Staging, pick: Pick) -> Part:
        batches = _relabelled(pick, pa.array(list(mapping)), pa.array(list(mapping.values())))
        return msgspec.structs.replace(pick.part, annotations=write_file(staging, "annotations", batches))

    count = sum(pick.annotations.count for pick in picks)
    summary = (
        f"relabelled {counted(count, 'annotation')} as {', '.join(list(dict.fromkeys(mapping.values()))[:5])}"
    )
    return _commit(base, "relabel", summary, picks, rewrite, with_new_labels), count


def _mapping(names: Any, known: list[str]) -> dict[str, str]:
    mapping = dict.fromkeys(known, names) if isinstance(names, str) else names
    if not isinstance(mapping, Mapping) or not all(isinstance(new, str) and new for new in mapping.values()):
        raise UsageError(f"Cannot relabel with {names!r}. Give a new name, or a dict from old names to new.")
    for old in mapping.keys() - set(known):
        raise unknown_name("label", old, known)
    return {old: new for old, new in mapping.items() if old != new}


def _relabelled(pick: Pick, old: pa.Array, new: pa.Array) -> Iterator[pa.RecordBatch]:
    chosen = pick.annotations.flags()
    start = 0
    for batch in read_batches(pick.backend, pick.part.annotations):
        renamed = new.take(pc.index_in(batch["label"], old))
        yield with_column(
            batch, "label", pc.if_else(chosen[start : start + len(batch)], renamed, batch["label"])
        )
        start += len(batch)


def delete(engine: Engine, filter_: Filter) -> tuple[Snapshot, int]:
    """Delete the chosen rows; or, if no row filter applies, the chosen samples from every table."""
    picks = [
        pick for pick in find_picks(engine, filter_) if pick.annotations.count or not filter_.chooses_rows
    ]
    tables = ("annotations",) if filter_.chooses_rows else SAMPLE_TABLES

    def rewrite(staging: Staging, pick: Pick) -> Part | None:
        if not filter_.chooses_rows and pick.samples.count == pick.samples.size:
            return None
        kept: dict[str, Flags] = {table: ~pick.flags(table) for table in tables}
        files = {
            table: write_file(staging, table, read_batches(pick.backend, pick.part.file(table), keep=keep))
            for table, keep in kept.items()
            if not np.all(keep)
        }
        return msgspec.structs.replace(pick.part, **files)

    count = sum(pick.annotations.count for pick in picks)
    samples = "" if filter_.chooses_rows else f"{counted(sum(p.samples.count for p in picks), 'sample')} and "
    summary = f"deleted {samples}{counted(count, 'annotation')}"
    return _commit(engine.snapshot, "delete", summary, picks, rewrite), count


def _commit(
    base: Snapshot,
    operation: str,
    summary: str,
    picks: list[Pick],
    rewrite: Callable[[Staging, Pick], Part | None],
    finish: Callable[[Staging, DatasetEntry], DatasetEntry] = lambda staging, entry: entry,
) -> Snapshot:
    if not picks:
        return base
    with Transaction(base, operation) as transaction:
        rewritten = {pick.part: rewrite(transaction.staging, pick) for pick in picks}
        changes: dict[str, DatasetEntry | None] = {}
        for name in dict.fromkeys(pick.dataset for pick in picks):
            entry = base.manifest.dataset(name)
            parts = tuple(new for part in entry.parts if (new := rewritten.get(part, part)))
            changes[name] = finish(transaction.staging, msgspec.structs.replace(entry, parts=parts))
        return transaction.commit(list(changes), lambda newest: changes, summary)
