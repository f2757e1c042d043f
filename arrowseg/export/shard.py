"""One shard of an export: picked rows in, files in a folder of its own out."""

import shutil
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from arrowseg.diagnostics.notices import Notes, Notice
from arrowseg.export.losses import fit
from arrowseg.formats.common.interface import Writer
from arrowseg.formats.common.writing import new_file
from arrowseg.io.images import asset_file
from arrowseg.io.outputs import output_errors
from arrowseg.model.names import check_relative
from arrowseg.model.records import Asset, Sample
from arrowseg.storage.selections import Pick

IMAGE_MODES = ("copy", "link", "none")


@dataclass(frozen=True)
class Task:
    writer: Writer[Any]
    pick: Pick
    index: int
    first_row: int
    workspace: Path


@dataclass(frozen=True)
class Outcome:
    result: Any
    folder: Path
    samples: int
    annotations: int
    notices: tuple[Notice, ...]


class _Shard:
    """The `Shard` that a writer sees. Each run of a task gets new folders, so a task can run twice."""

    def __init__(self, task: Task) -> None:
        self._task = task
        self._job = task.writer.job
        self.index = task.index
        self.first_row = task.first_row
        self.notes = Notes()
        self.scratch = Path(tempfile.mkdtemp(dir=task.workspace))
        self.folder = self.scratch.with_name(f"{self.scratch.name}.files")
        self.folder.mkdir()
        self.counts = (task.pick.samples.count, task.pick.annotations.count)

    def batches(self, table: str, columns: Sequence[str] | None = None) -> Iterator[pa.RecordBatch]:
        return self._task.pick.batches(table, columns)

    def samples(self) -> Iterator[Sample]:
        task = self._task
        samples = rows = 0
        for stored in task.pick.records():
            check_relative(stored.video_id)
            for sample in fit(stored, type(task.writer), self.notes, images=self._job.images != "none"):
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
            self.notes.add("missing_image", message, source)
            return False
        target = new_file(self.folder, name)
        if self._job.images == "link":
            target.unlink()
            target.symlink_to(source)
        else:
            shutil.copyfile(source, target)
        return True


def write_shard(task: Task) -> Outcome:
    with output_errors(task.workspace):
        shard = _Shard(task)
        result = task.writer.write(shard)
    return Outcome(result, shard.folder, *shard.counts, shard.notes.notices())
