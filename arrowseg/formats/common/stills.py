"""A sample's frames, one at a time."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from arrowseg.model.meaning import Meaning
from arrowseg.model.records import Asset, Sample


def is_one_picture(frame_count: int, frames: Sequence[int], meaning: Meaning) -> bool:
    """Whether a sample with these labelled frames is a photo or a tile's captures, and not a video."""
    return frame_count == 1 or (list(frames) == [frame_count - 1] and not meaning.videos)


def stills(sample: Sample, frames: Sequence[int]) -> Iterator[Sample]:
    """Each frame as a sample of one frame, with the same id. A row goes with the frame on which it starts."""
    if sample.frame_count == 1:
        yield from (sample for _ in frames)
        return
    rows = sample.annotations
    positions: dict[int, list[int]] = defaultdict(list)
    for position, frame in enumerate(rows.start_frame):
        positions[frame or 0].append(position)
    assets: dict[int, list[Asset]] = defaultdict(list)
    for asset in sample.assets:
        assets[asset.frame].append(replace(asset, frame=0))
    for frame in frames:
        own = positions[frame]
        annotations = rows.take(own).replace(start_frame=[0] * len(own), end_frame=[0] * len(own))
        yield replace(sample, frame_count=1, assets=assets[frame], annotations=annotations)
