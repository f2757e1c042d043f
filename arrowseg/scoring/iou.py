"""The IoU and F1 of each class, from one confusion matrix of pixels."""

import numpy as np
import pyarrow as pa

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.scoring.interface import NONE, VOID, Chunk, Numbers, Scores, ScoreSettings, Tally
from arrowseg.scoring.matches import NO_MATCHES, confusion_table, sum_cells
from arrowseg.scoring.means import class_lines, columns_of, labels_table, mean, percent, ratio
from arrowseg.scoring.overlaps import shown_pixels
from arrowseg.scoring.searched import standing

KINDS: tuple[str, ...] = ("mask",)


def frame_pixels(chunk: Chunk) -> Numbers:
    return np.asarray(
        chunk.sample_rows["width"].to_numpy().astype(np.int64) * chunk.sample_rows["height"].to_numpy()
    )


def note_void(chunk: Chunk, void: int, notices: NoticeLog) -> None:
    message = "The truth is void in {share} of the pixels, so no prediction there is wrong."
    notices.add_share(Code.IGNORED_PIXELS, message, count=void, whole=int(frame_pixels(chunk).sum()))


def score(chunk: Chunk, settings: ScoreSettings, notices: NoticeLog) -> Tally:
    predicted, truth, size, classes = chunk.predicted, chunk.truth, len(settings.labels), settings.pixels
    ours, theirs, pairs, shared = shown_pixels(chunk, settings, notices, by_class=settings.classes_overlap)

    true = classes.counts_as[truth.label]
    guessed = np.maximum(classes.counts_as[predicted.label], NONE)
    takes_part, is_excused = standing(chunk, settings, notices)
    guessed[~takes_part] = classes.unpredicted
    uncovered = np.where(chunk.has_void(settings), VOID, classes.background)
    frame_count = len(chunk.frames)

    unpredicted = theirs - _sums(pairs.second, shared, len(truth))
    on_nothing = ours - _sums(pairs.first, shared, len(predicted))
    covered = _sums(truth.frame, theirs, frame_count) + _sums(predicted.frame, on_nothing, frame_count)
    neither = frame_pixels(chunk) * (size if settings.classes_overlap else 1) - covered
    # Each has frames, the truth's classes, the predicted classes, and counts of pixels.
    pieces = [
        (truth.frame[pairs.second], true[pairs.second], guessed[pairs.first], shared),
        (truth.frame, true, np.full(len(truth), classes.unpredicted), unpredicted),
        (
            predicted.frame,
            np.where(is_excused & takes_part, VOID, uncovered[predicted.frame]),
            guessed,
            on_nothing,
        ),
        (np.arange(frame_count), uncovered, np.full(frame_count, classes.unpredicted), neither),
    ]
    frames, truths, predictions, counts = map(np.concatenate, zip(*pieces, strict=True))
    is_void = truths == VOID
    if not settings.classes_overlap:
        note_void(chunk, int(counts[is_void].sum()), notices)
    frames, truths, predictions, counts = (own[~is_void] for own in (frames, truths, predictions, counts))
    return {
        "cells": sum_cells(truths, predictions, counts, settings),
        "samples": chunk.samples,
        "scored": _sums(frames, counts, frame_count),
        "wrong": _sums(frames, counts * (truths != predictions), frame_count),
    }


def _sums(places: Numbers, counts: Numbers, size: int) -> Numbers:
    sums = np.zeros(size, np.int64)
    np.add.at(sums, places, counts)
    return sums


def finish(tally: Tally, settings: ScoreSettings, video_ids: pa.Array) -> Scores:
    truths, predictions, counts = tally["cells"].T
    # NONE, which is the background or no prediction, falls into a last place that is then dropped.
    right = truths == predictions
    tp, fp, fn = (
        _sums(labels, counts * flags, len(settings.labels) + 1)[:-1]
        for labels, flags in ((truths, right), (predictions, ~right), (truths, ~right))
    )
    values = {"IoU": ratio(tp, tp + fp + fn), "F1": ratio(2 * tp, 2 * tp + fp + fn)}
    accuracy = mean(ratio([counts[right].sum()], [counts.sum()]))
    summary = {"mIoU": mean(values["IoU"]), "mF1": mean(values["F1"]), "accuracy": accuracy}
    values |= {"precision": ratio(tp, tp + fp), "recall": ratio(tp, tp + fn)}
    labels = labels_table(settings, tp + fp + fn > 0, {**values, "tp": tp, "fp": fp, "fn": fn})
    table = (
        class_lines(labels, {"IoU": summary["mIoU"], "F1": summary["mF1"]})
        + f"\npixel accuracy {percent(accuracy)}"
    )
    scored, wrong = (_sums(tally["samples"], tally[name], len(video_ids)) for name in ("scored", "wrong"))
    samples = pa.table(
        {
            "video_id": video_ids,
            **columns_of({"accuracy": ratio(scored - wrong, scored), "pixels": scored, "wrong": wrong}),
        }
    )
    return Scores(
        summary,
        table,
        labels,
        samples,
        ratio(wrong, scored, 0),
        confusion_table(truths, predictions, counts, settings),
        NO_MATCHES,
    )
