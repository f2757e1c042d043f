"""The format `coco-results`: a model's detections as a bare list, on the samples of another dataset."""

from collections.abc import Sequence
from functools import partial

import msgspec
from msgspec import Raw

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.errors import DataError, UsageError
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.formats.coco.categories import KEY, label_names
from arrowseg.formats.coco.discovery import RESULTS, dataset_name, find_files, holds
from arrowseg.formats.coco.documents import CocoFile, Entries, find_clash, group, merge, on_samples, with_work
from arrowseg.formats.coco.image_ids import values
from arrowseg.formats.coco.objects import ObjectReader
from arrowseg.formats.coco.output import CocoWriter, write_list
from arrowseg.formats.coco.shapes import Entry, describe_objects
from arrowseg.formats.common.interface import (
    DatasetPlan,
    ExportJob,
    FinishContext,
    Item,
    ReadContext,
    Rows,
    Source,
    WriteContext,
    kinds_of,
)
from arrowseg.formats.common.reading import read_json
from arrowseg.io.volumes.location import Location
from arrowseg.model.extras import unpack_extra
from arrowseg.model.meaning import Meaning, Task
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
    grouped = [
        on_samples(_results(number, part, source.notices), source.like_rows)
        for number, part in enumerate(parts)
    ]
    if clash := find_clash(grouped):
        raise DataError(
            f"{source.path} has files with different results for the image {clash!r}. "
            "Ingest each file by its own path."
        )
    reader = ObjectReader(label_names(source.like.labels), is_results=True)
    return [
        DatasetPlan(
            dataset_name(source),
            with_work(merge(grouped)),
            partial(_read, [str(part.file) for part in parts], reader),
            RESULTS,
            parts[0].file.parent,
            meaning=Meaning(Task.INSTANCES),
            lists_only_positives=True,
            prepare=reader.prepare,
            checks_rows=True,
            inputs=lambda item: (),
        )
    ]


def _results(number: int, part: CocoFile, notices: NoticeLog) -> dict[str, Entries]:
    by_id = group(number, part, b"[]", read_json(part.file, list[Raw], notices=notices), notices)
    if by_id and all(key.startswith("annotations[") for key in by_id):
        raise DataError(
            f"{part.file}: its results have no image_id, so their images are not known. "
            "Give each the id that its image has in the truth."
        )
    return by_id


def _read(files: Sequence[str], reader: ObjectReader, item: Item[Entries], context: ReadContext) -> Sample:
    file = files[item.payload.part]
    if context.like is None:
        raise DataError(f"{file}: the dataset named by `like` has no image {item.video_id!r}. Name another.")
    rows = reader.read(file, context.like, item.payload, context)
    return msgspec.structs.replace(context.like, annotations=rows, labelled=True)


class ResultsWriter(CocoWriter):
    holds = frozenset({"mask", "box", "splits", "is_crowd", "confidence", "origin"})
    stem = "results"

    def __init__(self, job: ExportJob, rows: Rows, notices: NoticeLog) -> None:
        super().__init__(job, rows, notices)
        self.kinds = kinds_of(rows)
        # If the first result has a bbox, pycocotools needs one of each, and sorts masks into sizes by it.
        [first_extra] = next(values(rows, "annotations", "extra"), [None])
        has_boxes = "box" in self.kinds or "bbox" in unpack_extra(KEY, first_extra)
        self.computed = ("segmentation", "bbox") if has_boxes else ("segmentation",)

    def annotations(self, sample: Sample, image: Entry, shard: WriteContext) -> list[Entry]:
        rows = sample.annotations
        entries = describe_objects(rows, computed=self.computed)
        columns = zip(entries, rows.label, rows.is_crowd, rows.tool, rows.segment_id, strict=True)
        for entry, label, is_crowd, tool, segment_id in columns:
            entry.update(image_id=image["id"], category_id=self.category_ids[label])
            if entry.get("score") is None:
                entry["score"] = 1.0
                shard.notices.add(
                    Code.MADE_SCORES, "Rows with no confidence were given the score 1.", sample.video_id
                )
            if is_crowd or "iscrowd" in entry:
                entry["iscrowd"] = int(is_crowd)
            if tool == RESULTS and segment_id is not None and not self.job.has_chips:
                entry["id"] = segment_id
        if "mask" in self.kinds:
            self.outline_boxes(entries, sample, shard)
        return entries

    def write_file(self, output: FinishContext, name: str, split: str | None) -> None:
        with output.folder.create(name) as stream:
            write_list(stream, output.spooled.read("annotations", split=split))
