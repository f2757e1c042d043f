"""Where the model and the truth agree and where they do not, with each object in at most one clue."""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from arrowseg.formats.coverage import frame_lists
from arrowseg.masks.matching import Candidates, match_greedily
from arrowseg.scoring.interface import NONE, VOID, Chunk, Flags, Floats, Numbers, ScoreSettings
from arrowseg.scoring.matches import BACKGROUND_IOU, MATCH_IOU
from arrowseg.scoring.objects import Objects
from arrowseg.scoring.searched import is_fully_labelled
from arrowseg.scoring.suspects.meetings import Meetings, Shapes, meeting_rows

# Rows with this IoU may well be of one object.
_NEAR_IOU = 0.3
# Rows of the truth with this IoU are one object, labelled twice.
_TWIN_IOU = 0.9
# Detectors add faint guesses at other classes. One with under this share of the best's confidence is no vote.
_FAINT = 0.5
# A row with this share of it on something lies there.
_MOSTLY = 0.5
# Small objects often lie in the boxes of large ones, and seldom in their masks.
_WEIGHT_OF_LYING_IN_A_BOX = 0.5


class Kind(IntEnum):
    # A prediction with no truth.
    UNLABELLED = 0
    # A prediction and a truth, of two classes or of one.
    DISPUTED = 1
    PAIRED = 2
    # A truth with no prediction, and one that also repeats another.
    UNFOUND = 3
    TWIN = 4


# A number that is absent is NONE, or NaN.
CLUE = np.dtype(
    [
        ("prediction_id", np.int64),
        ("truth_id", np.int64),
        ("sample", np.int32),
        ("frame", np.int32),
        ("label", np.int32),
        ("truth_label", np.int32),
        ("confidence", np.float32),
        ("fit", np.float32),
        ("area", np.float32),
        # From 0 to 1: how little the rows around it explain it away.
        ("clearance", np.float32),
        ("kind", np.int8),
    ]
)
Clues = NDArray[np.void]


class Scope(NamedTuple):
    """What may be suspected. Rows outside it still explain those that lie on them."""

    # The ids of the rows that each side's selection left out.
    truth_left_out: Numbers
    predictions_left_out: Numbers
    # For each label, whether the truth's dataset has it, and whether the model's does.
    truth_knows: Flags
    model_knows: Flags


@dataclass(frozen=True)
class _Side:
    labels: Numbers
    shapes: Shapes
    # Whether a row may be in a clue.
    takes_part: Flags
    # Whether it has a class's pixels, and so no object's outline.
    is_region: Flags
    is_background: Flags


def find_clues(chunk: Chunk, settings: ScoreSettings, scope: Scope) -> Clues:
    return _Search(chunk, settings, scope).clues()


