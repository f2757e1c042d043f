"""What the datasets' own meaning chooses, where the user has not."""

from collections.abc import Collection, Sequence

import numpy as np

from arrowseg.diagnostics.errors import UsageError
from arrowseg.model.meaning import Task
from arrowseg.model.records import Dataset, Label
from arrowseg.scoring.interface import NONE, VOID, PixelClasses

_METRIC_OF_TASK = {Task.SEMANTIC: "iou", Task.LAYERS: "iou", Task.POINTS: "points", Task.FEDERATED: "lvis"}


def default_metric(truth: Dataset, predicted: Dataset, kinds: Collection[str]) -> str:
    """`kinds` are those of the truth's rows."""
    if "mask" not in kinds and "box" not in kinds and kinds:
        if "raster" in kinds:
            return "mae"
        raise UsageError(f"{truth.name!r} has only markers, which no metric scores. Compare them in SQL.")
    if truth.meaning.task in _METRIC_OF_TASK:
        return _METRIC_OF_TASK[truth.meaning.task]
    if truth.meaning.hit_distance and "mask" not in kinds:
        return "points"
    stuff = truth.stuff() if "mask" in kinds else ()
    # A model of classes tells no objects apart, and a score of objects would hold that against it.
    if "mask" in kinds and (predicted.meaning.task is Task.SEMANTIC or len(stuff) == len(truth.labels)):
        return "iou"
    return "pq" if stuff or truth.meaning.task is Task.PANOPTIC else "ap"


def scored_labels(truth: Dataset, predicted: Dataset, metric: str) -> list[Label]:
    """The truth's labels, and then those that only the predictions have."""
    labels = {label.label: label for label in truth.labels}
    background = truth.meaning.background
    if (
        metric == "iou"
        and background
        and background not in labels
        and not truth.meaning.background_is_unnamed
    ):
        labels = {background: Label(background), **labels}
    return [*labels.values(), *(label for label in predicted.labels if label.label not in labels)]


def pixel_classes(
    labels: Sequence[Label],
    truth: Dataset,
    predicted: Dataset,
    *,
    metric: str,
    allowed: Collection[str] | None,
    predicted_labels: Collection[str],
) -> PixelClasses:
    """`allowed` are the labels that the truth's `label=` keeps, and `predicted_labels` have predictions."""
    ours, theirs = truth.meaning, predicted.meaning
    numbers = {label.label: number for number, label in enumerate(labels)}
    # Panoptic quality counts segments, and a background that has no rows is none.
    is_class = not ours.background_is_unnamed and (metric == "iou" or ours.has_void)
    is_kept = allowed is None or ours.background in allowed
    background = numbers.get(ours.background or "", NONE) if is_class and is_kept else NONE

    own = {label.label for label in truth.labels}
    backgrounds = {ours.background, *({theirs.background} - own)}
    voids = {*ours.void_labels, *ours.unscored_labels, *set(theirs.void_labels).difference(own)}
    counts_as, is_left_out = np.arange(len(labels)), np.zeros(len(labels), bool)
    for name, number in numbers.items():
        is_left_out[number] = allowed is not None and name not in allowed
        if name in voids:
            counts_as[number] = VOID
        elif name in backgrounds:
            counts_as[number] = background
        elif is_left_out[number]:
            counts_as[number] = NONE
    # A model that has both void and masks of background predicts nothing where it has no mask.
    abstains = theirs.has_void and not backgrounds.isdisjoint(predicted_labels)
    return PixelClasses(counts_as, is_left_out, background, NONE if abstains else background)
