"""Freeing the files that no kept version needs."""

import errno
import re
import time
from dataclasses import dataclass
from datetime import timedelta

from arrowseg.diagnostics.errors import ConflictError, StoreError, UsageError
from arrowseg.diagnostics.reports import VacuumReport
from arrowseg.io.volumes.errors import storage_errors
from arrowseg.io.volumes.location import Location, StoredFile
from arrowseg.storage import log, unfinished, writers
from arrowseg.storage.current import lost_manifest
from arrowseg.storage.files import check_file, unreadable
from arrowseg.storage.manifest import DATA_FOLDERS, File, Manifest
from arrowseg.storage.snapshot import Snapshot
from arrowseg.storage.transaction import Transaction

DEFAULT_RETENTION = timedelta(days=7)
_SMALL_MANIFEST = 1024

# Holds what an ingest shares with the workers of a cluster. Only one that was killed leaves anything there.
SCRATCH_FOLDER = "_data/scratch"

# Only files with the names that we give are ever deleted.
_OURS = re.compile(
    rf"_data/[a-z]+/[0-9a-f]{{28}}-[0-9a-f]{{12}}\.parquet|(_log|{SCRATCH_FOLDER})/[0-9a-f]{{32}}\.tmp"
    rf"|{unfinished.RECEIPT_PATH.pattern}"
)


@dataclass(frozen=True)
class _Plan:
    base: Snapshot
    oldest_version: int
    expired: list[StoredFile]
    orphans: list[StoredFile]
    # The files that stay, and those of them that came in after the oldest version that is kept now.
    kept: set[File]
    successors: set[File]


def vacuum(home: Location, *, retain: timedelta, dry_run: bool) -> tuple[VacuumReport, Snapshot | None]:
    """What was or would be deleted, and the version that was committed, if one was."""
    if not isinstance(retain, timedelta) or retain < timedelta(0):
        raise UsageError(f"retain is {retain!r}. Give a datetime.timedelta of zero or more.")
    with storage_errors(f"vacuum {home}"):
        while True:
            plan = _plan(home, retain)
            doomed = plan.expired + plan.orphans
            oldest = plan.oldest_version if doomed else plan.base.manifest.oldest_version
            report = VacuumReport(dry_run, tuple(e.path for e in doomed), sum(e.size for e in doomed), oldest)
            if doomed:
                _check_kept(plan, with_checksums=not dry_run)
            if dry_run:
                return report, None
            try:
                committed = _commit_and_delete(plan, report) if doomed else None
            except ConflictError:
                continue  # The new version may need files that the plan would delete.
            _shrink_manifests(home, oldest)
            return report, committed


def _check_kept(plan: _Plan, *, with_checksums: bool) -> None:
    """While a file that stays is missing or damaged, one that would go may be what repairs it."""
    home = plan.base.home
    if lost := lost_manifest(home):
        raise StoreError(
            f"{home / lost} is missing, so vacuum has deleted nothing. Restore it. "
            f"To go on without that version, remove {home / 'current'}."
        )
    sizes = {entry.path: entry.size for table in DATA_FOLDERS for entry in home.files(f"_data/{table}")}
    for file in plan.kept:
        if sizes.get(file.path) != file.bytes:
            cause = "it has the wrong size" if file.path in sizes else "it is missing"
            raise unreadable(home, file, f"{cause}, so vacuum has deleted nothing")
    if with_checksums and plan.expired:
        for file in plan.successors:
            check_file(home, file, with_blobs=True)


def _commit_and_delete(plan: _Plan, report: VacuumReport) -> Snapshot:
    home = plan.base.home
    try:
        committed = _commit(plan, report)
    except StoreError as error:
        if getattr(error.__cause__, "errno", None) not in (errno.ENOSPC, errno.EDQUOT):
            raise
        # There is no room for the announcement. While no writer can start, it is safe to make room first.
        with writers.alone(home) as is_alone:
            if not is_alone or log.newest_version(home) != plan.base.manifest.version:
                raise
            for path in report.files:
                (home / path).delete()
        return _commit(plan, report)
    for path in report.files:
        (home / path).delete()
    return committed


def _shrink_manifests(home: Location, oldest_version: int) -> None:
    sizes = {entry.path: entry.size for entry in home.files("_log")}
    for version in range(oldest_version):
        if sizes.get(log.manifest_path(version), 0) > _SMALL_MANIFEST:
            log.shrink(home, version)


def _oldest_to_keep(home: Location, newest: Manifest, now: float, retain: timedelta) -> int:
    written = {entry.path: entry.modified for entry in home.files("_log")}
    versions = range(newest.oldest_version + 1, newest.version + 1)
    for version in versions:
        made = log.read_commit(home, version).time.timestamp()
        if made > now:
            # Its writer's clock was fast. It is at least as old as the file of any version from it on.
            made = min(written.get(log.manifest_path(later), now) for later in range(version, versions.stop))
        if min(made, now) > now - retain.total_seconds():
            return version - 1
    return newest.version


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


def _plan(home: Location, retain: timedelta) -> _Plan:
    # The order matters. A file that is listed here, when no writer is at work afterwards, is either in a
    # manifest that is read after that or will never be in one.
    folders = ["_log", SCRATCH_FOLDER, unfinished.FOLDER, *(f"_data/{table}" for table in DATA_FOLDERS)]
    entries = [entry for folder in folders for entry in home.files(folder) if _OURS.fullmatch(entry.path)]
    grace = max(retain, DEFAULT_RETENTION) if writers.has_writers(home) else retain
    newest = log.read_newest(home)
    now = time.time()

    oldest = _oldest_to_keep(home, newest, now, retain)
    kept_files: set[File] = set()
    superseded: set[str] = set()
    earliest = {file.path for _, file in log.read_manifest(home, newest.oldest_version).all_files()}
    for version in range(newest.oldest_version, newest.version + 1):
        files = [file for _, file in log.read_manifest(home, version).all_files()]
        if version >= oldest:
            kept_files.update(files)
        else:
            superseded.update(file.path for file in files)
    kept = {file.path for file in kept_files}
    unused = [entry for entry in entries if entry.path not in kept]
    return _Plan(
        Snapshot(home, newest),
        oldest,
        [entry for entry in unused if entry.path in superseded],
        [e for e in unused if e.path not in superseded and e.modified <= now - grace.total_seconds()],
        kept_files,
        {file for file in kept_files if file.path not in earliest},
    )
