"""A frame as a file of many frames holds it: its photo, its label map and its objects, all encoded."""

from msgspec import Struct

from arrowseg.formats.common.interface import ExportJob, WriteContext
from arrowseg.formats.common.photos import photo_bytes
from arrowseg.formats.common.pngs import png_bytes
from arrowseg.formats.coverage import own_void
from arrowseg.formats.shards.numbering import Numbering
from arrowseg.model.overlaps import painting_order
from arrowseg.model.records import Sample
from arrowseg.model.tables import shortest


class Rle(Struct):
    """As pycocotools takes it."""

    size: tuple[int, int]
    counts: str


class FrameObject(Struct):
    annotation_id: int | None
    label: str
    label_id: int
    box: list[float] | None
    area: int | None
    is_crowd: bool
    track_id: int | None
    confidence: float | None
    rle: Rle | None


class Facts(Struct):
    video_id: str
    frame: int
    width: int
    height: int
    # Whether a pixel with no mask is void. Samples that were copied from several datasets may differ in it.
    has_void: bool
    objects: list[FrameObject]


class Record(Struct):
    facts: Facts
    # Whether the sample's id alone names the frame.
    is_whole_sample: bool
    label_map: bytes
    photo: bytes | None
    # Of the photo, in lower case and with its dot.
    suffix: str


def frame_record(
    shard: WriteContext, job: ExportJob, numbering: Numbering, still: Sample, frame: int, *, is_whole: bool
) -> Record:
    rows, size = still.annotations, (still.height, still.width)
    masks, runs = rows.of_kind("mask"), rows.runs()
    turns = painting_order(masks.confidence, masks.whole_areas(runs)).tolist()
    labels = masks.label
    values = [numbering.values[labels[row]] for row in turns]
    own = own_void(still.extra)
    has_void = job.dataset.meaning.has_void if own is None else own
    fill = numbering.fill if has_void else numbering.background
    pixels = runs.label_map(turns, values, *size, fill=fill, dtype=numbering.dtype)

    counts = iter(runs.to_rle())
    objects = [
        FrameObject(
            row.annotation_id,
            row.label,
            numbering.values[row.label],
            None if row.box is None else list(map(shortest, row.box)),
            row.area,
            row.is_crowd,
            row.track_id,
            None if row.confidence is None else shortest(row.confidence),
            Rle(size, next(counts)) if row.has_mask else None,
        )
        for row in rows.rows()
    ]
    facts = Facts(still.video_id, frame, still.width, still.height, has_void, objects)
    return Record(facts, is_whole, png_bytes(pixels), *(photo_bytes(shard, still) or (None, "")))
