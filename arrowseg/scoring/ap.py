"""Average precision, as pycocotools and lvis-api compute it."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.formats.coverage import FREQUENCIES, frequency
from arrowseg.formats.image_ids import image_ids
from arrowseg.masks.matching import Candidates, Lanes, match_greedily, precision_curves, shared_pixels
from arrowseg.scoring.interface import NONE, Chunk, Flags, Floats, Numbers, Scores, ScoreSettings, Tally
from arrowseg.scoring.matches import (
    BACKGROUND_IOU,
    MATCH_IOU,
    Findings,
    Outcome,
    count_outcomes,
    deciding_pairs,
    new_matches,
    object_confusion,
    sample_mistakes,
)
from arrowseg.scoring.means import labels_table, mean, ranks_within, ratio
from arrowseg.scoring.objects import Objects, ranking_scores
from arrowseg.scoring.overlaps import Pairs, Placed, meeting_blocks, with_boxes_drawn
from arrowseg.scoring.searched import federated_standing, standing

KINDS: tuple[str, ...] = ("mask", "box")

# Some of these lie just above their round values, and the benchmarks' numbers depend on that.
_THRESHOLDS = np.linspace(0.5, 0.95, 10)
_RECALLS = np.linspace(0, 1, 101)
_AT_50, _AT_75 = 0, 5
# Each range of areas is matched at each threshold, in a lane of its own.
_RANGES = {"all": (0, 1e10), "small": (0, 32**2), "medium": (32**2, 96**2), "large": (96**2, 1e10)}
_LANES = np.arange(len(_RANGES) * len(_THRESHOLDS), dtype=np.uint64).reshape(len(_RANGES), -1)
_LANES_OF_RANGE = (np.uint64(1) << _LANES).sum(axis=1)
_ALL_LANES, _NO_LANES, _FIRST_LANE = _LANES_OF_RANGE.sum(), np.uint64(0), np.uint64(1)
_MOST_OF_A_CLASS = 100
_MOST_IN_AN_LVIS_IMAGE = 300


def score(chunk: Chunk, settings: ScoreSettings, notices: NoticeLog) -> Tally:
    predicted, truth, is_lvis = chunk.predicted, chunk.truth, settings.metric == "lvis"
    found, true = Objects(predicted), Objects(truth)
    scores = ranking_scores(chunk, found, notices)
    sizes = found.boxes[:, 2] * found.boxes[:, 3] if settings.sizes_from_boxes else predicted.areas
    class_in_frame = predicted.frame * len(settings.labels) + predicted.label
    ranks = ranks_within(class_in_frame, scores)
    if is_lvis:
        exists, is_ignored, is_crowd = true.areas > 0, true.is_marked_ignore, np.zeros(len(truth), bool)
        takes_part, is_excused = federated_standing(chunk, settings, exists)
        takes_part &= (ranks_within(predicted.frame, scores) < _MOST_IN_AN_LVIS_IMAGE) & (sizes > 0)
    else:
        exists, is_ignored, is_crowd = np.ones(len(truth), bool), truth.is_crowd, truth.is_crowd
        takes_part, is_excused = standing(chunk, settings, notices)
        takes_part &= ranks < _MOST_OF_A_CLASS
    ignored = np.where(is_ignored | ~exists, _ALL_LANES, _outside(true.areas))
    rows = np.flatnonzero(takes_part)
    blocks = (
        _box_ious(chunk, found, true, is_crowd, rows)
        if settings.shape == "box"
        else _mask_ious(chunk, found, true, is_crowd, rows, notices)
    )
    pairs, ious = deciding_pairs(chunk, blocks, keep_matches=True)

    turns = np.lexsort((ranks, class_in_frame))
    turn_of = np.argsort(turns)
    is_alike = predicted.label[pairs.first] == truth.label[pairs.second]
    usable = np.flatnonzero(is_alike & (ious >= MATCH_IOU) & exists[pairs.second])
    usable = usable[np.argsort(turn_of[pairs.first[usable]], kind="stable")]
    candidates = Candidates(turn_of[pairs.first[usable]], pairs.second[usable], len(predicted))
    verdicts = match_greedily(candidates, ious[usable], ignored, is_crowd, np.tile(_THRESHOLDS, len(_RANGES)))
    matched, on_ignored, taken = (column[turn_of] for column in verdicts)
    hits = matched & ~on_ignored
    misses = np.where(takes_part & ~is_excused, _ALL_LANES & ~matched & ~_outside(sizes), _NO_LANES)

    partners = np.append(pairs.second[usable], NONE)[taken]
    is_missed = ignored & _FIRST_LANE == 0
    is_missed[partners[partners != NONE]] = False
    outcomes = np.select(
        [hits & _FIRST_LANE != 0, misses & _FIRST_LANE != 0], [Outcome.TP, Outcome.FP], Outcome.IGNORED
    )
    findings = Findings(outcomes, partners, np.append(ious[usable], np.nan)[taken], is_missed)
    counted = np.flatnonzero(hits | misses)
    truths = [
        np.bincount(truth.label[ignored & lanes == 0], minlength=len(settings.labels))
        for lanes in _LANES_OF_RANGE
    ]
    return {
        "matches": new_matches(chunk, findings, pairs, ious),
        "truths": np.stack(truths, axis=1)[None],
        "hits": hits[counted],
        "misses": misses[counted],
        "scores": scores[counted],
        "ranks": ranks[counted].astype(np.int32),
        "labels": predicted.label[counted].astype(np.int32),
        "samples": chunk.samples[predicted.frame[counted]].astype(np.int32),
        "frame_samples": chunk.samples,
        "frame_ids": np.array(image_ids(chunk.sample_rows), object),
    }


def _image_order(tally: Tally, count: int) -> Numbers:
    """Each sample's place by its image id. Like pycocotools, it sorts all as text if one is."""
    ids = tally["frame_ids"].tolist()
    keys = np.array(list(map(str, ids)) if str in set(map(type, ids)) else ids)
    places = np.zeros(count, np.int64)
    places[tally["frame_samples"]] = np.unique(keys, return_inverse=True)[1]
    return places


