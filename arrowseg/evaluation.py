"""`Evaluation`: a model's scores, and the way to the mistakes behind them."""

from __future__ import annotations

from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from arrowseg.diagnostics.errors import UsageError
from arrowseg.diagnostics.notices import Notice
from arrowseg.diagnostics.reports import counted
from arrowseg.model.tables import STATUSES
from arrowseg.parallel.shards import Runner
from arrowseg.query.filters import Filter, check_count
from arrowseg.render.scores import scores_html
from arrowseg.scoring.matches import Outcome, matches_table
from arrowseg.scoring.plan import ScoreReport, ScoreRequest, evaluate
from arrowseg.scoring.suspects.search import find_suspects, has_suspects
from arrowseg.selection import Selection, Viewer, bound_filter, head_of


class _Summary(dict[str, float | None]):
    """A dict that prints as the benchmark's table."""

    table = ""

    def __str__(self) -> str:
        return self.table


@dataclass(frozen=True)
class Scoring:
    """What was scored, and how it came out."""

    predictions: Selection
    truth: Selection
    request: ScoreRequest
    report: ScoreReport
    # Of the truth's store.
    version: int
    runner: Runner

    @classmethod
    def run(cls, predictions: Selection, truth: Selection, request: ScoreRequest, runner: Runner) -> Scoring:
        chosen = bound_filter(truth)
        report = evaluate(bound_filter(predictions), chosen, request, runner)
        # An executor may be shut down by the time that suspects are asked for.
        local = runner if runner.executor is None else Runner(progress=runner.progress)
        return cls(predictions, truth, request, report, chosen.engine.snapshot.manifest.version, local)

    def again(self) -> Scoring:
        return self.run(self.predictions, self.truth, self.request, Runner(None, None, False))

    @property
    def is_one_store(self) -> bool:
        return head_of(self.truth) is head_of(self.predictions)

    @property
    def has_outcomes(self) -> bool:
        return self.report.settings.metric not in ("iou", "mae", "jf")

    @property
    def has_suspects(self) -> bool:
        return has_suspects(self.report.settings.metric)

    @property
    def options(self) -> dict[str, Any]:
        """The option that the metric takes, if any, with the value that was used."""
        settings = self.report.settings
        name = {
            "ap": "shape",
            "lvis": "shape",
            "iou": "uncovered",
            "pq": "uncovered",
            "points": "distance",
        }.get(settings.metric)
        return {name: getattr(settings, name)} if name else {}

    def worst_ids(self, count: int | None = None) -> tuple[str, ...]:
        places = np.argsort(-self.report.scores.badness, kind="stable")[:count]
        return tuple(self.report.video_ids.take(places).to_pylist())

    def worst_first(self, *, is_truth: bool) -> Selection:
        """One side's rows on the samples that were scored."""
        side, dataset = (
            (self.truth, self.report.truth) if is_truth else (self.predictions, self.report.predictions)
        )
        return Selection(head_of(side), _in_order(bound_filter(side).filter, dataset, self.worst_ids()))


def _in_order(filter_: Filter, dataset: str, video_ids: tuple[str, ...]) -> Filter:
    chosen = filter_.narrowed("dataset", (dataset,)).narrowed("video_id", video_ids)
    return replace(chosen, order=video_ids or None)


