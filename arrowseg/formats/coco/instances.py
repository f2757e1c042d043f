"""The format `coco`: instances as polygons, RLE or boxes."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import msgspec

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.formats.coco.categories import label_names
from arrowseg.formats.coco.discovery import INSTANCES, dataset_name, find_files, holds
from arrowseg.formats.coco.documents import Entries, read_documents
from arrowseg.formats.coco.image_entries import Images, locate_images
from arrowseg.formats.coco.naming import last_annotation_id
from arrowseg.formats.coco.objects import describe_objects, read_objects
from arrowseg.formats.coco.output import CocoWriter
from arrowseg.formats.common.interface import (
    DatasetPlan,
    ExportJob,
    Item,
    ReadContext,
    SelectedRows,
    Source,
    WriteContext,
)
from arrowseg.io.location import Location
from arrowseg.model.records import Sample


def detect(path: Location) -> bool:
    return holds(path, INSTANCES)


def plan(source: Source, *, images: Location | None = None) -> list[DatasetPlan[Entries]]:
    return plan_truth(source, INSTANCES, _read, images)


def plan_truth(
    source: Source, kind: str, read: Callable[..., Sample], images: Location | None
) -> list[DatasetPlan[Entries]]:
    """The plan of files that list their own images and categories."""
    contents = read_documents(find_files(source, kind), source.notices)
    found = locate_images(source, contents.parts, images)
    read = partial(read, found, label_names(contents.labels))
    name = dataset_name(source)
    return [DatasetPlan(name, contents.items, read, kind, found.root, contents.labels, extra=contents.extra)]


def _read(images: Images, names: Mapping[int, str], item: Item[Entries], context: ReadContext) -> Sample:
    sample, file = images.sample(item, context), str(images.parts[item.payload.part].file)
    rows = read_objects(item.payload.annotations, sample, names, context, file=file, results=False)
    return msgspec.structs.replace(sample, annotations=rows)


class InstancesWriter(CocoWriter):
    holds = frozenset({"mask", "box", "splits", "images", "is_crowd", "confidence"})
    stem = "instances"

    def __init__(self, job: ExportJob, rows: SelectedRows, notices: NoticeLog) -> None:
        super().__init__(job, rows, notices)
        self.last_id = last_annotation_id(rows, notices, single_file=job.file is not None)

    def annotations(
        self, sample: Sample, image_id: Any, first_row: int, shard: WriteContext
    ) -> list[dict[str, Any]]:
        entries = describe_objects(sample)
        numbered = enumerate(
            zip(sample.annotations, entries, strict=True), (self.last_id or 0) + first_row + 1
        )
        renumbered = 0
        for number, (row, entry) in numbered:
            if row.tool != INSTANCES or self.last_id is None:
                entry["id"] = number
                renumbered += row.tool != INSTANCES and row.segment_id not in (None, number)
            elif row.segment_id is None:
                entry.setdefault("id", number)
            else:
                entry["id"] = row.segment_id
            entry.update(
                image_id=image_id, category_id=self.category_ids[row.label], iscrowd=int(row.is_crowd)
            )
        message = "COCO's annotation ids are unique in a file, so these rows' ids are not their segment_id."
        shard.notices.add(Code.RENUMBERED_ANNOTATIONS, message, sample.video_id, count=renumbered)
        return entries
