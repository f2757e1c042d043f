"""An evaluation, from the user's arguments to its scores."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Real

import numpy as np
import pyarrow as pa

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.errors import DataError, UsageError, check_names
from arrowseg.diagnostics.notices import Notice, NoticeLog
from arrowseg.formats.coverage import frequency, names_by_id
from arrowseg.model.meaning import Task
from arrowseg.model.records import Dataset, Label
from arrowseg.parallel.shards import Runner
from arrowseg.query.bound_filter import BoundFilter
from arrowseg.query.filters import Filter
from arrowseg.scoring import choices, tracks
from arrowseg.scoring.interface import Flags, PixelClasses, Scores, ScoreSettings
from arrowseg.scoring.objects import has_own_box
from arrowseg.scoring.pairing import Pairing, Scored, count_values, keep_values, pair_samples
from arrowseg.scoring.shard import METRICS, cut_shards, joined, score_shard
from arrowseg.storage.selections import SelectedParts

_DEFAULT_DISTANCE = 20


@dataclass(frozen=True)
class ScoreRequest:
    """The arguments of `Store.evaluate`."""

    metric: str | None
    shape: str | None
    uncovered: str | None
    distance: float | None


@dataclass(frozen=True)
class ScoreReport:
    predictions: str
    truth: str
    settings: ScoreSettings
    pairing: Pairing
    # For each label that was scored, whether the truth's dataset has it, and whether the model's does.
    known_labels: tuple[Flags, Flags]
    scores: Scores
    warnings: tuple[Notice, ...]

    @property
    def video_ids(self) -> pa.Array:
        return self.pairing.video_ids


def evaluate(
    predicted: BoundFilter, truth: BoundFilter, request: ScoreRequest, runner: Runner
) -> ScoreReport:
    _check(request)
    predicted, truth = predicted.as_labels(), truth.as_labels()
    theirs, ours, notices = predicted.dataset("predictions"), truth.dataset("truth"), NoticeLog()
    pairing = pair_samples(truth.of(ours), predicted.of(theirs), ours.name, notices)
    if request.metric != "jf":
        _note_left_out(pairing, truth.filter, notices)
    kinds = [count_values(side, "kind") for side in (pairing.truth, pairing.predicted)]
    metric = request.metric or choices.default_metric(ours, theirs, kinds[0])
    _check_options(request, metric, ours)
    pairing = _with_scored_kinds(pairing, kinds, metric, notices)
    # A truth of some labels says nothing about the others.
    counts, allowed = count_values(pairing.predicted, "label"), truth.filter.labels
    labels = Counter({name: n for name, n in counts.items() if allowed is None or name in allowed})
    if metric == "jf":  # It pairs by track, whatever the labels.
        pairing = tracks.with_tracks(pairing, ours, theirs, notices)
    else:
        kept = keep_values(pairing.predicted, "label", counts, labels.__contains__)
        pairing = replace(pairing, predicted=kept)
        _note_labels(pairing, labels, ours, theirs, notices)
    is_empty = pairing.is_seen & (pairing.row_counts(pairing.predicted) == 0)
    examples = pairing.video_ids.filter(is_empty)[:5].to_pylist()
    notices.add(
        Code.NO_PREDICTIONS, "The model found nothing in these samples.", *examples, count=int(is_empty.sum())
    )
    scored = choices.scored_labels(ours, theirs, metric)
    pixels = choices.pixel_classes(
        scored, ours, theirs, metric=metric, allowed=allowed, predicted_labels=labels
    )
    settings = _settings(request, metric, ours, theirs, scored, pixels, kinds, pairing.predicted)
    if allowed is not None and metric in ("iou", "pq") and not settings.classes_overlap:
        # The other classes are known to be none of these, so their pixels must not pass for void.
        pairing = replace(pairing, truth=[part.with_other_classes(allowed) for part in pairing.truth])
    runner, cut = cut_shards(pairing, settings, runner)
    sizes = [span.stop - span.start for span, _ in cut]
    tally, found = joined(runner.run(score_shard, [shard for _, shard in cut], sizes, "evaluate"))
    notices.merge(found)
    if metric == "jf":
        tally = tracks.mean_by_track(tally, pairing, settings, notices)
    scores = METRICS[metric].finish(tally, settings, pairing.video_ids)
    warnings = tuple(sorted(notices.collected(), key=lambda notice: (notice.code, notice.message)))
    known = _is_known(scored, ours), _is_known(scored, theirs)
    return ScoreReport(theirs.name, ours.name, settings, pairing, known, scores, warnings)


def _is_known(labels: Sequence[Label], dataset: Dataset) -> Flags:
    names = {label.label for label in dataset.labels}
    return np.array([label.label in names for label in labels], bool)


def _check(request: ScoreRequest) -> None:
    known = {"metric": tuple(METRICS), "shape": ("mask", "box"), "uncovered": ("void", "background")}
    for name, values in known.items():
        if (given := getattr(request, name)) is not None:
            check_names(f"{name} option", [given], values)
    if request.distance is not None and not (
        isinstance(request.distance, Real) and 0 < request.distance < math.inf
    ):
        raise UsageError(f"distance is {request.distance!r}. Give a number of pixels above 0.")


def _check_options(request: ScoreRequest, metric: str, truth: Dataset) -> None:
    is_own_shape = request.shape == ("box" if metric == "points" else "mask")
    for name, users in (("shape", ("ap", "lvis")), ("uncovered", ("iou", "pq")), ("distance", ("points",))):
        if (
            getattr(request, name) is not None
            and metric not in users
            and not (name == "shape" and is_own_shape)
        ):
            raise UsageError(
                f"{name}= is for the metric {' or '.join(users)}, and this is {metric}. Leave it out, or "
                "name the metric."
            )
    if metric == "lvis" and not any(map(frequency, truth.labels)):
        raise DataError(
            f"{truth.name!r} is not from an LVIS file: its labels have no frequency. Use metric='ap'."
        )


def _with_scored_kinds(
    pairing: Pairing, kinds: Sequence[Counter[str]], metric: str, notices: NoticeLog
) -> Pairing:
    scored, sides = METRICS[metric].KINDS, []
    for role, side, counts in zip(
        ("truth", "predictions"), (pairing.truth, pairing.predicted), kinds, strict=True
    ):
        others = {kind: count for kind, count in counts.items() if kind not in scored}
        if others and len(others) == len(counts):
            raise DataError(
                f"The metric {metric} scores {' and '.join(scored)} rows, and the rows of the {role} are all "
                f"{' or '.join(others)}. Choose another metric."
            )
        message = f"The metric {metric} cannot score these rows of the {role}, so they were left out."
        notices.add(Code.OTHER_KINDS, message, *others, count=sum(others.values()))
        sides.append(keep_values(side, "kind", counts, scored.__contains__))
    return replace(pairing, truth=sides[0], predicted=sides[1])


def _note_left_out(pairing: Pairing, truth: Filter, notices: NoticeLog) -> None:
    """Predictions of a label that is left out are not scored. Those of any other row that is left out are."""
    if not truth.chooses_rows:
        return
    others, allowed = count_values([own.left_out() for own in pairing.truth], "label"), truth.labels
    counts = {name: count for name, count in others.items() if allowed is None or name in allowed}
    message = (
        "The truth's selection leaves out these rows, so they were scored as if they were not there. "
        "To score only some classes, choose them with label=."
    )
    notices.add(Code.NARROWED_TRUTH, message, *list(counts)[:5], count=sum(counts.values()))


def _note_labels(
    pairing: Pairing, predicted: Counter[str], ours: Dataset, theirs: Dataset, notices: NoticeLog
) -> None:
    our_names, their_names = ({label.label for label in dataset.labels} for dataset in (ours, theirs))
    no_classes = {ours.meaning.background, theirs.meaning.background, *theirs.meaning.void_labels}
    predicted = Counter(
        {name: count for name, count in predicted.items() if name in our_names or name not in no_classes}
    )
    strangers = sorted(predicted.keys() - our_names)
    if strangers and len(strangers) == len(predicted):
        raise DataError(
            f"None of the predicted labels, such as {strangers[0]!r}, is a label of {ours.name!r}. Labels "
            "pair by name, so relabel the predictions."
        )
    spellings = {_spelling(name): name for name in our_names.difference(predicted)}
    for name in strangers:
        if meant := spellings.get(_spelling(name)):
            raise DataError(
                f"The predictions have the label {name!r}, and {ours.name!r} has {meant!r}. Labels pair by "
                f"name, so relabel the predictions, as with relabel({{{name!r}: {meant!r}}})."
            )
    message = "The truth has no such labels, so these predictions match nothing. Labels pair by name."
    notices.add(Code.UNPAIRED_LABELS, message, *strangers, count=sum(predicted[name] for name in strangers))
    if not our_names <= their_names:
        used = count_values(pairing.truth, "label")
        lacking = sorted(used.keys() - their_names - {ours.meaning.background, *ours.meaning.void_labels})
        message = "The predictions have no such labels, so these rows of the truth are all missed."
        notices.add(Code.UNPAIRED_LABELS, message, *lacking, count=sum(used[name] for name in lacking))


def _default_distance(truth: Dataset) -> float:
    """A hit must be nearer than this, and one at just a benchmark's own distance counts."""
    own = truth.meaning.hit_distance
    return _DEFAULT_DISTANCE if own is None else math.nextafter(own, math.inf)


