"""Writing a folder of class maps, whatever their kind of file."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import msgspec
from numpy.typing import NDArray

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.errors import DataError
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.formats.classmaps import class_masks
from arrowseg.formats.classmaps.legend import CLASSES, IMAGES, SPLITS
from arrowseg.formats.classmaps.numbering import number_classes
from arrowseg.formats.common.interface import ExportJob, FinishContext, FormatWriter, Rows, WriteContext
from arrowseg.formats.common.names import check_listable
from arrowseg.formats.common.photos import photo_name, place_photo
from arrowseg.model.annotations import Annotations
from arrowseg.model.records import Sample


class ClassMapWriter(FormatWriter[None]):
    """A file for each sample, beside `classes.json`, `images/` and `splits/`."""

    paints_left_out = True

    def __init__(
        self, job: ExportJob, rows: Rows, notices: NoticeLog, *, void: int | None, allowed: range
    ) -> None:
        super().__init__(job, rows, notices)
        self.numbering = number_classes(job, rows, notices, void=void, allowed=allowed)

    def class_map(self, sample: Sample, masks: Annotations, notices: NoticeLog) -> NDArray[Any]:
        return class_masks.class_map(
            sample, masks, self.numbering.values, notices, fill=self.numbering.fill(sample)
        )

    @abstractmethod
    def write_map(self, shard: WriteContext, sample: Sample) -> None: ...

    def write_photo(self, shard: WriteContext, sample: Sample, name: str) -> None:
        place_photo(shard, sample, name)

    def write(self, shard: WriteContext) -> None:
        for sample in shard.samples():
            id_ = check_listable(sample.video_id, what="id")
            if id_.startswith((f"{IMAGES}/", f"{SPLITS}/")):
                raise DataError(
                    f"the id {id_!r} starts with a folder that the format reserves. Choose another format."
                )
            self.write_map(shard, sample)
            self.write_photo(shard, sample, f"{IMAGES}/{photo_name(sample)}")
            for split in sample.splits:
                if "\n" in id_ or "\r" in id_:
                    shard.notices.add(Code.SPLITS_LOST, "A split cannot list an id with a line break.", id_)
                else:
                    shard.spool.add(SPLITS, f"{id_}\n".encode(), split=check_listable(split, what="split"))

    def finish(self, results: Sequence[None], output: FinishContext) -> None:
        output.write_lists(SPLITS)
        legend = msgspec.json.format(msgspec.json.encode(self.numbering.legend))
        output.folder.write(CLASSES, legend + b"\n")
