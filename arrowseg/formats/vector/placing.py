"""Which features have pixels in which frames, and which frames the layer speaks for."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from arrowseg.diagnostics.errors import DataError
from arrowseg.formats.vector.extent import extent_of, meet_extent, probes_of
from arrowseg.formats.vector.frames import Frame
from arrowseg.formats.vector.layer import Layer
from arrowseg.formats.vector.paths import Floats, Paths, Places, box_around, paths_of
from arrowseg.formats.vector.projection import Features
from arrowseg.formats.vector.systems import System, system
from arrowseg.formats.vector.tiling import boxes_of, shared_out
from arrowseg.geo.alignment import Footprint
from arrowseg.masks.shapes import ShapeError, draw_features

# In pixels. A feature that was clipped to a tile may be a sliver on its edge.
_SLIVER = 2


class Drawing(NamedTuple):
    """The features that have pixels in one frame."""

    # Their places in the layer.
    features: Places
    # As `draw_features` takes them.
    points: bytes
    paths: bytes
    # How many pixels the boxes of their masks have.
    pixels: int


class Coverage(NamedTuple):
    # By the frames' ids.
    drawings: dict[str, Drawing]
    labelled: set[str]
    unplaced: list[str]
    # The places of the features that were skipped.
    broken: list[int]


def coverage_of(layer: Layer, frames: Sequence[Frame], *, skips: bool) -> Coverage:
    paths, faults = paths_of(layer)
    if faults and not len(paths.table):
        raise DataError(faults[min(faults)])
    if faults and not skips:
        mend = "To leave such features out, give on_error='skip' (--on-error skip)."
        raise DataError(f"{faults[min(faults)]} {mend}")
    return _coverage(layer, paths, frames)._replace(broken=sorted(faults))


def own_coverage(layer: Layer, frame: Frame) -> Drawing | None:
    """For a layer that was made for one frame. It may be empty, but may not lie elsewhere."""
    paths, faults = paths_of(layer)
    if faults:
        raise DataError(faults[min(faults)])
    if not len(paths.table):
        return None
    return _coverage(layer, paths, [frame], _SLIVER).drawings.get(frame.video_id)


def _coverage(layer: Layer, all_paths: Paths, frames: Sequence[Frame], margin: int = 0) -> Coverage:
    features = _features(layer, all_paths)
    extent, groups = extent_of(features), _by_system(frames)
    if not groups:
        raise DataError(
            "none of the samples has a place on the map, so its features cannot be drawn on them. "
            "Give like= a dataset of tiles, or images= GeoTIFFs that have a coordinate system."
        )
    labelled: set[str] = set()
    drawings, probes = {}, []
    for target, group in groups.items():
        ids, footprints = list(group), list(group.values())
        boxes = boxes_of(footprints)
        for place, paths in shared_out(features.near(box_around(boxes), target), footprints, boxes):
            if drawing := _drawing(paths, footprints[place], layer.ids, ids[place]):
                drawings[ids[place]] = drawing
        probes.append(probes_of(footprints, target, features.system, margin))
        labelled.update(
            ids[place] for place in np.flatnonzero(meet_extent(probes[-1], extent, features.system))
        )
    if not labelled and not drawings:
        raise _elsewhere(extent, np.concatenate(probes), features.system)
    placed = {video_id for group in groups.values() for video_id in group}
    unplaced = [frame.video_id for frame in frames if frame.video_id not in placed]
    return Coverage(drawings, labelled | drawings.keys(), unplaced, [])


def _features(layer: Layer, paths: Paths) -> Features:
    if not len(paths.table):
        raise DataError("it has no feature with a geometry, so it covers no sample. Check the file.")
    if layer.crs is None:
        raise DataError(
            "it has no coordinate system. Give it the one that it is in, with QGIS's Assign Projection, "
            "`ogr2ogr -a_srs` or GeoPandas's set_crs."
        )
    return Features(paths, system(layer.crs), layer.ids)


def _by_system(frames: Sequence[Frame]) -> dict[System, dict[str, Footprint]]:
    groups: dict[System, dict[str, Footprint]] = defaultdict(dict)
    for video_id, footprint, _ in frames:
        if footprint and footprint.grid.crs:
            groups[system(footprint.grid.crs)][video_id] = footprint
    return groups


def _drawing(paths: Paths, frame: Footprint, ids: NDArray[np.int64], video_id: str) -> Drawing | None:
    """The masks are drawn here only to be looked at. Encoding them costs far more, and is left to shards."""
    numbers = _counted(paths.table["feature"])
    features = paths.table["feature"][numbers.searchsorted(np.arange(numbers[-1] + 1))]
    try:
        runs = draw_features(paths.points.tobytes(), paths.table.tobytes(), frame.height, frame.width)
    except DataError as error:
        what = f"its feature {ids[features[error.position]]}" if isinstance(error, ShapeError) else "it"
        raise DataError(f"{what} cannot be drawn on the sample {video_id!r}: {error}") from error
    if not (has_pixels := runs.areas > 0).any():
        return None
    points, table = paths.take(np.flatnonzero(has_pixels[numbers]))
    # So that a change to other features leaves these bytes as they are.
    table["feature"], table["part"] = _counted(table["feature"]), _counted(table["part"])
    pixels = (runs.boxes[:, 2:] - runs.boxes[:, :2]).prod(axis=1).sum()
    return Drawing(features[has_pixels], points.tobytes(), table.tobytes(), int(pixels))


def _counted(numbers: NDArray[Any]) -> NDArray[Any]:
    """From 0, going up wherever they change."""
    return np.concatenate([[0], np.cumsum(numbers[1:] != numbers[:-1])])


def _elsewhere(extent: Floats, probes: Floats, own: System) -> DataError:
    points = probes.reshape(-1, 2)
    points = points[np.isfinite(points).all(axis=1)]
    samples = _spelled(box_around(points)) if len(points) else "beyond its reach"
    mend = "Check that they are of one place, and that the file names the system that it is in."
    if meet_extent(probes, extent[[1, 0, 3, 2]], own).any():
        mend = "Its x and y are swapped. Swap them back, as QGIS's Swap X and Y Coordinates does."
    return DataError(
        f"it covers no sample. In {own.name!r} its features lie {_spelled(extent)}, and the samples "
        f"{samples}. {mend}"
    )


def _spelled(box: Floats) -> str:
    return "from ({:.8g}, {:.8g}) to ({:.8g}, {:.8g})".format(*box)