def _spelling(label: str) -> str:
    return re.sub(r"[\s_-]", "", label).casefold()


def _settings(
    request: ScoreRequest,
    metric: str,
    ours: Dataset,
    theirs: Dataset,
    labels: Sequence[Label],
    pixels: PixelClasses,
    kinds: Sequence[Counter[str]],
    predicted: Sequence[Scored],
) -> ScoreSettings:
    stuff = ours.stuff() | theirs.stuff().difference(label.label for label in ours.labels)
    has_only_boxes = any("box" in counts and "mask" not in counts for counts in kinds)
    batches = SelectedParts([part.selected for part in predicted]).batches("annotations", ["kind", "extra"])
    first = next((batch[:1].to_pylist()[0] for batch in batches), None)
    return ScoreSettings(
        metric,
        request.shape or ("box" if metric == "points" or has_only_boxes else "mask"),
        request.uncovered or ("void" if ours.meaning.has_void else "background"),
        request.uncovered is not None,
        float(request.distance or _default_distance(ours)),
        labels,
        names_by_id(ours.labels),
        np.array([label.label in stuff for label in labels], bool),
        pixels,
        classes_overlap=ours.meaning.task is Task.LAYERS,
        sizes_from_boxes=first is not None and has_own_box(first["kind"], first["extra"]),
    )
