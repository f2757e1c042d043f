"""Geometries as flat arrays: the rings, lines and points of many features."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from arrowseg.diagnostics.errors import DataError
from arrowseg.formats.vector.layer import Layer, import_geo
from arrowseg.masks.shapes import FEATURE_PATH, PathKind

Floats = NDArray[np.float64]
Places = NDArray[np.intp]

_FEATURES_AT_ONCE = 1 << 14
# Shapely's numbers for types. All those above a polygon's are of several parts.
_POLYGON = 3


class Paths(NamedTuple):
    # A row for each point, which starts with x and y.
    points: Floats
    # An array of FEATURE_PATH, whose points follow one another. `feature` is a place in the layer.
    table: NDArray[Any]

    @classmethod
    def of(cls, points: Floats, table: NDArray[Any], counts: NDArray[Any]) -> "Paths":
        """With this many of the points for each path of the table."""
        table = table.copy()
        table["end"] = np.cumsum(counts)
        table["start"] = table["end"] - counts
        return cls(points, table)

    @classmethod
    def concatenate(cls, pieces: Sequence["Paths"]) -> "Paths":
        points, tables = zip(*pieces, strict=True)
        return cls.of(
            np.concatenate(points), np.concatenate(tables), np.concatenate([p.counts for p in pieces])
        )

    @property
    def counts(self) -> NDArray[np.int64]:
        return np.asarray(self.table["end"] - self.table["start"])

    def points_of(self, path: int) -> Floats:
        return self.points[self.table["start"][path] : self.table["end"][path]]

    def take(self, rows: Places) -> "Paths":
        table = self.table.take(rows)
        counts = table["end"] - table["start"]
        shifts = np.repeat(table["end"] - np.cumsum(counts), counts)
        return Paths.of(self.points.take(shifts + np.arange(len(shifts)), axis=0), table, counts)

    def replacing(self, new: dict[int, Floats]) -> "Paths":
        """With other points for some paths."""
        if not new:
            return self
        counts, pieces, done = self.counts, [], 0
        for path, points in sorted(new.items()):
            pieces += [self.points[done : self.table["start"][path]], points]
            counts[path], done = len(points), self.table["end"][path]
        return Paths.of(np.concatenate([*pieces, self.points[done:]]), self.table, counts)

    def boxes(self) -> Floats:
        """For each path, its least x and y, and then its greatest."""
        if not len(self.table):
            return np.empty((0, 4))
        ends = (np.minimum, np.maximum)
        return np.column_stack(
            [end.reduceat(self.points[:, axis], self.table["start"]) for end in ends for axis in (0, 1)]
        )

    def feature_at(self, point: int) -> int:
        return int(self.table["feature"][self.table["end"].searchsorted(point, "right")])


def meeting(boxes: Floats, box: Floats) -> NDArray[np.bool_]:
    x0, y0, x1, y1 = boxes.T
    return np.asarray((x0 <= box[2]) & (y0 <= box[3]) & (x1 >= box[0]) & (y1 >= box[1]))


def box_around(boxes: Floats) -> Floats:
    """Of some boxes, or of some points."""
    return np.array([boxes[:, 0].min(), boxes[:, 1].min(), boxes[:, -2].max(), boxes[:, -1].max()])


def grown(boxes: Floats, margin: Any) -> Floats:
    return np.asarray(boxes + np.multiply.outer(margin, (-1, -1, 1, 1)))


def paths_of(layer: Layer) -> tuple[Paths, dict[int, str]]:
    """Heights and measures are dropped, and open rings are closed. Outlines need not be valid.

    A broken feature has no paths. What is wrong with each comes second, by its place.
    """
    starts, faults = range(0, max(len(layer.ids), 1), _FEATURES_AT_ONCE), dict(layer.faults)
    paths = Paths.concatenate([_some_paths(layer, start, faults) for start in starts])
    if not (is_finite := np.isfinite(paths.points)).all():
        broken = np.unique(np.repeat(paths.table["feature"], paths.counts)[~is_finite.all(axis=1)])
        for place in broken.tolist():
            faults[place] = (
                f"its feature {layer.ids[place]} has a coordinate that is no number. Correct it or remove it."
            )
        paths = paths.take(np.flatnonzero(~np.isin(paths.table["feature"], broken)))
    return paths, faults


def _some_paths(layer: Layer, start: int, faults: dict[int, str]) -> Paths:
    shapely, wkb = import_geo("shapely"), layer.wkb.slice(start, _FEATURES_AT_ONCE)
    mend = "Mend it, as QGIS's Fix Geometries and `ogr2ogr -makevalid -nlt CONVERT_TO_LINEAR` do."
    try:
        with np.errstate(invalid="ignore"):
            shapes = shapely.from_wkb(wkb.to_numpy(), on_invalid="fix")
        for place in start + np.flatnonzero(shapely.is_missing(shapes) & wkb.is_valid().to_numpy()):
            faults[int(place)] = (
                f"its feature {layer.ids[place]} has a line or ring of one point, or is "
                f"otherwise no polygon, line or point. {mend}"
            )
        features = np.arange(start, start + len(shapes))
        while (has_parts := shapely.get_type_id(shapes) > _POLYGON).any():
            shapes, owners = _split(shapes, has_parts, shapely.get_parts)
            features = features[owners]
    except NotImplementedError as error:
        raise DataError(f"it has curves that cannot be read. {mend}") from error
    is_polygon = shapely.get_type_id(shapes) == _POLYGON
    shapes, parts = _split(shapes, shapely.get_num_interior_rings(shapes) > 0, shapely.get_rings)
    table, counts = np.zeros(len(shapes), FEATURE_PATH), shapely.get_num_coordinates(shapes)
    table["feature"], table["part"] = features[parts], parts
    table["kind"] = np.where(is_polygon[parts], PathKind.CLOCKWISE, PathKind.TRACE)
    return Paths.of(shapely.get_coordinates(shapes), table[counts > 0], counts[counts > 0])


def _split(
    shapes: NDArray[Any], is_whole: NDArray[np.bool_], pieces_of: Callable[..., Any]
) -> tuple[NDArray[Any], Places]:
    """The shapes in order, with their pieces in place of the whole ones, and which shape each came from."""
    pieces, inner = pieces_of(shapes[is_whole], return_index=True)
    owners = np.concatenate([np.flatnonzero(~is_whole), np.flatnonzero(is_whole)[inner]])
    order = np.argsort(owners, kind="stable")
    return np.concatenate([shapes[~is_whole], pieces])[order], owners[order]
