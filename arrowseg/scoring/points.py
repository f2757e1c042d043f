"""Satlas's F1 for detected points: the centres of boxes, matched one to one."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.masks.matching import Candidates, match_most
from arrowseg.scoring.interface import (
    NONE,
    Chunk,
    ChunkRows,
    Flags,
    Floats,
    Numbers,
    Scores,
    ScoreSettings,
    Tally,
)
from arrowseg.scoring.matches import (
    Findings,
    Matches,
    Outcome,
    count_outcomes,
    deciding_pairs,
    new_matches,
    object_confusion,
    sample_mistakes,
)
from arrowseg.scoring.means import class_lines, labels_table, mean, ratio
from arrowseg.scoring.objects import Objects, ranking_scores
from arrowseg.scoring.overlaps import Pairs, Placed, meeting_blocks
from arrowseg.scoring.searched import standing

KINDS: tuple[str, ...] = ("box", "mask")

_THRESHOLDS = np.array([0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95], np.float32)


class _Points(NamedTuple):
    # Only points of one group can meet.
    group: Numbers
    centres: Floats

    def by_class(self, side: ChunkRows, settings: ScoreSettings) -> "_Points":
        return _Points(self.group * len(settings.labels) + side.label, self.centres)


def score(chunk: Chunk, settings: ScoreSettings, notices: NoticeLog) -> Tally:
    predicted, truth, found = chunk.predicted, chunk.truth, Objects(chunk.predicted)
    scores = ranking_scores(chunk, found, notices)
    takes_part, is_excused = standing(chunk, settings, notices)
    # An empty mask is nowhere.
    takes_part &= np.asarray(predicted.rows["x0"].is_valid())
    exists = np.asarray(truth.rows["x0"].is_valid())
    ours, theirs = _Points(predicted.frame, _centres(found)), _Points(truth.frame, _centres(Objects(truth)))
    turns = np.argsort(-scores, kind="stable")
    turn_of, takers, taken = np.argsort(turns), [], []
    first, second = ours.by_class(predicted, settings), theirs.by_class(truth, settings)
    for pairs, distances in _near(first, second, turns[takes_part[turns]], exists, settings.distance):
        nearest_first = pairs.where(np.lexsort((distances, turn_of[pairs.first])))
        takers.append(turn_of[nearest_first.first].astype(np.int32))
        taken.append(nearest_first.second.astype(np.int32))
    candidates = Candidates(np.concatenate(takers), np.concatenate(taken), len(predicted))
    partners = match_most(candidates, len(truth))[turn_of]
    is_missed = exists.copy()
    is_missed[partners[partners != NONE]] = False
    outcomes = np.select(
        [partners != NONE, takes_part & ~is_excused], [Outcome.TP, Outcome.FP], Outcome.IGNORED
    )
    # For the reasons, a point that is near enough counts as a full overlap.
    near = _near(ours, theirs, np.flatnonzero(outcomes == Outcome.FP), exists, settings.distance)
    causes = deciding_pairs(chunk, ((pairs, np.ones(len(gaps))) for pairs, gaps in near), keep_matches=False)
    matches = new_matches(chunk, Findings(outcomes, partners, np.zeros(len(predicted)), is_missed), *causes)
    matches["iou"] = np.nan
    return {
        "matches": matches,
        "scores": np.concatenate([scores.clip(-1, 2), np.ones(is_missed.sum())]).astype(np.float32),
    }


def _centres(objects: Objects) -> Floats:
    return objects.boxes[:, :2] + objects.boxes[:, 2:] / 2


def _near(
    ours: _Points, theirs: _Points, rows: Numbers, exists: Flags, distance: float
) -> Iterator[tuple[Pairs, Floats]]:
    """In blocks, the truths near the predictions in `rows`, and how far each is."""
    reach = np.array([-1, -1, 1, 1]) * (distance / 2 + 1)
    first, second = (Placed(own.group, np.tile(own.centres, 2) + reach) for own in (ours, theirs))
    for pairs, _ in meeting_blocks(first, second, rows):
        distances = np.sqrt(((ours.centres[pairs.first] - theirs.centres[pairs.second]) ** 2).sum(axis=1))
        is_near = (distances < distance) & exists[pairs.second]
        yield pairs.where(is_near), distances[is_near]


def finish(tally: Tally, settings: ScoreSettings, video_ids: pa.Array) -> Scores:
    matches, scores, size = tally["matches"], tally["scores"], len(settings.labels)
    whole = count_outcomes(matches, "label", size)
    truths = whole["tp"] + whole["fn"]
    f1s = []
    for threshold in _THRESHOLDS:
        counts = count_outcomes(matches[scores >= threshold], "label", size)
        f1s.append(ratio(2 * counts["tp"], counts["tp"] + counts["fp"] + truths, 0))
    thresholds = _THRESHOLDS[np.argmax(f1s, axis=0)]
    matches = _without(matches, scores < thresholds[matches["label"]])
    counts = count_outcomes(matches, "label", size)
    is_present = truths + whole["fp"] > 0
    values = _rates(counts["tp"], counts["fp"], truths, is_present)
    summary = {name: mean(column) for name, column in values.items()}
    labels = labels_table(
        settings, is_present, {**values, "threshold": thresholds.astype(np.float64).round(2), **counts}
    )
    return Scores(
        summary,
        class_lines(labels, summary),
        labels,
        *sample_mistakes(matches, video_ids),
        object_confusion(matches, settings),
        matches,
    )


def _rates(tp: Numbers, fp: Numbers, truths: Numbers, is_present: Flags) -> dict[str, Floats]:
    rates = {
        "F1": ratio(2 * tp, tp + fp + truths, 0),
        "precision": ratio(tp, tp + fp, 0),
        "recall": ratio(tp, truths, 0),
    }
    return {name: np.where(is_present, values, np.nan) for name, values in rates.items()}


def _without(matches: Matches, is_weak: Flags) -> Matches:
    """Predictions under their class's threshold are ignored, and the truths that they took are missed."""
    missed = matches[is_weak & (matches["outcome"] == Outcome.TP)]
    missed["prediction_id"], missed["confidence"], missed["outcome"] = NONE, np.nan, Outcome.FN
    for name, value in (
        ("outcome", Outcome.IGNORED),
        ("truth_id", NONE),
        ("truth_label", NONE),
        ("reason", NONE),
    ):
        matches[name][is_weak] = value
    return np.concatenate([matches, missed])
