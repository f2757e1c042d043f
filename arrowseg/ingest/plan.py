"""Ingest: plan each source's datasets, read their samples as shards, and commit once."""

import dataclasses
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence, Set
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.errors import DataError, UsageError, check_names
from arrowseg.diagnostics.notices import NoticeLog, printable
from arrowseg.diagnostics.reports import DatasetSize, IngestReport, Skipped
from arrowseg.formats.catalog import READINGS
from arrowseg.formats.common.interface import DatasetPlan, Item, ReadContext, Source
from arrowseg.formats.common.unread import unread_labels
from arrowseg.formats.detection import find_reader, past_papers
from arrowseg.formats.loading import named_places, read_options
from arrowseg.ingest.dropped_edits import note_dropped_edits
from arrowseg.ingest.resuming import KeptIngest, job_like, job_of
from arrowseg.ingest.shard import IngestedShard, IngestSettings, IngestShard
from arrowseg.ingest.stamps import item_stamps, shared_stamp
from arrowseg.io.images.files import ImageRoots
from arrowseg.io.receipts import Task
from arrowseg.io.volumes.addresses import Locator, PathLike, is_compressed_tar
from arrowseg.io.volumes.location import Location
from arrowseg.io.volumes.scratch import Scratch
from arrowseg.masks.codecs import check_codec
from arrowseg.model.records import Dataset, Label
from arrowseg.model.rules import check_label
from arrowseg.model.tables import SAMPLE_TABLES
from arrowseg.parallel.shards import SAMPLE_WORK, Cutter, Runner
from arrowseg.read.like import like_dataset, like_selections
from arrowseg.storage.additions import INGEST_MODES, Addition, commit_additions
from arrowseg.storage.deliveries import delivered_dataset, write_stamps
from arrowseg.storage.labels import class_map_fill, merge_labels
from arrowseg.storage.manifest import Delivery
from arrowseg.storage.selections import RowSet, SelectedParts
from arrowseg.storage.snapshot import Snapshot, read_dataset
from arrowseg.storage.transaction import Transaction
from arrowseg.storage.vacuum import SCRATCH_FOLDER

_GLANCE = 8
# Threads can `prepare`, and need no time to start. So such a job is this much larger before workers repay.
_THREADS_REACH = 4


@dataclass(frozen=True)
class IngestRequest:
    """The arguments of `Store.ingest`."""

    sources: Sequence[PathLike]
    format: str | None
    name: str | None
    mode: str
    like: str | None
    embed: bool | None
    codec: str
    on_error: str
    options: Mapping[str, Any]
    dry_run: bool = False
    prefer: str | None = None
    prune: bool = False


class _Found(NamedTuple):
    """A source, as it was found."""

    path: Location
    format: str
    # The path, and those that the options name.
    places: list[Location]


@dataclass
class Target:
    """One dataset of the ingest."""

    source: _Found
    plan: DatasetPlan[Any]
    addition: Addition
    items: list[Item[Any]] = field(default_factory=list)
    outcomes: list[IngestedShard] = field(default_factory=list)
    # The own stamp of each sample that has one.
    stamps: dict[str, int] = field(default_factory=dict)
    embed: bool | None = None
    # With `like=`, the samples of that dataset to take over, if not all.
    wanted: Set[str] | None = None


