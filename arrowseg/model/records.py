"""One sample at a time, as plain records: what format readers produce and format writers consume.

Fields are named after the columns of the tables. `extra` is JSON text (see `arrowseg.model.extras`).
"""

from collections.abc import Sequence
from datetime import date

from msgspec import Struct
from msgspec.structs import replace

from arrowseg.model.annotations import NO_ANNOTATIONS, Annotations
from arrowseg.model.meaning import Meaning


class Asset(Struct, frozen=True, gc=False):
    """An image file. `path` is relative to a root of the dataset and uses forward slashes."""

    path: str
    band: str = "rgb"
    frame: int = 0
    capture: str | None = None
    captured_on: date | None = None
    root_id: int = 0
    data: bytes | None = None


class Sample(Struct, frozen=True, omit_defaults=True):
    """A row of `samples`, with its rows of `splits`, `assets` and `annotations`."""

    video_id: str
    width: int
    height: int
    frame_count: int = 1
    labelled: bool = True
    tile_x: int | None = None
    tile_y: int | None = None
    zoom: int | None = None
    west: float | None = None
    south: float | None = None
    east: float | None = None
    north: float | None = None
    extra: str | None = None
    splits: Sequence[str] = ()
    assets: Sequence[Asset] = ()
    annotations: Annotations = NO_ANNOTATIONS


class Label(Struct, frozen=True):
    """A row of `labels`. A label without a `label_id` is given the next free one when it is stored."""

    label: str
    label_id: int | None = None
    is_thing: bool | None = None
    color: str | None = None
    original_id: int | None = None
    extra: str | None = None

    def is_stuff(self, *, by_default: bool) -> bool:
        return by_default if self.is_thing is None else not self.is_thing


class Dataset(Struct, frozen=True):
    """A row of `datasets`, with its labels in stored order and what they mean."""

    name: str
    format: str
    roots: tuple[str, ...] = ()
    void_id: int = 0
    extra: str | None = None
    labels: tuple[Label, ...] = ()
    meaning: Meaning = Meaning()

    def stuff(self) -> frozenset[str]:
        """The labels of regions, as against objects."""
        by_default = self.meaning.stuff_by_default
        return frozenset(label.label for label in self.labels if label.is_stuff(by_default=by_default))

    def like_no_mask(self) -> frozenset[str]:
        """The labels whose masks say what a pixel with no mask does: void, or else background."""
        if self.meaning.has_void:
            return frozenset(self.meaning.void_labels)
        return frozenset(filter(None, [self.meaning.background]))


def with_root_ids(sample: Sample, root_ids: Sequence[int]) -> Sample:
    """The sample, with its images pointing at the places that their roots have in the new dataset."""
    if all(asset.root_id == root_ids[asset.root_id] for asset in sample.assets):
        return sample
    assets = [replace(asset, root_id=root_ids[asset.root_id]) for asset in sample.assets]
    return replace(sample, assets=assets)
