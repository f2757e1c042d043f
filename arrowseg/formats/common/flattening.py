"""Reducing masks to what a format has: one value for each pixel, or no void."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace
from numpy.typing import DTypeLike, NDArray

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.formats.common.interface import LEFT_OUT
from arrowseg.masks.runs import Runs
from arrowseg.model.annotations import Annotations
from arrowseg.model.overlaps import painting_order
from arrowseg.model.records import Dataset, Sample


def flatten(
    sample: Sample,
    rows: Annotations,
    values: Sequence[int],
    notices: NoticeLog,
    *,
    fill: int,
    dtype: DTypeLike,
    runs: Runs | None = None,
    in_stored_order: bool = False,
) -> NDArray[Any]:
    """One value per pixel, from mask rows. Give their `runs` if they are decoded already.

    The pixels that one mask hides of another are counted. Masks that are LEFT_OUT lie under all others.
    """
    runs = rows.runs() if runs is None else runs
    turns = (
        range(len(rows))
        if in_stored_order
        else painting_order(rows.confidence, rows.whole_areas(runs)).tolist()
    )
    labels = rows.label
    own = [row for row in turns if labels[row] != LEFT_OUT]
    turns = [*(row for row in turns if labels[row] == LEFT_OUT), *own]
    if len(own) > 1:
        shown = runs.take(own)
        notices.add(
            Code.COVERED_PIXELS,
            "The format has one id per pixel, so these pixels of masks lie under other masks.",
            sample.video_id,
            count=int(shown.areas.sum() - shown.unite([len(own)]).areas[0]),
        )
    painted = [values[row] for row in turns]
    return runs.label_map(turns, painted, sample.height, sample.width, fill=fill, dtype=dtype)


def without_void(sample: Sample, dataset: Dataset, notices: NoticeLog) -> Sample:
    """For a format in which every mask is of a class."""
    rows = sample.annotations
    if not (voids := set(dataset.meaning.void_labels).intersection(rows.label)):
        return sample
    known = rows.where(label not in voids for label in rows.label)
    message = "The format has no masks of void, so these regions were left without a mask."
    notices.add(Code.VOID_LOST, message, sample.video_id, count=len(rows) - len(known))
    return replace(sample, annotations=known)
