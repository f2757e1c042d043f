"""Which samples frames and exports include."""

import numpy as np

from arrowseg.diagnostics.notices import Notes
from arrowseg.query.engine import Engine
from arrowseg.query.filters import Filter, find_picks
from arrowseg.storage.selections import Pick


def sample_picks(
    engine: Engine, filter_: Filter, notes: Notes, *, keep_empty: bool, unlabelled: bool
) -> list[Pick]:
    """The filter's picks, less the samples that a row filter empties and those that nobody labelled."""
    picks = []
    for pick in find_picks(engine, filter_):
        wanted = pick.samples.flags()
        owners = None
        if filter_.chooses_rows and not keep_empty:
            if not pick.annotations.count:
                continue
            owners = pick.owners("annotations")
            wanted = np.bincount(owners[pick.annotations.flags()], minlength=len(wanted)) > 0
        if not unlabelled:
            samples = pick.columns("samples", ["video_id", "labelled"])
            left_out = wanted & ~samples["labelled"].to_numpy()
            notes.add(
                "unlabelled",
                "Samples that have no labels, not even an empty file, were left out. "
                "To treat them as negatives, pass unlabelled=True (--unlabelled).",
                *samples["video_id"].filter(left_out)[:5].to_pylist(),
                count=int(left_out.sum()),
            )
            wanted = wanted & ~left_out
        if np.count_nonzero(wanted) < pick.samples.count:
            pick = pick.narrowed(wanted, pick.owners("annotations") if owners is None else owners)
        if pick.samples.count:
            picks.append(pick)
    return picks
