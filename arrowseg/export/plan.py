"""Export: cut a selection into shards, let a format's writer write them, and finish once."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.errors import DataError, UsageError, unknown_name
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.diagnostics.reports import ExportReport
from arrowseg.export.chips import ChipPlan, check_writer
from arrowseg.export.resuming import KeptExport
from arrowseg.export.shard import IMAGE_MODES, ExportShard, WrittenShard
from arrowseg.export.split_places import SplitPlaces
from arrowseg.formats.common.interface import ExportJob, FinishContext, FormatWriter
from arrowseg.formats.common.spool import Spooled
from arrowseg.formats.loading import load_writer, write_options
from arrowseg.io.outputs.output import FILES, SCRATCH, Output
from arrowseg.io.receipts import job_fingerprint
from arrowseg.io.volumes.addresses import PathLike, plain_location
from arrowseg.io.volumes.location import Location
from arrowseg.masks.chips import Chipping
from arrowseg.model.names import folder_name
from arrowseg.parallel.shards import SAMPLE_WORK, Cutter, Runner
from arrowseg.query.condition_columns import names_frames
from arrowseg.query.engine import Engine
from arrowseg.query.filters import Filter
from arrowseg.query.frame_samples import select_samples
from arrowseg.query.output_guard import guarded_output
from arrowseg.storage.labels import class_map_fill
from arrowseg.storage.selections import PartSelection, SelectedParts


@dataclass(frozen=True)
class ExportRequest:
    """The arguments of `Selection.export`."""

    out: PathLike
    format: str
    images: str
    overwrite: bool
    keep_empty: bool
    unlabelled: bool
    options: Mapping[str, Any]
    chipping: Chipping | None = None


def export(engine: Engine, filter_: Filter, request: ExportRequest, runner: Runner) -> ExportReport:
    snapshot = engine.snapshot
    writer_class = load_writer(request.format)
    options = write_options(request.format, request.options)
    writer_class = writer_class.variant(plain_location(request.out).suffix.lower(), options)
    if request.chipping:
        check_writer(writer_class, request.format)
    if request.images not in IMAGE_MODES:
        raise unknown_name("images mode", request.images, IMAGE_MODES)
    output = guarded_output(engine, request.out, overwrite=request.overwrite)
    notices = NoticeLog()
    if "rejected" not in writer_class.holds:
        filter_ = filter_.as_labels()
    selections = select_samples(
        engine,
        filter_,
        notices,
        keep_empty=request.keep_empty or writer_class.joins_samples,
        unlabelled=request.unlabelled or "unlabelled" in writer_class.holds,
        unsearched=request.unlabelled,
    )
    if writer_class.joins_samples:
        selections = _for_one_map(engine, filter_, selections)
    notices.add(Code.EMPTY_SELECTION, f"No sample matches {filter_}.", count=not selections)
    names = _dataset_names(engine, filter_, selections)
    file = _single_file(request, writer_class, names)
    writer_class.check(SelectedParts(selections))
    writers: dict[str, FormatWriter[Any]] = {}
    chips = {name: ChipPlan(request.chipping, snapshot.dataset(name)) for name in names if request.chipping}
    for name in names:
        dataset, images = snapshot.dataset(name), "none" if file else request.images
        everything = SelectedParts.everything(snapshot.home, snapshot.manifest.dataset(name))
        if filter_.hides_rejected:
            everything = SelectedParts(
                [replace(own, annotations=own.unrejected()) for own in everything.selections]
            )
        labels, fill = (
            filter_.kept_labels(dataset),
            class_map_fill(snapshot.home, snapshot.manifest.dataset(name), dataset),
        )
        rows = SelectedParts([selected for selected in selections if selected.dataset == name])
        if chips:
            chips[name].check_names(rows.selections)
            dataset = chips[name].dataset_of_chips()
        job = ExportJob(
            dataset,
            labels,
            file,
            filter_.chooses_rows,
            images,
            everything,
            fill,
            request.unlabelled,
            bool(chips),
        )
        writers[name] = writer_class(job, rows, notices, **options)
    work = [chips[own.dataset].work(own) if chips else _work(own) for own in selections]
    total = sum(float(amounts.sum()) for amounts in work)
    runner = runner.for_work(total)
    identity = job_fingerprint(
        replace(request, out="", overwrite=False, options=dict(sorted(options.items()))),
        filter_.hides_rejected,
        [
            (snapshot.manifest.dataset(n), w.job.labels, w.job.filtered, w.job.file)
            for n, w in writers.items()
        ],
        [(own.part.samples.path, own.samples, own.annotations, own.keeps_frames) for own in selections],
    )
    with output.open():
        is_quick = writer_class.copies_rows and not chips
        cutter = runner.cutter(total) if is_quick else runner.cutter(total, resumes=True).with_finer_end()
        kept = KeptExport(output, identity, cutter)
        shards = list(_shards(selections, work, kept.cutter, writers, chips, output))
        written = kept.run(runner, shards)
        pieces: list[tuple[Location, str]] = []
        for name, writer in writers.items():
            own = [done for shard, done in zip(shards, written, strict=True) if shard.writer is writer]
            places = [*(output.workspace / done.piece for done in own), _finish(writer, own, output, notices)]
            subfolder = "" if len(names) == 1 or writer.shares_folder else folder_name(name)
            pieces += [(place, subfolder) for place in places]
        try:
            if file:
                output.publish_file(places[-1] / FILES / file)
            else:
                output.publish_folder(pieces)
        except DataError:
            # These files can never be joined.
            output.drop_receipts()
            raise
    samples, annotations = sum(done.samples for done in written), sum(done.annotations for done in written)
    return ExportReport(str(output.target), request.format, samples, annotations, notices.collected())


def _for_one_map(engine: Engine, filter_: Filter, selections: list[PartSelection]) -> list[PartSelection]:
    """A filter on rows still chooses among datasets, and among the frames of a video if it names them."""
    if filter_.chooses_rows and (found := {own.dataset for own in selections if own.annotations.count}):
        selections = [own for own in selections if own.dataset in found]
    if names_frames(engine, filter_):
        return [replace(own, keeps_frames=False) for own in selections]
    return selections


def _single_file(
    request: ExportRequest, writer_class: type[FormatWriter[Any]], datasets: Sequence[str]
) -> str | None:
    """The name that the writer gives its one file, if the user asked for one file."""
    if plain_location(request.out).suffix.lower() not in writer_class.file_suffixes:
        return None
    if len(datasets) > 1:
        raise UsageError(
            f"One {request.format} file holds one dataset, and the selection has {', '.join(datasets)}. "
            "Choose one with dataset= (--dataset), or export to a folder."
        )
    return f"export{writer_class.file_suffixes[0]}"


def _finish(
    writer: FormatWriter[Any], written: Sequence[WrittenShard[Any]], output: Output, notices: NoticeLog
) -> Location:
    """Write a dataset's files that span shards, and return their place."""
    for done in written:
        notices.extend(done.notices.collected())
    spooled = Spooled([(output.workspace / done.piece / SCRATCH, done.blocks) for done in written])
    with output.new_piece() as piece:
        writer.finish([done.result for done in written], FinishContext(piece.folder, spooled, notices))
    return piece.place