def _outside(areas: Floats | Numbers) -> Lanes:
    """The lanes whose range does not have each area."""
    lanes = np.zeros(len(areas), np.uint64)
    for own, (low, high) in zip(_LANES_OF_RANGE, _RANGES.values(), strict=True):
        lanes[(areas < low) | (areas > high)] |= own
    return lanes


def _iou(shared: Floats | Numbers, own: Floats | Numbers, other: Floats | Numbers, is_crowd: Flags) -> Floats:
    """Against a crowd, it is the share of the prediction that lies on it."""
    return ratio(shared, np.where(is_crowd, own, own + other - shared), 0)


def _box_ious(
    chunk: Chunk, found: Objects, true: Objects, is_crowd: Flags, rows: Numbers
) -> Iterator[tuple[Pairs, Floats]]:
    own, other = (objects.boxes[:, 2] * objects.boxes[:, 3] for objects in (found, true))
    placed = Placed(chunk.predicted.frame, found.corners), Placed(chunk.truth.frame, true.corners)
    for pairs, shared in meeting_blocks(*placed, rows):
        yield pairs, _iou(shared, own[pairs.first], other[pairs.second], is_crowd[pairs.second])


def _mask_ious(
    chunk: Chunk, found: Objects, true: Objects, is_crowd: Flags, rows: Numbers, notices: NoticeLog
) -> Iterator[tuple[Pairs, Floats]]:
    """Only for the pairs whose boxes and areas leave room for an IoU that matters."""
    predicted = with_boxes_drawn(chunk, chunk.predicted, found, notices)
    truth = with_boxes_drawn(chunk, chunk.truth, true, notices)
    placed = Placed(predicted.frame, predicted.boxes), Placed(truth.frame, truth.boxes)
    blobs = pa.concat_arrays([predicted.rows["mask"], truth.rows["mask"]])
    for near, in_boxes in meeting_blocks(*placed, rows):
        own, other, crowds = predicted.areas[near.first], truth.areas[near.second], is_crowd[near.second]
        matters = _iou(np.minimum(in_boxes, np.minimum(own, other)), own, other, crowds) >= BACKGROUND_IOU
        pairs = near.where(matters)
        shared = shared_pixels(blobs, pairs.first, len(predicted) + pairs.second)
        yield pairs, _iou(shared, own[matters], other[matters], crowds[matters])


