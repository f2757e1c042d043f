"""The format `coco-results`: a model's detections as a bare list, on the samples of another dataset."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import msgspec
import pyarrow.compute as pc
from msgspec import Raw

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.errors import DataError, UsageError
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.formats.coco.categories import label_names
from arrowseg.formats.coco.discovery import RESULTS, dataset_name, find_files, holds
from arrowseg.formats.coco.documents import CocoFile, Entries, find_clash, group, merge
from arrowseg.formats.coco.objects import describe_objects, read_objects
from arrowseg.formats.coco.output import CocoWriter, write_list
from arrowseg.formats.common.interface import (
    DatasetPlan,
    ExportJob,
    FinishContext,
    Item,
    ReadContext,
    SelectedRows,
    Source,
    WriteContext,
)
from arrowseg.formats.common.reading import read_json
from arrowseg.io.location import Location
from arrowseg.model.records import Sample


def detect(path: Location) -> bool:
    return holds(path, RESULTS)


def plan(source: Source) -> list[DatasetPlan[Entries]]:
    parts = [CocoFile(file, split) for file, split in find_files(source, RESULTS)]
    if source.like is None:
        raise UsageError(
            f"{source.path} holds COCO results, which name no images or categories of their own. "
            "Ingest the ground truth first, then name that dataset with `like`."
        )
    grouped = [group(index, part, b"[]", read_json(part.file, Raw)) for index, part in enumerate(parts)]
    if clash := find_clash(grouped):
        raise DataError(
            f"{source.path} has files with different results for the image {clash!r}. "
            "Ingest each file by its own path."
        )
    read = partial(_read, [str(part.file) for part in parts], label_names(source.like.labels))
    return [
        DatasetPlan(
            dataset_name(source),
            merge(grouped),
            read,
            RESULTS,
            parts[0].file.parent,
            lists_only_positives=True,
        )
    ]


def _read(
    files: Sequence[str], names: Mapping[int, str], item: Item[Entries], context: ReadContext
) -> Sample:
    file = files[item.payload.part]
    if context.like is None:
        raise DataError(f"{file}: the dataset named by `like` has no image {item.video_id!r}. Name another.")
    rows = read_objects(item.payload.annotations, context.like, names, context, file=file, results=True)
    return msgspec.structs.replace(context.like, annotations=rows, labelled=True)


class ResultsWriter(CocoWriter):
    holds = frozenset({"mask", "box", "splits", "is_crowd", "confidence", "origin"})
    stem = "results"

    def __init__(self, job: ExportJob, rows: SelectedRows, notices: NoticeLog) -> None:
        super().__init__(job, rows, notices)
        # Given a bbox, pycocotools sorts masks into small and large by it. It needs all or none to have one.
        kinds = (batch["kind"] for batch in rows.batches("annotations", ["kind"]))
        boxes = any(pc.any(pc.equal(kind, "box")).as_py() for kind in kinds)
        self.computed = ("segmentation", "bbox") if boxes else ("segmentation",)

    def annotations(
        self, sample: Sample, image_id: Any, first_row: int, shard: WriteContext
    ) -> list[dict[str, Any]]:
        entries = describe_objects(sample, computed=self.computed)
        for row, entry in zip(sample.annotations, entries, strict=True):
            entry.update(image_id=image_id, category_id=self.category_ids[row.label])
            if entry.get("score") is None:
                entry["score"] = 1.0
                shard.notices.add(
                    Code.MADE_SCORES, "Rows with no confidence were given the score 1.", sample.video_id
                )
            if row.is_crowd or "iscrowd" in entry:
                entry["iscrowd"] = int(row.is_crowd)
            if row.tool == RESULTS and row.segment_id is not None:
                entry["id"] = row.segment_id
        return entries

    def write_file(self, output: FinishContext, name: str, split: str | None) -> None:
        with output.folder.create(name) as stream:
            write_list(stream, output.spooled.read("annotations", split=split))
