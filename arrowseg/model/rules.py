"""What makes a row valid. Ingest and `Store.write` refuse these faults, and `validate` finds them."""

import re
from array import array
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from itertools import repeat
from typing import NamedTuple

import msgspec
import pyarrow as pa

from arrowseg.diagnostics.errors import DataError
from arrowseg.diagnostics.limits import check_frame
from arrowseg.masks.codecs import RASTER_CODEC, Header, bitpack_start, headers
from arrowseg.masks.runs import Runs
from arrowseg.masks.shapes import MAX_COORDINATE
from arrowseg.model.annotations import Annotation, Annotations, Box
from arrowseg.model.records import Label, Sample
from arrowseg.model.tables import KINDS, ORIGINS, STATUSES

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

ROW_KEYS = ("annotation_id", "video_id")

_INT64 = range(-(2**63), 2**63)
_skip_object = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


class _RowRule(NamedTuple):
    code: str
    columns: tuple[str, ...]
    # Takes the sample, and then a row's values of those columns.
    is_kept: Callable[..., object]


def _frames_fit(sample: Sample, kind: str, start: int | None, end: int | None) -> bool:
    start = sample.frame_count - 1 if start is None else start
    end = start if end is None else end
    return 0 <= start <= end < sample.frame_count and (start == end or kind == "marker")


def _geometry_fits(sample: Sample, kind: str, mask: bytes | None, box: Box | None) -> bool:
    if kind in ("box", "marker"):
        return mask is None and (box is None) == (kind == "marker")
    return mask is not None


_ROW_RULES = (
    _RowRule("missing_value", ("label",), lambda _, label: label),
    _RowRule("bad_kind", ("kind",), lambda _, kind: kind in KINDS),
    _RowRule("bad_origin", ("origin",), lambda _, origin: origin in ORIGINS or origin.startswith("x-")),
    _RowRule("bad_status", ("status",), lambda _, status: status in STATUSES),
    _RowRule("bad_confidence", ("confidence",), lambda _, value: value is None or 0 <= value <= 1),
    _RowRule("bad_number", ("track_id",), lambda _, value: value is None or -(2**31) <= value < 2**31),
    _RowRule("bad_number", ("segment_id",), lambda _, value: value is None or -(2**63) <= value < 2**63),
    _RowRule("bad_frame_range", ("kind", "start_frame", "end_frame"), _frames_fit),
    _RowRule("bad_geometry", ("kind", "mask", "box"), _geometry_fits),
    _RowRule("bad_box", ("box",), lambda _, box: box is None or _is_box(box)),
    _RowRule("bad_extra", ("extra",), lambda _, extra: extra is None or is_json_object(extra)),
)


def row_fault(row: Annotation, sample: Sample) -> str | None:
    """The first rule that a row breaks, of those that need no blob."""
    for code, columns, is_kept in _ROW_RULES:
        if not is_kept(sample, *[getattr(row, column) for column in columns]):
            return code
    return None


@lru_cache(64)
def _rules_about(columns: tuple[str, ...]) -> list[_RowRule]:
    """Every default keeps the rules, but for the lack of a mask."""
    return [rule for rule in _ROW_RULES if not {*columns, "mask"}.isdisjoint(rule.columns)]


def _keeps_the_rules(rows: Annotations, sample: Sample) -> bool:
    for _, columns, is_kept in _rules_about(tuple(rows.given)):
        if not all(map(is_kept, repeat(sample), *map(rows.column, columns))):
            return False
    if "mask_codec" not in rows.given and "raster" not in rows.given.get("kind", ()):
        start = bitpack_start(sample.height, sample.width)
        if all(blob is None or blob.startswith(start) for blob in rows.mask):
            return True
    masked = rows.where(rows.has_mask)
    found = headers([blob for blob in masked.mask if blob is not None])
    sizes = zip(found.height.tolist(), found.width.tolist(), strict=True)
    facts = set(zip(masked.kind, masked.mask_codec, found.codecs, sizes, strict=True))
    return not any(_blob_fault(sample, *values) for values in facts)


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
        _skip_object(text)
    except (msgspec.DecodeError, RecursionError):
        return False
    return True


def header_fault(row: Annotation, sample: Sample, header: Header) -> str | None:
    """What a blob's header says against its row."""
    return _blob_fault(sample, row.kind, row.mask_codec, header.codec, (header.height, header.width))


def _blob_fault(
    sample: Sample, kind: str, named: str | None, codec: str, size: tuple[int, int]
) -> str | None:
    if (codec == RASTER_CODEC) != (kind == "raster") or named not in (None, codec):
        return "bad_codec"
    if size != (sample.height, sample.width):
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


def row_name(rows: pa.RecordBatch | pa.Table, row: int) -> str:
    """How the error of an update begins. `rows` has the `ROW_KEYS`."""
    annotation_id, video_id = (rows[name][row].as_py() for name in ROW_KEYS)
    return f"The annotation {annotation_id} of the sample {video_id!r} cannot be updated."


def check_column(name: str, values: Iterable[object]) -> None:
    """Refuse values that break a rule about this column alone."""
    for code, columns, is_kept in _ROW_RULES:
        if columns == (name,) and not all(map(is_kept, repeat(None), values)):
            raise refusal(f"The {name}", code)


def check_label(label: Label) -> None:
    if code := label_fault(label):
        raise refusal(f"The label {label.label!r}", code)


def check_sample(sample: Sample) -> None:
    """Refuse a sample that breaks a rule, or that has a row that does."""
    if code := sample_fault(sample):
        raise refusal(f"The sample {sample.video_id!r}", code)
    check_frame(sample.height, sample.width)
    if not sample.annotations or _keeps_the_rules(sample.annotations, sample):
        return
    for position, row in enumerate(sample.annotations.rows()):
        code = row_fault(row, sample)
        if code is None and row.mask is not None:
            code = header_fault(row, sample, *headers([row.mask]).each())
        if code:
            raise refusal(f"Annotation {position} ({row.label!r}) of the sample {sample.video_id!r}", code)
