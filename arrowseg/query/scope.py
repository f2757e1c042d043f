"""Which samples frames and exports include."""

import numpy as np

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.query.engine import Engine
from arrowseg.query.filters import Filter
from arrowseg.query.matching import select_parts
from arrowseg.storage.selections import PartSelection


def select_samples(
    engine: Engine, filter_: Filter, notices: NoticeLog, *, keep_empty: bool, unlabelled: bool
) -> list[PartSelection]:
    """The filter's selections, less the samples that a row filter empties and those that nobody labelled."""
    selections = []
    for selected in select_parts(engine, filter_):
        wanted = selected.samples.flags()
        if filter_.chooses_rows and not keep_empty:
            has_rows = selected.samples_with_rows()
            message = "Samples with no matching row were left out. keep_empty=True (--keep-empty) keeps them."
            notices.add(Code.FILTERED_SAMPLES, message, count=int((wanted & ~has_rows).sum()))
            wanted = has_rows
            if not selected.annotations.count:
                continue
        if not unlabelled:
            samples = selected.columns("samples", ["video_id", "labelled"])
            left_out = wanted & ~samples["labelled"].to_numpy()
            notices.add(
                Code.UNLABELLED,
                "Samples that have no labels, not even an empty file, were left out. "
                "To treat them as negatives, pass unlabelled=True (--unlabelled).",
                *samples["video_id"].filter(left_out)[:5].to_pylist(),
                count=int(left_out.sum()),
            )
            wanted = wanted & ~left_out
        if np.count_nonzero(wanted) < selected.samples.count:
            selected = selected.narrowed(wanted, selected.owners("annotations"))
        if selected.samples.count:
            selections.append(selected)
    return selections
