"""What became of each prediction and each missed truth, for the metrics that match objects."""

import json
from collections.abc import Iterable
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from arrowseg.scoring.interface import NONE, Chunk, Flags, Floats, Numbers, ScoreSettings
from arrowseg.scoring.overlaps import Pairs, joined_pairs

# As in TIDE: a match needs the first, and under the second a prediction is of nothing.
MATCH_IOU, BACKGROUND_IOU = 0.5, 0.1


class Outcome(IntEnum):
    TP = 0
    FP = 1
    FN = 2
    IGNORED = 3


class Reason(IntEnum):
    LOCATION = 0
    LABEL = 1
    DUPLICATE = 2
    BACKGROUND = 3
    BOTH = 4


# A number that is absent is NONE, or NaN.
MATCH = np.dtype(
    [
        ("prediction_id", np.int64),
        # For a false positive, the truth that gave it its reason.
        ("truth_id", np.int64),
        ("iou", np.float64),
        ("confidence", np.float32),
        ("sample", np.int32),
        ("frame", np.int32),
        ("label", np.int32),
        ("truth_label", np.int32),
        ("outcome", np.int8),
        ("reason", np.int8),
        # False for the further rows of a segment that is made of several.
        ("counts", np.bool_),
    ]
)
Matches = NDArray[np.void]
NO_MATCHES: Matches = np.zeros(0, MATCH)


# Without this, `to_pandas` makes floats of whole numbers that have nulls, and so rounds the ids.
_EXACT_IDS = json.dumps(
    {
        "index_columns": [],
        "columns": [
            {
                "name": name,
                "field_name": name,
                "pandas_type": "int64",
                "numpy_type": "Int64",
                "metadata": None,
            }
            for name in ("prediction_id", "truth_id")
        ],
    }
)


class Findings(NamedTuple):
    """For each prediction of a chunk: its outcome, and the row and IoU of the truth that it took."""

    outcomes: NDArray[Any]
    partners: Numbers
    ious: Floats
    # For each truth.
    is_missed: Flags


def new_matches(chunk: Chunk, found: Findings, pairs: Pairs, ious: Floats) -> Matches:
    """The predictions, and then the missed truths. `pairs` of a prediction and a truth give the reasons."""
    predicted, truth, missed = chunk.predicted, chunk.truth, np.flatnonzero(found.is_missed)
    matches = np.empty(len(predicted) + len(missed), MATCH)
    frames = np.concatenate([predicted.frame, truth.frame[missed]])
    matches["sample"], matches["frame"] = chunk.samples[frames], chunk.frames[frames]
    matches["label"] = np.concatenate([predicted.label, truth.label[missed]])
    matches["reason"] = matches["prediction_id"] = NONE
    matches["iou"] = matches["confidence"] = np.nan
    matches["outcome"], matches["counts"] = Outcome.FN, True
    own = matches[: len(predicted)]
    own["prediction_id"], own["outcome"], own["iou"] = predicted.ids, found.outcomes, found.ious
    own["confidence"] = np.asarray(predicted.rows["confidence"])
    is_relevant = (found.outcomes[pairs.first] == Outcome.FP) & ~truth.is_crowd[pairs.second]
    causes = _explain(own, chunk, pairs.where(is_relevant), ious[is_relevant])
    truths = np.concatenate([np.where(found.outcomes == Outcome.FP, causes, found.partners), missed])
    matches["truth_id"], matches["truth_label"] = (
        np.append(column, NONE)[truths] for column in (truth.ids, truth.label)
    )
    return matches


def deciding_pairs(
    chunk: Chunk, blocks: Iterable[tuple[Pairs, Floats]], *, keep_matches: bool
) -> tuple[Pairs, Floats]:
    """Those on which a reason can rest: each prediction's best of its own class, and its best of the others.

    With `keep_matches`, also all that could match. A block has every pair of its predictions, with its IoU.
    """
    best, last = np.zeros(2 * len(chunk.predicted)), np.full(2 * len(chunk.predicted), NONE)
    kept = []
    for pairs, ious in blocks:
        is_own = chunk.predicted.label[pairs.first] == chunk.truth.label[pairs.second]
        groups = 2 * pairs.first + is_own
        usable = np.flatnonzero((ious >= BACKGROUND_IOU) & ~chunk.truth.is_crowd[pairs.second])
        np.maximum.at(best, groups[usable], ious[usable])
        usable = usable[ious[usable] == best[groups[usable]]]
        last[groups[usable]] = usable
        decides = (last[groups] == np.arange(len(groups))) | (is_own & (ious >= MATCH_IOU) & keep_matches)
        kept.append((pairs.where(decides), ious[decides]))
    return joined_pairs(kept)


