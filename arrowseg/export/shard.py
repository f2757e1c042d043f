"""One shard of an export: picked rows in, files in a folder of its own out."""

import shutil
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.notices import Notice, NoticeLog
from arrowseg.export.losses import reduce_to_format
from arrowseg.formats.common.interface import FormatWriter
from arrowseg.formats.common.writing import new_file
from arrowseg.io.images import asset_file
from arrowseg.io.outputs import output_errors
from arrowseg.model.names import check_relative
from arrowseg.model.records import Asset, Sample
from arrowseg.storage.selections import PartSelection

IMAGE_MODES = ("copy", "link", "none")


@dataclass(frozen=True)
class ExportShard:
    writer: FormatWriter[Any]
    selected: PartSelection
    index: int
    first_row: int
    workspace: Path


@dataclass(frozen=True)
class WrittenShard:
    result: Any
    folder: Path
    samples: int
    annotations: int
    notices: tuple[Notice, ...]


class _ShardContext:
    """The `WriteContext` that a writer sees. Each run of a task gets new folders, so a task can run twice."""

    def __init__(self, task: ExportShard) -> None:
        self._task = task
        self._job = task.writer.job
        self.index = task.index
        self.first_row = task.first_row
        self.notices = NoticeLog()
        self.scratch = Path(tempfile.mkdtemp(dir=task.workspace))
        self.folder = self.scratch.with_name(f"{self.scratch.name}.files")
        self.folder.mkdir()
        self.counts = (task.selected.samples.count, task.selected.annotations.count)

    def batches(self, table: str, columns: Sequence[str] | None = None) -> Iterator[pa.RecordBatch]:
        return self._task.selected.batches(table, columns)

    def samples(self) -> Iterator[Sample]:
        task = self._task
        samples = rows = 0
        for stored in task.selected.records():
            check_relative(stored.video_id)
            for sample in reduce_to_format(
                stored, type(task.writer), self.notices, images=self._job.images != "none"
            ):
                samples, rows = samples + 1, rows + len(sample.annotations)
                yield sample
        self.counts = (samples, rows)

    def place_image(self, asset: Asset, name: str) -> bool:
        if self._job.images == "none":
            return False
        if asset.data is not None:
            new_file(self.folder, name).write_bytes(asset.data)
            return True
        source = asset_file(asset, self._job.dataset.roots)
        if not source.is_file():
            message = (
                "Images were not found, and are left out. If they have moved, relocate and export again."
            )
            self.notices.add(Code.MISSING_IMAGE, message, source)
            return False
        target = new_file(self.folder, name)
        if self._job.images == "link":
            target.unlink()
            target.symlink_to(source)
        else:
            shutil.copyfile(source, target)
        return True


def write_shard(task: ExportShard) -> WrittenShard:
    with output_errors(task.workspace):
        shard = _ShardContext(task)
        result = task.writer.write(shard)
    return WrittenShard(result, shard.folder, *shard.counts, shard.notices.collected())