class _Search:
    def __init__(self, chunk: Chunk, settings: ScoreSettings, scope: Scope) -> None:
        self._chunk, self._settings, self._scope = chunk, settings, scope
        predicted, truth = chunk.predicted, chunk.truth
        found, true = Objects(predicted), Objects(truth)
        self._confidences = np.nan_to_num(found.scores, nan=1.0)
        # Crowds, void, and rows that were left out: nothing is known of what lies on them.
        self._is_unknown = truth.is_crowd | true.is_marked_ignore | np.isin(truth.ids, scope.truth_left_out)
        self._is_unknown |= settings.pixels.counts_as[truth.label] == VOID
        is_scored = ~np.isin(predicted.ids, scope.predictions_left_out) & scope.truth_knows[predicted.label]
        self._ours = self._side(predicted.label, Shapes.of(chunk, predicted, found, settings), is_scored)
        self._theirs = self._side(truth.label, Shapes.of(chunk, truth, true, settings), ~self._is_unknown)
        self._weight_of_lying_in = 1 if settings.shape == "mask" else _WEIGHT_OF_LYING_IN_A_BOX
        self._turns = np.argsort(-self._confidences, kind="stable")
        self._turn_of = np.argsort(self._turns)
        blocks = meeting_rows(self._ours.shapes, self._theirs.shapes, self._turns, settings)
        self._all = Meetings._make(map(np.concatenate, zip(*blocks, strict=True)))
        self._is_alike = predicted.label[self._all.first] == truth.label[self._all.second]
        self._is_searched = is_fully_labelled(chunk, settings)
        # The meeting that each prediction is paired by, and whether each truth is in one.
        self._chosen, self._is_taken = np.full(len(predicted), NONE), np.zeros(len(truth), bool)

    def _side(self, labels: Numbers, shapes: Shapes, is_scored: Flags) -> _Side:
        pixels = self._settings.pixels
        is_class = (pixels.counts_as[labels] >= 0) & (labels != pixels.background)
        is_region = self._settings.is_stuff[labels] | (self._settings.metric == "iou")
        is_background = ~is_class & (pixels.counts_as[labels] != VOID) & ~pixels.is_left_out[labels]
        return _Side(labels, shapes, is_scored & is_class & (shapes.areas > 0), is_region, is_background)

    def clues(self) -> Clues:
        self._pair_agreeing()
        self._pair_the_rest()
        is_labelled, is_seen = self._covered_frames()
        return np.concatenate(
            [self._pairs(), self._lone_predictions(is_labelled), self._lone_truths(is_seen)]
        )

    def _pair(self, affinities: Floats) -> None:
        """From the most confident down, each free prediction takes the free truth of most affinity."""
        first, second = self._all.first, self._all.second
        usable = np.flatnonzero(
            (affinities > 0)
            & (self._ours.takes_part & (self._chosen == NONE))[first]
            & (self._theirs.takes_part & ~self._is_taken)[second]
        )
        count = len(self._is_taken)
        candidates = Candidates(self._turn_of[first[usable]], second[usable], len(self._turns))
        verdicts = match_greedily(
            candidates, affinities[usable], np.zeros(count, np.uint64), np.zeros(count, bool), [0.0]
        )
        taken = usable[verdicts.pairs[verdicts.pairs != NONE]]
        self._chosen[first[taken]], self._is_taken[second[taken]] = taken, True

    def _pair_agreeing(self) -> None:
        first, second, fit = self._all[:3]
        agrees, confidences = self._is_alike & (fit >= MATCH_IOU), self._confidences[first]
        is_rival = ~self._is_alike & (fit >= MATCH_IOU) & (self._of_predictions(agrees) == 0)[first]
        rivals = self._of_truths(confidences * (is_rival & self._ours.takes_part[first]))
        self._pair(fit * (agrees & ~_is_faint(confidences, rivals[second])))

    def _pair_the_rest(self) -> None:
        """A wrong label or a bad outline must not pass for one object too many and one too few."""
        found = self._all
        is_spoken_for = (self._is_taken | self._is_unknown)[found.second] & (found.fit >= MATCH_IOU)
        is_free = found.fit > self._of_predictions(found.fit * is_spoken_for)[found.first]
        is_free |= (self._of_predictions(is_spoken_for) == 0)[found.first]
        other = np.where(found.fit >= _NEAR_IOU, found.fit, 0)
        self._pair(np.where(self._is_alike, found.fit + BACKGROUND_IOU, other) * is_free)

    def _pairs(self) -> Clues:
        found, is_alike = self._all, self._is_alike
        chosen = self._chosen[self._chosen != NONE]
        first, second, alike = found.first[chosen], found.second[chosen], is_alike[chosen]
        clues = self._new(np.where(alike, Kind.PAIRED, Kind.DISPUTED), first, second)
        confidences = np.zeros(len(self._is_taken))
        confidences[second] = self._confidences[first]
        is_vote = is_alike & ~_is_faint(self._confidences[found.first], confidences[found.second])
        # An outline is only as doubtful as the model's best try at it.
        best = self._of_truths(found.fit * is_vote)[second]
        clues["fit"] = np.maximum(found.fit[chosen], best * alike)
        is_region = self._ours.is_region[first] | self._theirs.is_region[second]
        confirmed = np.where(is_region, self._of_truths(found.of_second * is_alike)[second], 2 * best)
        on_unknown = self._of_predictions(found.of_first * self._excuses())[first] * self._weight_of_lying_in
        clearance = np.where(alike, ~is_region, self._is_searched[first] * (1 - np.minimum(confirmed, 1)))
        # A prediction that spills onto a crowd says nothing of the outline of the object beside it.
        clues["clearance"] = clearance * (1 - on_unknown * alike)
        return clues

    def _excuses(self) -> Flags:
        """The meetings in which the prediction lies where its class may be without a row."""
        truth, second = self._chunk.truth, self._all.second
        is_void = self._settings.pixels.counts_as[truth.label] == VOID
        return np.asarray(is_void[second] | (self._is_alike & self._is_unknown[second]))

    def _lone_predictions(self, is_labelled: Flags) -> Clues:
        found, ours, frames = self._all, self._ours, self._chunk.predicted.frame
        # Where classes may overlap, only a truth of its own class explains a prediction.
        explains = (
            self._is_alike if self._settings.classes_overlap else ~self._theirs.is_background[found.second]
        )
        is_part = self._is_alike | (ours.is_region[found.first] & explains)
        inside = found.of_first * is_part * self._weight_of_lying_in
        nearness = np.minimum(self._of_predictions(found.fit * explains) / MATCH_IOU, 1)
        clearance = (1 - nearness**2) * (1 - self._of_predictions(inside))
        unknown = np.bincount(found.first, found.of_first * self._excuses(), len(frames))
        if self._settings.metric in ("pq", "iou"):
            covered = np.bincount(found.first, found.of_first, len(frames))
            unknown += np.maximum(1 - covered, 0) * self._chunk.has_void(self._settings)[frames]
        is_lone = ours.takes_part & (self._chosen == NONE) & self._is_searched & is_labelled[frames]
        rows = np.flatnonzero(is_lone & (clearance > 0) & (unknown <= _MOSTLY))
        rows = rows[~self._is_repeat(rows)]
        clues = self._new(Kind.UNLABELLED, rows, None)
        clues["clearance"] = clearance[rows]
        return clues

    def _is_repeat(self, rows: Numbers) -> Flags:
        """Whether each of these predictions is of the same object as a paired or a more confident one."""
        ours, repeats = self._ours, np.zeros(len(self._turns), bool)
        ranks = np.where(self._chosen == NONE, self._turn_of, NONE)
        for found in meeting_rows(ours.shapes, ours.shapes, rows, self._settings):
            is_alike = ours.labels[found.first] == ours.labels[found.second]
            is_same = found.fit >= np.where(
                is_alike & (self._settings.metric != "points"), _NEAR_IOU, MATCH_IOU
            )
            is_stronger = ours.takes_part[found.second] & (ranks[found.second] < ranks[found.first])
            repeats[found.first[is_same & is_stronger]] = True
        return repeats[rows]

    def _lone_truths(self, is_seen: Flags) -> Clues:
        found, theirs = self._all, self._theirs
        is_lone = theirs.takes_part & ~self._is_taken & self._scope.model_knows[theirs.labels]
        rows = np.flatnonzero(is_lone & is_seen[self._chunk.truth.frame])
        is_twin = np.zeros(len(is_lone), bool)
        # In these datasets one object rightly has several labels.
        has_layers = self._settings.classes_overlap or self._settings.metric == "lvis"
        for own in meeting_rows(theirs.shapes, theirs.shapes, rows, self._settings):
            is_rival = (theirs.labels[own.first] == theirs.labels[own.second]) | (not has_layers)
            is_twin[own.first[(own.fit >= _TWIN_IOU) & self._is_taken[own.second] & is_rival]] = True
        is_claim = self._is_alike | (theirs.is_region[found.second] & ~self._ours.is_background[found.first])
        is_sign = (found.fit >= _NEAR_IOU) & ~self._ours.is_background[found.first]
        is_sign |= is_claim & ((found.fit >= BACKGROUND_IOU) | (found.of_second >= _MOSTLY))
        clues = self._new(np.where(is_twin[rows], Kind.TWIN, Kind.UNFOUND), None, rows)
        clues["clearance"] = (is_twin | (self._of_truths(is_sign) == 0))[rows]
        return clues

    def _covered_frames(self) -> tuple[Flags, Flags]:
        """Whether somebody surely labelled each frame, and whether the model may have seen it."""
        chunk = self._chunk
        is_still = chunk.sample_rows["frame_count"].to_numpy() == 1
        is_labelled, is_seen = (
            is_still | (np.bincount(side.frame, minlength=len(is_still)) > 0)
            for side in (chunk.truth, chunk.predicted)
        )
        bare = np.flatnonzero(~is_labelled)
        for place, listed in frame_lists(chunk.sample_rows["extra"].take(bare)).items():
            is_labelled[bare[place]] = listed.is_complete or chunk.frames[bare[place]] in listed.frames
        return is_labelled, is_seen

    def _new(self, kinds: Kind | Numbers, first: Numbers | None, second: Numbers | None) -> Clues:
        """Clues of these predictions, of these truths, or of both."""
        chunk = self._chunk
        rows, side, own = (
            (first, chunk.predicted, self._ours) if second is None else (second, chunk.truth, self._theirs)
        )
        frames = side.frame[rows]
        clues = np.full(len(frames), NONE, CLUE)
        clues["kind"], clues["confidence"], clues["fit"] = kinds, np.nan, np.nan
        clues["sample"], clues["frame"] = chunk.samples[frames], chunk.frames[frames]
        clues["area"] = own.shapes.areas[rows]
        if second is not None:
            clues["truth_id"], clues["truth_label"] = chunk.truth.ids[second], chunk.truth.label[second]
        if first is not None:
            clues["prediction_id"], clues["label"] = chunk.predicted.ids[first], chunk.predicted.label[first]
            clues["confidence"], clues["area"] = self._confidences[first], self._ours.shapes.areas[first]
        return clues

    def _of_predictions(self, values: Floats | Flags) -> Floats:
        """For each prediction, the largest value among its meetings, or 0."""
        return _largest(self._all.first, values, len(self._turns))

    def _of_truths(self, values: Floats | Flags) -> Floats:
        return _largest(self._all.second, values, len(self._chunk.truth))


def _is_faint(confidences: Floats, best: Floats) -> Flags:
    return np.asarray(np.maximum(confidences, 0) < _FAINT * best)


def _largest(rows: Numbers, values: Floats | Flags, count: int) -> Floats:
    largest = np.zeros(count)
    np.maximum.at(largest, rows, values.astype(np.float64))
    return largest
