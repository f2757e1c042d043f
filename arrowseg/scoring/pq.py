"""Panoptic quality, as panopticapi computes it."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.scoring.interface import (
    NONE,
    VOID,
    Chunk,
    ChunkRows,
    Floats,
    Numbers,
    Scores,
    ScoreSettings,
    Tally,
)
from arrowseg.scoring.iou import frame_pixels, note_void
from arrowseg.scoring.matches import (
    MATCH_IOU,
    Findings,
    Outcome,
    count_outcomes,
    new_matches,
    object_confusion,
    sample_mistakes,
)
from arrowseg.scoring.means import labels_table, mean, percent, ratio
from arrowseg.scoring.overlaps import Pairs, Shown, shown_pixels
from arrowseg.scoring.searched import standing

KINDS: tuple[str, ...] = ("mask",)


class _Segments(NamedTuple):
    # For each row, the first row of its segment. Only such a row has the segment's area.
    heads: Numbers
    areas: Floats


def score(chunk: Chunk, settings: ScoreSettings, notices: NoticeLog) -> Tally:
    predicted, truth = chunk.predicted, chunk.truth
    shown = shown_pixels(chunk, settings, notices)
    ours = _segments(chunk, predicted, shown.predicted, settings, notices)
    theirs = _segments(chunk, truth, shown.truth, settings, notices)
    pairs, shared = _meeting_segments(shown, ours, theirs)
    on_void = _on_void(chunk, settings, ours, theirs, pairs, shared, notices)
    # Masks of void, of background and of classes that are left out are no segments.
    is_guess, is_segment = (settings.pixels.counts_as[side.label] >= 0 for side in (predicted, truth))
    is_real = is_guess[pairs.first] & is_segment[pairs.second]
    pairs, shared = pairs.where(is_real), shared[is_real]
    ious = shared / (ours.areas[pairs.first] + theirs.areas[pairs.second] - shared - on_void[pairs.first])
    is_alike = predicted.label[pairs.first] == truth.label[pairs.second]
    is_match = is_alike & ~truth.is_crowd[pairs.second] & (ious > MATCH_IOU)
    partners, matched_ious = np.full(len(predicted), NONE), np.full(len(predicted), np.nan)
    partners[pairs.first[is_match]], matched_ious[pairs.first[is_match]] = (
        pairs.second[is_match],
        ious[is_match],
    )
    is_excusing = is_alike & np.isin(pairs.second, _last_crowds(truth, settings))
    excused = on_void + np.bincount(pairs.first[is_excusing], shared[is_excusing], len(predicted))
    takes_part, is_excused = standing(chunk, settings, notices)
    is_ignored = (ratio(excused, ours.areas, 1) > 0.5) | ~is_guess | ~takes_part | is_excused
    outcomes = np.select([partners != NONE, is_ignored], [Outcome.TP, Outcome.IGNORED], Outcome.FP)
    is_missed = (theirs.areas > 0) & ~truth.is_crowd & is_segment
    is_missed[pairs.second[is_match]] = False
    is_missed = is_missed[theirs.heads]
    matches = new_matches(chunk, Findings(outcomes, partners, matched_ious, is_missed), pairs, ious)
    own = matches[: len(predicted)]
    for name in ("truth_id", "truth_label", "iou", "outcome", "reason"):
        own[name] = own[name][ours.heads]
    matches["counts"] = np.concatenate(
        [ours.heads == np.arange(len(predicted)), (theirs.heads == np.arange(len(truth)))[is_missed]]
    )
    return {"matches": matches}


def _on_void(
    chunk: Chunk,
    settings: ScoreSettings,
    ours: _Segments,
    theirs: _Segments,
    pairs: Pairs,
    shared: Floats,
    notices: NoticeLog,
) -> Floats:
    """How many pixels of each predicted segment lie on void."""
    truth, has_void, count = chunk.truth, chunk.has_void(settings), len(chunk.predicted)
    is_void = settings.pixels.counts_as[truth.label] == VOID
    uncovered = frame_pixels(chunk)[has_void].sum() - theirs.areas[has_void[truth.frame]].sum()
    note_void(chunk, int(uncovered + theirs.areas[is_void].sum()), notices)
    on_nothing = ours.areas - np.bincount(pairs.first, shared, count)
    on_masks = np.bincount(pairs.first, shared * is_void[pairs.second], count)
    return np.asarray(on_nothing * has_void[chunk.predicted.frame] + on_masks)


def _segments(
    chunk: Chunk, side: ChunkRows, areas: Numbers, settings: ScoreSettings, notices: NoticeLog
) -> _Segments:
    """A frame's masks of one stuff class are one segment. `areas` count the pixels that show."""
    heads = np.arange(len(side))
    is_class = settings.pixels.counts_as[side.label] >= 0
    role, is_empty = chunk.role(side), (areas == 0) & is_class
    message = f"These masks of the {role} have no pixels, so they were not scored."
    notices.add(
        Code.EMPTY_SHAPES,
        message,
        *chunk.example_ids(side.frame[is_empty]),
        count=int(is_empty.sum()),
    )
    is_crowd = side.is_crowd & (side is chunk.truth)
    stuff = np.flatnonzero(settings.is_stuff[side.label] & ~is_crowd & ~is_empty & is_class)
    _, firsts, groups = np.unique(
        (side.frame * len(settings.labels) + side.label)[stuff], return_index=True, return_inverse=True
    )
    heads[stuff] = stuff[firsts][groups]
    merged = stuff[heads[stuff] != stuff]
    message = f"These masks of the {role} were joined to another of their stuff class, as one segment."
    notices.add(Code.MERGED_MASKS, message, *chunk.example_ids(side.frame[merged]), count=len(merged))
    return _Segments(heads, np.bincount(heads, areas, len(side)).astype(np.float64))


