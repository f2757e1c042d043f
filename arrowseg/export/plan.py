"""Export: cut a selection into shards, let a format's writer write them, and finish once."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.errors import UsageError, unknown_name
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.diagnostics.reports import ExportReport
from arrowseg.export.shard import IMAGE_MODES, ExportShard, write_shard
from arrowseg.formats.common.interface import ExportJob, FormatWriter
from arrowseg.formats.detection import find_format, given_options
from arrowseg.io.outputs import merge_into, output_path, staged
from arrowseg.parallel.shards import SAMPLE_WORK, Runner, cut
from arrowseg.query.engine import Engine
from arrowseg.query.filters import Filter
from arrowseg.query.scope import select_samples
from arrowseg.storage.selections import PartSelection
from arrowseg.storage.snapshot import Snapshot


@dataclass(frozen=True)
class ExportRequest:
    """The arguments of `Selection.export`."""

    out: str | os.PathLike[str]
    format: str
    images: str
    overwrite: bool
    keep_empty: bool
    unlabelled: bool
    options: Mapping[str, Any]


@dataclass(frozen=True)
class _Rows:
    snapshot: Snapshot
    selections: Sequence[PartSelection]

    def whole(self) -> "_Rows":
        entries = map(
            self.snapshot.manifest.dataset, dict.fromkeys(selected.dataset for selected in self.selections)
        )
        backend = self.snapshot.backend
        return _Rows(
            self.snapshot, [PartSelection.everything(backend, e.name, p) for e in entries for p in e.parts]
        )

    def batches(self, table: str, columns: Sequence[str] | None = None) -> Iterator[pa.RecordBatch]:
        return chain.from_iterable(selected.batches(table, columns) for selected in self.selections)


def export(engine: Engine, filter_: Filter, request: ExportRequest, runner: Runner) -> ExportReport:
    snapshot = engine.snapshot
    kind = find_format(request.format).writer
    options = given_options(request.format, kind.__init__, request.options)
    if request.images not in IMAGE_MODES:
        raise unknown_name("images mode", request.images, IMAGE_MODES)
    roots = [root for entry in snapshot.manifest.datasets for root in entry.roots]
    path = output_path(request.out, overwrite=request.overwrite, store=snapshot.backend.location, roots=roots)
    _spare_images(engine, path)
    notices = NoticeLog()
    unlabelled = request.unlabelled or "unlabelled" in kind.holds
    selections = select_samples(
        engine, filter_, notices, keep_empty=request.keep_empty, unlabelled=unlabelled
    )
    notices.add(Code.EMPTY_SELECTION, f"No sample matches {filter_}.", count=not selections)
    names = _dataset_names(engine, filter_, selections)
    one_file = Path(request.out).suffix.lower() == kind.file_suffix
    if one_file and len(names) > 1:
        raise UsageError(
            f"One {request.format} file holds one dataset, and the selection has {', '.join(names)}. "
            "Choose one with dataset= (--dataset), or export to a folder."
        )
    kind.check(_Rows(snapshot, selections))
    with staged(path) as workspace:
        writers: dict[str, FormatWriter[Any]] = {}
        for name in names:
            folder = workspace / ("unused" if one_file else "out")
            if len(names) > 1 and not kind.shares_folder:
                folder /= _folder_name(name)
            folder.mkdir(parents=True, exist_ok=kind.shares_folder)
            file = workspace / "out" if one_file else None
            job = ExportJob(
                snapshot.dataset(name),
                folder,
                file,
                filter_.chooses_rows,
                "none" if one_file else request.images,
            )
            writers[name] = kind(
                job,
                _Rows(snapshot, [selected for selected in selections if selected.dataset == name]),
                notices,
                **options,
            )
        work = [_work(selected) for selected in selections]
        total = sum(float(amounts.sum()) for amounts in work)
        runner = runner.for_work(total)
        tasks = list(_tasks(selections, work, runner.shard_work(total), writers, workspace))
        outcomes = runner.run(write_shard, tasks, [task.selected.samples.count for task in tasks], "export")
        for writer in writers.values():
            own = [outcome for task, outcome in zip(tasks, outcomes, strict=True) if task.writer is writer]
            for outcome in own:
                merge_into(outcome.folder, writer.job.folder)
                notices.extend(outcome.notices)
            writer.finish([outcome.result for outcome in own], notices)
    samples, rows = sum(o.samples for o in outcomes), sum(o.annotations for o in outcomes)
    return ExportReport(str(path), request.format, samples, rows, notices.collected())


def _spare_images(engine: Engine, path: Path) -> None:
    """Refuse to replace something inside a dataset's source if the store refers to an image there."""
    query = """
        SELECT path FROM assets
        WHERE dataset = ? AND root_id = ? AND data IS NULL AND starts_with(path || '/', ?) LIMIT 1"""
    for entry in engine.snapshot.manifest.datasets if path.exists() else ():
        for root_id, root in enumerate(map(os.path.realpath, entry.roots)):
            if path.is_relative_to(root):
                below = f"{path.relative_to(root).as_posix()}/"
                for (image,) in engine.sql(query, [entry.name, root_id, below]).fetchall():
                    raise UsageError(
                        f"Replacing {path} would delete {entry.name}'s image {image}. Choose another path."
                    )


def _dataset_names(engine: Engine, filter_: Filter, selections: Sequence[PartSelection]) -> list[str]:
    """The chosen datasets, less those that a filter leaves nothing of while it keeps some of another."""
    chosen = [entry.name for entry in filter_.datasets(engine.snapshot)]
    if not chosen:
        raise UsageError("There is no dataset to export. Ingest one first.")
    if selections and (filter_.conditions or filter_.keywords - {"dataset"}):
        return list(dict.fromkeys(selected.dataset for selected in selections))
    return chosen


def _folder_name(dataset: str) -> str:
    """A dataset's name as one step of a path."""
    escaped = "".join(quote(sign, safe="") if sign in "/\\" else sign for sign in dataset)
    return escaped if escaped.strip(".") else escaped.replace(".", "%2E")


def _tasks(
    selections: Sequence[PartSelection],
    work: Sequence[NDArray[np.int64]],
    each: float,
    writers: Mapping[str, FormatWriter[Any]],
    workspace: Path,
) -> Iterator[ExportShard]:
    index = 0
    for name, writer in writers.items():
        pieces = [
            piece
            for selected, amounts in zip(selections, work, strict=True)
            if selected.dataset == name
            for _, piece in selected.cut(cut(amounts, each))
            if piece.samples.count
        ]
        first_rows = accumulate((piece.annotations.count for piece in pieces), initial=0)
        for piece, first_row in zip(pieces, first_rows, strict=False):
            yield ExportShard(writer, piece, index, first_row, workspace)
            index += 1


def _work(selected: PartSelection) -> NDArray[np.int64]:
    width, height = (column.to_numpy() for column in selected.columns("samples", ["width", "height"]).columns)
    return np.asarray((width.astype(np.int64) * height + SAMPLE_WORK) * selected.samples.flags())
