"""Writing class maps as PNG."""

from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.formats.classmaps import class_masks
from arrowseg.formats.classmaps.legend import check_void
from arrowseg.formats.classmaps.writer import ClassMapWriter
from arrowseg.formats.common.interface import ExportJob, Rows, WriteContext
from arrowseg.formats.common.photos import check_openable, is_on_grid, place_photo
from arrowseg.formats.common.pngs import write_png
from arrowseg.model.records import Sample


class PngWriter(ClassMapWriter):
    holds = frozenset({"mask", "splits", "images"})

    def __init__(self, job: ExportJob, rows: Rows, notices: NoticeLog, *, void: int | None = None) -> None:
        super().__init__(job, rows, notices, void=check_void(void), allowed=class_masks.PNG_VALUES)

    def write_map(self, shard: WriteContext, sample: Sample) -> None:
        pixels = self.class_map(sample, sample.annotations, shard.notices)
        write_png(shard.folder, f"{sample.video_id}.png", pixels)

    def write_photo(self, shard: WriteContext, sample: Sample, name: str) -> None:
        check_openable(shard, sample, most_bits=16)
        place_photo(shard, sample, name, is_fit=is_on_grid)
