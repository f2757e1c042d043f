"""`Evaluation`: a model's scores, and the way to the mistakes behind them."""

from __future__ import annotations

from dataclasses import asdict, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from arrowseg.diagnostics.errors import UsageError
from arrowseg.diagnostics.notices import Notice
from arrowseg.diagnostics.reports import counted
from arrowseg.evaluate.matches import Outcome, matches_table
from arrowseg.evaluate.plan import ScoreReport
from arrowseg.query.engine import Head
from arrowseg.query.filters import Filter, check_count
from arrowseg.render.scores import scores_html
from arrowseg.selection import Selection


class _Summary(dict[str, float | None]):
    """A dict that prints as the benchmark's table."""

    table = ""

    def __str__(self) -> str:
        return self.table


class Evaluation:
    """The result of `Store.evaluate`. It prints as the table that people know from the benchmark."""

    def __init__(self, report: ScoreReport, predictions: Head, truth: Head) -> None:
        self._report = report
        self._scores = report.scores
        self._predictions = predictions
        self._truth = truth

    def __repr__(self) -> str:
        return f"<Evaluation: {self._title}>"

    def __str__(self) -> str:
        warnings = ["Warnings:", *(f"  {notice}" for notice in self.warnings)] if self.warnings else []
        return "\n".join([f"{self._title}:", self._scores.table, *warnings])

    def _repr_html_(self) -> str:
        scores = self._scores
        return scores_html(
            self._title, scores.table, self.warnings, scores.labels, scores.curves, scores.confusion
        )

    @property
    def metric(self) -> str:
        """The metric that was used, whether you named it or the truth chose it."""
        return self._report.settings.metric

    @property
    def summary(self) -> dict[str, float | None]:
        """The benchmark's numbers, as fractions from 0 to 1 but for `MAE`. One that is undefined is None."""
        summary = _Summary(self._scores.summary)
        summary.table = self._scores.table
        return summary

    @property
    def warnings(self) -> tuple[Notice, ...]:
        """Whatever could make the score mislead, counted."""
        return self._report.warnings

    @property
    def labels(self) -> pa.Table:
        """The scores of each label that has truth or false positives."""
        return self._scores.labels

    @property
    def samples(self) -> pa.Table:
        """The hits and mistakes of each sample."""
        return self._scores.samples

    @property
    def confusion(self) -> pa.Table:
        """The `count` of objects or pixels for each pair of `truth` and `prediction`. Null is nothing."""
        return self._scores.confusion

    @cached_property
    def matches(self) -> pa.Table:
        """A row for each prediction and each missed truth, at IoU 0.5. It is empty for `iou` and `mae`."""
        return matches_table(self._scores.matches, self._report.settings, self._report.video_ids)

    @property
    def true_positives(self) -> Selection:
        """The predictions that matched a truth."""
        return self._rows(Outcome.TP, self._predictions, self._report.predictions, "prediction_id")

    @property
    def false_positives(self) -> Selection:
        """The predictions that matched nothing."""
        return self._rows(Outcome.FP, self._predictions, self._report.predictions, "prediction_id")

    @property
    def false_negatives(self) -> Selection:
        """The rows of the truth that were missed."""
        return self._rows(Outcome.FN, self._truth, self._report.truth, "truth_id")

    def worst(self, n: int = 12) -> Selection:
        """The truth of the `n` worst samples, worst first."""
        places = np.argsort(-self._scores.badness, kind="stable")[: check_count(n)]
        ids = tuple(self._report.video_ids.take(places).to_pylist())
        chosen = Filter().narrowed("dataset", (self._report.truth,)).narrowed("video_id", ids)
        return Selection(self._truth, replace(chosen, order=ids or None))

    def to_dict(self) -> dict[str, Any]:
        """The metric, its options, the summary, the labels and the warnings, as plain JSON values."""
        report = self._report
        return {
            "predictions": report.predictions,
            "truth": report.truth,
            "metric": self.metric,
            **self._options,
            "samples": len(report.video_ids),
            "summary": dict(self._scores.summary),
            "labels": self.labels.to_pylist(),
            "warnings": [asdict(notice) | {"examples": list(notice.examples)} for notice in self.warnings],
        }

    @property
    def _options(self) -> dict[str, Any]:
        name = {"ap": "shape", "lvis": "shape", "iou": "uncovered", "points": "distance"}.get(self.metric)
        return {name: getattr(self._report.settings, name)} if name else {}

    @property
    def _title(self) -> str:
        report = self._report
        options = "".join(f", {name}={value}" for name, value in self._options.items())
        samples = counted(len(report.video_ids), "sample")
        return f"{report.predictions} against {report.truth} on {samples} (metric={self.metric}{options})"

    def _rows(self, outcome: Outcome, head: Head, dataset: str, column: str) -> Selection:
        if self.metric in ("iou", "mae"):
            raise UsageError(
                f"The metric {self.metric} scores pixels, so no row is right or wrong. Use worst()."
            )
        matches = self._scores.matches
        ids = matches[column][matches["outcome"] == outcome]
        return Selection(head, Filter().narrowed("dataset", (dataset,)).with_ids(outcome.name.lower(), ids))
