"""DAVIS's J and F: the region and the boundary of each track, frame by frame. See also `tracks.py`."""

import math
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.masks.boundaries import boundaries, pixels_near
from arrowseg.masks.runs import Keep, Runs
from arrowseg.model.overlaps import painting_order
from arrowseg.scoring.interface import Chunk, ChunkRows, Floats, Numbers, Scores, ScoreSettings, Tally
from arrowseg.scoring.matches import NO_MATCHES, confusion_table
from arrowseg.scoring.means import columns_of, labels_table, mean, ratio
from arrowseg.scoring.overlaps import Placed, meeting_boxes
from arrowseg.scoring.tracks import keyed, unkeyed

KINDS: tuple[str, ...] = ("mask",)

# Boundaries agree within this share of the frame's diagonal, rounded up to whole pixels.
_TOLERANCE = 0.008


class _Tracked(NamedTuple):
    """One side's mask of each track in each frame, in the order of their keys."""

    keys: Numbers
    runs: Runs


def score(chunk: Chunk, settings: ScoreSettings, notices: NoticeLog) -> Tally:
    ours, theirs = (_tracked(chunk, side, notices) for side in (chunk.predicted, chunk.truth))
    keys = np.union1d(ours.keys, theirs.keys)
    areas, lengths = np.zeros((2, 2, len(keys)), np.int64)
    shared, near = np.zeros(len(keys), np.int64), np.zeros((2, len(keys)), np.int64)
    frames, tracks = unkeyed(keys)
    sizes = np.column_stack([chunk.sample_rows[side].to_numpy() for side in ("height", "width")])
    for height, width in np.unique(sizes[frames], axis=0).tolist():
        own = np.flatnonzero((sizes[frames] == (height, width)).all(axis=1))
        first, second = (_masks_at(side, keys[own], height, width) for side in (ours, theirs))
        areas[:, own], shared[own] = (first.areas, second.areas), first.overlaps(second)
        first, second = (boundaries(runs, height, width) for runs in (first, second))
        radius = math.ceil(_TOLERANCE * math.sqrt(height**2 + width**2))
        lengths[:, own] = first.areas, second.areas
        near[:, own] = pixels_near(first, second, radius), pixels_near(second, first, radius)
    precision, recall = ratio(near, lengths, 1)
    return {
        "frames": keyed(chunk.samples, chunk.frames),
        "places": keyed(chunk.samples, chunk.frames)[frames],
        "tracks": tracks,
        "J": ratio(shared, areas.sum(axis=0) - shared, 1),
        "F": ratio(2 * precision * recall, precision + recall, 0),
    }


def _tracked(chunk: Chunk, side: ChunkRows, notices: NoticeLog) -> _Tracked:
    keys = keyed(side.frame, np.asarray(side.rows["track_id"], np.int64))
    order = np.argsort(keys, kind="stable")
    distinct, counts = np.unique(keys, return_counts=True)
    runs = _shown(chunk, side, keys, notices)
    return _Tracked(distinct, runs.take(order.tolist()).unite(counts.tolist()))


def _shown(chunk: Chunk, side: ChunkRows, keys: Numbers, notices: NoticeLog) -> Runs:
    """Each mask, less those of other tracks that win over it."""
    runs, placed = Runs.decode(side.rows["mask"]), Placed(side.frame, side.boxes)
    strength = np.argsort(painting_order(np.asarray(side.rows["confidence"]), side.areas))
    pairs, _ = meeting_boxes(placed, placed)
    pairs = pairs.where(
        (strength[pairs.first] < strength[pairs.second]) & (keys[pairs.first] != keys[pairs.second])
    )
    pairs = pairs.where(runs.take(pairs.first.tolist()).overlaps(runs.take(pairs.second.tolist())) > 0)
    covered, counts = np.unique(pairs.first, return_counts=True)
    message = f"These masks of the {chunk.role(side)} lie under others, which got the pixels."
    notices.add(Code.OVERLAPS, message, *chunk.example_ids(side.frame[covered]), count=len(covered))
    covers = runs.take(pairs.second.tolist()).unite(counts.tolist())
    places = np.arange(len(runs))
    places[covered] = len(runs) + np.arange(len(covered))
    return Runs.concatenate([runs, runs.take(covered.tolist()).combine(covers, Keep.FIRST_ALONE)]).take(
        places.tolist()
    )


def _masks_at(side: _Tracked, keys: Numbers, height: int, width: int) -> Runs:
    """An empty one where the side has none."""
    places = np.where(np.isin(keys, side.keys), side.keys.searchsorted(keys), len(side.keys))
    empty = Runs.from_crop(np.zeros((0, 0), bool), 0, 0, height, width)
    return Runs.concatenate([side.runs, empty]).take(places.tolist())


def finish(tally: Tally, settings: ScoreSettings, video_ids: pa.Array) -> Scores:
    """The tally is that of `tracks.mean_by_track`."""
    values = {"JF": (tally["J"] + tally["F"]) / 2, "J": tally["J"], "F": tally["F"]}
    summary = {name: mean(values[name]) for name in ("J", "F", "JF")}
    table = (
        f"{'J&F-Mean':>9}{'J-Mean':>9}{'F-Mean':>9}\n"
        f"{''.join(f'{own.mean():9.3f}' for own in values.values())}"
    )
    by_label, counts = _means(values, tally["labels"], len(settings.labels))
    by_sample, sizes = _means(values, tally["samples"], len(video_ids))
    tracks = pa.StructArray.from_arrays(
        [tally["tracks"].astype(np.int32), settings.names.take(tally["labels"]), *values.values()],
        ["track_id", "label", *values],
    )
    listed = pa.ListArray.from_arrays(np.append(0, sizes.cumsum()).astype(np.int32), tracks)
    nothing = np.zeros(0, np.int64)
    return Scores(
        summary,
        table,
        labels_table(settings, counts > 0, {**by_label, "objects": counts}),
        pa.table({"video_id": video_ids, **columns_of(by_sample), "tracks": listed}),
        np.nan_to_num(1 - by_sample["JF"], nan=-1),
        confusion_table(nothing, nothing, nothing, settings),
        NO_MATCHES,
    )


def _means(values: dict[str, Floats], groups: Numbers, size: int) -> tuple[dict[str, Floats], Numbers]:
    counts = np.bincount(groups, minlength=size)
    return {name: ratio(np.bincount(groups, own, size), counts) for name, own in values.items()}, counts
