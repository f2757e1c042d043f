"""Carrying features into the coordinate system of some samples, vertex by vertex, as GeoPandas does.

A projection holds only so far from its home. Beyond, a vertex has no place, or one that drags its edges
across the samples. So features are chosen in degrees, and one that reaches too far is first cut short.
"""

from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from arrowseg.diagnostics.errors import DataError
from arrowseg.formats.vector.longitudes import POLE, ROUNDING, TURN, continuous
from arrowseg.formats.vector.paths import Floats, Paths, Places, box_around, grown, meeting
from arrowseg.formats.vector.systems import System

# How many degrees around the samples stay uncut: the first of these at which the projection still holds.
_REACHES = (40, 10, 2, 0.25, 0)
# An edge that is cut is followed in steps of so many degrees.
_STEP = 0.01
# An edge is straight in the samples' system, so in degrees it bulges: by under half its length, and this.
_MOST_BULGE = 20
_PROBES = 33
# Mercator has no place for a pole.
_LAST_LATITUDE = POLE - 1e-4
# In metres or feet: more than rounding moves a point, and more than a datum does but less than a turn.
_SAME_PLACE, _SAME_SIDE = 1e-3, 1e4
_EVERYWHERE = np.array([-np.inf, -np.inf, np.inf, np.inf])
# Added to a box, this makes it go all round the Earth.
_ROUND = np.array([-np.inf, 0, np.inf, 0])

# Longitudes may run from 0 to 360 and cross its end, and rounding takes a latitude just past a pole.
_MOST_DEGREES = (2 * TURN, POLE + 0.01)

_MISNAMED = (
    "If x and y are swapped, swap them back. If the file is in another system, name it with `ogr2ogr -a_srs`."
)
_TOO_FAR = "Clip the layer to the samples' surroundings, as `ogr2ogr -clipsrc` does."


class Features:
    """The paths of a layer, in its own system."""

    def __init__(self, paths: Paths, own: System, ids: NDArray[np.int64]) -> None:
        self.paths, self.system, self._ids = paths, own, ids
        self._in_degrees: dict[System, tuple[Paths, Floats]] = {}

    def in_degrees(self, geodetic: System) -> tuple[Paths, Floats]:
        """The paths and their boxes. If it is another system, each point's own x and y follow its degrees.

        Those are NaN for a point that was added or moved.
        """
        if geodetic not in self._in_degrees:
            own, unit = self.paths.points, geodetic.degrees or 1

            def middles(edges: Places) -> Floats:
                return self.system.carry((own[edges] + own[edges + 1]) / 2, geodetic)[:, 0] * unit

            points = self.system.carry(own, geodetic) * unit
            if not (np.abs(box_around(points)) <= np.tile(_MOST_DEGREES, 2)).all():
                raise self._fault(self.paths, np.abs(points) <= _MOST_DEGREES, self.system, _MISNAMED)
            if not self.system.is_same(geodetic):
                points = np.hstack([points, own])
            paths = continuous(self.paths._replace(points=points), None if self.system.degrees else middles)
            self._in_degrees[geodetic] = paths, paths.boxes()
        return self._in_degrees[geodetic]

    def near(self, box: Floats, target: System) -> Paths:
        """In the target, the paths that may reach into a box there. Far from it, they may be cut."""
        if not target.degrees and self.system.is_same(target):
            return self.paths
        surroundings = _Surroundings(box, target)
        paths = surroundings.chosen(*self.in_degrees(target.geodetic))
        points = surroundings.projected(paths.points[:, :2])
        if not target.degrees and not self.system.is_same(target.geodetic):
            # The way through degrees rounds otherwise, and may take another shift between datums.
            direct = self.system.carry(paths.points[:, 2:], target)
            with np.errstate(invalid="ignore"):
                points = np.where(np.abs(direct - points) < _SAME_SIDE, direct, points)
        if not (is_finite := np.isfinite(points)).all():
            raise self._fault(paths, is_finite, target, _TOO_FAR)
        return paths._replace(points=points)

    def _fault(self, paths: Paths, is_sound: NDArray[np.bool_], where: System, mend: str) -> DataError:
        point = int(is_sound.argmin()) // 2
        x, y = paths.points[point, :2]
        return DataError(
            f"its feature {self._ids[paths.feature_at(point)]} has the point ({x:.10g}, {y:.10g}), which "
            f"has no place in {where.name!r}. {mend}"
        )


