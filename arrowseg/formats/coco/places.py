"""An image's place on the map, under a key of its entry that COCO's tools pass over."""

from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import asdict, replace

from arrowseg.geo.grids import GRID_KEY, Bounds, Grid, grid_of
from arrowseg.geo.places import Place
from arrowseg.model.extras import extra_text
from arrowseg.model.records import Sample

PLACE = "arrowseg_place"


class _Place(Struct, omit_defaults=True):
    # The size of the image that it was written for.
    size: tuple[int, int]
    bounds: Bounds | None = None
    grid: Grid | None = None


def place_entry(sample: Sample) -> dict[str, Any]:
    bounds = Bounds(own.west, own.south, own.east, own.north) if (own := Place.of(sample)) else None
    grid = grid_of(sample.extra)
    return {PLACE: _Place((sample.width, sample.height), bounds, grid)} if bounds or grid else {}


def with_place(sample: Sample, entry: object) -> Sample:
    """`entry` is the value of PLACE. A tool that resized or cut the image has made it untrue."""
    place = msgspec.convert(entry, _Place)
    if place.size != (sample.width, sample.height):
        return sample
    if place.grid:
        document = msgspec.json.decode(sample.extra or "{}") | {GRID_KEY: asdict(place.grid)}
        sample = replace(sample, extra=extra_text(document))
    return replace(sample, **place.bounds._asdict()) if place.bounds else sample
