"""Ranks, ratios and means that may be undefined, and how they are printed. NaN stands for undefined."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike, NDArray

from arrowseg.scoring.interface import Flags, Floats, Numbers, ScoreSettings


def ratio(part: ArrayLike, whole: ArrayLike, otherwise: float = np.nan) -> Floats:
    part, whole = np.broadcast_arrays(np.asarray(part, np.float64), np.asarray(whole, np.float64))
    ratios = np.full(part.shape, otherwise, np.float64)
    np.divide(part, whole, out=ratios, where=whole != 0)
    return ratios


def mean(values: Floats) -> float | None:
    defined = values[~np.isnan(values)]
    return float(defined.mean()) if defined.size else None


def ranks_within(groups: Numbers, scores: Floats) -> Numbers:
    """Each row's place in its group, by falling score and then as stored."""
    order = np.lexsort((-scores, groups))
    ranks = np.empty(len(order), np.int64)
    ranks[order] = np.arange(len(order)) - groups[order].searchsorted(groups[order])
    return ranks


def columns_of(values: Mapping[str, NDArray[Any]]) -> dict[str, pa.Array]:
    return {name: pa.array(np.ascontiguousarray(column), from_pandas=True) for name, column in values.items()}


def labels_table(settings: ScoreSettings, is_present: Flags, values: Mapping[str, NDArray[Any]]) -> pa.Table:
    return pa.table({"label": settings.names, **columns_of(values)}).filter(is_present)


def percent(value: float | None) -> str:
    return "-" if value is None else f"{100 * value:.1f}"


def class_lines(labels: pa.Table, totals: Mapping[str, float | None]) -> str:
    """Some columns of the table of labels in percent, above their means. `totals` names the columns."""
    rows = [[row["label"], *(percent(row[name]) for name in totals)] for row in labels.to_pylist()]
    header, last = ["class", *totals], ["mean", *map(percent, totals.values())]
    width = max(len(row[0]) for row in (header, last, *rows))
    top, *body, bottom = (
        row[0].ljust(width) + "".join(f"{cell:>11}" for cell in row[1:]) for row in (header, *rows, last)
    )
    return "\n".join([top, "-" * len(top), *body, "-" * len(top), bottom])
