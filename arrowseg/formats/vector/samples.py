"""What one sample gets of a layer, and how that becomes its rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from msgspec import Struct
from msgspec.structs import replace

from arrowseg.diagnostics.errors import DataError
from arrowseg.formats.common.interface import Item, ReadContext
from arrowseg.formats.geotiff.headers import read_header
from arrowseg.formats.vector.frames import Frame
from arrowseg.io.volumes.location import Location
from arrowseg.masks.shapes import draw_features
from arrowseg.model.annotations import NO_ANNOTATIONS, Annotations
from arrowseg.model.placed import on_grid
from arrowseg.model.records import Asset, Sample


class Share(Struct, frozen=True):
    """It holds all that its rows are made from, so a sync reads only the samples whose features changed."""

    frame: Frame
    is_labelled: bool
    # As `draw_features` takes them. Each feature has a pixel.
    points: bytes = b""
    paths: bytes = b""
    # For each feature.
    labels: Sequence[str] = ()
    ids: Sequence[int] = ()
    extras: Sequence[str | None] = ()
    # Set once it is prepared.
    rows: Annotations | None = None


class BrokenShare(Share, frozen=True):
    """Of a sample whose own file cannot be read."""

    fault: str = ""


@dataclass(frozen=True)
class ShareReader:
    # The folder of the scenes.
    root: Location

    def __call__(self, item: Item[Share], context: ReadContext) -> Sample:
        share = item.payload
        sample = context.like or self._of_scene(share.frame)
        if isinstance(share, BrokenShare):
            raise DataError(share.fault)
        return replace(
            sample,
            labelled=share.is_labelled,
            annotations=share.rows or _rows(share, context.codec),
        )

    def inputs(self, item: Item[Share]) -> Iterator[Location]:
        if scene := item.payload.frame.scene:
            yield self.root / scene

    def _of_scene(self, frame: Frame) -> Sample:
        scene = frame.scene or ""
        size = frame.footprint or read_header(self.root / scene)
        sample = Sample(frame.video_id, size.width, size.height, assets=[Asset(scene)])
        return on_grid(sample, frame.footprint.grid) if frame.footprint else sample


def prepare(items: Sequence[Item[Share]], codec: str) -> list[Item[Share]]:
    return [replace(item, payload=replace(item.payload, rows=_rows(item.payload, codec))) for item in items]


def _rows(share: Share, codec: str) -> Annotations:
    if not share.labels or (size := share.frame.footprint) is None:
        return NO_ANNOTATIONS
    runs = draw_features(share.points, share.paths, size.height, size.width)
    return Annotations.of_masks(runs, codec, share.labels, segment_id=share.ids, extra=share.extras)
