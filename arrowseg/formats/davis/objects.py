"""The value that each mask of a video gets in DAVIS's maps."""

from collections.abc import Collection, Hashable, Iterator, Mapping
from itertools import filterfalse, groupby
from operator import itemgetter

import pyarrow as pa
import pyarrow.compute as pc

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.errors import DataError
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.formats.common.interface import LEFT_OUT, Rows
from arrowseg.model.records import Dataset, Sample

NO_OBJECT, VOID = 0, 255
_OBJECTS = range(NO_OBJECT + 1, VOID)


def track_numbers(everything: Rows) -> dict[str, dict[int, int]]:
    """The numbers of all the tracks of each video in which some masks need a free one.

    So no filter changes a track's number, or gives it to another object.
    """
    numbers = {}
    for video_id, pairs in groupby(_tracks(everything), key=itemgetter(0)):
        own = {track for _, track in pairs}
        tracks = {track for track in own if track is not None}
        if 0 < len(tracks) <= len(_OBJECTS) and not all(track in _OBJECTS for track in own):
            numbers[video_id] = _numbered(tracks)
    return numbers


def _tracks(rows: Rows) -> Iterator[tuple[str, int | None]]:
    for batch in rows.batches("annotations", ["video_id", "track_id", "kind"]):
        masks = pa.Table.from_batches([batch]).filter(pc.equal(batch["kind"], "mask"))
        pairs = masks.group_by(["video_id", "track_id"], use_threads=False).aggregate([])
        # Only a batch's first and last videos can go on in another.
        order = pc.sort_indices(pc.index_in(pairs["video_id"], masks["video_id"].unique()))
        yield from zip(*(pairs[name].take(order).to_pylist() for name in pairs.column_names), strict=True)


def _numbered(tracks: Collection[int]) -> dict[int, int]:
    """Each track's own id where a map can hold it, and else the lowest free number."""
    others = sorted(track for track in tracks if track not in _OBJECTS)
    free = filterfalse(tracks.__contains__, _OBJECTS)
    return {track: track for track in tracks if track in _OBJECTS} | dict(zip(others, free, strict=False))


def number_objects(
    sample: Sample, dataset: Dataset, known: Mapping[int, int], notices: NoticeLog
) -> list[int]:
    """A value for each mask. `known` is the video's entry of `track_numbers`."""
    rows, meaning = sample.annotations, dataset.meaning
    no_objects = {LEFT_OUT: NO_OBJECT, meaning.background: NO_OBJECT} | dict.fromkeys(
        meaning.void_labels, VOID
    )
    is_video = meaning.videos and sample.frame_count > 1
    # With no track, nothing tells a video's objects of one class apart from frame to frame.
    objects: dict[int, Hashable] = {
        row: track if track is not None else (label,) if is_video else (label, row)
        for row, (label, track) in enumerate(zip(rows.label, rows.track_id, strict=True))
        if label not in no_objects
    }
    distinct = dict.fromkeys(objects.values())
    if len(distinct) > len(_OBJECTS):
        raise DataError(
            f"{sample.video_id!r} has {len(distinct):,} objects, and a map has room for {len(_OBJECTS)}. "
            "Select fewer, as with a condition on track_id, or choose another format."
        )
    tracks = {own for own in distinct if isinstance(own, int)}
    untracked = [own for own in distinct if not isinstance(own, int)]
    if not known or len(known) + len(untracked) > len(_OBJECTS):
        known = _numbered(tracks)
    free = filterfalse(set(known.values()).__contains__, _OBJECTS)
    numbers: dict[Hashable, int] = dict(zip(untracked, free, strict=False))
    for track in sorted(tracks):
        numbers[track] = known[track]
        if known[track] != track:
            message = "DAVIS numbers objects from 1 to 254, so these tracks took the lowest free numbers."
            notices.add(Code.RENUMBERED, message, f"{sample.video_id}: {track} to {known[track]}")
    message = "Masks with no track_id were given free numbers. In a video, those of one class are one object."
    notices.add(Code.RENUMBERED, message, sample.video_id, count=len(untracked))
    return [
        numbers[objects[row]] if row in objects else no_objects[label] for row, label in enumerate(rows.label)
    ]
