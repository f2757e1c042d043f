"""What the store's operations return. Each prints for a person, and `to_dict` is for a job."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import msgspec

from arrowseg.diagnostics.notices import Notice

_SHOWN = 10


class _Report:
    def to_dict(self) -> dict[str, Any]:
        """The report as plain JSON values."""
        plain: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(self))
        return plain

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))


@dataclass(frozen=True)
class DatasetSize(_Report):
    """The size of a dataset, or of what an ingest added to it."""

    name: str
    format: str
    samples: int
    annotations: int
    labels: int
    images: int
    bytes: int

    def __str__(self) -> str:
        counts = zip(
            (self.samples, self.annotations, self.labels, self.images),
            ("sample", "annotation", "label", "image"),
            strict=True,
        )
        return f"{self.name} ({self.format}): {', '.join(counted(*pair) for pair in counts)}"


@dataclass(frozen=True)
class DatasetInfo(DatasetSize):
    """Samples by split, and annotations by kind and by label, each with the commonest first."""

    by_split: dict[str, int]
    by_kind: dict[str, int]
    by_label: dict[str, int]

    def __str__(self) -> str:
        lines = [f"{super().__str__()}, {megabytes(self.bytes)}"]
        for title, counts in (("splits", self.by_split), ("kinds", self.by_kind), ("labels", self.by_label)):
            listed = [f"{name} {count:,}" for name, count in counts.items()]
            if listed:
                lines.append(f"  {title:<7} {', '.join(listed[:8])}{', ...' if len(listed) > 8 else ''}")
        return "\n".join(lines)


@dataclass(frozen=True)
class StoreInfo(_Report):
    """What `Store.info` returns. Its `datasets` are `DatasetInfo`s."""

    path: str
    version: int
    datasets: tuple[DatasetInfo, ...]
    # The user's own, each with its number of rows.
    tables: dict[str, int] = field(default_factory=dict)

    def __str__(self) -> str:
        blocks = [f"{self.path}, version {self.version}", *map(str, self.datasets or ["No datasets."])]
        if self.tables:
            blocks.append(
                "\n".join(f"{name} (table): {counted(rows, 'row')}" for name, rows in self.tables.items())
            )
        return "\n\n".join(blocks)


@dataclass(frozen=True)
class Skipped:
    """A sample that `on_error="skip"` left out."""

    dataset: str
    video_id: str
    reason: str


@dataclass(frozen=True)
class Conflict:
    """Something that both the source and the user have changed. The user's side stands.

    `annotation_id` is None if it is about the sample or its splits, or about a row that the store never had.
    """

    dataset: str
    video_id: str
    annotation_id: int | None
    reason: str

    def __str__(self) -> str:
        row = "" if self.annotation_id is None else f", annotation {self.annotation_id}"
        return f"{self.dataset}/{self.video_id}{row}: {self.reason}"


@dataclass(frozen=True)
class IngestReport(_Report):
    """What `Store.ingest` added. Its `datasets` are `DatasetSize`s, and its `warnings` are `Notice`s.

    `notes` says how the values 0 and 255 of class maps were read, and what a sync pruned. `added`, `changed`
    and `missing` count the samples that are new, that a sync found changed, and that its source no longer
    has. `conflicts` has every `Conflict` that is not settled. Unless it `is_committed`, `version` is the one
    that the store already had.
    """

    version: int
    samples: int
    annotations: int
    datasets: tuple[DatasetSize, ...]
    skipped: tuple[Skipped, ...]
    warnings: tuple[Notice, ...]
    notes: tuple[str, ...] = ()
    added: int = 0
    changed: int = 0
    missing: int = 0
    conflicts: tuple[Conflict, ...] = ()
    is_committed: bool = True
    dry_run: bool = False

    def summary(self) -> str:
        """What came in."""
        totals = f"{counted(self.samples, 'sample')} and {counted(self.annotations, 'annotation')}"
        if self.changed:
            totals = f"{counted(self.added, 'new sample')} and changes to {self.changed:,}"
        if self.dry_run:
            title = f"Would ingest {totals}. Nothing was committed."
        elif self.is_committed:
            title = f"Ingested {totals} as version {self.version}."
        else:
            title = f"Nothing is new. The store stays at version {self.version}."
        counts = f"Samples: {self.added:,} added, {self.changed:,} changed, {self.missing:,} missing."
        is_unchanged = not (self.samples or self.is_committed)
        sizes = () if is_unchanged or (self.changed and not self.samples) else _indented(self.datasets)
        return _lines(title, *sizes, counts if self.changed or self.missing else "", *self.notes)

    def problems(self) -> str:
        """What was skipped, is in conflict or was warned of. Empty if there was nothing."""
        skipped = [f"{item.dataset}/{item.video_id}: {item.reason}" for item in self.skipped]
        settle = "Settle in the viewer (view --edit), by an edit, or with prefer= (--prefer)"
        return _lines(
            _section(f"Skipped {counted(len(skipped), 'sample')}:", _first(skipped)),
            _section(
                f"Your side stands in {counted(len(self.conflicts), 'conflict')}. {settle}:",
                _first(self.conflicts),
            ),
            _section("Warnings:", self.warnings),
        )

    def __str__(self) -> str:
        return _lines(self.summary(), self.problems())


@dataclass(frozen=True)
class ExportReport(_Report):
    """`samples` and `annotations` count what was given to the format. `warnings` counts what it lost."""

    path: str
    format: str
    samples: int
    annotations: int
    warnings: tuple[Notice, ...]

    def summary(self) -> str:
        totals = f"{counted(self.samples, 'sample')} and {counted(self.annotations, 'annotation')}"
        return f"Exported {totals} to {self.path} as {self.format}."

    def problems(self) -> str:
        return _section("Left out or changed:", self.warnings)

    def __str__(self) -> str:
        return _lines(self.summary(), self.problems())


@dataclass(frozen=True)
class ValidationReport(_Report):
    """`findings` are faults in the store. `warnings` are about things outside it, and leave it `ok`."""

    ok: bool
    version: int
    deep: bool
    findings: tuple[Notice, ...]
    warnings: tuple[Notice, ...]

    def __bool__(self) -> bool:
        return self.ok

    def summary(self) -> str:
        verdict = f"Version {self.version} {'passes' if self.ok else 'fails'} the "
        verdict += "deep check." if self.deep else "quick check."
        return _lines(verdict, _section("Findings:", self.findings))

    def problems(self) -> str:
        return _section("Warnings:", self.warnings)

    def __str__(self) -> str:
        return _lines(self.summary(), self.problems())


@dataclass(frozen=True)
class VacuumReport(_Report):
    """The files that `Store.vacuum` freed or would free, and the oldest version that is still kept."""

    dry_run: bool
    files: tuple[str, ...]
    bytes: int
    oldest_version: int

    def __str__(self) -> str:
        if not self.files:
            return "There is nothing to delete."
        size = f"{counted(len(self.files), 'file')} ({megabytes(self.bytes)})"
        if self.dry_run:
            return f"Would delete {size}, and keep the versions from {self.oldest_version} on."
        return f"Deleted {size}. The versions from {self.oldest_version} on are kept."


@dataclass(frozen=True)
class Version(_Report):
    """An entry of `Store.history`. A version that is not `kept` has been vacuumed, and cannot be opened."""

    version: int
    time: datetime
    operation: str
    datasets: tuple[str, ...]
    summary: str
    kept: bool

    def __str__(self) -> str:
        names = f" {', '.join(self.datasets)}" if self.datasets else ""
        line = (
            f"{self.version:>4}  {self.time:%Y-%m-%d %H:%M:%S} UTC  {self.operation}{names}: {self.summary}"
        )
        return line if self.kept else f"{line} [vacuumed]"


class Deleted(int):
    """The number of rows that a delete takes. `samples` counts the samples that go with them."""

    samples = 0

    def describe(self) -> str:
        rows = counted(self, "annotation")
        return f"{counted(self.samples, 'sample')} and {rows}" if self.samples else rows


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def megabytes(size: int) -> str:
    return f"{size / 1e6:,.2f} MB"


def _first(items: Sequence[object]) -> list[object]:
    more = [f"... and {len(items) - _SHOWN:,} more, which the JSON report lists"]
    return [*items[:_SHOWN], *(more if len(items) > _SHOWN else ())]


def _indented(items: Sequence[object]) -> list[str]:
    return [f"  {item}" for item in items]


def _section(title: str, items: Sequence[object]) -> str:
    return "\n".join([title, *_indented(items)]) if items else ""


def _lines(*blocks: str) -> str:
    return "\n".join(block for block in blocks if block)
