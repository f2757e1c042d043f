"""Which objects and frames of a video count for J and F, by the rules of DAVIS's semi-supervised task."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.errors import DataError
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.formats.coverage import frame_lists
from arrowseg.model.records import Dataset
from arrowseg.scoring.interface import NONE, Numbers, ScoreSettings, Tally
from arrowseg.scoring.pairing import Pairing, Scored
from arrowseg.storage.selections import RowSet

_BITS = 32
_ROW = np.dtype([(name, np.int32) for name in ("sample", "frame", "track", "label")])
_Rows = NDArray[np.void]


def keyed(groups: NDArray[Any], numbers: NDArray[Any]) -> Numbers:
    """One number that sorts as the pair does. `numbers` fit an int32."""
    return np.asarray((groups.astype(np.int64) << _BITS) + numbers)


def unkeyed(keys: Numbers) -> tuple[Numbers, Numbers]:
    numbers = keys.astype(np.int32).astype(np.int64)
    return (keys - numbers) >> _BITS, numbers


def with_tracks(pairing: Pairing, ours: Dataset, theirs: Dataset, notices: NoticeLog) -> Pairing:
    """The masks that are of objects. Each of those must have a track."""
    truth = _tracked(pairing.truth, ours, ours.stuff(), "truth", notices)
    predicted = _tracked(pairing.predicted, theirs, ours.stuff() | theirs.stuff(), "predictions", notices)
    return replace(pairing, truth=truth, predicted=predicted)


def _tracked(
    side: Sequence[Scored], dataset: Dataset, stuff: frozenset[str], role: str, notices: NoticeLog
) -> list[Scored]:
    no_classes = pa.array([dataset.meaning.background, *dataset.meaning.void_labels], pa.string())
    kept, untracked, lacking = [], 0, 0
    for part in side:
        label, track, is_crowd = part.selected.columns(
            "annotations", ["label", "track_id", "is_crowd"]
        ).columns
        is_class = part.selected.annotations.flags() & ~np.asarray(pc.is_in(label, no_classes), bool)
        has_track = np.asarray(track.is_valid(), bool)
        needs_none = np.asarray(pc.or_(is_crowd, pc.is_in(label, pa.array(stuff, pa.string()))), bool)
        untracked += int(np.sum(is_class & ~has_track))
        lacking += int(np.sum(is_class & ~has_track & ~needs_none))
        rows = RowSet.of(is_class & has_track)
        kept.append(replace(part, selected=replace(part.selected, annotations=rows)))
    if lacking or (untracked and not any(part.selected.annotations.count for part in kept)):
        raise DataError(
            f"The metric jf pairs objects by track_id, and {lacking or untracked:,} masks of the {role} "
            f"({dataset.name!r}) have none. Give them one, select those with 'track_id IS NOT NULL', or "
            "choose another metric."
        )
    message = f"Stuff and crowds of the {role} have no track, so they were left out."
    notices.add(Code.OTHER_KINDS, message, count=untracked)
    return kept


class _Video(NamedTuple):
    name: str
    # Those that the truth labels.
    frames: Numbers
    truth: _Rows
    # The truth's rows that its selection leaves out.
    left_out: _Rows
    # The frame, track, J and F of each mask that either side has.
    measured: Tally
    # The frames that the model saw, if it lists them.
    seen: Sequence[int] | None


def mean_by_track(tally: Tally, pairing: Pairing, settings: ScoreSettings, notices: NoticeLog) -> Tally:
    """From the tally of `jf.score`: the sample, track, label, J and F of each object that counts."""
    found = [
        own | {"samples": np.full(len(own["tracks"]), sample)}
        for sample, video in enumerate(_videos(tally, pairing, settings))
        if (own := _objects(video, notices))
    ]
    if not found:
        raise DataError(
            "The metric jf has nothing to score. It follows the objects of a video's first labelled frame, "
            "and leaves out that frame and the last, so it needs 3 or more. Choose another metric."
        )
    return {name: np.concatenate([own[name] for own in found]) for name in found[0]}


def _objects(video: _Video, notices: NoticeLog) -> Tally | None:
    truth, left_out, measured = video.truth, video.left_out, video.measured
    tracks, firsts = np.unique(truth["track"], return_index=True)
    strangers = np.setdiff1d(measured["tracks"], np.append(tracks, left_out["track"]))
    message = "The truth has no such tracks, so these objects of the predictions were not scored."
    notices.add(Code.NOT_IN_TRUTH, message, *_named(video, strangers), count=len(strangers))
    frames = _chosen_frames(video, tracks)
    if not len(tracks):
        return None
    # The evaluator takes the numbers up to the highest in the first frame.
    given = np.concatenate([rows["track"][rows["frame"] == frames[0]] for rows in (truth, left_out)])
    is_given = tracks <= given.max() if len(given) else np.zeros(len(tracks), bool)
    frames = frames[1:-1]
    counts = np.ones((len(tracks), len(frames)), bool)
    # An object is not scored on a frame where all its rows were left out.
    counts[_cells(tracks, frames, left_out["track"], left_out["frame"])[1]] = False
    counts[_cells(tracks, frames, truth["track"], truth["frame"])[1]] = True
    counts &= is_given[:, None]
    is_scored = counts.any(axis=1)
    message = (
        "As in DAVIS, these objects were not scored: they enter after the first labelled frame, or their "
        "video has no labelled frame between its first and its last."
    )
    notices.add(Code.OTHER_KINDS, message, *_named(video, tracks[~is_scored]), count=int((~is_scored).sum()))
    if not is_scored.any():
        return None
    if video.seen is not None:
        message = "The predictions do not cover these videos' frames, so their objects count as missed there."
        notices.add(Code.NOT_SEEN, message, video.name, count=len(np.setdiff1d(frames, video.seen)))
    found: Tally = {"tracks": tracks[is_scored], "labels": truth["label"][firsts][is_scored]}
    is_inside, cells = _cells(tracks, frames, measured["tracks"], measured["frames"])
    for name in ("J", "F"):
        # Where neither side has a mask, they agree.
        values = np.ones(counts.shape)
        values[cells] = measured[name][is_inside]
        found[name] = values[is_scored].mean(axis=1, where=counts[is_scored])
    return found


def _chosen_frames(video: _Video, tracks: NDArray[Any]) -> Numbers:
    """The labelled frames, less those that the selection took these tracks from and those beyond them."""
    frames, kept = video.frames, video.truth["frame"]
    emptied = np.setdiff1d(video.left_out["frame"][np.isin(video.left_out["track"], tracks)], kept)
    if len(emptied) and emptied[0] < kept[0]:
        frames = frames[frames >= kept[0]]
    if len(emptied) and emptied[-1] > kept[-1]:
        frames = frames[frames <= kept[-1]]
    return np.setdiff1d(frames, emptied)


def _cells(
    tracks: NDArray[Any], frames: Numbers, own_tracks: NDArray[Any], own_frames: NDArray[Any]
) -> tuple[NDArray[np.bool_], tuple[Numbers, Numbers]]:
    """Which of some rows lie in a grid of tracks by frames, and where those do."""
    is_inside = np.isin(own_tracks, tracks) & np.isin(own_frames, frames)
    return is_inside, (tracks.searchsorted(own_tracks[is_inside]), frames.searchsorted(own_frames[is_inside]))


def _named(video: _Video, tracks: NDArray[Any]) -> list[str]:
    return [f"{video.name}: {track}" for track in tracks[:5].tolist()]


def _videos(tally: Tally, pairing: Pairing, settings: ScoreSettings) -> Iterator[_Video]:
    truth, left_out = (
        _rows(side, settings) for side in (pairing.truth, [own.left_out() for own in pairing.truth])
    )
    (labelled_samples, labelled), (samples, frames) = unkeyed(tally["frames"]), unkeyed(tally["places"])
    measured = {"frames": frames, **{name: tally[name] for name in ("tracks", "J", "F")}}
    seen, numbers = dict(_seen_frames(pairing)), np.arange(len(pairing.video_ids) + 1)
    spans = (
        (slice(*ends) for ends in pairwise(column.searchsorted(numbers).tolist()))
        for column in (labelled_samples, truth["sample"], left_out["sample"], samples)
    )
    for sample, (name, *own) in enumerate(zip(pairing.video_ids.to_pylist(), *spans, strict=True)):
        columns = {key: column[own[3]] for key, column in measured.items()}
        yield _Video(name, labelled[own[0]], truth[own[1]], left_out[own[2]], columns, seen.get(sample))


def _rows(side: Sequence[Scored], settings: ScoreSettings) -> _Rows:
    """The masks that have a track, by sample and frame."""
    pieces = [np.zeros(0, _ROW)]
    for part in side:
        table = part.selected.columns("annotations", ["start_frame", "track_id", "label", "kind"])
        is_tracked = pc.and_(table["track_id"].is_valid(), pc.equal(table["kind"], "mask"))
        is_kept = part.selected.annotations.flags() & np.asarray(is_tracked, bool)
        table, rows = table.filter(is_kept), np.empty(np.count_nonzero(is_kept), _ROW)
        rows["sample"], rows["label"] = (
            part.numbers[part.owners[is_kept]],
            pc.index_in(table["label"], settings.names),
        )
        rows["frame"], rows["track"] = table["start_frame"], table["track_id"]
        pieces.append(rows)
    rows = np.concatenate(pieces)
    return rows[np.lexsort((rows["frame"], rows["sample"]))]


def _seen_frames(pairing: Pairing) -> Iterator[tuple[int, Sequence[int]]]:
    for part in pairing.predicted:
        for row, listed in frame_lists(part.selected.columns("samples", ["extra"])[0]).items():
            if (sample := int(part.numbers[row])) != NONE and listed.is_complete and pairing.is_seen[sample]:
                yield sample, listed.frames