@dataclass
class Ingestion:
    """An ingest under way. Its files are removed unless the transaction commits them."""

    transaction: Transaction
    request: IngestRequest
    targets: list[Target]
    notices: NoticeLog
    skipped: list[Skipped]
    kept: KeptIngest

    def read(self, runner: Runner) -> None:
        """Read each target's items into the parts and labels of its addition."""
        base, request = self.transaction.base, self.request
        for target in self.targets:
            _review(base, request, target, _glance(target, request.codec), is_whole=False)
        unread = self.targets
        while unread:
            _read(self, unread, runner)
            unread = [own for own in unread if _review(base, request, own, _values(own), is_whole=True)]
        for target in self.targets:
            _collect(target, self.notices, self.skipped)

    def stamps(self, target: Target) -> dict[str, int]:
        """Each sample's own stamp joined with the shared one, but for those that were skipped."""
        base, addition, plan = self.transaction.base, target.addition, target.plan
        like = self.request.like and base.manifest.dataset(self.request.like)
        shared = shared_stamp(
            plan,
            [addition.roots.index(root) for root in addition.dataset.roots],
            plan.meaning.has_void,
            target.embed,
            like and [file.sha256 for table in SAMPLE_TABLES for file in like.files(table)],
        )
        skipped = self.skipped_ids(target)
        return {key: own ^ shared for key, own in target.stamps.items() if printable(key) not in skipped}

    def skipped_ids(self, target: Target) -> set[str]:
        return {entry.video_id for entry in self.skipped if entry.dataset == target.addition.dataset.name}

    def remember(self, target: Target) -> None:
        """Have the addition record its source."""
        stamps = write_stamps(self.transaction.staging, self.stamps(target))
        target.addition.delivered = Delivery(stamps=stamps, embed=target.embed)

    @property
    def origin(self) -> str:
        return f" from {', '.join(dict.fromkeys(str(target.source.path) for target in self.targets))}"

    def report(self, snapshot: Snapshot, datasets: Sequence[DatasetSize]) -> IngestReport:
        samples, rows = sum(d.samples for d in datasets), sum(d.annotations for d in datasets)
        notes = tuple(
            f"{target.addition.dataset.name}: {note}" if len(self.targets) > 1 else note
            for target in self.targets
            for note in target.plan.notes
        )
        return IngestReport(
            snapshot.manifest.version,
            samples,
            rows,
            tuple(datasets),
            tuple(self.skipped),
            self.notices.collected(),
            notes,
            added=samples,
            is_committed=snapshot is not self.transaction.base,
            dry_run=self.request.dry_run,
        )


@contextmanager
def ingesting(base: Snapshot, request: IngestRequest, runner: Runner) -> Iterator[Ingestion]:
    """Plan the datasets and stamp their samples."""
    check_codec(request.codec)
    check_names("on_error", [request.on_error], ("stop", "skip"))
    notices = NoticeLog()
    skipped: list[Skipped] = []
    # An executor's workers may be on other machines, and the store is the one place that all of them reach.
    shared = None if runner.executor is None else base.home / SCRATCH_FOLDER
    operation = "sync" if request.mode == "sync" else "ingest"
    with (
        Transaction(base, operation) as transaction,
        KeptIngest(transaction) as kept,
        Scratch(shared) as scratch,
    ):
        targets = _plan(base, request, Locator(scratch), notices, skipped)
        for target in targets:
            target.items = list(_admitted(base, target, request, skipped))
            stamps = zip(target.items, item_stamps(target.plan, target.items), strict=True)
            target.stamps = {item.video_id: stamp for item, stamp in stamps if stamp is not None}
            delivery = target.addition.existing and target.addition.existing.delivery
            is_inherited = request.embed is None and request.mode == "sync"
            target.embed = delivery.embed if delivery and is_inherited else request.embed
        job = Ingestion(transaction, request, targets, notices, skipped, kept)
        if not request.dry_run:
            title = ", ".join(target.addition.dataset.name for target in targets) + job.origin
            options = sorted((name, value) for name, value in request.options.items() if value is not None)
            kept.open(title, [target.source.format for target in targets], request.like, options)
        yield job


