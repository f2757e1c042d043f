"""Writing a folder of class maps."""

from abc import abstractmethod
from collections.abc import Sequence

import msgspec

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.errors import DataError
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.formats.common import classmaps
from arrowseg.formats.common.interface import (
    ExportJob,
    FinishContext,
    FormatWriter,
    Rows,
    WriteContext,
)
from arrowseg.formats.common.photos import photo_name, place_photo
from arrowseg.formats.common.writing import check_listable, write_png
from arrowseg.formats.png.legend import CLASSES, IMAGES, SPLITS, Legend, LegendClass, check_void
from arrowseg.model.records import Sample


class ClassMapWriter(FormatWriter[None]):
    """A file for each sample, beside `classes.json`, `images/` and `splits/`."""

    def __init__(self, job: ExportJob, rows: Rows, notices: NoticeLog, *, void: int, allowed: range) -> None:
        super().__init__(job, rows, notices)
        self.void = void
        self.values = classmaps.class_values(job.dataset.labels, allowed, void=void)
        classmaps.note_renumbered(job.dataset.labels, self.values, notices)

    @abstractmethod
    def write_map(self, shard: WriteContext, sample: Sample) -> None: ...

    def write(self, shard: WriteContext) -> None:
        for sample in shard.samples():
            id_ = check_listable(sample.video_id, what="id")
            if id_.startswith((f"{IMAGES}/", f"{SPLITS}/")):
                raise DataError(
                    f"the id {id_!r} starts with a folder that the format reserves. Choose another format."
                )
            self.write_map(shard, sample)
            place_photo(shard, sample, f"{IMAGES}/{photo_name(sample)}")
            for split in sample.splits:
                if "\n" in id_ or "\r" in id_:
                    shard.notices.add(Code.SPLITS_LOST, "A split cannot list an id with a line break.", id_)
                else:
                    shard.spool.add(SPLITS, f"{id_}\n".encode(), split=check_listable(split, what="split"))

    def finish(self, results: Sequence[None], output: FinishContext) -> None:
        for split in output.spooled.splits(SPLITS):
            with output.folder.create(f"{SPLITS}/{split}.txt") as stream:
                stream.writelines(output.spooled.read(SPLITS, split=split))
        classes = [
            LegendClass(self.values[label.label], label.label, label.is_thing, label.color, label.original_id)
            for label in self.job.dataset.labels
            if label.label in self.values
        ]
        legend = msgspec.json.format(msgspec.json.encode(Legend(self.void, classes)))
        output.folder.write(CLASSES, legend + b"\n")


class PngWriter(ClassMapWriter):
    holds = frozenset({"mask", "splits", "images"})

    def __init__(self, job: ExportJob, rows: Rows, notices: NoticeLog, *, void: int | None = None) -> None:
        chosen = check_void(void)
        void = min(job.dataset.void_id, classmaps.PNG_VALUES[-1]) if chosen is None else chosen
        super().__init__(job, rows, notices, void=void, allowed=classmaps.PNG_VALUES)

    def write_map(self, shard: WriteContext, sample: Sample) -> None:
        pixels = classmaps.class_map(sample, sample.annotations, self.values, shard.notices, void=self.void)
        write_png(shard.folder, f"{sample.video_id}.png", pixels)