def finish(tally: Tally, settings: ScoreSettings, video_ids: pa.Array) -> Scores:
    truths, matches = tally["truths"].sum(axis=0), tally["matches"]
    # The sort is stable, so equal scores in one image stay in their order.
    images = _image_order(tally, len(video_ids))[tally["samples"]]
    order = np.lexsort((images, -tally["scores"], tally["labels"]))
    edges = tally["labels"][order].searchsorted(np.arange(len(truths) + 1))
    # Each is by label, and then by range and threshold, or by the most predictions of a class in an image.
    precision, recall = np.full((2, len(truths), *_LANES.shape), np.nan)
    few, curves = {1: np.full(len(truths), np.nan), 10: np.full(len(truths), np.nan)}, {}
    for label in np.flatnonzero(truths[:, 0]).tolist():
        own = order[edges[label] : edges[label + 1]]
        hits, counts = tally["hits"][own], truths[label].repeat(len(_THRESHOLDS))
        found = precision_curves(hits, tally["misses"][own], counts, _RECALLS)
        curves[settings.labels[label].label] = found[0]
        precision[label].flat = np.where(counts > 0, found.mean(axis=1), np.nan)
        recall[label].flat = ratio(_count_lanes(hits), counts)
        for most, recalls in few.items():
            recalls[label] = (
                _count_lanes(hits[tally["ranks"][own] < most])[: len(_THRESHOLDS)].mean() / counts[0]
            )
    whole = precision[:, 0]
    summary = {"AP": mean(whole), "AP50": mean(whole[:, _AT_50]), "AP75": mean(whole[:, _AT_75])}
    summary |= {f"AP{size}": mean(precision[:, place]) for place, size in enumerate("sml", 1)}
    if settings.metric == "lvis":
        groups = np.array([str(frequency(label)) for label in settings.labels])
        summary |= {f"AP{group}": mean(whole[groups == group]) for group in FREQUENCIES}
        summary["AR300"] = mean(recall[:, 0])
    else:
        summary |= {f"AR{most}": mean(values) for most, values in few.items()} | {"AR100": mean(recall[:, 0])}
        summary |= {f"AR{size}": mean(recall[:, place]) for place, size in enumerate("sml", 1)}
    outcomes = count_outcomes(matches, "label", len(truths))
    values = {
        "AP": whole.mean(axis=1),
        "AP50": whole[:, _AT_50],
        "AP75": whole[:, _AT_75],
        "AR": recall[:, 0].mean(axis=1),
    }
    labels = labels_table(settings, truths[:, 0] + outcomes["fp"] > 0, values | outcomes)
    table = "\n".join(_line(key, value, settings.metric) for key, value in summary.items())
    return Scores(
        summary,
        table,
        labels,
        *sample_mistakes(matches, video_ids),
        object_confusion(matches, settings),
        matches,
        curves,
    )


def _count_lanes(words: Lanes) -> Numbers:
    bits = np.unpackbits(np.ascontiguousarray(words).view(np.uint8), bitorder="little").reshape(-1, 64)
    return np.asarray(bits[:, : _LANES.size].sum(axis=0, dtype=np.int64))


def _line(key: str, value: float | None, metric: str) -> str:
    """As the benchmark's own code prints it, with -1 for a number that is undefined."""
    kind, detail = key[:2], key[2:]
    title = "Average Precision" if kind == "AP" else "Average Recall"
    iou = {"AP50": "0.50", "AP75": "0.75"}.get(key, "0.50:0.95")
    area = {"s": "small", "m": "medium", "l": "large"}.get(detail, "all")
    if metric == "lvis":
        most = f"{_MOST_IN_AN_LVIS_IMAGE} catIds={detail if detail in ('r', 'c', 'f') else 'all':>3}"
    else:
        most = f"{detail if kind == 'AR' and detail.isdecimal() else _MOST_OF_A_CLASS:>3} "
    setting = f"IoU={iou:<9} | area={area:>6} | maxDets={most}"
    return f" {title:<18} ({kind}) @[ {setting}] = {-1 if value is None else value:.3f}"
