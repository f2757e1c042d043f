"""The format `coco-panoptic`: a colour PNG of segment ids for each image, and a JSON that lists them."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Annotated

import msgspec
import numpy as np
from msgspec import Meta, Struct

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.errors import DataError, UsageError
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.formats.coco.categories import KEY, category_label
from arrowseg.formats.coco.discovery import PANOPTIC, holds
from arrowseg.formats.coco.documents import Entries
from arrowseg.formats.coco.image_entries import Images
from arrowseg.formats.coco.instances import plan_truth
from arrowseg.formats.coco.naming import ANNOTATION
from arrowseg.formats.coco.output import CocoWriter
from arrowseg.formats.coco.repairs import repair_flags
from arrowseg.formats.coco.scores import take_confidences, with_score
from arrowseg.formats.coco.shapes import Entry, extras_of, other_keys
from arrowseg.formats.coco.shares import is_box_in_shares
from arrowseg.formats.common.flattening import flatten
from arrowseg.formats.common.interface import (
    DatasetPlan,
    ExportJob,
    Item,
    ReadContext,
    Rows,
    Source,
    WriteContext,
)
from arrowseg.formats.common.pngs import write_png
from arrowseg.formats.common.reading import blame
from arrowseg.io.volumes.location import Location
from arrowseg.masks.labelmap import LabelMap
from arrowseg.model.annotations import Annotations
from arrowseg.model.extras import unpack_extra
from arrowseg.model.meaning import PANOPTIC_MAPS
from arrowseg.model.names import check_relative
from arrowseg.model.records import Sample

# A pixel's id is red + 256 * green + 256 * 256 * blue, and 0 is void unless it is listed as a segment.
_ID_LIMIT = 256**3


class _Segment(Struct):
    id: Annotated[int, Meta(ge=0, lt=_ID_LIMIT)]
    category_id: int
    iscrowd: bool | None = None


class _Named(Struct):
    file_name: str


class _Annotation(_Named):
    segments_info: list[_Segment]


def detect(path: Location) -> bool:
    return holds(path, PANOPTIC)


def plan(source: Source, *, images: Location | None = None) -> list[DatasetPlan[Entries]]:
    truth, _ = plan_truth(source, PANOPTIC, _read, images, _inputs)
    return [replace(truth, meaning=PANOPTIC_MAPS)]


def _inputs(images: Images, item: Item[Entries]) -> list[Location | None]:
    files = [images.photo(item.payload)]
    with suppress(DataError, ValueError, RecursionError):  # Reading the sample reports that.
        for raw in item.payload.annotations:
            name = check_relative(msgspec.json.decode(raw, type=_Named).file_name)
            files.append(_find_png(images.parts[item.payload.part].file, name))
    return files


def _read(images: Images, names: Mapping[int, str], item: Item[Entries], context: ReadContext) -> Sample:
    raws, file = item.payload.annotations, images.parts[item.payload.part].file
    if not raws:
        return msgspec.structs.replace(images.sample(item, context), labelled=False)
    where = f"{file}, image {item.video_id}"
    with blame(where):
        values = msgspec.json.decode(raws[0], type=Entry)
        for entry in values["segments_info"] if type(values.get("segments_info")) is list else ():
            if type(entry) is dict:
                repair_flags(entry, "iscrowd")
        annotation = msgspec.convert(values, _Annotation, strict=False)
        if len(raws) > 1:
            raise DataError(f"it has {len(raws)} panoptic annotations. Keep one.")
        ids = [segment.id for segment in annotation.segments_info]
        if len(set(ids)) < len(ids):
            raise DataError("two of its segments have one id. Give each its own.")
        labels = [category_label(names, segment.category_id) for segment in annotation.segments_info]
        png = _find_png(file, check_relative(annotation.file_name, what="file_name"))
    sample = images.sample(item, context, {ANNOTATION: _without(values, "image_id", "segments_info")})
    label_map = _read_ids(png, sample)
    if unlisted := sorted(set(label_map.values()) - {0, *ids}):
        raise DataError(f"{png} has id {unlisted[0]}, which is not in its segments_info in {file}. Add it.")
    runs = label_map.split(ids)
    message = "These segments are listed, but have no pixels in their PNG. They became empty masks."
    context.notices.add(Code.EMPTY_SEGMENTS, message, item.video_id, count=int((runs.areas == 0).sum()))
    entries = list(map(_kept, values["segments_info"]))
    confidences = take_confidences(entries, lambda _, *notice: context.notices.add(*notice, item.video_id))
    with blame(where):
        extras = extras_of(entries, runs, {}, {})
    crowds = [bool(segment.iscrowd) for segment in annotation.segments_info]
    rows = Annotations.of_masks(
        runs, context.codec, labels, segment_id=ids, is_crowd=crowds, confidence=confidences, extra=extras
    )
    return msgspec.structs.replace(sample, annotations=rows)


def _kept(segment: Entry) -> Entry:
    """A segment's keys that no column holds. A box in shares gives way to that of the PNG."""
    in_shares = ("bbox", "area") if is_box_in_shares(segment.get("bbox")) else ()
    return _without(segment, "id", "category_id", "iscrowd", *in_shares)


