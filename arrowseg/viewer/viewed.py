"""What a viewer shows: one selection, or the two sides of an evaluation."""

from functools import cached_property
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from arrowseg.evaluation import Evaluation, Scoring, scoring_of
from arrowseg.query.calls import open_store
from arrowseg.query.filters import Filter
from arrowseg.selection import Selection, bound_filter, head_of
from arrowseg.viewer.calls import Python, calls_with_ids
from arrowseg.viewer.messages import RowSet

OUTCOMES = {"tp": "true_positives", "fp": "false_positives", "fn": "false_negatives"}


class Plain:
    def __init__(self, selection: Selection) -> None:
        self._selection = selection

    def selection(self, rows: RowSet) -> Selection:
        return self._selection

    def python(self, rows: RowSet) -> Python:
        given = calls_with_ids(bound_filter(self._selection).filter)
        if given is None:
            return Python("# `viewed` is the selection whose view() this is.", "viewed")
        return python_of_store(self._selection).then(*given)

    def store_of(self, dataset: str, rows: RowSet) -> Selection:
        """Every row of the store that has the dataset."""
        return Selection(head_of(self._selection), Filter())


class Comparison:
    def __init__(self, result: Evaluation, suspects: pa.Table | None = None) -> None:
        self.result = result
        self.scoring: Scoring = scoring_of(result)
        # Those that the user has chosen to review, if not all.
        self.suspects = suspects

    @property
    def starts_at_suspects(self) -> bool:
        return self.suspects is not None and self.scoring.is_one_store

    def scored_again(self) -> "Comparison":
        return Comparison(Evaluation(self.scoring.again()), self.suspects)

    def selection(self, rows: RowSet) -> Selection:
        if rows in OUTCOMES:
            outcome: Selection = getattr(self.result, OUTCOMES[rows])
            return outcome
        return self.scoring.worst_first(is_truth=rows != "predictions")

    def python(self, rows: RowSet) -> Python:
        truth, predictions = self.scoring.truth, self.scoring.predictions
        sides = [calls_with_ids(bound_filter(side).filter) for side in (predictions, truth)]
        if sides[0] is None or sides[1] is None or not self.scoring.is_one_store:
            opening = "# `result` is the evaluation whose view() this is, of `predictions` against `truth`."
        else:
            options = "".join(f", {name}={value!r}" for name, value in self.scoring.options.items())
            opening = "\n".join(
                [
                    python_of_store(truth).opening,
                    f"predictions = store.select(){''.join(map(str, sides[0]))}",
                    f"truth = store.select(){''.join(map(str, sides[1]))}",
                    f"result = store.evaluate(predictions, truth, {self.result.metric!r}{options})",
                ]
            )
        scored = f"{rows or 'truth'}.where(video_id=result.samples)"
        return Python(opening, f"result.{OUTCOMES[rows]}" if rows in OUTCOMES else scored)

    def is_truth(self, dataset: str, rows: RowSet) -> bool:
        """Whether a row of this dataset, on a screen of these rows, is one of the truth."""
        report = self.scoring.report
        if report.truth != report.predictions:
            return dataset == report.truth
        # Two stores may use one name. The screen's own side is then meant.
        return rows not in ("predictions", "tp", "fp", "suspects:missing")

    @cached_property
    def scores(self) -> dict[str, Any]:
        report = self.scoring.report
        return {
            "predictions": report.predictions,
            "truth": report.truth,
            "metric": self.result.metric,
            "summary": dict(self.result.summary),
            "labels": self.result.labels.to_pylist(),
            "hasOutcomes": self.scoring.has_outcomes,
            "warnings": list(map(str, self.result.warnings)),
            "version": self.scoring.version,
        }

    def store_of(self, dataset: str, rows: RowSet) -> Selection:
        side = self.scoring.truth if self.is_truth(dataset, rows) else self.scoring.predictions
        return Selection(head_of(side), Filter())

    def mistakes(self, video_ids: list[str]) -> dict[str, str]:
        """A few words on how the model did in each of these samples."""
        samples = self.result.samples
        rows = samples.filter(pc.is_in(samples["video_id"], pa.array(video_ids, pa.string()))).to_pylist()
        if self.scoring.has_outcomes:
            return {row["video_id"]: f"{row['fp']:,} FP, {row['fn']:,} FN" for row in rows}
        score = samples.column_names[1]
        return {row["video_id"]: f"{score} {row[score]:.3f}" for row in rows if row[score] is not None}

    def outcomes(self, video_id: str) -> list[dict[str, Any]]:
        """What became of each row of a sample, by its id: for the truth, and then for the predictions."""
        matches = self.result.matches
        found = matches.filter(pc.equal(matches["video_id"], video_id)).to_pylist()
        return [
            {
                str(match[own]): {
                    "outcome": match["outcome"],
                    "reason": match["reason"],
                    "iou": match["iou"],
                    "partner": None if match[other] is None else str(match[other]),
                }
                for match in found
                # A false positive names the truth that it lies on, which has an outcome of its own.
                if match[own] is not None and not (own == "truth_id" and match["outcome"] == "fp")
            }
            for own, other in (("truth_id", "prediction_id"), ("prediction_id", "truth_id"))
        ]


def python_of_store(selection: Selection) -> Python:
    return Python(open_store(head_of(selection).snapshot.home.address), "store.select()")