def _dataset_names(engine: Engine, filter_: Filter, selections: Sequence[PartSelection]) -> list[str]:
    """The chosen datasets, less those that a filter leaves nothing of while it keeps some of another."""
    chosen = [entry.name for entry in filter_.datasets(engine.snapshot)]
    if not chosen:
        raise UsageError("There is no dataset to export. Ingest one first.")
    if selections and not filter_.takes_whole_datasets:
        return list(dict.fromkeys(selected.dataset for selected in selections))
    return chosen


def _shards(
    selections: Sequence[PartSelection],
    work: Sequence[NDArray[np.int64]],
    cutter: Cutter,
    writers: Mapping[str, FormatWriter[Any]],
    chips: Mapping[str, ChipPlan],
    output: Output,
) -> Iterator[ExportShard]:
    index = 0
    for name, writer in writers.items():
        plan = chips.get(name)
        counter = SplitPlaces(writer.shard_size, plan)
        pieces = [
            (piece, places)
            for selected, amounts in zip(selections, work, strict=True)
            if selected.dataset == name
            for piece, places in counter.cut(selected, cutter.cut(amounts))
            if piece.samples.count
        ]
        counts = (int(plan.most_rows(own).sum()) if plan else own.annotations.count for own, _ in pieces)
        first_rows = accumulate(counts, initial=0)
        for (piece, places), first_row in zip(pieces, first_rows, strict=False):
            yield ExportShard(writer, piece, index, first_row, places, output, plan)
            index += 1


def _work(selected: PartSelection) -> NDArray[np.int64]:
    width, height = (column.to_numpy() for column in selected.columns("samples", ["width", "height"]).columns)
    return np.asarray((width.astype(np.int64) * height + SAMPLE_WORK) * selected.samples.flags())
