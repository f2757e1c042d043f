"""The commit protocol: durable data files first, then one manifest that is created only if absent."""

import random
import time
import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from datetime import UTC, datetime, timedelta
from typing import Any, Self

from arrowseg.diagnostics.errors import ConflictError, StoreError
from arrowseg.diagnostics.notices import warn
from arrowseg.io.volumes.disk import DISK
from arrowseg.io.volumes.errors import storage_errors
from arrowseg.io.volumes.location import Location
from arrowseg.storage import log, writers
from arrowseg.storage.current import update_current
from arrowseg.storage.deliveries import with_records
from arrowseg.storage.files import Staging
from arrowseg.storage.manifest import (
    DATA_FOLDERS,
    FORMAT_VERSION,
    WRITER_VERSION,
    Commit,
    DatasetEntry,
    File,
    Manifest,
    TableEntry,
)
from arrowseg.storage.snapshot import Snapshot

# Given the newest manifest, the new state of each dataset that a commit changes. None drops it.
Changes = Callable[[Manifest], dict[str, DatasetEntry | None]]

_CLOCK_DIFFERENCE = timedelta(minutes=10)
_SWEPT = "deleted its unfinished files"


class Transaction:
    """One change to the store, made from the version `base`. Unless it commits, its files are removed."""

    def __init__(self, base: Snapshot, operation: str) -> None:
        self.base = base
        self.home = base.home
        self.operation = operation
        # The time comes first so that a folder's listing is in about the order of writing.
        self.staging = Staging(base.home, f"{time.time_ns():016x}{uuid.uuid4().hex[:12]}")
        self._offered: Manifest | None = None
        self._committed: Manifest | None = None
        self._stack = ExitStack()
        self._spared: set[str] = set()
        self._superseded: dict[str, str] = {}

    def __enter__(self) -> Self:
        with self._errors():
            self._stack.enter_context(writers.writing(self.home))
        return self

    def __exit__(self, *details: Any) -> None:
        # What cannot be removed now is listed by no version, and is left for vacuum.
        with self._stack, suppress(OSError):
            committed = self._committed or self._find_outcome()
            # On S3 a PUT that failed here may still arrive, and then its files must exist.
            if committed or self._offered is None or self.home.volume is DISK:
                kept = {file.path for _, file in committed.all_files()} if committed else self._spared
                for prefix in (self.staging.prefix, *(self._superseded if committed else ())):
                    self._delete_files(prefix, kept)

    def _delete_files(self, prefix: str, kept: set[str]) -> None:
        for table in DATA_FOLDERS:
            for entry in self.home.files(f"_data/{table}", prefix):
                if entry.path not in kept:
                    (self.home / entry.path).delete()

    def spare(self, paths: Iterable[str]) -> None:
        """These files stay if nothing is committed."""
        self._spared.update(paths)

    def supersede(self, other_id: str, path: str) -> None:
        """The commit is to delete the files of another transaction, which `base` does not include.

        It lists this one of them as swept, so the other cannot commit if it is still at work.
        """
        self._superseded[other_id] = path

    def sweeping(self) -> ConflictError | None:
        """The conflict, if a commit has deleted our files. That may be why something else has failed."""
        for version in range(self.base.manifest.version + 1, log.newest_version(self.home) + 1):
            theirs = log.read_commit(self.home, version)
            if not self._committed and any(self.staging.prefix in path for path in theirs.swept):
                return self._conflict_error(version, theirs, _SWEPT)
        return None

    def commit(
        self,
        datasets: Sequence[str],
        changes: Changes,
        summary: str,
        *,
        append: bool = False,
        removes_samples: bool = False,
        oldest_version: int = 0,
        swept: Sequence[str] = (),
        tables: Mapping[str, File | None] | None = None,
    ) -> Snapshot:
        """Publish the next version, building it again on top of each writer that gets there first.

        `tables` has the new file of each of the user's tables that changes. None drops it.
        """
        tables = tables or {}
        checked = self.base.manifest.version
        with self._errors():
            while self._committed is None:
                newest = log.read_newest(self.home)
                now = _commit_time(newest.commit.time)
                commit = Commit(
                    self.staging.prefix,
                    now,
                    self.operation,
                    tuple(datasets),
                    summary,
                    append,
                    (*swept, *self._superseded.values()),
                    tuple(tables),
                )
                self._check_history(commit, newest, since=checked)
                checked = newest.version
                oldest = max(oldest_version, newest.oldest_version)
                retired = log.retired(self.home, newest)
                if removes_samples:
                    retired = retired | dict.fromkeys(datasets, newest.version + 1)
                entries = {
                    name: entry and with_records(self.staging, newest.find(name), entry)
                    for name, entry in changes(newest).items()
                }
                self._offer(_following(newest, commit, oldest, entries, tables, retired))
        with storage_errors(
            f"flush version {self._committed.version}, which is visible but may not be durable"
        ):
            (self.home / "_log").sync()
        refresh_current(self.home)
        return Snapshot(self.home, self._committed)

    def _errors(self) -> Any:
        return storage_errors(f"write to the store at {self.home}")

    def _offer(self, manifest: Manifest) -> None:
        for table in sorted({t for t, file in manifest.all_files() if self.staging.prefix in file.path}):
            (self.home / f"_data/{table}").sync()
        self._offered = manifest
        try:
            won = log.publish(self.home, manifest)
        except OSError:
            self._committed = self._find_outcome()
            if self._committed is None and self._offered is not None:
                raise
            return
        # A client that resends a PUT is told that it lost to itself.
        self._committed = manifest if won else self._find_outcome()
        if self._committed is None:
            time.sleep(random.uniform(0, 0.01))

    def _find_outcome(self) -> Manifest | None:
        """The manifest that was offered, if it is in the log. It is forgotten if another took its place."""
        if self._offered and self._offered.version in log.versions(self.home):
            if log.read_commit(self.home, self._offered.version).id == self.staging.prefix:
                return self._offered
            self._offered = None
        return None

    def _check_history(self, ours: Commit, newest: Manifest, *, since: int) -> None:
        base = self.base.manifest
        if newest.writer_version > WRITER_VERSION:
            raise StoreError(
                f"{self.home} holds things that this arrowseg can read but would not keep. "
                "Upgrade arrowseg to write to it."
            )
        if newest.version < since or log.read_commit(self.home, base.version).id != base.commit.id:
            raise StoreError(f"The store at {self.home} was replaced while open. Open it again.")
        for version in range(since + 1, newest.version + 1):
            theirs = log.read_commit(self.home, version)
            if reason := self._conflict(ours, theirs):
                raise self._conflict_error(version, theirs, reason)

    def _conflict_error(self, version: int, theirs: Commit, reason: str) -> ConflictError:
        return ConflictError(
            f"This {self.operation} started from version {self.base.manifest.version} of {self.home}, "
            f"but version {version} ({theirs.operation}) has since {reason}. Nothing was committed. "
            "Call refresh(), or run the command again."
        )

    @staticmethod
    def _conflict(ours: Commit, theirs: Commit) -> str | None:
        if "restore" in (ours.operation, theirs.operation):
            return "changed the store"
        shared = sorted(set(ours.datasets) & set(theirs.datasets))
        if shared and not (ours.append and theirs.append):
            return f"changed the dataset {shared[0]!r}"
        if any(ours.id in path for path in theirs.swept):
            return _SWEPT
        if any(theirs.id in path for path in ours.swept):
            return "committed files that looked abandoned"
        # To SQL, names that differ only in case are one.
        if shared := sorted(set(map(str.lower, ours.tables)) & set(map(str.lower, theirs.tables))):
            return f"changed the table {shared[0]!r}"
        return None


