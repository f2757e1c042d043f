"""What a viewer shows: one selection, or the two sides of an evaluation."""

from functools import cached_property
from typing import Any

import pyarrow.compute as pc

from arrowseg.diagnostics.errors import UsageError
from arrowseg.evaluation import Evaluation, Scoring, scoring_of
from arrowseg.selection import Selection, choice_of
from arrowseg.viewer.calls import Call, calls_of_filter, python_of
from arrowseg.viewer.messages import Rows

_OUTCOMES = {"tp": "true_positives", "fp": "false_positives", "fn": "false_negatives"}


class Plain:
    def __init__(self, selection: Selection) -> None:
        self._selection = selection

    def selection(self, rows: Rows) -> Selection:
        return self._selection

    def python(self, rows: Rows, calls: list[Call]) -> str:
        given = calls_of_filter(choice_of(self._selection).filter)
        if given is None:
            return f"# `viewed` is the selection whose view() this is.\n{python_of('viewed', calls)}"
        return f"{_opening(self._selection)}\n{python_of('store.select()', [*given, *calls])}"


class Comparison:
    def __init__(self, result: Evaluation) -> None:
        self.result = result
        self.scoring: Scoring = scoring_of(result)

    def selection(self, rows: Rows) -> Selection:
        if rows in _OUTCOMES:
            outcome: Selection = getattr(self.result, _OUTCOMES[rows])
            return outcome
        return self.scoring.worst_first(is_truth=rows != "predictions")

    def python(self, rows: Rows, calls: list[Call]) -> str:
        truth, predictions = self.scoring.truth, self.scoring.predictions
        sides = [calls_of_filter(choice_of(side).filter) for side in (predictions, truth)]
        if sides[0] is None or sides[1] is None or not self.scoring.is_one_store:
            opening = "# `result` is the evaluation whose view() this is, of `predictions` against `truth`."
        else:
            options = "".join(f", {name}={value!r}" for name, value in self.scoring.options.items())
            opening = "\n".join(
                [
                    _opening(truth),
                    f"predictions = store.select(){''.join(map(str, sides[0]))}",
                    f"truth = store.select(){''.join(map(str, sides[1]))}",
                    f"result = store.evaluate(predictions, truth, {self.result.metric!r}{options})",
                ]
            )
        scored = f"{rows or 'truth'}.where(video_id=result.samples)"
        return f"{opening}\n{python_of(f'result.{_OUTCOMES[rows]}' if rows in _OUTCOMES else scored, calls)}"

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

    def dataset(self, *, is_truth: bool) -> str:
        return self.scoring.report.truth if is_truth else self.scoring.report.predictions

    def outcomes(self, video_id: str, *, is_truth: bool) -> dict[str, dict[str, Any]]:
        """What became of each row of one side of a sample, by its id."""
        matches = self.result.matches
        own, other = ("truth_id", "prediction_id") if is_truth else ("prediction_id", "truth_id")
        return {
            str(match[own]): {
                "outcome": match["outcome"],
                "reason": match["reason"],
                "iou": match["iou"],
                "partner": None if match[other] is None else str(match[other]),
            }
            for match in matches.filter(pc.equal(matches["video_id"], video_id)).to_pylist()
            if match[own] is not None
        }


def is_truth(rows: Rows) -> bool:
    return rows in ("", "fn")


def subject_of(shown: Selection | Evaluation, *, edit: bool) -> Plain | Comparison:
    if isinstance(shown, Selection):
        return Plain(shown)
    comparison = Comparison(shown)
    if edit and not comparison.scoring.is_one_store:
        raise UsageError("The truth and the predictions are in two stores. To edit one, view it alone.")
    return comparison


def _opening(selection: Selection) -> str:
    location = choice_of(selection).engine.snapshot.backend.location
    return f"from arrowseg import Store\n\nstore = Store.open({location!r})"
