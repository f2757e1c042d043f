"""The format `coco`: instances as polygons, RLE or boxes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import msgspec

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.formats.coco.annotation_ids import number_annotations
from arrowseg.formats.coco.categories import label_names, read_categories
from arrowseg.formats.coco.discovery import INSTANCES, dataset_name, find_files, holds, why_not_coco
from arrowseg.formats.coco.documents import (
    Document,
    Entries,
    dataset_extra,
    items_of,
    on_samples,
    read_document,
    with_work,
)
from arrowseg.formats.coco.image_entries import Images, locate_images
from arrowseg.formats.coco.objects import ObjectReader
from arrowseg.formats.coco.output import CocoWriter
from arrowseg.formats.coco.shapes import Entry, describe_objects
from arrowseg.formats.common.interface import (
    DatasetPlan,
    ExportJob,
    Item,
    ReadContext,
    Rows,
    Source,
    WriteContext,
    kinds_of,
)
from arrowseg.formats.coverage import frequency
from arrowseg.io.volumes.location import Location
from arrowseg.model.meaning import Meaning, Task
from arrowseg.model.records import Label, Sample


def detect(path: Location) -> bool:
    return holds(path, INSTANCES)


def doubt(path: Location) -> str | None:
    return why_not_coco(path)


def plan(source: Source, *, images: Location | None = None) -> list[DatasetPlan[Entries]]:
    truth, names = plan_truth(
        source, INSTANCES, _read, images, lambda found, item: [found.photo(item.payload)]
    )
    prepare = ObjectReader(names, is_results=False).prepare
    return [replace(truth, items=with_work(truth.items), prepare=prepare, checks_rows=True)]


def plan_truth(
    source: Source,
    kind: str,
    read: Callable[..., Sample],
    images: Location | None,
    inputs: Callable[[Images, Item[Entries]], list[Location | None]] | None = None,
) -> tuple[DatasetPlan[Entries], Mapping[int, str]]:
    """The plan of files that list their own images and categories, or take them from `like`.

    With it comes the label of each category's id.
    """
    documents = [
        read_document(number, file, split, source.notices, needs_images=source.like is None)
        for number, (file, split) in enumerate(find_files(source, kind))
    ]
    documents = [
        document if document.part.lists_images else _on_samples_of_like(document, source)
        for document in documents
    ]
    name, found = dataset_name(source), locate_images(source, documents, images)
    listed = [(document.part.file, document.categories) for document in documents]
    labels = read_categories(listed, source.labels_in_use(name))
    names = label_names(source.like.labels if source.like and not labels else labels)
    items = items_of(documents, found.same_photo, source.notices)
    truth = DatasetPlan(
        name,
        items,
        partial(read, found, names),
        kind,
        found.root,
        labels,
        extra=dataset_extra(documents),
        meaning=_meaning(labels),
        inputs=inputs and partial(inputs, found),
    )
    return truth, names


def _meaning(labels: Sequence[Label]) -> Meaning:
    if any(map(frequency, labels)):
        return Meaning(Task.FEDERATED)
    # Stuff is meant to cover the photo, so what it leaves is not known.
    if any(label.is_thing is False for label in labels):
        return Meaning(has_void=True)
    return Meaning(Task.INSTANCES)


def _on_samples_of_like(document: Document, source: Source) -> Document:
    return msgspec.structs.replace(document, images=on_samples(document.images, source.like_rows))


def _read(images: Images, names: Mapping[int, str], item: Item[Entries], context: ReadContext) -> Sample:
    sample, file = images.sample(item, context), images.parts[item.payload.part].file
    rows = ObjectReader(names, is_results=False).read(file, sample, item.payload, context)
    return msgspec.structs.replace(sample, annotations=rows)


class InstancesWriter(CocoWriter):
    holds = frozenset({"mask", "box", "splits", "images", "is_crowd", "confidence"})
    stem = "instances"

    def __init__(self, job: ExportJob, rows: Rows, notices: NoticeLog) -> None:
        super().__init__(job, rows, notices)
        self.ids = (
            None if job.has_chips else number_annotations(job.everything, single_file=job.file is not None)
        )
        self.has_masks = "mask" in kinds_of(rows)

    def annotations(self, sample: Sample, image: Entry, shard: WriteContext) -> list[Entry]:
        rows = sample.annotations
        entries = describe_objects(rows)
        renumbered = 0
        # A chip's rows are pieces, which have no ids of their own to keep.
        numbers = (
            self.ids.of(rows) if self.ids else range(shard.first_row + 1, shard.first_row + 1 + len(rows))
        )
        columns = zip(entries, numbers, rows.segment_id, rows.label, rows.is_crowd, strict=True)
        for entry, number, segment_id, label, is_crowd in columns:
            renumbered += (entry.get("id") if segment_id is None else segment_id) not in (None, number)
            entry.update(
                id=number, image_id=image["id"], category_id=self.category_ids[label], iscrowd=int(is_crowd)
            )
        if self.has_masks:
            self.outline_boxes(entries, sample, shard)
        message = (
            "COCO's annotation ids are numbers from 1 that are unique in a file, so these rows got new ones."
        )
        shard.notices.add(Code.RENUMBERED, message, sample.video_id, count=renumbered if self.ids else 0)
        return entries
