"""New samples for a dataset, in one of the modes, and how they join whatever version is newest."""

import dataclasses
from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace
from numpy.typing import NDArray

from arrowseg.diagnostics.errors import ConflictError, StoreError, UsageError, check_names
from arrowseg.diagnostics.reports import DatasetSize, counted
from arrowseg.io.volumes.location import Location
from arrowseg.model.batches import with_column
from arrowseg.model.meaning import Meaning, is_background_name
from arrowseg.model.records import Dataset, Label
from arrowseg.storage import log
from arrowseg.storage.deliveries import delivered_dataset, part_key, with_delivered_labels
from arrowseg.storage.files import read_batches, read_table, write_file
from arrowseg.storage.labels import following_source, merge_labels, numbered, with_labels
from arrowseg.storage.manifest import DatasetEntry, Delivery, File, Manifest, Part
from arrowseg.storage.snapshot import Snapshot, describe, read_dataset
from arrowseg.storage.transaction import Transaction

MODES = ("create", "append", "replace")
# `Store.write` can also add rows to the samples that a dataset has.
WRITE_MODES = (*MODES, "update")
# `Store.ingest` can also bring a dataset up to date with its source.
INGEST_MODES = (*MODES, "sync")
_KEEPING_MODES = ("append", "update", "sync")
# Every manifest repeats them, so a dataset of many appends remembers only its latest.
_SOURCES_KEPT = 100
# Each append must know the ids that are taken, and each leaves a small file of them that never changes.
_FEW_SAMPLES, _SMALL_PARTS_REMEMBERED = 256, 8192


class Addition:
    """What one commit adds to one dataset. Fill `parts` and `labels`, then call `commit_additions`."""

    def __init__(self, base: Snapshot, dataset: Dataset, mode: str, modes: Sequence[str] = MODES) -> None:
        check_names("mode", [mode], modes)
        _check_target(base, dataset.name, mode, modes)
        self.dataset = dataset
        self.mode = mode
        self.parts: list[Part] = []
        # In an update: the parts that have gained rows, and what they have become.
        self.rewritten: dict[Part, Part] = {}
        self.labels = list(dataset.labels)
        # What the rows were read from, which no export may overwrite.
        self.sources: list[str] = []
        # Set by an ingest: what there is to remember of the source, beside the new parts.
        self.delivered: Delivery | None = None
        self._home = base.home
        self.existing = base.manifest.find(dataset.name) if mode in _KEEPING_MODES else None
        self.replaces = mode == "replace" and base.manifest.find(dataset.name) is not None
        # The dataset that the new rows join: the one that exists, or else the new one.
        self.target = base.dataset(dataset.name) if self.existing else dataset
        self.meaning = replace(self.target.meaning, family=self.target.meaning.family or dataset.name)
        # The roots that the `root_id`s in `parts` refer to.
        self.roots = _joined(self.existing.roots if self.existing else (), dataset.roots)
        self._checked = set(self.existing.parts if self.existing else ())

        retired = log.retired(base.home, base.manifest).get(dataset.name)
        epoch = base.manifest.version + 1 if self.replaces else retired
        # Whether no id was ever made under this name for a sample that is gone.
        self.is_first = epoch is None
        self.id_seed = dataset.name if epoch is None else f"{epoch}\0{dataset.name}"
        if mode == "sync" and self.existing:
            # Its new rows may take the places of earlier ones.
            self.is_first, self.id_seed = False, f"{base.manifest.version + 1}\0sync\0{dataset.name}"

    def add_void_labels(self, names: Sequence[str]) -> None:
        self.meaning = replace(self.meaning, void_labels=_joined(self.meaning.void_labels, names))

    def existing_labels(self) -> tuple[Label, ...]:
        return self.target.labels if self.existing else ()

    def existing_ids(self) -> pa.ChunkedArray:
        return video_ids(self._home, self.existing.parts if self.existing else ())

    def size(self, snapshot: Snapshot) -> DatasetSize:
        """What it adds, whether or not the snapshot has that."""
        entry = snapshot.manifest.find(self.dataset.name)
        if entry and (self.existing or set(entry.parts).issuperset(self.parts)):
            return describe(entry, self.parts)
        labels = len({label.label for label in self.labels})
        return dataclasses.replace(describe(self._new_entry(), self.parts), labels=labels)

    def _new_entry(self) -> DatasetEntry:
        ours = self.dataset
        return DatasetEntry(ours.name, ours.format, (), ours.void_id, ours.extra, None, (), (), self.meaning)

    def apply(self, transaction: Transaction, newest: Manifest) -> DatasetEntry:
        entry = (newest.find(self.dataset.name) if self.mode in _KEEPING_MODES else None) or self._new_entry()
        self._check_racing_samples([part for part in entry.parts if part not in self._checked])
        return self.onto(transaction, entry)

    def onto(self, transaction: Transaction, entry: DatasetEntry) -> DatasetEntry:
        roots = _joined(entry.roots, self.roots)
        if roots[: len(self.roots)] != self.roots:
            # A racing append has taken our root's position.
            moved = np.array([roots.index(root) for root in self.roots], np.int32)
            self.parts = [_with_root_ids(transaction, part, moved) for part in self.parts]
            self.roots = roots
        stored = read_dataset(self._home, entry)
        labels = merge_labels(entry.name, stored.labels, self.labels)
        if self.delivered:
            entry = replace(entry, delivery=self._delivery_after(transaction, entry, self.delivered))
        entry = with_labels(transaction.staging, entry, labels, self._meaning_after(stored, labels))
        sources = _joined(entry.sources, [source for source in self.sources if source not in roots])
        return replace(
            entry,
            roots=roots,
            sources=sources[-_SOURCES_KEPT:],
            parts=(*(self.rewritten.get(part, part) for part in entry.parts), *self.parts),
        )

    def _delivery_after(self, transaction: Transaction, entry: DatasetEntry, new: Delivery) -> Delivery:
        old = entry.delivery or Delivery(is_partial=bool(entry.parts))
        if old.meaning is not None:
            known = delivered_dataset(self._home, entry)
            labels = numbered(following_source(known.labels, self.labels), known.void_id)
            if labels != known.labels:
                old = with_delivered_labels(transaction.staging, old, replace(known, labels=labels))
        return replace(
            old,
            unedited=(*old.unedited, *map(part_key, self.parts)),
            stamps=(*old.stamps, *new.stamps),
            embed=old.embed if new.embed is None else new.embed,
        )

    def _meaning_after(self, stored: Dataset, labels: Sequence[Label]) -> Meaning:
        """What is stored stands. New rows can only add to it."""
        theirs, ours = stored.meaning, self.meaning
        if (stored.void_id, theirs.has_void) != (self.target.void_id, ours.has_void):
            raise ConflictError(
                f"Another writer has just made the dataset {stored.name!r}, with another void. "
                "Nothing was committed. Call refresh(), or run the command again."
            )
        new = (label for label in labels[len(stored.labels) :] if not label.is_thing)
        named = next((label.label for label in new if is_background_name(label.label)), None)
        return replace(
            theirs,
            background=theirs.background or named,
            void_labels=_joined(theirs.void_labels, ours.void_labels),
            videos=theirs.videos or ours.videos,
        )

    def _check_racing_samples(self, parts: list[Part]) -> None:
        if parts:
            theirs = video_ids(self._home, parts)
            both = theirs.filter(pc.is_in(theirs, video_ids(self._home, self.parts).combine_chunks()))
            if len(both):
                raise ConflictError(
                    f"Another writer has just added the sample {both[0].as_py()!r} to the dataset "
                    f"{self.dataset.name!r}. Nothing was committed. Leave that sample out and run it again."
                )
            self._checked.update(parts)


