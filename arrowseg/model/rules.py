"""What makes a row valid. Ingest and `Store.write` refuse these faults, and `validate` finds them."""

import re
from array import array
from collections.abc import Iterator, Sequence

import msgspec

from arrowseg.diagnostics.errors import DataError
from arrowseg.diagnostics.limits import check_frame
from arrowseg.masks.codecs import RASTER_CODEC, Header, headers
from arrowseg.masks.runs import Runs
from arrowseg.model.records import Annotation, Box, Label, Sample
from arrowseg.model.tables import KINDS, ORIGINS, STATUSES

MAX_COORDINATE = 10**9

FAULTS = {
    "missing_value": "An id, a label, a split or another required value is null or empty.",
    "bad_kind": f"kind must be one of {', '.join(KINDS)}.",
    "bad_origin": f"origin must be one of {', '.join(ORIGINS)}, or start with 'x-'.",
    "bad_status": f"status must be one of {', '.join(STATUSES)}.",
    "bad_confidence": "confidence must be from 0 to 1.",
    "bad_number": "track_id must fit 32 bits, and other ids 64.",
    "bad_frame_range": "Frames must lie inside the sample, in order, and only a marker may span several.",
    "bad_geometry": "A mask or a raster needs a blob, a box needs corners and no blob, a marker neither.",
    "bad_box": f"A box needs x0 <= x1 and y0 <= y1, all within {MAX_COORDINATE:,} pixels of the origin.",
    "bad_extra": "extra must be a JSON object.",
    "bad_blob": "The blob is damaged.",
    "bad_codec": "mask_codec must name the blob's codec, and only a raster uses raster_zstd.",
    "wrong_frame_size": "A mask must have the height and width of its sample.",
    "wrong_box": "A mask's box must be the tight box of its pixels.",
    "wrong_area": "area must be the count of the pixels, or a box's rounded area.",
    "bad_size": "width, height and frame_count must be from 1 to 2,147,483,647.",
    "bad_georeference": "Bounds need all of west < east and south < north, in degrees.",
    "bad_color": "color must be written #rrggbb.",
}

_INT32 = range(-(2**31), 2**31)
_INT64 = range(-(2**63), 2**63)


def row_fault(row: Annotation, sample: Sample) -> str | None:
    """The first rule that a row breaks, of those that need no blob."""
    kind, box = row.kind, row.box
    if not row.label:
        return "missing_value"
    if kind not in KINDS:
        return "bad_kind"
    if row.origin not in ORIGINS and not row.origin.startswith("x-"):
        return "bad_origin"
    if row.status not in STATUSES:
        return "bad_status"
    if row.confidence is not None and not 0 <= row.confidence <= 1:
        return "bad_confidence"
    if (row.track_id and row.track_id not in _INT32) or (row.segment_id and row.segment_id not in _INT64):
        return "bad_number"
    if row.start_frame is not None or row.end_frame is not None:
        start = sample.frame_count - 1 if row.start_frame is None else row.start_frame
        end = start if row.end_frame is None else row.end_frame
        if not 0 <= start <= end < sample.frame_count or (start != end and kind != "marker"):
            return "bad_frame_range"
    if (row.mask is None) != (kind in ("box", "marker")):
        return "bad_geometry"
    if row.mask is None and (box is None) != (kind == "marker"):
        return "bad_geometry"
    if box is not None and not _is_box(box):
        return "bad_box"
    if row.extra is not None and not is_json_object(row.extra):
        return "bad_extra"
    return None


def _is_box(box: Box) -> bool:
    x0, y0, x1, y1 = box
    limit = MAX_COORDINATE
    return None not in box and -limit <= x0 <= x1 <= limit and -limit <= y0 <= y1 <= limit


def box_area(box: Box | None) -> int | None:
    """The rounded area of a box, as its corners are stored."""
    if box is None:
        return None
    x0, y0, x1, y1 = array("f", box)
    return round((x1 - x0) * (y1 - y0))


def is_json_object(text: str) -> bool:
    try:
        msgspec.json.decode(text, type=dict[str, msgspec.Raw])
    except (msgspec.DecodeError, RecursionError):
        return False
    return True


def header_fault(row: Annotation, sample: Sample, header: Header) -> str | None:
    """What a blob's header says against its row."""
    codec = header.codec
    if (codec == RASTER_CODEC) != (row.kind == "raster") or row.mask_codec not in (None, codec):
        return "bad_codec"
    if (header.height, header.width) != (sample.height, sample.width):
        return "wrong_frame_size"
    return None


def measure(blobs: Sequence[bytes]) -> list[tuple[Box | None, int]]:
    """The box and the area of each blob, from its pixels. A raster's box is its frame."""
    runs = Runs.decode(blobs)
    measured: list[tuple[Box | None, int]] = []
    for header, box, area in zip(
        headers(blobs).each(), runs.boxes.tolist(), runs.areas.tolist(), strict=True
    ):
        if header.codec == RASTER_CODEC:
            measured.append((header.crop_box, area))
        else:
            measured.append((tuple(box) if area else None, area))
    return measured


def tight_blob(blob: bytes, box: Box | None) -> bytes:
    """A blob from elsewhere may have a loose crop. A stored one may not, since its header gives its box."""
    [header] = headers([blob]).each()
    return blob if header.crop_box == box else Runs.decode([blob]).encode(header.codec)[0]


def sample_fault(sample: Sample) -> str | None:
    if not sample.video_id or not all(sample.splits):
        return "missing_value"
    if not (0 < sample.width < 2**31 and 0 < sample.height < 2**31 and 0 < sample.frame_count < 2**31):
        return "bad_size"
    west, south, east, north = sample.west, sample.south, sample.east, sample.north
    if west is None or south is None or east is None or north is None:
        if (west, south, east, north) != (None, None, None, None):
            return "bad_georeference"
    elif not (-360 <= west < east <= 360 and -90 <= south < north <= 90):
        return "bad_georeference"
    if sample.extra is not None and not is_json_object(sample.extra):
        return "bad_extra"
    return None


def label_fault(label: Label) -> str | None:
    if not label.label:
        return "missing_value"
    if (label.label_id or 0) not in _INT64 or (label.original_id or 0) not in _INT64:
        return "bad_number"
    if label.color is not None and not re.fullmatch("#[0-9a-f]{6}", label.color):
        return "bad_color"
    if label.extra is not None and not is_json_object(label.extra):
        return "bad_extra"
    return None


def refusal(what: str, code: str) -> DataError:
    return DataError(f"{what} breaks a rule ({code}). {FAULTS[code]}")


def check_label(label: Label) -> None:
    if code := label_fault(label):
        raise refusal(f"The label {label.label!r}", code)


def check_sample(sample: Sample) -> None:
    """Refuse a sample that breaks a rule, or that has a row that does."""
    if code := sample_fault(sample):
        raise refusal(f"The sample {sample.video_id!r}", code)
    check_frame(sample.height, sample.width)
    for position, code in _row_faults(sample):
        label = sample.annotations[position].label
        raise refusal(f"Annotation {position} ({label!r}) of the sample {sample.video_id!r}", code)


def _row_faults(sample: Sample) -> Iterator[tuple[int, str]]:
    rows = sample.annotations
    found = iter(headers([row.mask for row in rows if row.mask is not None]).each())
    for position, row in enumerate(rows):
        header = None if row.mask is None else next(found)
        if code := row_fault(row, sample) or (header and header_fault(row, sample, header)):
            yield position, code
