"""The format `coco-panoptic`: a colour PNG of segment ids for each image, and a JSON that lists them."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any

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
from arrowseg.formats.coco.objects import Entry, keep_shape, mask_shapes, restore_shape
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
from arrowseg.formats.common.reading import blame
from arrowseg.formats.common.writing import decode_masks, flatten, write_png
from arrowseg.io.images import image_size
from arrowseg.io.location import Location
from arrowseg.io.pixels import decode_image
from arrowseg.masks.labelmap import LabelMap
from arrowseg.model.extras import pack_extra, unpack_extra
from arrowseg.model.names import check_relative
from arrowseg.model.records import Annotation, Sample

# A pixel's id is red + 256 * green + 256 * 256 * blue, and 0 is void.
_ID_LIMIT = 256**3


class _Segment(Struct):
    id: Annotated[int, Meta(ge=1, lt=_ID_LIMIT)]
    category_id: int
    iscrowd: bool | None = None


class _Annotation(Struct):
    file_name: str
    segments_info: list[_Segment]


def detect(path: Location) -> bool:
    return holds(path, PANOPTIC)


def plan(source: Source, *, images: Location | None = None) -> list[DatasetPlan[Entries]]:
    return plan_truth(source, PANOPTIC, _read, images)


def _read(images: Images, names: Mapping[int, str], item: Item[Entries], context: ReadContext) -> Sample:
    raws, file = item.payload.annotations, images.parts[item.payload.part].file
    if not raws:
        return msgspec.structs.replace(images.sample(item, context), labelled=False)
    where = f"{file}, image {item.video_id}"
    with blame(where):
        values = msgspec.json.decode(raws[0], type=Entry)
        annotation = msgspec.convert(values, _Annotation, strict=False)
        if len(raws) > 1:
            raise DataError(f"it has {len(raws)} panoptic annotations. Keep one.")
        ids = [segment.id for segment in annotation.segments_info]
        if len(set(ids)) < len(ids):
            raise DataError("two of its segments have one id. Give each its own.")
        labels = [category_label(names, segment.category_id) for segment in annotation.segments_info]
        png = file.parent / file.stem / check_relative(annotation.file_name, what="file_name")
    sample = images.sample(item, context, {ANNOTATION: _without(values, "image_id", "segments_info")})
    label_map = _read_ids(png, sample)
    if unlisted := sorted(set(label_map.values()) - {0, *ids}):
        raise DataError(f"{png} has id {unlisted[0]}, which is not in its segments_info in {file}. Add it.")
    runs = label_map.split(ids)
    columns = (annotation.segments_info, values["segments_info"], labels, runs.encode(context.codec))
    rows = []
    with blame(where):
        for segment, entry, label, blob, shape in zip(*columns, mask_shapes(runs), strict=True):
            extra = pack_extra(KEY, keep_shape(_without(entry, "id", "category_id", "iscrowd"), shape))
            crowd = bool(segment.iscrowd)
            rows.append(Annotation("mask", label, blob, shape["area"], segment.id, crowd, extra=extra))
    return msgspec.structs.replace(sample, annotations=rows)


def _read_ids(png: Location, sample: Sample) -> LabelMap:
    with blame(png):
        data = png.read()
        if not data.startswith(b"\x89PNG"):
            raise DataError("it is not a PNG, so its colours are not exact ids. Save the ids as a PNG.")
        # Bytes 24 and 25 are the depth and the colour type. Pillow would cut 16-bit colour in silence.
        if data[25:26] == b"\0":
            grey = LabelMap.from_png(data)
        elif data[24:25] == b"\x10":
            raise DataError("it has 16 bits for each colour. Save it as 8-bit RGB.")
        else:
            grey = None
    if (size := image_size(png).stored) != (sample.width, sample.height):
        raise DataError(
            f"{png} is {size[0]} x {size[1]} pixels, but its image is {sample.width} x {sample.height}. "
            "Correct the image's width and height."
        )
    if grey is not None:
        return grey
    pixels = decode_image(data, width=sample.width, height=sample.height, name=str(png))
    channels = pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., :1]
    packed = np.zeros((sample.height, sample.width, 4), np.uint8)
    packed[..., : channels.shape[2]] = channels
    return LabelMap.from_array(packed.view("<u4")[..., 0])


def _without(values: Entry, *keys: str) -> Entry:
    return {key: value for key, value in values.items() if key not in keys}


class PanopticWriter(CocoWriter):
    holds = frozenset({"mask", "unlabelled", "splits", "images", "is_crowd"})
    stem = "panoptic"

    def __init__(self, job: ExportJob, rows: SelectedRows, notices: NoticeLog) -> None:
        if job.file:
            raise UsageError("COCO panoptic has a PNG for each image beside its JSON. Export it to a folder.")
        super().__init__(job, rows, notices)

    def annotations(self, sample: Sample, image_id: Any, first_row: int, shard: WriteContext) -> list[Entry]:
        if not sample.labelled:
            return []
        rows, ids = sample.annotations, _segment_ids(sample, shard.notices)
        pixels = flatten(sample, decode_masks(rows), ids, shard.notices, fill=0, dtype=np.uint32)
        segments = []
        for row, number, shape in zip(
            rows, ids, mask_shapes(LabelMap.from_array(pixels).split(ids)), strict=True
        ):
            if shape["area"] or row.tool == PANOPTIC:
                entry = shape | restore_shape(unpack_extra(KEY, row.extra), shape)
                columns = {
                    "id": number,
                    "category_id": self.category_ids[row.label],
                    "iscrowd": int(row.is_crowd),
                }
                segments.append(_without(entry, "segmentation") | columns)
        message = "Masks that are empty, or wholly covered by later ones, were left out."
        shard.notices.add(Code.EMPTY_MASKS, message, sample.video_id, count=len(rows) - len(segments))
        kept = unpack_extra(KEY, sample.extra).get(ANNOTATION)
        kept = kept if type(kept) is dict else {}
        name = self.names.file_name(sample, kept.get("file_name"), f"{sample.video_id}.png", shard.notices)
        colors = pixels.astype("<u4", copy=False)[..., None].view(np.uint8)[..., :3]
        for split in self.splits(sample):
            write_png(shard.folder, f"{self.path(split)}/{name}", colors)
        return [kept | {"image_id": image_id, "file_name": name, "segments_info": segments}]


def _segment_ids(sample: Sample, notices: NoticeLog) -> Sequence[int]:
    own = [row.segment_id for row in sample.annotations]
    usable = [number for number in own if number is not None and 0 < number < _ID_LIMIT]
    if len(set(usable)) == len(own):
        return usable
    changed = sum(number not in (None, place) for place, number in enumerate(own, 1))
    message = "Segment ids that a PNG cannot tell apart were numbered from 1."
    notices.add(Code.RENUMBERED_SEGMENTS, message, sample.video_id, count=changed)
    return range(1, len(own) + 1)
