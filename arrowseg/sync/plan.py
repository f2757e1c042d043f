"""Sync: plan the source as an ingest does, read what has changed, merge it, and commit once or not at all."""

from dataclasses import replace

from arrowseg.diagnostics.errors import check_names
from arrowseg.diagnostics.reports import IngestReport, counted
from arrowseg.ingest.plan import IngestRequest, ingesting
from arrowseg.parallel.shards import Runner
from arrowseg.storage.manifest import DatasetEntry
from arrowseg.storage.snapshot import Snapshot
from arrowseg.sync.dataset import DatasetSync

_NAMED = 5


def sync(base: Snapshot, request: IngestRequest, runner: Runner) -> tuple[Snapshot, IngestReport]:
    if request.prefer is not None:
        check_names("prefer", [request.prefer], ("store", "source"))
    with ingesting(base, request, runner) as job:
        syncs = {
            entry.name: DatasetSync(job, target, entry)
            for target in job.targets
            if (entry := target.addition.existing)
        }
        job.read(runner)
        entries: dict[str, DatasetEntry | None] = {}
        for target in job.targets:
            name = target.addition.dataset.name
            if name not in syncs:
                job.remember(target)
                entries[name] = target.addition.apply(job.transaction, base.manifest)
            elif entry := syncs[name].finish():
                entries[name] = entry
            elif not request.dry_run:
                syncs[name].keep_stamps()
        added = sum(part.samples.rows for target in job.targets for part in target.addition.parts)
        changed, missing, pruned = (
            sum(len(getattr(own, name)) for own in syncs.values())
            for name in ("changed", "missing", "pruned")
        )
        snapshot = base
        if entries and not request.dry_run:
            summary = f"added {added:,} samples, changed {changed:,} and pruned {pruned:,}{job.origin}"
            snapshot = job.transaction.commit(
                list(entries), lambda newest: entries, summary, removes_samples=bool(pruned)
            )
        pruning = f"{'Would prune' if request.dry_run else 'Pruned'} {counted(pruned, 'missing sample')}."
        absent = [video_id for own in syncs.values() for video_id in own.missing]
        naming = f"The source lacks {', '.join(absent[:_NAMED])}{' and more' if missing > _NAMED else ''}."
        report = job.report(snapshot, [target.addition.size(snapshot) for target in job.targets])
        return snapshot, replace(
            report,
            notes=(*report.notes, *([naming] if missing else []), *([pruning] if pruned else [])),
            changed=changed,
            missing=missing,
            conflicts=tuple(conflict for own in syncs.values() for conflict in own.conflicts()),
        )