class Evaluation:
    """The result of `Store.evaluate`. It prints as the table that people know from the benchmark."""

    def __init__(self, scoring: Scoring) -> None:
        self._scoring = scoring
        self._report = scoring.report
        self._scores = scoring.report.scores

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
        """The hits and mistakes of each sample. For `jf`, its `tracks` list the scores of each object."""
        return self._scores.samples

    @property
    def confusion(self) -> pa.Table:
        """The `count` of objects or pixels for each pair of `truth` and `prediction`. Null is nothing."""
        return self._scores.confusion

    @cached_property
    def matches(self) -> pa.Table:
        """A row for each prediction and each missed truth. It is empty for `iou`, `mae` and `jf`."""
        return matches_table(self._scores.matches, self._report.settings, self._report.video_ids)

    @cached_property
    def suspects(self) -> pa.Table:
        """Likely faults in the truth, likeliest first. They are worked out when first asked for.

        A row has a `kind`, a `score` from 0 to 1, `video_id`, `frame`, `truth_id`, `prediction_id` and the
        suggested `label`. The kind is `missing` (with no `truth_id`), `label`, `outline` or `spurious` (with
        no `prediction_id` or `label`). The metrics `jf` and `mae` have none.

        >>> result.suspects.column_names
        ['kind', 'score', 'video_id', 'frame', 'truth_id', 'prediction_id', 'label']
        """
        return find_suspects(self._report, self._scoring.runner)

    @property
    def true_positives(self) -> Selection:
        """The predictions that matched a truth."""
        return self._rows(Outcome.TP, self._scoring.predictions, self._report.predictions, "prediction_id")

    @property
    def false_positives(self) -> Selection:
        """The predictions that matched nothing."""
        return self._rows(Outcome.FP, self._scoring.predictions, self._report.predictions, "prediction_id")

    @property
    def false_negatives(self) -> Selection:
        """The rows of the truth that were missed."""
        return self._rows(Outcome.FN, self._scoring.truth, self._report.truth, "truth_id")

    def worst(self, n: int = 12) -> Selection:
        """The `n` worst samples of the truth, worst first.

        It has all their rows, also any that were not scored.

        >>> sheet = result.worst(4).show(compare="predictions")
        """
        video_ids = self._scoring.worst_ids(check_count(n))
        return Selection(head_of(self._scoring.truth), _in_order(Filter(), self._report.truth, video_ids))

    def view(self, *, edit: bool = False, suspects: Any = None) -> Viewer:
        """Show the viewer in a notebook, with the truth beside the predictions, and a queue of the suspects.

        Args:
            edit: Whether the page may change the store.
            suspects: Some rows of `suspects`, as a table of any sort. The page opens on those, in that order.

        >>> viewer = result.view(suspects=result.suspects[:100])
        """
        viewer: Viewer = head_of(self._scoring.truth).open_viewer(self, edit=edit, suspects=suspects)
        return viewer

    def to_dict(self) -> dict[str, Any]:
        """The metric, its options, the summary, the labels and the warnings, as plain JSON values.

        For `jf`, `tracks` has the scores of each object.

        >>> result.to_dict()["metric"]
        'ap'
        """
        report = self._report
        return {
            "predictions": report.predictions,
            "truth": report.truth,
            "metric": self.metric,
            **self._scoring.options,
            "samples": len(report.video_ids),
            "summary": dict(self._scores.summary),
            "labels": self.labels.to_pylist(),
            **({"tracks": self._tracks()} if self.metric == "jf" else {}),
            "warnings": [asdict(notice) | {"examples": list(notice.examples)} for notice in self.warnings],
        }

    def _tracks(self) -> list[dict[str, Any]]:
        return [
            {"video_id": row["video_id"], **own} for row in self.samples.to_pylist() for own in row["tracks"]
        ]

    @property
    def _title(self) -> str:
        report = self._report
        options = "".join(f", {name}={value}" for name, value in self._scoring.options.items())
        samples = counted(len(report.video_ids), "sample")
        return f"{report.predictions} against {report.truth} on {samples} (metric={self.metric}{options})"

    def _rows(self, outcome: Outcome, side: Selection, dataset: str, column: str) -> Selection:
        if not self._scoring.has_outcomes:
            raise UsageError(
                f"The metric {self.metric} scores pixels, so no row is right or wrong. Use worst()."
            )
        matches = self._scores.matches
        ids = matches[column][matches["outcome"] == outcome]
        chosen = Filter().narrowed("dataset", (dataset,)).with_ids(outcome.name.lower(), ids)
        if bound_filter(side).filter.names_status:  # Rejected rows may have been scored, so they stay.
            chosen = chosen.narrowed("status", STATUSES)
        return Selection(head_of(side), chosen)


def scoring_of(result: Evaluation) -> Scoring:
    return result._scoring