class _Surroundings:
    """Of a box in a system. Longitudes are continuous with the box's own, and so may pass 180."""

    def __init__(self, box: Floats, target: System) -> None:
        self._target, self._unit = target, target.geodetic.degrees or 1
        degrees = target.carry(_probes(box), target.geodetic, goes_over=True) * self._unit
        degrees = degrees[np.isfinite(degrees).all(axis=1)]
        around = box_around(degrees) if len(degrees) else np.array([-TURN, -2 * POLE, TURN, 2 * POLE]) / 2
        # By two probes, since the box's farthest place may lie between them.
        spare = 2 * (around[2:] - around[:2]) / (_PROBES - 1)
        self._near = around + np.concatenate([-spare, spare])
        # One at which the projection is sure to hold, and which is no pole.
        self._latitude = np.clip((around[1] + around[3]) / 2, 1 - POLE, POLE - 1)
        self._is_all_round = self._near[2] - self._near[0] > TURN / 2

    def projected(self, degrees: Floats) -> Floats:
        """A longitude past the edge of a map of the world lies beyond it."""
        if self._target.degrees or not len(degrees):
            return degrees / self._unit
        west, south, east, north = box_around(degrees)
        if max(-south, north) > _LAST_LATITUDE:
            last = _LAST_LATITUDE if self._is_cylinder else POLE
            degrees = np.clip(degrees, (-np.inf, -last), (np.inf, last))
        # Going over rounds otherwise than GeoPandas does, so it is kept for where it matters.
        goes_over = not self._is_on_map(np.array([west, east])).all()
        return self._target.geodetic.carry(degrees / self._unit, self._target, goes_over=goes_over)

    def _is_on_map(self, longitudes: Floats) -> NDArray[np.bool_]:
        """Whether each lies between the edges of the map of the world, if that has any."""
        points = np.column_stack([longitudes, np.full(len(longitudes), self._latitude)]) / self._unit
        carry = partial(self._target.geodetic.carry, points, self._target)
        return np.asarray(np.isclose(carry(), carry(goes_over=True), rtol=0, atol=_SAME_PLACE).all(axis=1))

    def _reach_the_map(self, boxes: Floats) -> NDArray[np.bool_]:
        """Beyond its edges a map in Mercator goes on, but one in Mollweide shows no place."""
        if self._is_cylinder or not len(boxes) or self._is_on_map(box_around(boxes)[::2]).all():
            return np.ones(len(boxes), np.bool_)
        west, east = boxes[:, 0] + ROUNDING, boxes[:, 2] - ROUNDING
        return self._is_on_map(west) | self._is_on_map((west + east) / 2) | self._is_on_map(east)

    def chosen(self, paths: Paths, boxes: Floats) -> Paths:
        """Each path that comes near, at each of its longitudes that does: 190 is also -170."""
        window = self._window()
        wide = grown(boxes, np.minimum(np.maximum(*(boxes[:, 2:] - boxes[:, :2]).T) / 2, _MOST_BULGE))
        # A path that is wider than the world would lie on itself.
        is_single = boxes[:, 2] - boxes[:, 0] > TURN + ROUNDING
        is_polar = self._is_all_round and self._repeats()
        near, found = self._near + _ROUND if is_polar else self._near, {}
        for shift in (0,) if is_polar else (0, -TURN, TURN):
            back = np.array([shift, 0, shift, 0])
            is_near = meeting(wide, near - back) & meeting(boxes, window - back)
            rows = np.flatnonzero(is_near & ~is_single if shift else is_near)
            found[shift] = rows[self._reach_the_map(boxes[rows] + back)]
        rows = np.concatenate(list(found.values()))
        order = np.argsort(rows, kind="stable")
        paths = paths.take(rows[order])
        shifts = np.repeat(list(found), list(map(len, found.values())))[order]
        if shifts.any():
            paths.points[:, 0] += np.repeat(shifts, paths.counts)
        boxes = boxes[rows[order]] + np.outer(shifts, (1, 0, 1, 0))
        too_far = np.flatnonzero(
            (boxes[:, :2] < window[:2]).any(axis=1) | (boxes[:, 2:] > window[2:]).any(axis=1)
        )
        return paths.replacing({path: _cut(paths.points_of(path), window) for path in too_far.tolist()})

    def _window(self) -> Floats:
        """The degrees within which every vertex is projected as it is."""
        if self._is_cylinder:
            return _EVERYWHERE
        for reach in _REACHES:
            window = grown(self._near, reach)
            if np.isfinite(self.projected(_probes(window))).all():
                break
        return window + _ROUND if self._is_all_round else window

    @cached_property
    def _is_cylinder(self) -> bool:
        """Whether x follows from the longitude alone and y from the latitude, so that no place is too far."""
        (a, b), (c, d) = self.projected(np.array([[0.0, 0], [100, 0], [0, 60], [100, 60]])).reshape(2, 2, 2)
        return _agree([a[0], b[0], a[1], c[1]], [c[0], d[0], b[1], d[1]])

    def _repeats(self) -> bool:
        """Whether a whole turn leads back to the same place, as it does on a map around a pole."""
        lon, lat = (self._near[0] + self._near[2]) / 2, self._latitude
        return _agree(*self.projected(np.array([[lon - TURN / 2, lat], [lon + TURN / 2, lat]])))


def _agree(first: Any, second: Any) -> bool:
    return bool(np.isfinite(first).all() and np.allclose(first, second, rtol=0, atol=_SAME_PLACE))


def _probes(box: Floats) -> Floats:
    x, y = np.linspace(box[:2], box[2:], _PROBES).T
    return np.column_stack([axis.ravel() for axis in np.meshgrid(x, y)])


def _cut(points: Floats, window: Floats) -> Floats:
    """A path with all that lies outside the window laid onto its border, which changes nothing inside."""
    is_inside = meeting(points[:, [0, 1, 0, 1]], window)
    lengths = np.abs(np.diff(points[:, :2], axis=0)).max(axis=1)
    steps = np.where(is_inside[:-1] & is_inside[1:], 1, lengths // _STEP + 1).astype(np.intp)
    edges = np.repeat(np.arange(len(steps)), steps)
    shares = (np.arange(len(edges)) - (np.cumsum(steps) - steps)[edges]) / steps[edges]
    points = np.vstack([points[edges] + shares[:, None] * (points[edges + 1] - points[edges]), points[-1:]])
    points[~np.append(is_inside[edges] & (shares == 0), is_inside[-1]), 2:] = np.nan
    points[:, :2] = np.clip(points[:, :2], window[:2], window[2:])
    return points
