"""One shard of an export: picked rows in, files in a folder of its own out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, Generic

import msgspec
import pyarrow as pa

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.export.chip_images import ChipImages
from arrowseg.export.chips import ChipPlan, chip_batches
from arrowseg.export.losses import reduce_to_format
from arrowseg.export.split_places import Places
from arrowseg.formats.common.interface import LEFT_OUT, FormatWriter, Result
from arrowseg.formats.common.spool import Blocks, Spool
from arrowseg.formats.coverage import own_void
from arrowseg.io.images.files import ImageRoots
from arrowseg.io.outputs.output import Output, Piece
from arrowseg.io.receipts import fingerprint
from arrowseg.io.volumes.disk import Disk
from arrowseg.io.volumes.location import Location
from arrowseg.model.annotations import Annotations
from arrowseg.model.names import check_relative
from arrowseg.model.placements import image_files, placement_of
from arrowseg.model.records import Asset, Sample
from arrowseg.read.frame_rows import framed_records
from arrowseg.storage.selections import PartSelection

IMAGE_MODES = ("copy", "link", "none")
_CUT = "An image that is cut from others is a new file, so it cannot be a link."

NonNegative = Annotated[int, msgspec.Meta(ge=0)]


@dataclass(frozen=True)
class ExportShard:
    writer: FormatWriter[Any]
    selected: PartSelection
    index: int
    first_row: int
    places: Places
    output: Output
    chips: ChipPlan | None
    # Whether a later run may adopt it, and so must be able to tell that it still holds.
    is_kept: bool = False


@dataclass(frozen=True)
class WrittenShard(Generic[Result]):
    result: Result
    # Its name in the output's workspace.
    piece: str
    blocks: Blocks
    samples: int
    annotations: int
    notices: NoticeLog
    # If it is kept: the checksum of its piece, and the `image_stamp` of each root that it looked into.
    checksum: str
    images: dict[NonNegative, str]


class _ShardContext:
    """The `WriteContext` that a writer sees."""

    def __init__(self, task: ExportShard, piece: Piece) -> None:
        self._task = task
        self._job = task.writer.job
        self.index = task.index
        self.first_row = task.first_row
        self.places = task.places
        self.notices = NoticeLog()
        self.folder = piece.folder
        self.spool = Spool(piece.scratch)
        self._roots = ImageRoots(self._job.dataset.roots)
        self.images: dict[int, str] = {}
        self.counts = (task.selected.samples.count, task.selected.annotations.count)
        self._chip_images = ChipImages(self._whole_file)
        # The labels of the rows that `_records` adds to the selected ones.
        kept = {label.label for label in self._job.labels}
        self._added = {LEFT_OUT, *self._job.dataset.meaning.void_labels} - kept

    def batches(self, table: str, columns: Sequence[str] | None = None) -> Iterator[pa.RecordBatch]:
        if self._task.chips is None:
            return self._task.selected.batches(table, columns)
        batches = chip_batches(self._stored_chips(table), self._job.dataset.name, table)
        return (batch if columns is None else batch.select(columns) for batch in batches)

    def _stored_chips(self, table: str) -> Iterator[Sample]:
        """With what a table needs of them. A chip's image is in no folder, so it is embedded or left out."""
        samples = rows = 0
        # A chip's `extra` depends on its rows.
        notices = self.notices if table == "annotations" else NoticeLog()
        for chip, _ in self._pieces(notices, with_rows=table in ("annotations", "samples")):
            samples, rows = samples + 1, rows + len(chip.annotations)
            images = (msgspec.structs.replace(own, data=self.image_bytes(own)) for own in chip.assets)
            assets = [own for own in images if own.data] if table == "assets" else ()
            yield msgspec.structs.replace(chip, assets=assets)
        if table == "annotations":
            self.counts = (samples, rows)

    def samples(self) -> Iterator[Sample]:
        return (sample for sample, _ in self.framed_samples())

    def framed_samples(self) -> Iterator[tuple[Sample, list[int]]]:
        task = self._task
        samples = rows = 0
        for stored, frames in self._pieces(self.notices):
            check_relative(stored.video_id)
            for sample in reduce_to_format(stored, frames, task.writer, self.notices):
                yield sample, frames
                count = self._count_selected(sample)
                samples, rows, self.first_row = samples + 1, rows + count, self.first_row + count
        self.counts = (samples, rows)

    def _pieces(self, notices: NoticeLog, *, with_rows: bool = True) -> Iterator[tuple[Sample, list[int]]]:
        """The samples or their chips. `first_row` starts anew at each sample, whatever the last one lost."""
        plan, first = self._task.chips, self._task.first_row
        most_rows = iter(plan.most_rows(self._task.selected).tolist() if plan else ())
        for sample, frames in self._records():
            self.first_row = first
            if plan is None:
                first += self._count_selected(sample)
                yield sample, frames
                continue
            first += next(most_rows)
            check_relative(sample.video_id)
            for chip, box in plan.cut(sample, frames, notices, with_rows=with_rows):
                yield self._chip_images.with_own_images(chip, box, sample), [chip.frame_count - 1]

    def _count_selected(self, sample: Sample) -> int:
        labels = sample.annotations.label
        return len(labels) - sum(map(labels.count, self._added))

    def _records(self) -> Iterator[tuple[Sample, list[int]]]:
        job, selected, meaning = self._job, self._task.selected, self._job.dataset.meaning
        if not self._task.writer.paints_left_out or len(job.labels) == len(job.dataset.labels):
            yield from framed_records(selected)
            return
        others = replace(selected, annotations=selected.other_classes([label.label for label in job.labels]))
        for (sample, frames), other in zip(framed_records(selected), others.records(), strict=True):
            rows = other.annotations.where(map(set(frames).__contains__, other.annotations.start_frame))
            # Void stays void, which takes its masks unless a pixel with none is that.
            own = own_void(sample.extra)
            if meaning.has_void if own is None else own:
                rows = rows.where(label not in meaning.void_labels for label in rows.label)
            labels = [label if label in meaning.void_labels else LEFT_OUT for label in rows.label]
            shapes = {name: rows.column(name) for name in ("mask", "area", "start_frame", "end_frame")}
            both = Annotations.concatenate([sample.annotations, Annotations(labels, **shapes)])
            yield msgspec.structs.replace(sample, annotations=both), frames

    def _file(self, asset: Asset) -> Location:
        is_cut = self._task.chips and asset.data is None
        return self._chip_images.file(asset) if is_cut else self._whole_file(asset)

    def _whole_file(self, asset: Asset) -> Location:
        if self._task.is_kept and asset.data is None and asset.root_id not in self.images:
            self.images[asset.root_id] = image_stamp(self._task.selected, self._roots, asset.root_id)
        return self._roots.file(asset)

    def image_file(self, asset: Asset) -> Location | None:
        if self._job.images == "none":
            return None
        file = self._file(asset)
        return file if file.is_file() else None

    def _exported_file(self, asset: Asset) -> Location | None:
        if (source := self.image_file(asset)) is None and self._job.images != "none":
            message = (
                "Images were not found, and are left out. If they have moved, relocate and export again."
            )
            self.notices.add(Code.MISSING_IMAGE, message, self._file(asset))
        return source

    def image_bytes(self, asset: Asset) -> bytes | None:
        if (source := self._exported_file(asset)) is None:
            return None
        if self._job.images == "link" and asset.data is None:
            message = "The format keeps images inside its files, so they were copied."
            self.notices.add(Code.IMAGES_NOT_LINKED, message, source)
        return source.read()

    def place_image(self, asset: Asset, name: str) -> bool:
        if (source := self._exported_file(asset)) is None:
            return False
        if self._job.images == "link" and asset.data is None:
            if self._task.output.can_link and isinstance(source.volume, Disk):
                self.folder.link(name, source)
                return True
            message = (
                "A link can neither lie in an archive or a bucket nor lead into one, so images were copied."
            )
            is_cut = self._task.chips or placement_of(asset.path)
            self.notices.add(Code.IMAGES_NOT_LINKED, _CUT if is_cut else message, source)
        self.folder.copy(name, source)
        return True


def image_stamp(selected: PartSelection, roots: ImageRoots, root_id: int) -> str:
    """Text that changes when one of the samples' images in this root does."""
    root = roots.root(root_id)
    addresses = [
        (root / file).address
        for batch in selected.batches("assets", ["root_id", "path"])
        for own, path in zip(batch["root_id"].to_pylist(), batch["path"].to_pylist(), strict=True)
        if own == root_id
        for file in image_files(path)
    ]
    return fingerprint(root.volume.stamps(addresses))


def write_shard(task: ExportShard) -> WrittenShard[Any]:
    with task.output.new_piece() as piece:
        shard = _ShardContext(task, piece)
        result = task.writer.write(shard)
        blocks = shard.spool.flush()
    checksum = task.output.checksum(piece) if task.is_kept else ""
    return WrittenShard(
        result, piece.place.name, blocks, *shard.counts, shard.notices, checksum, shard.images
    )