def _explain(matches: Matches, chunk: Chunk, pairs: Pairs, ious: Floats) -> Numbers:
    """Give each false positive the first of TIDE's reasons that fits, and the IoU that it rests on.

    Returns the row of the truth that each rests on, or NONE.
    """
    is_own = chunk.predicted.label[pairs.first] == chunk.truth.label[pairs.second]
    own, other = np.zeros((2, len(matches)))
    np.maximum.at(own, pairs.first[is_own], ious[is_own])
    np.maximum.at(other, pairs.first[~is_own], ious[~is_own])
    tests = [
        (own >= BACKGROUND_IOU) & (own <= MATCH_IOU),
        other >= MATCH_IOU,
        own >= MATCH_IOU,
        np.maximum(own, other) <= BACKGROUND_IOU,
    ]
    is_false = matches["outcome"] == Outcome.FP
    matches["reason"][is_false] = np.select(tests, list(Reason)[:4], Reason.BOTH)[is_false]
    matches["iou"][is_false] = np.select(tests, [own, other, own, np.nan], other)[is_false]
    rests_on_own = np.isin(matches["reason"][pairs.first], [Reason.LOCATION, Reason.DUPLICATE])
    is_cause = (is_own == rests_on_own) & (ious == matches["iou"][pairs.first])
    causes = np.full(len(matches), NONE)
    causes[pairs.first[is_cause]] = pairs.second[is_cause]
    return causes


def count_outcomes(matches: Matches, by: str, size: int) -> dict[str, Numbers]:
    """The `tp`, `fp` and `fn` of each label or sample."""
    return {
        outcome.name.lower(): np.bincount(
            matches[by][matches["counts"] & (matches["outcome"] == outcome)], minlength=size
        )
        for outcome in (Outcome.TP, Outcome.FP, Outcome.FN)
    }


def sample_mistakes(matches: Matches, video_ids: pa.Array) -> tuple[pa.Table, Numbers]:
    """The table of samples, and how many mistakes each has."""
    counts = count_outcomes(matches, "sample", len(video_ids))
    return pa.table({"video_id": video_ids, **counts}), counts["fp"] + counts["fn"]


def object_confusion(matches: Matches, settings: ScoreSettings) -> pa.Table:
    """Each hit, false positive and miss once. A prediction with the wrong label is under its truth's."""
    is_counted = matches["counts"] & (matches["outcome"] != Outcome.IGNORED)
    counted = matches[is_counted]
    outcomes, labels = counted["outcome"], counted["label"]
    truths = np.where(
        (outcomes != Outcome.FP) | (counted["reason"] == Reason.LABEL), counted["truth_label"], NONE
    )
    return confusion_table(truths, np.where(outcomes == Outcome.FN, NONE, labels), None, settings)


def sum_cells(
    truths: NDArray[Any], predictions: NDArray[Any], counts: Numbers | None, settings: ScoreSettings
) -> Numbers:
    """(cells, 3): each distinct pair of labels, with its total. With no `counts`, each pair counts once."""
    size = len(settings.labels) + 1
    keys, places = np.unique((truths.astype(np.int64) + 1) * size + predictions + 1, return_inverse=True)
    totals = np.zeros(len(keys), np.int64)
    np.add.at(totals, places, 1 if counts is None else counts)
    return np.column_stack([keys // size - 1, keys % size - 1, totals])[totals > 0]


def confusion_table(
    truths: NDArray[Any], predictions: NDArray[Any], counts: Numbers | None, settings: ScoreSettings
) -> pa.Table:
    rows, columns, totals = sum_cells(truths, predictions, counts, settings).T
    return pa.table(
        {
            "truth": named(settings.names, rows),
            "prediction": named(settings.names, columns),
            "count": totals,
        }
    )


def matches_table(matches: Matches, settings: ScoreSettings, video_ids: pa.Array) -> pa.Table:
    """Frame by frame, so that it does not depend on how the work was cut."""
    order = np.lexsort((matches["frame"], matches["sample"]))
    outcomes, reasons = (pa.array([member.name.lower() for member in names]) for names in (Outcome, Reason))
    table = pa.table(
        {
            "video_id": video_ids.take(matches["sample"][order]),
            "frame": matches["frame"][order],
            "prediction_id": nullable(matches["prediction_id"][order]),
            "truth_id": nullable(matches["truth_id"][order]),
            "label": settings.names.take(matches["label"][order]),
            "iou": pa.array(matches["iou"][order], from_pandas=True),
            "confidence": pa.array(matches["confidence"][order], from_pandas=True),
            "outcome": outcomes.take(matches["outcome"][order]),
            "reason": named(reasons, matches["reason"][order]),
            "truth_label": named(settings.names, matches["truth_label"][order]),
        }
    )
    return with_exact_ids(table)


def with_exact_ids(table: pa.Table) -> pa.Table:
    return table.replace_schema_metadata({"pandas": _EXACT_IDS})


def nullable(numbers: NDArray[Any]) -> pa.Array:
    return pa.array(np.ascontiguousarray(numbers), mask=numbers == NONE)


def named(names: pa.Array, numbers: NDArray[Any]) -> pa.Array:
    return names.take(nullable(numbers))
