"""Freeing the files that no kept version needs."""

import re
import time
from dataclasses import dataclass
from datetime import timedelta

from arrowseg.diagnostics.errors import ConflictError, UsageError
from arrowseg.diagnostics.reports import VacuumReport
from arrowseg.io.backend import Backend, StoredFile, storage_errors
from arrowseg.storage import log
from arrowseg.storage.manifest import FILE_TABLES
from arrowseg.storage.snapshot import Snapshot
from arrowseg.storage.transaction import Transaction

DEFAULT_RETENTION = timedelta(days=7)

# Holds what an ingest shares with the workers of a cluster. Only one that was killed leaves anything there.
SCRATCH_FOLDER = "_data/scratch"

# Only files with the names that we give are ever deleted.
_OURS = re.compile(
    rf"_data/[a-z]+/[0-9a-f]{{28}}-[0-9a-f]{{12}}\.parquet|(_log|{SCRATCH_FOLDER})/[0-9a-f]{{32}}\.tmp"
)


@dataclass(frozen=True)
class _Plan:
    base: Snapshot
    oldest_version: int
    expired: list[StoredFile]
    orphans: list[StoredFile]


def vacuum(backend: Backend, *, retain: timedelta, dry_run: bool) -> tuple[VacuumReport, Snapshot | None]:
    """What was or would be deleted, and the version that was committed, if one was."""
    if not isinstance(retain, timedelta) or retain < timedelta(0):
        raise UsageError(f"retain is {retain!r}. Give a datetime.timedelta of zero or more.")
    with storage_errors(f"vacuum {backend.location}"):
        while True:
            plan = _plan(backend, retain)
            doomed = plan.expired + plan.orphans
            oldest = plan.oldest_version if doomed else plan.base.manifest.oldest_version
            report = VacuumReport(dry_run, tuple(e.path for e in doomed), sum(e.size for e in doomed), oldest)
            if dry_run or not doomed:
                return report, None
            try:
                committed = _commit(plan, report)
            except ConflictError:
                continue  # The new version may need files that the plan would delete.
            for entry in doomed:
                backend.delete(entry.path)
            return report, committed


def _commit(plan: _Plan, report: VacuumReport) -> Snapshot:
    """Announce the deletions first: readers then refuse the old versions, and a slow writer aborts."""
    with Transaction(plan.base, "vacuum") as transaction:
        return transaction.commit(
            (),
            lambda newest: {},
            f"deleted {len(report.files):,} files; versions from {plan.oldest_version} are kept",
            oldest_version=plan.oldest_version,
            swept=[entry.path for entry in plan.orphans],
        )


def _plan(backend: Backend, retain: timedelta) -> _Plan:
    # The order matters. A file that is listed here, when no writer is at work afterwards, is either in a
    # manifest that is read after that or will never be in one.
    folders = ["_log", SCRATCH_FOLDER, *(f"_data/{table}" for table in FILE_TABLES)]
    entries = [entry for folder in folders for entry in backend.files(folder) if _OURS.fullmatch(entry.path)]
    grace = max(retain, DEFAULT_RETENTION) if backend.has_writers() else retain
    newest = log.read_newest(backend)
    now = time.time()

    cutoff = now - retain.total_seconds()
    oldest = newest.oldest_version
    while oldest < newest.version and log.read_commit(backend, oldest + 1).time.timestamp() <= cutoff:
        oldest += 1

    kept: set[str] = set()
    superseded: set[str] = set()
    for version in range(newest.oldest_version, newest.version + 1):
        files = log.read_manifest(backend, version).all_files()
        (kept if version >= oldest else superseded).update(file.path for _, file in files)
    unused = [entry for entry in entries if entry.path not in kept]
    return _Plan(
        Snapshot(backend, newest),
        oldest,
        [entry for entry in unused if entry.path in superseded],
        [e for e in unused if e.path not in superseded and e.modified <= now - grace.total_seconds()],
    )
