"""The rows that an action on whole samples would change, for the page to count before it asks."""

from typing import Any

import numpy as np

from arrowseg.diagnostics.errors import UsageError
from arrowseg.query.filters import Filter
from arrowseg.query.head import Head
from arrowseg.selection import Selection
from arrowseg.viewer.filtering import Filtering
from arrowseg.viewer.messages import Reach

MOST_ROWS = 100_000


def reach(filtering: Filtering, head: Head, request: Reach) -> dict[str, Any]:
    """They are rows of the screen that are still there. Approving spares those that were rejected."""
    matching = filtering.matching(request.query)
    ids = [np.array([int(item.row) for item in request.picked if item.row is not None], np.int64)]
    for item in (item for item in request.picked if item.row is None):
        sample = filtering.index.get(item.dataset, item.sample)
        ids.append(sample.tables.records(sample.row_numbers[matching.flags(sample)])["annotation_id"])
    count = sum(map(len, ids)) if request.picked else sum(own.annotations.count for own in matching.parts)
    if count > MOST_ROWS:
        raise UsageError(
            f"That is {count:,} annotations. For more than {MOST_ROWS:,}, use this screen's Python."
        )
    for selected in () if request.picked else matching.parts:
        ids += [batch[0].to_numpy() for batch in selected.batches("annotations", ["annotation_id"])]
    now = Selection(head, Filter()).where(annotation_id=np.concatenate(ids))
    rows = now.to_arrow(["annotation_id", "dataset", "status"]).to_pylist()
    changed = [row for row in rows if request.action != "approve" or row["status"] != "rejected"]
    return {
        "rows": [str(row["annotation_id"]) for row in changed],
        "datasets": sorted({row["dataset"] for row in changed}),
        "spared": len(rows) - len(changed),
    }