def _following(
    newest: Manifest,
    commit: Commit,
    oldest_version: int,
    changed_datasets: Mapping[str, DatasetEntry | None],
    changed_tables: Mapping[str, File | None],
    retired: dict[str, int],
) -> Manifest:
    # A restore names every dataset, in the order that they had.
    carried = () if commit.operation == "restore" else newest.datasets
    entries = {**{entry.name: entry for entry in carried}, **changed_datasets}
    datasets = tuple(entry for entry in entries.values() if entry)
    files = {**{entry.name: entry.file for entry in newest.tables}, **changed_tables}
    tables = tuple(TableEntry(name, file) for name, file in files.items() if file)
    version = newest.version + 1
    return Manifest(
        FORMAT_VERSION, WRITER_VERSION, version, oldest_version, commit, datasets, tables, retired
    )


def _commit_time(previous: datetime) -> datetime:
    """Times do not go back for a small difference between clocks. One that is far ahead is not followed."""
    now = datetime.now(UTC)
    return previous if now < previous < now + _CLOCK_DIFFERENCE else now


def refresh_current(home: Location) -> None:
    """Bring `current` up to date. The commit stands even if that fails."""
    if home.volume is DISK:
        try:
            update_current(home)
        except OSError as error:
            warn(f"{home / 'current'} is behind the newest version until the next write: {error}")
