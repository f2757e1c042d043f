"""Where a sample's frames are in a new delivery, which may have put others before or between them."""

from collections.abc import Mapping
from posixpath import basename, splitext

from msgspec.structs import replace

from arrowseg.model.records import Sample
from arrowseg.storage.marks import Mark, Marked, Record, Row


def moved_frames(old: Sample, delivered: Record, new: Marked, *, videos: bool) -> dict[int, int]:
    """The new number of each frame that is still there. A frame is known by the name of its image."""
    before, after = _names(old), {name: frame for frame, name in _names(new.sample).items()}
    moves = {frame: after[name] for frame, name in before.items() if name in after}
    if old.frame_count == new.sample.frame_count and all(frame == to for frame, to in moves.items()):
        return {frame: frame for frame in range(old.frame_count)}
    taken = set(moves.values())
    unnamed = (frame for frame in range(min(old.frame_count, new.sample.frame_count)) if frame not in before)
    moves |= {frame: frame for frame in unnamed if frame not in taken}
    labelled = _labelled_frame(delivered, old.frame_count)
    if not videos and moves.get(labelled) not in new.sample.annotations.start_frame:
        # The labels of a tile lie on one capture, whichever that is.
        moves[labelled] = _labelled_frame(new.record, new.sample.frame_count)
    return moves


def _labelled_frame(record: Record, count: int) -> int:
    """The one that has all the rows, or else the last."""
    frames = {mark.start_frame for mark in record.marks()}
    return frames.pop() if len(frames) == 1 else count - 1


def _names(sample: Sample) -> dict[int, str]:
    return {asset.frame: asset.capture or splitext(basename(asset.path))[0] for asset in sample.assets}


def moved_mark(mark: Mark, moves: Mapping[int, int]) -> Mark:
    """A frame that has gone gets a number below 0."""
    start, end = (moves.get(frame, -1) for frame in (mark.start_frame, mark.end_frame))
    return mark._replace(start_frame=start, end_frame=end)


def moved_row(row: Row, moves: Mapping[int, int]) -> Row:
    mark = moved_mark(row.mark, moves)
    return Row(mark, replace(row.values, start_frame=mark.start_frame, end_frame=mark.end_frame))