def commit_additions(transaction: Transaction, additions: Sequence[Addition], origin: str = "") -> Snapshot:
    mode = additions[0].mode
    parts = [part for addition in additions for part in addition.parts]
    samples, rows = (sum(part.rows(table) for part in parts) for table in ("samples", "annotations"))
    grown = [pair for addition in additions for pair in addition.rewritten.items()]
    rows += sum(new.rows("annotations") - old.rows("annotations") for old, new in grown)
    verb = {
        "create": "created with",
        "append": "appended",
        "replace": "replaced with",
    }.get(mode, "added")
    return transaction.commit(
        [addition.dataset.name for addition in additions],
        lambda newest: {addition.dataset.name: addition.apply(transaction, newest) for addition in additions},
        f"{verb} {counted(samples, 'sample')} and {counted(rows, 'annotation')}{origin}",
        append=mode == "append",
        removes_samples=any(addition.replaces for addition in additions),
    )


def video_ids(home: Location, parts: Iterable[Part]) -> pa.ChunkedArray:
    return pa.chunked_array(
        [(_remembered_ids if p.samples.rows <= _FEW_SAMPLES else _ids)(home, p.samples) for p in parts],
        pa.string(),
    )


def _ids(home: Location, file: File) -> pa.Array:
    return read_table(home, file, "samples", ["video_id"])[0].combine_chunks()


_remembered_ids = lru_cache(_SMALL_PARTS_REMEMBERED)(_ids)


def _check_target(base: Snapshot, name: str, mode: str, modes: Sequence[str]) -> None:
    if mode == "update":
        base.manifest.dataset(name)
    if not isinstance(name, str) or not name.strip() or not name.isprintable():
        raise UsageError(f"{name!r} cannot name a dataset. Give a name of printable text.")
    if mode == "create" and base.manifest.find(name):
        others = ", or use mode='append' or mode='replace' (--append or --replace)"
        if "sync" in modes:
            others += ". To take in what has changed and keep your edits, use mode='sync' (--sync)"
        raise StoreError(
            f"{base.home} already has a dataset named {name!r}. "
            f"Give another name{others if 'replace' in modes else ', or drop that dataset first'}."
        )


def _joined(first: Sequence[str], second: Sequence[str]) -> tuple[str, ...]:
    return (*first, *(root for root in dict.fromkeys(second) if root not in first))


def _with_root_ids(transaction: Transaction, part: Part, moved: NDArray[np.int32]) -> Part:
    batches = (
        with_column(batch, "root_id", pa.array(moved[batch["root_id"].to_numpy()]))
        for batch in read_batches(transaction.home, part.assets)
    )
    return replace(part, assets=write_file(transaction.staging, "assets", batches))
