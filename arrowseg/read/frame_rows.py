"""Which rows of a part belong to which frame. This is the one definition of a frame's rows."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from arrowseg.formats.coverage import frame_lists
from arrowseg.model.records import Sample
from arrowseg.storage.selections import PartSelection

# A frame's key is its sample's row number, shifted by this, plus its own number.
_FRAME_BITS = 32


class FrameRows:
    """A sample has a frame wherever a selected row starts, or else just its last frame.

    If the selection `keeps_frames`, it also has its other labelled frames: those of its other rows, and those
    that its source lists.

    A frame's rows are those that start on it, and the markers that span it. `samples` and `frames` list the
    frames in order. Where `in_order`, the rows of each lie from its `starts` to its `stops`.
    """

    def __init__(self, selected: PartSelection, frame_counts: NDArray[np.int32]) -> None:
        rows, firsts, lasts = _keys_of_rows(selected, frame_counts)
        keys = firsts
        if selected.keeps_frames and (frame_counts > 1).any():
            keys = _labelled_keys(selected, frame_counts)
        is_bare = selected.samples.flags()
        is_bare[keys >> _FRAME_BITS] = False
        bare = np.flatnonzero(is_bare)
        keys = np.union1d(keys, (bare << _FRAME_BITS) + frame_counts[bare] - 1)
        self.samples, self.frames = np.divmod(keys, 1 << _FRAME_BITS)
        self.in_order = bool((firsts == lasts).all() and (np.diff(firsts) >= 0).all())
        self.starts = self.stops = np.zeros(len(keys), np.int64)
        self._by_length = [] if self.in_order else _by_length(rows, firsts, lasts)
        if self.in_order and len(rows):
            first, after = (np.searchsorted(firsts, keys, side) for side in ("left", "right"))
            self.starts = np.where(first < after, rows[np.minimum(first, len(rows) - 1)], 0)
            self.stops = np.where(first < after, rows[after - 1] + 1, 0)

    def scattered(self, sample: int, frame: int) -> NDArray[np.int64]:
        """The row numbers of a frame, in a part that is not `in_order`."""
        key = (sample << _FRAME_BITS) + frame
        found = []
        for longest, rows, firsts, lasts in self._by_length:
            near = slice(firsts.searchsorted(key - longest), firsts.searchsorted(key + 1))
            if not longest and len(self._by_length) == 1:  # Rows of one frame each keep their stored order.
                return rows[near]
            found.append(rows[near][lasts[near] >= key])
        return np.sort(np.concatenate(found))


_Numbers = NDArray[np.int64]


def on_frame(starts: NDArray[Any], ends: NDArray[Any], frame: int) -> NDArray[np.bool_]:
    """Which of one sample's rows belong to a frame."""
    return np.asarray((starts <= frame) & (frame <= ends))


def framed_records(selected: PartSelection) -> Iterator[tuple[Sample, list[int]]]:
    """The selection's records, each with its frames."""
    frames = frames_by_sample(selected)
    return ((sample, frames.get(sample.video_id, [0])) for sample in selected.records())


def frames_of_each_sample(selected: PartSelection) -> _Numbers:
    """How many frames each of a part's samples has in the selection."""
    frame_counts = selected.columns("samples", ["frame_count"])[0].to_numpy()
    return np.bincount(FrameRows(selected, frame_counts).samples, minlength=len(frame_counts))


def frames_by_sample(selected: PartSelection) -> dict[str, list[int]]:
    """The frames of each selected sample that has more than one in all."""
    video_ids, counts = selected.columns("samples", ["video_id", "frame_count"]).columns
    frame_counts = counts.to_numpy()
    if not (frame_counts > 1).any():
        return {}
    found = FrameRows(selected, frame_counts)
    samples, starts = np.unique(found.samples, return_index=True)
    each = zip(
        samples.tolist(), video_ids.take(samples).to_pylist(), np.split(found.frames, starts)[1:], strict=True
    )
    return {video_id: frames.tolist() for sample, video_id, frames in each if frame_counts[sample] > 1}


def _labelled_keys(selected: PartSelection, frame_counts: NDArray[np.int32]) -> _Numbers:
    starts = selected.columns("annotations", ["start_frame"])[0].to_numpy()
    pieces = [(selected.owners("annotations").astype(np.int64) << _FRAME_BITS) + starts]
    for sample, listed in frame_lists(selected.columns("samples", ["extra"])[0]).items():
        frames = [frame for frame in listed.frames if 0 <= frame < frame_counts[sample]]
        pieces.append((sample << _FRAME_BITS) + np.array(frames, np.int64))
    keys = np.concatenate(pieces)
    return np.asarray(keys[selected.samples.flags()[keys >> _FRAME_BITS]])


def frame_of_each_row(
    selected: PartSelection, frame_counts: NDArray[np.int32], frames: FrameRows
) -> _Numbers:
    """The place in `frames` of the frame on which each selected row starts."""
    if frames.in_order:
        rows = np.flatnonzero(selected.annotations.flags())
        counts = rows.searchsorted(frames.stops) - rows.searchsorted(frames.starts)
        return np.repeat(np.arange(len(counts)), counts)
    _, firsts, _ = _keys_of_rows(selected, frame_counts)
    return np.searchsorted((frames.samples << _FRAME_BITS) + frames.frames, firsts)


def _keys_of_rows(
    selected: PartSelection, frame_counts: NDArray[np.int32]
) -> tuple[_Numbers, _Numbers, _Numbers]:
    """The selected rows' numbers, and the keys of their first and last frames."""
    rows = np.flatnonzero(selected.annotations.flags())
    firsts = lasts = selected.owners("annotations")[rows].astype(np.int64) << _FRAME_BITS
    if (frame_counts > 1).any():
        spans = selected.columns("annotations", ["start_frame", "end_frame"])
        firsts, lasts = (firsts + column.to_numpy()[rows] for column in spans.columns)
    return rows, firsts, lasts


def _by_length(
    rows: _Numbers, firsts: _Numbers, lasts: _Numbers
) -> list[tuple[int, _Numbers, _Numbers, _Numbers]]:
    """Rows of about one length, by their first frames. So one long marker does not widen every search."""
    _, magnitudes = np.frexp(lasts - firsts)
    groups = []
    for magnitude in np.unique(magnitudes).tolist():
        own = np.flatnonzero(magnitudes == magnitude)
        own = own[np.argsort(firsts[own], kind="stable")]
        groups.append((2**magnitude - 1, rows[own], firsts[own], lasts[own]))
    return groups