def _find_png(json_file: Location, name: str) -> Location:
    """In a folder that is named like the JSON file, as COCO has it, or else beside it, as Vistas has."""
    own_folder = json_file.parent / json_file.stem
    if not own_folder.is_folder() and (json_file.parent / name).exists():
        return json_file.parent / name
    return own_folder / name


def _read_ids(png: Location, sample: Sample) -> LabelMap:
    with blame(png):
        ids = LabelMap.from_colour_png(png.read())
    if (ids.width, ids.height) != (sample.width, sample.height):
        raise DataError(
            f"{png} is {ids.width} x {ids.height} pixels, but its image is {sample.width} x {sample.height}. "
            "Correct the image's width and height."
        )
    return ids


def _without(values: Entry, *keys: str) -> Entry:
    return {key: value for key, value in values.items() if key not in keys}


class PanopticWriter(CocoWriter):
    holds = frozenset({"mask", "unlabelled", "splits", "images", "is_crowd", "confidence"})
    stem = "panoptic"

    def __init__(self, job: ExportJob, rows: Rows, notices: NoticeLog) -> None:
        if job.file:
            raise UsageError("COCO panoptic has a PNG for each image beside its JSON. Export it to a folder.")
        super().__init__(job, rows, notices)
        self.stuff = job.dataset.stuff()

    def annotations(self, sample: Sample, image: Entry, shard: WriteContext) -> list[Entry]:
        if not sample.labelled:
            return []
        rows, ids = sample.annotations, self._segment_ids(sample, shard.notices)
        pixels = flatten(sample, rows, ids, shard.notices, fill=0, dtype=np.uint32)
        firsts = np.sort(np.unique(ids, return_index=True)[1]).tolist()
        rows, ids = rows.take(firsts), [ids[first] for first in firsts]
        # panopticapi takes the union from `area`, so that must be the PNG's own.
        runs = LabelMap.from_array(pixels).split(ids)
        others = map(with_score, map(other_keys, rows.extra), rows.confidence)
        columns = zip(
            ids, rows.label, rows.is_crowd, others, runs.boxes.tolist(), runs.areas.tolist(), strict=True
        )
        segments = [
            other
            | {"id": number, "category_id": self.category_ids[label], "iscrowd": int(is_crowd)}
            | {"bbox": [x0, y0, x1 - x0, y1 - y0], "area": area}
            for number, label, is_crowd, other, (x0, y0, x1, y1), area in columns
            if area
        ]
        message = "Masks that are empty, or wholly covered by others, were left out."
        shard.notices.add(Code.EMPTY_SHAPES, message, sample.video_id, count=len(rows) - len(segments))
        kept = unpack_extra(KEY, sample.extra).get(ANNOTATION)
        kept = kept if type(kept) is dict else {}
        name = self.names.png_name(sample, kept.get("file_name"), image["file_name"], shard.notices)
        colors = pixels.astype("<u4", copy=False)[..., None].view(np.uint8)[..., :3]
        for split in self.splits(sample):
            write_png(shard.folder, f"{self.path(split)}/{name}", colors)
        return [kept | {"image_id": image["id"], "file_name": name, "segments_info": segments}]

    def _segment_ids(self, sample: Sample, notices: NoticeLog) -> list[int]:
        """Each row's id in the PNG. The rows of one stuff class share one, as panoptic quality expects."""
        rows, ids = sample.annotations, list(_distinct_ids(sample, notices))
        shared: dict[tuple[str, bool], int] = {}
        for position, (label, is_crowd) in enumerate(zip(rows.label, rows.is_crowd, strict=True)):
            if label in self.stuff:
                ids[position] = shared.setdefault((label, is_crowd), ids[position])
        message = "A stuff class is one segment of an image, so these masks were merged by class."
        notices.add(Code.MERGED_MASKS, message, sample.video_id, count=len(ids) - len(set(ids)))
        return ids


def _distinct_ids(sample: Sample, notices: NoticeLog) -> Sequence[int]:
    own = sample.annotations.segment_id
    usable = [number for number in own if number is not None and 0 < number < _ID_LIMIT]
    if len(set(usable)) == len(own):
        return usable
    changed = sum(number not in (None, place) for place, number in enumerate(own, 1))
    message = "Segment ids that a PNG cannot tell apart were numbered from 1."
    notices.add(Code.RENUMBERED, message, sample.video_id, count=changed)
    return range(1, len(own) + 1)
