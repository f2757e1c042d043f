"""How many samples and annotations a screen has, and how many each further click would leave."""

from collections import Counter
from typing import Any

import numpy as np
from msgspec.structs import replace

from arrowseg.model.tables import STATUSES
from arrowseg.viewer.filtering import Filtering
from arrowseg.viewer.messages import FACETS, Query


def counts(filtering: Filtering, query: Query) -> dict[str, Any]:
    """A facet is counted without its own filter, so that more of its names can be added to it."""
    facets = {facet: _count(filtering, replace(query, **{facet: ()}), facet) for facet in FACETS}
    shown = filtering.matching(query)
    return {
        "samples": sum(int(filtering.samples(shown, selected).sum()) for selected in shown.parts),
        "annotations": sum(selected.annotations.count for selected in shown.parts),
        "facets": {
            facet: [
                *sorted((+found).items(), key=lambda pair: (-pair[1], pair[0])),
                *((name, 0) for name in getattr(query, facet) if not found[name]),
            ]
            for facet, found in facets.items()
        },
    }


def _count(filtering: Filtering, query: Query, facet: str) -> Counter[str]:
    """Samples for a dataset or a split, and annotations for a label or a status."""
    matching = filtering.matching(query)
    found: Counter[str] = Counter()
    for selected in matching.parts:
        tables = filtering.index.tables(selected.dataset, selected.part)
        if facet == "dataset":
            found[selected.dataset] += int(filtering.samples(matching, selected).sum())
        elif facet == "split":
            owners, splits = tables.splits
            for split in (
                splits.filter(filtering.samples(matching, selected)[owners]).value_counts().to_pylist()
            ):
                found[split["values"]] += split["counts"]
        else:
            codes, names = (
                (tables.labels, tables.reader.names) if facet == "label" else (tables.statuses, STATUSES)
            )
            totals = np.bincount(codes[selected.annotations.flags()], minlength=len(names))
            found.update(dict(zip(names, totals.tolist(), strict=True)))
    return found