def ingest(base: Snapshot, request: IngestRequest, runner: Runner) -> tuple[Snapshot, IngestReport]:
    if request.prefer is not None or request.prune:
        raise UsageError("prefer and prune are for a sync. Give mode='sync' (--sync), or leave them out.")
    with ingesting(base, request, runner) as job:
        job.read(runner)
        for target in job.targets:
            _check_replacement(target.addition, job.skipped)
            if target.addition.replaces:
                note_dropped_edits(
                    base.home, base.manifest.dataset(target.addition.dataset.name), job.notices
                )
        snapshot, new = base, [own for own in job.targets if own.addition.parts or not own.addition.existing]
        if new and not request.dry_run:
            for target in new:
                job.remember(target)
            snapshot = commit_additions(job.transaction, [target.addition for target in new], job.origin)
        return snapshot, job.report(snapshot, [target.addition.size(snapshot) for target in job.targets])


def _read(job: Ingestion, targets: Sequence[Target], runner: Runner) -> None:
    work = sum(item.work for target in targets for item in target.items)
    prepares = all(target.plan.prepare for target in targets)
    chosen, runner = runner, runner.for_work(work / _THREADS_REACH if prepares else work)
    cutter = runner.cutter(work, resumes=True)
    jobs = [(target, task) for target in targets for task in _tasks(job, target, cutter, runner != chosen)]
    outcomes = job.kept.run(runner, [task for _, task in jobs])
    for target in targets:
        target.outcomes = [outcome for (own, _), outcome in zip(jobs, outcomes, strict=True) if own is target]


