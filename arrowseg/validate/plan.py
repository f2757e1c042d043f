"""Validation: the files, then each part as a shard, then what spans parts."""

from contextlib import suppress
from itertools import islice

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.errors import StoreError
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.diagnostics.reports import ValidationReport
from arrowseg.io.receipts import read_receipts
from arrowseg.io.volumes.disk import DISK
from arrowseg.io.volumes.location import Location
from arrowseg.model.records import Label
from arrowseg.model.rules import label_fault
from arrowseg.parallel.shards import Runner
from arrowseg.query.connections import connect
from arrowseg.query.views import scan
from arrowseg.storage import log
from arrowseg.storage.current import is_behind, lost_manifest
from arrowseg.storage.manifest import DELIVERIES, DatasetEntry, File
from arrowseg.storage.snapshot import Snapshot
from arrowseg.storage.unfinished import receipt_paths
from arrowseg.validate.files import FileChecker
from arrowseg.validate.findings import find
from arrowseg.validate.part import PartCheck, check_part

# Fewer rows than this are checked before a worker process would have started.
_ROWS_FOR_WORKERS = 200_000


def validate(snapshot: Snapshot, *, deep: bool) -> ValidationReport:
    home, manifest = snapshot.home, snapshot.manifest
    notices, warnings = NoticeLog(), NoticeLog()
    for file, size in snapshot.mismatched_files():
        find(notices, "missing_file" if size is None else "wrong_file_size", file.path)
    for version in range(manifest.oldest_version, manifest.version) if deep else ():
        try:
            log.read_manifest(home, version)
        except StoreError:
            find(notices, "damaged_manifest", log.manifest_path(version))
    for table in manifest.tables:
        FileChecker(home, table.name, notices, deep=deep).check_whole(table.file)
    tasks = []
    for entry in manifest.datasets:
        for file in entry.files(DELIVERIES):
            FileChecker(home, entry.name, notices, deep=deep).check_whole(file)
        labels = _check_labels(snapshot, entry, notices, deep=deep)
        tasks += [PartCheck(home, entry.name, entry.roots, labels, part, deep) for part in entry.parts]
    runner = Runner(None if sum(task.part.rows("annotations") for task in tasks) > _ROWS_FOR_WORKERS else 1)
    unreadable: set[File] = set()
    for outcome in runner.run(check_part, tasks, [task.part.samples.rows for task in tasks], "validate"):
        notices.extend(outcome.findings)
        warnings.extend(outcome.warnings)
        unreadable |= outcome.unreadable
    _check_unique(snapshot, unreadable, notices)
    if lost := lost_manifest(home):
        find(notices, "missing_file", lost)
    elif home.volume is DISK and manifest.version == log.newest_version(home) and is_behind(home, manifest):
        message = (
            "current/ does not show the newest version. The next write mends it, if the disk has symlinks."
        )
        warnings.add(Code.CURRENT_IS_BEHIND, message, (home / "current").address)
    _note_unfinished(home, warnings)
    findings = notices.collected()
    return ValidationReport(not findings, manifest.version, deep, findings, warnings.collected())


def _note_unfinished(home: Location, warnings: NoticeLog) -> None:
    titles: dict[str, str] = {}
    for run, paths in receipt_paths(home).items():
        # A damaged manifest is a finding of its own.
        with suppress(StoreError):
            if not run.has_committed(home, log.newest_version(home)):
                for receipt in islice(read_receipts(home / path for path in paths), 1):
                    titles[run.command] = receipt.title
    message = (
        "These ingests have not finished. Run one again to go on where it was, or leave its work to a "
        "vacuum, which frees what is older than its retention."
    )
    warnings.add(Code.UNFINISHED_INGEST, message, *titles.values(), count=len(titles))


def _check_labels(
    snapshot: Snapshot, entry: DatasetEntry, notices: NoticeLog, *, deep: bool
) -> frozenset[str] | None:
    files = FileChecker(snapshot.home, entry.name, notices, deep=deep)
    names: set[str] = set()
    ids: set[int | None] = set()
    for batch in files.batches("labels", entry.labels):
        for row in batch.select(Label.__struct_fields__).to_pylist():
            label = Label(**row)
            repeated = label.label in names or label.label_id in ids
            if code := "duplicate_label" if repeated else label_fault(label):
                find(notices, code, f"{entry.name}/{label.label}")
            names.add(label.label)
            ids.add(label.label_id)
    return None if files.unreadable else frozenset(names)


def _check_unique(snapshot: Snapshot, unreadable: set[File], notices: NoticeLog) -> None:
    """In DuckDB, which spills to disk when the keys outgrow memory."""
    keys = (
        ("annotations", "duplicate_annotation_id", "annotation_id"),
        ("samples", "duplicate_sample", "(dataset, video_id)"),
    )
    with connect(snapshot.home) as connection:
        for table, code, key in keys:
            if files := [file for file in snapshot.manifest.files(table) if file not in unreadable]:
                rows = scan(snapshot.home, files)
                repeats = f"SELECT {key} AS key FROM {rows} GROUP BY key HAVING count(*) > 1"
                query = f"SELECT count(*), min(key::VARCHAR, 5) FROM ({repeats})"
                [(count, examples)] = connection.execute(query).fetchall()
                find(notices, code, *examples or (), count=count)
