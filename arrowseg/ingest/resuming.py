"""The shards that a stopped ingest left in the store, and whether they still hold."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

from msgspec.structs import replace

from arrowseg.diagnostics.errors import ConflictError, StoreError
from arrowseg.diagnostics.notices import printable
from arrowseg.formats.common.interface import DatasetPlan
from arrowseg.ingest.shard import IngestedShard, IngestSettings, IngestShard, read_shard
from arrowseg.ingest.stamps import shared_stamp
from arrowseg.io.receipts import (
    Heading,
    Keeper,
    Receipt,
    Task,
    fingerprint,
    job_fingerprint,
    read_receipts,
    run_tasks,
)
from arrowseg.io.volumes.location import Location
from arrowseg.model.tables import SAMPLE_TABLES
from arrowseg.parallel.shards import Cutter, Runner
from arrowseg.storage.files import Staging, check_file
from arrowseg.storage.manifest import File, Part
from arrowseg.storage.selections import PartSelection
from arrowseg.storage.transaction import Transaction
from arrowseg.storage.unfinished import Run, receipt_paths


@dataclass(frozen=True)
class Span:
    """Some samples that are to be one shard."""

    samples: slice
    heading: Heading | None
    kept: Receipt | None = None

    def task(self, shard: IngestShard) -> Task[IngestShard]:
        return Task(shard, len(shard.items), self.heading, self.kept)


def job_of(plan: DatasetPlan[Any], settings: IngestSettings) -> str:
    """The fingerprint of all that a dataset's shards share."""
    # What a shard does with `prepare` it would do without it, and `read` is part of the plan's stamp.
    apart = {"staging": None, "read": None, "prepare": None, "roots": settings.roots.addresses}
    return job_fingerprint(shared_stamp(plan), vars(settings) | apart)


def job_like(job: str, like: PartSelection) -> str:
    """The same for those that take over these samples of the dataset that `like=` names."""
    return fingerprint(job, like.part, like.samples, like.annotations)


class KeptIngest:
    """The work of all the runs of one command. Use it inside the transaction, and call `open` before reading.

    If the block fails, this run's finished shards stay. If it does not, nothing of any run stays.
    """

    def __init__(self, transaction: Transaction) -> None:
        self._transaction, self._home = transaction, transaction.home
        self._keeper: _Keeper | None = None
        self._earlier: dict[Run, list[str]] = {}
        self._receipts: dict[tuple[str, str], list[Receipt]] = defaultdict(list)

    def open(self, title: str, *choices: object) -> None:
        """`title` names the datasets and sources. Runs that share it and these choices are of one command."""
        version = self._transaction.base.manifest.version
        run = Run(fingerprint(title, choices), version, self._transaction.staging.prefix)
        self._keeper = _Keeper(printable(title), run, self._transaction.staging)
        self._earlier = receipt_paths(self._home, run.command)
        for earlier, paths in self._earlier.items():
            # If a damaged manifest leaves that open, its files stay.
            with suppress(StoreError):
                if not earlier.has_committed(self._home, version):
                    self._transaction.supersede(earlier.id, paths[0])
            for receipt in read_receipts(self._home / path for path in paths):
                self._receipts[receipt.heading.job, receipt.heading.first].append(receipt)

    def cut(
        self, job: str, ids: Sequence[str], stamps: Sequence[int | None], work: Sequence[int], cutter: Cutter
    ) -> Iterator[Span]:
        """Each kept shard whose samples are all as they were, and new shards for the samples between them."""

        def heading(start: int, stop: int) -> Heading | None:
            own = stamps[start:stop]
            if None in own:
                return None
            return Heading(job, printable(ids[start]), stop - start, fingerprint(own))

        def gap(start: int, stop: int) -> Iterator[Span]:
            for span in cutter.cut(work[start:stop]):
                first, last = start + span.start, start + span.stop
                yield Span(slice(first, last), heading(first, last))

        done = 0
        for start, video_id in enumerate(ids if self._receipts else ()):
            for receipt in self._receipts.get((job, printable(video_id)), ()):
                stop = start + receipt.heading.count
                if done <= start < stop <= len(ids) and receipt.heading == heading(start, stop):
                    yield from gap(done, start)
                    yield Span(slice(start, stop), receipt.heading, receipt)
                    cutter.left -= sum(work[start:stop])
                    done = stop
        yield from gap(done, len(ids))

    def run(self, runner: Runner, tasks: Sequence[Task[IngestShard]]) -> list[IngestedShard]:
        if self._keeper is None:
            return runner.run(read_shard, [t.shard for t in tasks], [t.samples for t in tasks], "ingest")
        if len(tasks) == 1:
            tasks = [dataclasses.replace(tasks[0], heading=None)]
        return run_tasks(runner, self._keeper, tasks, "ingest")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, *details: Any) -> None:
        if self._keeper is None:
            return
        run, conflict = self._keeper.run, None
        # What cannot be done now is left for vacuum.
        with suppress(OSError, StoreError):
            if isinstance(error, StoreError) and not isinstance(error, ConflictError):
                conflict = self._transaction.sweeping()
            own = receipt_paths(self._home, run.command).get(run, [])
            if error is None or conflict or isinstance(error, ConflictError):
                earlier = [] if error else [path for paths in self._earlier.values() for path in paths]
                for path in (*own, *earlier):
                    (self._home / path).delete()
            else:
                receipts = read_receipts(self._home / path for path in own)
                parts = (part for receipt in receipts for part in receipt.result(IngestedShard).parts)
                self._transaction.spare(file.path for part in parts for file in _files(part).values())
        if conflict:
            raise conflict from error


@dataclass
class _Keeper(Keeper[IngestShard, IngestedShard]):
    title: str
    run: Run
    staging: Staging

    def do(self, shard: IngestShard) -> IngestedShard:
        return read_shard(shard)

    def adopt(self, shard: IngestShard, receipt: Receipt) -> IngestedShard:
        kept: IngestedShard = receipt.result(IngestedShard)
        parts = [
            replace(part, **{table: self._own(table, file) for table, file in _files(part).items()})
            for part in kept.parts
        ]
        return dataclasses.replace(kept, parts=parts)

    def _own(self, table: str, file: File) -> File:
        home, own = self.staging.home, replace(file, path=self.staging.new_path(table))
        home.writable.duplicate((home / file.path).address, (home / own.path).address)
        check_file(home, own, with_blobs=True)
        return own

    def receipt_file(self, result: IngestedShard) -> Location:
        return self.staging.home / self.run.new_receipt_path()


def _files(part: Part) -> dict[str, File]:
    return {table: file for table in SAMPLE_TABLES if (file := part.file(table))}