def _glance(target: Target, codec: str) -> set[int]:
    """The values of a few of a large source's maps, which mostly spare it a second reading."""
    context = ReadContext(codec)
    if target.plan.review and len(target.items) > _GLANCE * _GLANCE:
        for item in target.items[:: len(target.items) // _GLANCE]:
            with suppress(DataError):
                target.plan.read(item, context)
    return context.values


def _values(target: Target) -> set[int]:
    return {value for outcome in target.outcomes for value in outcome.values}


def _review(
    base: Snapshot, request: IngestRequest, target: Target, values: set[int], *, is_whole: bool
) -> bool:
    """Bring the plan into line with the values that its maps have. True if those must be read again."""
    if target.plan.review is None or not values:
        return False
    target.plan, reads_otherwise = target.plan.review(values, is_whole)
    target.addition = _addition(base, request, target.source, target.plan)
    return reads_otherwise


def check_source(source: PathLike, format_: str | None, options: Mapping[str, Any]) -> None:
    """Refuse a source that is missing or in no format, where that is cheap to find out."""
    if not is_compressed_tar(source):
        find_reader(past_papers(Locator(None).source(source), format_, options), format_, options)


def _plan(
    base: Snapshot, request: IngestRequest, locator: Locator, notices: NoticeLog, skipped: list[Skipped]
) -> list[Target]:
    if not request.sources:
        raise UsageError("There is no source to ingest. Give a folder or a file.")
    like = None if request.like is None else base.dataset(request.like)
    like_rows = SelectedParts([])
    if request.like is not None:
        like_rows = SelectedParts.everything(base.home, base.manifest.dataset(request.like))

    def follows(planned_name: str) -> Dataset | None:
        name = planned_name if request.name is None else request.name
        followed = name if request.mode in ("append", "sync") and base.manifest.find(name) else request.like
        if followed is None:
            return None
        entry = base.manifest.dataset(followed)
        dataset = (delivered_dataset if request.mode == "sync" and followed == name else read_dataset)(
            base.home, entry
        )
        return replace(dataset, void_id=class_map_fill(base.home, entry, dataset))

    planned: list[tuple[_Found, DatasetPlan[Any]]] = []
    # Some folders of results are known only by what they are like.
    hints = {**request.options, "like": like}
    is_whole_sync = (
        request.mode == "sync" and request.name is None and like is None and len(request.sources) == 1
    )
    for source in request.sources:
        path = past_papers(locator.source(source), request.format, hints)
        if str(path) != printable(path):
            raise DataError(f"The path {str(path)!r} is not UTF-8 text. Rename the folder.")
        reader = find_reader(path, request.format, hints)
        options = read_options(reader.name, request.options, locator)
        delivered = [
            entry.name
            for entry in base.manifest.datasets
            if is_whole_sync
            and entry.format == reader.name
            and path.address in (entry.sources or entry.roots)
        ]
        skips = request.on_error == "skip"
        plans = reader.plan(
            Source(path, notices, like, like_rows, cache(follows), delivered, skips), **options
        )
        if not plans:
            raise DataError(
                f"{path} holds no {reader.name} dataset. Looked for {READINGS[reader.name].looks_for}."
            )
        for name, reason in unread_labels(path, plans):
            if request.on_error == "stop":
                raise DataError(reason)
            skipped.append(Skipped(request.name or plans[0].name, printable(name), printable(reason)))
        planned += [(_Found(path, reader.name, [path, *named_places(options)]), plan) for plan in plans]
    names = [plan.name for _, plan in planned]
    if request.name is not None and len(names) > 1:
        raise UsageError(
            f"One name cannot serve {len(names)} datasets ({', '.join(names)}). Ingest each alone."
        )
    for name, count in Counter(names).items():
        if count > 1:
            raise UsageError(f"{count} sources would be named {name!r}. Ingest them one by one, with a name.")
    return [Target(*entry, _addition(base, request, *entry)) for entry in planned]


def _addition(base: Snapshot, request: IngestRequest, found: _Found, plan: DatasetPlan[Any]) -> Addition:
    name = plan.name if request.name is None else request.name
    like = None if request.like is None else base.dataset(request.like)
    void_id = plan.void_id
    if void_id is None:
        void_id = like.void_id if like else 0
    roots = plan.original.roots if plan.original else (str(plan.root),)
    format_ = plan.original.format if plan.original else found.format
    dataset = Dataset(name, format_, roots, void_id, plan.extra, tuple(plan.labels), plan.meaning)
    for label in dataset.labels:
        check_label(label)
    if like:
        dataset = like_dataset(dataset, like)
        dataset = replace(dataset, meaning=plan.meaning) if plan.speaks_for_itself else dataset
    addition = Addition(base, dataset, request.mode, INGEST_MODES)
    # Fails before the work, not after it. A sync keeps the ids that the dataset's labels have.
    merge_labels(name, () if request.mode == "sync" else addition.existing_labels(), addition.labels)
    if request.like is not None:
        addition.sources += base.manifest.dataset(request.like).sources
    addition.sources += [place.address for place in found.places]
    addition.add_void_labels(plan.meaning.void_labels)
    if addition.existing and addition.existing.format == format_ and addition.existing.void_id != void_id:
        fill = class_map_fill(base.home, addition.existing, addition.target)
        if void_id != fill:
            raise DataError(
                f"{found.path} has the void value {void_id}, but in the dataset {name!r} it is {fill} "
                "that makes no row. Make them agree, or put the new data in its own dataset."
            )
    return addition


def _admitted(
    base: Snapshot, target: Target, request: IngestRequest, skipped: list[Skipped]
) -> Iterator[Item[Any]]:
    """The items, less those that their ids alone rule out."""
    name = target.addition.dataset.name
    counts = Counter(item.video_id for item in target.plan.items)
    faults = {
        key: "is listed more than once. Give each sample its own id" for key, n in counts.items() if n > 1
    }
    if target.addition.existing or request.like:
        ids = pa.array(list(map(printable, counts)), pa.string())
        existing = ids[:0] if request.mode == "sync" else target.addition.existing_ids()
        for key in existing.filter(pc.is_in(existing, ids)).to_pylist():
            faults[key] = f"is already in the dataset {name!r}. Leave it out, or replace the dataset"
        if request.like:
            selections = like_selections(base, request.like, target.addition, partial=request.mode == "sync")
            known = [
                chunk
                for selected in selections
                for chunk in selected.columns("samples", ["video_id"])[0].chunks
            ]
            some = f", whose ids are like {known[0][0].as_py()!r}" if known else ""
            for key in ids.filter(pc.invert(pc.is_in(ids, pa.chunked_array(known, pa.string())))).to_pylist():
                faults[key] = f"is not in the dataset {request.like!r}{some}. Check what like= names"
    for key, fault in faults.items():
        reason = f"{target.source.path}: the sample {key!r} {fault}."
        if request.on_error == "stop":
            raise DataError(reason)
        skipped.append(Skipped(name, key, reason))
    return (item for item in target.plan.items if item.video_id not in faults)


def _tasks(job: Ingestion, target: Target, cutter: Cutter, uses_threads: bool) -> Iterator[Task[IngestShard]]:
    transaction, request, addition, plan = job.transaction, job.request, target.addition, target.plan
    root_ids = tuple(addition.roots.index(root) for root in addition.dataset.roots)
    settings = IngestSettings(
        transaction.staging,
        addition.dataset.name,
        addition.id_seed,
        plan.meaning,
        addition.meaning,
        str(target.source.path),
        plan.read,
        plan.prepare,
        plan.checks_rows,
        plan.tool,
        ImageRoots(addition.roots, [plan.root]),
        root_ids,
        request.codec,
        target.embed,
        request.on_error == "skip",
        plan.lists_only_positives,
        plan.speaks_for_itself,
        # Where the name has had other samples, one of the source's ids may have been another object's.
        keeps_ids=plan.original is not None
        and plan.original.name == addition.dataset.name
        and addition.is_first,
    )
    shared = job_of(plan, settings)
    if request.like is None:
        ids, work = [item.video_id for item in target.items], [item.work for item in target.items]
        for span in job.kept.cut(shared, ids, list(map(target.stamps.get, ids)), work, cutter):
            yield span.task(IngestShard(settings, target.items[span.samples], None, uses_threads))
        return
    by_id = {item.video_id: item for item in target.items}
    for selected in like_selections(transaction.base, request.like, addition, partial=request.mode == "sync"):
        ids = selected.columns("samples", ["video_id"])[0].to_pylist()
        items = [by_id.get(key) for key in ids]
        is_wanted = np.array([target.wanted is None or key in target.wanted for key in ids])
        wanted = dataclasses.replace(selected, samples=RowSet.of(is_wanted))
        work = (is_wanted * [item.work if item else SAMPLE_WORK for item in items]).tolist()
        stamps = [target.stamps.get(item.video_id) if item else 0 for item in items]
        spans = list(job.kept.cut(job_like(shared, wanted), ids, stamps, work, cutter))
        for span, (_, narrowed) in zip(spans, wanted.cut([span.samples for span in spans]), strict=True):
            if narrowed.samples.count:
                listed = [item for item in items[span.samples] if item]
                yield span.task(IngestShard(settings, listed, narrowed, uses_threads))


def _check_replacement(addition: Addition, skipped: Sequence[Skipped]) -> None:
    name = addition.dataset.name
    reasons = [entry.reason for entry in skipped if entry.dataset == name]
    if reasons and addition.replaces and not addition.parts:
        raise DataError(f"No sample could be read, so {name!r} was not replaced. {reasons[0]}")


def _collect(target: Target, notices: NoticeLog, skipped: list[Skipped]) -> None:
    addition, existing = target.addition, target.addition.existing
    if existing and (
        existing.format != addition.dataset.format
        or (addition.mode == "append" and target.plan.extra not in (None, existing.extra))
    ):
        message = "The dataset keeps its format and its own metadata; those of the appended source differ."
        notices.add(Code.DATASET_METADATA_DIFFERS, message, existing.name)
    found: dict[str, Label] = {}
    for outcome in target.outcomes:
        addition.parts += outcome.parts
        notices.merge(outcome.notices)
        skipped += outcome.skipped
        for label in outcome.labels:
            if found.get(label.label) in (None, Label(label.label)):
                found[label.label] = label
    # Sorted, so that the ids given to new labels do not depend on how the work was cut.
    addition.labels += sorted(found.values(), key=lambda new: (new.label_id or 0, new.label))
