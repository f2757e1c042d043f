"""Class maps, where a pixel's value is its class: what Satlas and plain PNG folders have in common."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.errors import DataError
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.formats.common.interface import ReadContext
from arrowseg.formats.common.reading import distinct_labels
from arrowseg.formats.common.writing import flatten
from arrowseg.masks.labelmap import LabelMap
from arrowseg.masks.raster import encode_raster
from arrowseg.masks.runs import Runs
from arrowseg.model.annotations import Annotations
from arrowseg.model.records import Label, Sample

PNG_VALUES = range(2**16)

_BACKGROUNDS = {"background", "bg", "void", "invalid", "ignore", "none", "unknown", "unlabeled", "unlabelled"}


def is_background(name: str) -> bool:
    return name.strip("_").lower() in _BACKGROUNDS


def note_void_class(name: str, value: int, notices: NoticeLog, *, mend: str = "") -> None:
    """A list of names that starts at the wrong value would shift every class in silence."""
    if not is_background(name):
        notices.add(
            Code.VOID_CLASS,
            f"Value {value} is void and makes no rows, but the list of classes gives it a name.{mend} The "
            "first name is for value 0: if your classes start at 1, put 'background' before them.",
            name,
        )


def unnamed_label(
    number: int, label_id: int | None, declared: Iterable[Label], context: ReadContext, *, mend: str
) -> Label:
    """Register `class_<number>` for a class that nobody named."""
    label = distinct_labels([*declared, Label(f"class_{number}", label_id)])[-1]
    context.labels[label.label] = label
    context.notices.add(
        Code.UNNAMED_CLASS, f"Classes without a name were named class_<n>. {mend}", label.label
    )
    return label


def class_rows(runs: Runs, labels: Sequence[Label], codec: str) -> Annotations:
    """One mask row for each class."""
    names, ids = [label.label for label in labels], [label.label_id for label in labels]
    return Annotations.of_masks(runs, codec, names, segment_id=ids)


def raster_row(pixels: LabelMap, label: str) -> Annotations:
    """The one row of a map whose values are amounts."""
    values = pixels.to_array()
    return Annotations(
        [label], kind=["raster"], mask=[encode_raster(values)], area=[int(np.count_nonzero(values))]
    )


def class_values(labels: Sequence[Label], allowed: range, *, void: int | None = None) -> dict[str, int]:
    """Each label's own id where that is allowed, else the lowest free value, while there is one."""
    values = {
        label.label: label.label_id
        for label in labels
        if label.label_id is not None and label.label_id in allowed and label.label_id != void
    }
    taken = {void, *values.values()}
    free = itertools.filterfalse(taken.__contains__, allowed)
    others = [label.label for label in labels if label.label not in values]
    return values | dict(zip(others, free, strict=False))


def note_renumbered(labels: Iterable[Label], values: Mapping[str, int], notices: NoticeLog) -> None:
    for label in labels:
        if (value := values.get(label.label, label.label_id)) != label.label_id:
            notices.add(
                Code.RENUMBERED_LABELS,
                "The format cannot use these labels' ids, so they took the lowest free values.",
                f"{label.label}: {label.label_id} to {value}",
            )


def class_masks(
    sample: Sample, rows: Annotations, values: Mapping[str, int], notices: NoticeLog
) -> tuple[Runs, list[int]]:
    """Mask rows and their classes' values. What one mask per class cannot tell apart is counted."""
    if spare := [label for label in rows.label if label not in values]:
        raise DataError(
            f"the format's PNG has room for {len(values):,} classes, and {spare[0]!r} is not among them. "
            "Relabel it as one of those, leave it out of the selection, or choose another format."
        )
    runs = rows.runs()
    drawn = list(itertools.compress(rows.label, runs.areas.tolist()))
    notices.add(
        Code.EMPTY_MASKS,
        "A class map cannot hold a mask without pixels, so these were left out.",
        sample.video_id,
        count=len(rows) - len(drawn),
    )
    notices.add(
        Code.MERGED_MASKS,
        "A class map has one mask per class, so these masks were merged into another of their class.",
        sample.video_id,
        count=len(drawn) - len(set(drawn)),
    )
    return runs, [values[label] for label in rows.label]


def class_map(
    sample: Sample, rows: Annotations, values: Mapping[str, int], notices: NoticeLog, *, void: int
) -> NDArray[Any]:
    """The rows as one picture: 8 bits deep, or 16 where a value needs it."""
    runs, painted = class_masks(sample, rows, values, notices)
    return flatten(sample, runs, painted, notices, fill=void, dtype=np.min_scalar_type(max([void, *painted])))