def _meeting_segments(shown: Shown, ours: _Segments, theirs: _Segments) -> tuple[Pairs, Floats]:
    pairs, shared, size = shown.pairs, shown.shared, max(len(shown.truth), 1)
    keys, places = np.unique(ours.heads[pairs.first] * size + theirs.heads[pairs.second], return_inverse=True)
    return Pairs(keys // size, keys % size), np.bincount(places, shared, len(keys)).astype(np.float64)


def _last_crowds(truth: ChunkRows, settings: ScoreSettings) -> Numbers:
    """Of several crowds of one class in a frame, panopticapi remembers only the last."""
    crowds = np.flatnonzero(truth.is_crowd)[::-1]
    return crowds[np.unique((truth.frame * len(settings.labels) + truth.label)[crowds], return_index=True)[1]]


def finish(tally: Tally, settings: ScoreSettings, video_ids: pa.Array) -> Scores:
    matches, size = tally["matches"], len(settings.labels)
    counts = count_outcomes(matches, "label", size)
    is_hit = matches["counts"] & (matches["outcome"] == Outcome.TP)
    ious = np.bincount(matches["label"][is_hit], matches["iou"][is_hit], size)
    total = counts["tp"] + counts["fp"] / 2 + counts["fn"] / 2
    values = {
        "PQ": ratio(ious, total),
        "SQ": np.where(total > 0, ratio(ious, counts["tp"], 0), np.nan),
        "RQ": ratio(counts["tp"], total),
    }
    groups = {"All": np.ones(size, bool), "Things": ~settings.is_stuff, "Stuff": settings.is_stuff}
    summary = {name: mean(column) for name, column in values.items()}
    summary |= {f"PQ_{name.lower()}": mean(values["PQ"][groups[name]]) for name in ("Things", "Stuff")}
    lines = [f"{'':10}| {'PQ':>5}  {'SQ':>5}  {'RQ':>5} {'N':>5}", "-" * 38]
    for name, flags in groups.items():
        cells = "  ".join(f"{percent(mean(column[flags])):>5}" for column in values.values())
        lines.append(f"{name:10}| {cells} {np.count_nonzero(total[flags]):5d}")
    labels = labels_table(settings, total > 0, {**values, **counts, "is_thing": ~settings.is_stuff})
    return Scores(
        summary,
        "\n".join(lines),
        labels,
        *sample_mistakes(matches, video_ids),
        object_confusion(matches, settings),
        matches,
    )
