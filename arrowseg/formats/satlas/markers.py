"""The line of `gt.txt`, to rows and back: a class name, a list of class indexes, or a value."""

import math
import re
from collections.abc import Callable, Mapping, Sequence

from arrowseg.diagnostics.errors import DataError
from arrowseg.formats.common.reading import read_lines
from arrowseg.formats.satlas.tasks import KEY, MULTI_LABEL, Task
from arrowseg.io.volumes.location import Location
from arrowseg.model.annotations import Annotations
from arrowseg.model.extras import pack_extra, unpack_extra
from arrowseg.model.records import Label

_NUMBER = re.compile(r"[-+]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?")
_INDEXES = re.compile(r"[0-9]{1,9}(\s*,\s*[0-9]{1,9})*(\s*,)?")
_LINE_BREAKS = re.compile("[\r\n\0\ufeff]")


def read_markers(file: Location, task: Task, label_of: Callable[[int], Label]) -> Annotations:
    lines = read_lines(file)
    if len(lines) > 1:
        raise DataError(
            f"{file}: it has {len(lines)} lines. "
            "Keep one: a class name, class indexes with commas between them, or a value."
        )
    if not lines:
        return _markers([])
    text = lines[0]
    named = any(label.label == text for label in task.classes.values())
    if named and task.type != MULTI_LABEL:
        return _markers([text])
    if _INDEXES.fullmatch(text) and ("," in text or task.classes or task.type == MULTI_LABEL):
        indexes = list(map(int, text.replace(",", " ").split()))
        return _markers([label_of(index).label for index in indexes], segment_id=indexes)
    if (value := _value(text)) is not None and not named:
        kept = {"value": value} if str(value) == text else {"value": value, "text": text}
        return _markers([task.name], extra=[pack_extra(KEY, kept)])
    return _markers([text])


def _markers(labels: Sequence[str], **columns: Sequence[object]) -> Annotations:
    return Annotations(labels, kind=["marker"] * len(labels), **columns)


def plain_line(rows: Annotations, *, task: str) -> str | None:
    """The line for a sample's markers, if one name or value says them. Else they need `index_line`."""
    if len(rows) != 1:
        return None if rows else ""
    [row] = rows.rows()
    kept = unpack_extra(KEY, row.extra)
    if row.label == task and type(value := kept.get("value")) in (int, float):
        text = str(kept.get("text"))
        return text if _value(text) == value else str(value)
    misread = _NUMBER.fullmatch(row.label) or _INDEXES.fullmatch(row.label) or _LINE_BREAKS.search(row.label)
    return None if misread or row.segment_id is not None or row.label != row.label.strip() else row.label


def index_line(rows: Annotations, numbers: Mapping[str, int], *, declared: bool) -> str:
    """Without `declared` classes a lone number would be a value, which a comma after it prevents."""
    text = ",".join(str(numbers[label]) for label in rows.label)
    return text if declared or len(rows) > 1 else f"{text},"


def _value(text: str) -> float | None:
    if not _NUMBER.fullmatch(text) or not math.isfinite(number := float(text)):
        return None
    return int(number) if text.lstrip("+-").isdecimal() and abs(number) < 2**53 else number
