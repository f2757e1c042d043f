"""Class maps, where a pixel's value is its class: what Satlas and plain PNG folders have in common."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.errors import DataError
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.formats.common.flattening import flatten
from arrowseg.formats.common.interface import LEFT_OUT, ReadContext
from arrowseg.formats.common.reading import distinct_labels
from arrowseg.masks.labelmap import LabelMap
from arrowseg.masks.raster import encode_raster
from arrowseg.masks.runs import Runs
from arrowseg.model.annotations import Annotations
from arrowseg.model.meaning import made_up_name
from arrowseg.model.records import Label, Sample

PNG_VALUES = range(2**16)


def unnamed_label(
    number: int, label_id: int | None, declared: Iterable[Label], context: ReadContext, *, mend: str
) -> Label:
    """Register `class_<number>` for a class that nobody named."""
    label = distinct_labels([*declared, Label(made_up_name(number), label_id)])[-1]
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
    own = [
        (label, area)
        for label, area in zip(rows.label, runs.areas.tolist(), strict=True)
        if label != LEFT_OUT
    ]
    drawn = [label for label, area in own if area]
    notices.add(
        Code.EMPTY_SHAPES,
        "A class map cannot hold a mask without pixels, so these were left out.",
        sample.video_id,
        count=len(own) - len(drawn),
    )
    notices.add(
        Code.MERGED_MASKS,
        "A class map has one mask per class, so these masks were merged into another of their class.",
        sample.video_id,
        count=len(drawn) - len(set(drawn)),
    )
    return runs, [values[label] for label in rows.label]


def class_map(
    sample: Sample,
    rows: Annotations,
    values: Mapping[str, int],
    notices: NoticeLog,
    *,
    fill: int,
    in_stored_order: bool = False,
) -> NDArray[Any]:
    """The rows as one picture: 8 bits deep, or 16 where a value needs it."""
    runs, painted = class_masks(sample, rows, values, notices)
    dtype = np.min_scalar_type(max([fill, *painted]))
    return flatten(
        sample, rows, painted, notices, fill=fill, dtype=dtype, runs=runs, in_stored_order=in_stored_order
    )
