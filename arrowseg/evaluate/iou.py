"""The IoU and F1 of each class, from one confusion matrix of pixels."""

import numpy as np
import pyarrow as pa

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.evaluate.interface import NONE, Chunk, Numbers, Scores, Settings, Tally
from arrowseg.evaluate.matches import NO_MATCHES, confusion_table, sum_cells
from arrowseg.evaluate.means import class_lines, columns_of, labels_table, mean, percent, ratio
from arrowseg.evaluate.overlaps import flattened, meeting_masks

KINDS: tuple[str, ...] = ("mask",)


def frame_pixels(chunk: Chunk) -> Numbers:
    return np.asarray(
        chunk.sample_rows["width"].to_numpy().astype(np.int64) * chunk.sample_rows["height"].to_numpy()
    )


def note_void(chunk: Chunk, covered: int, notices: NoticeLog, mend: str = "") -> None:
    whole = int(frame_pixels(chunk).sum())
    message = "No truth covers {share} of the pixels. They are void, so no prediction there is wrong."
    notices.add_share(Code.IGNORED_PIXELS, message + mend, count=whole - covered, whole=whole)


def score(chunk: Chunk, settings: Settings, notices: NoticeLog) -> Tally:
    predicted, truth, size = chunk.predicted, chunk.truth, len(settings.labels)
    # Where classes may overlap, each is a picture of its own.
    our_layers, their_layers = (
        side.frame * size + side.label if settings.classes_overlap else side.frame
        for side in (predicted, truth)
    )
    ours, theirs = (
        flattened(chunk, predicted, notices, layers=our_layers),
        flattened(chunk, truth, notices, layers=their_layers),
    )
    pairs, shared = meeting_masks(our_layers, ours, their_layers, theirs)
    unpredicted = theirs.areas - _sums(pairs.second, shared, len(truth))
    pieces = [
        (truth.frame[pairs.second], truth.label[pairs.second], predicted.label[pairs.first], shared),
        (truth.frame, truth.label, np.full(len(truth), NONE), unpredicted),
    ]
    if settings.uncovered == "void":
        if not settings.classes_overlap:
            note_void(
                chunk,
                int(theirs.areas.sum()),
                notices,
                " If they are background, give uncovered='background'.",
            )
    else:
        on_nothing = ours.areas - _sums(pairs.first, shared, len(predicted))
        pieces.append((predicted.frame, np.full(len(predicted), NONE), predicted.label, on_nothing))
        covered = _sums(truth.frame, theirs.areas, len(chunk.frames)) + _sums(
            predicted.frame, on_nothing, len(chunk.frames)
        )
        neither = np.full(len(chunk.frames), NONE)
        pieces.append(
            (
                np.arange(len(neither)),
                neither,
                neither,
                frame_pixels(chunk) * (size if settings.classes_overlap else 1) - covered,
            )
        )
    frames, truths, predictions, counts = map(np.concatenate, zip(*pieces, strict=True))
    return {
        "cells": sum_cells(truths, predictions, counts, settings),
        "samples": chunk.samples,
        "scored": _sums(frames, counts, len(chunk.frames)),
        "wrong": _sums(frames, counts * (truths != predictions), len(chunk.frames)),
    }


def _sums(places: Numbers, counts: Numbers, size: int) -> Numbers:
    sums = np.zeros(size, np.int64)
    np.add.at(sums, places, counts)
    return sums


def finish(tally: Tally, settings: Settings, video_ids: pa.Array) -> Scores:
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
