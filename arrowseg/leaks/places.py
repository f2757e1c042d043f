"""Linking the tiles that share a pixel's area or more.

Bounds in degrees give the candidates. One tile's outline is then cut to the other's frame, on its grid.
"""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from arrowseg.geo.grids import WEB_MERCATOR, Grid
from arrowseg.geo.mercator import EQUATOR_RADIUS
from arrowseg.geo.places import Place
from arrowseg.leaks.links import Links, Reason
from arrowseg.leaks.samples import Numbers, Samples
from arrowseg.parallel.progress import EDIT_DELAY_SECONDS, Bar

_Floats = NDArray[np.float64]

# In pixels. Rounding must not hide an overlap of exactly one.
_LEAST_AREA = 0.999
_PAIRS_AT_ONCE = 1 << 12
# A straight side is bent in another coordinate system, so it is followed in so many steps.
_STEPS = 8
_CORNERS = np.array([[0.0, 0], [1, 0], [1, 1], [0, 1], [0, 0]])
_IDENTITY = (1, 0, 0, 0, 1, 0)
_MIXED = -1
_ORDER_BITS = 30


def link_places(samples: Samples, links: Links, progress: bool | None) -> None:
    bounds = np.column_stack([own.to_numpy() for own in samples.columns(Place._fields[2:6]).columns])
    numbers = np.flatnonzero(links.can_link() & np.isfinite(bounds).all(axis=1))
    if len(numbers) < 2:
        return
    tiles = _Tiles(samples.columns(Place._fields), bounds)
    with Bar("comparing tiles", len(numbers), progress, delay=EDIT_DELAY_SECONDS) as bar:
        for a, b in _BoxTree(*_wrapped(numbers, bounds[numbers]), links).pairs():
            bar.update(tiles.parse(np.union1d(a, b)))
            overlapping = tiles.shared_pixels(a, b) >= _LEAST_AREA
            links.add(Reason.PLACE, a[overlapping], b[overlapping])


def _wrapped(numbers: Numbers, boxes: _Floats) -> tuple[Numbers, _Floats]:
    """Boxes that start from -180 to 180 degrees. One that crosses the date line is there on both sides."""
    turn = np.array([360, 0, 360, 0])
    boxes = boxes - (boxes[:, :1] + 180) // 360 * turn
    crosses = boxes[:, 2] > 180
    return np.concatenate([numbers, numbers[crosses]]), np.concatenate([boxes, boxes[crosses] - turn])


class _BoxTree:
    """A full binary tree over boxes in Z-order. Node 1 is the root, and node n has 2n and 2n + 1 below it."""

    def __init__(self, numbers: Numbers, boxes: _Floats, links: Links) -> None:
        self._links = links
        self._leaves = 1 << (len(numbers) - 1).bit_length()
        order = np.pad(np.argsort(_z_order(boxes)), (0, self._leaves - len(numbers)), "edge")
        self._numbers, boxes = numbers[order], boxes[order]
        boxes[len(numbers) :] = np.inf, np.inf, -np.inf, -np.inf
        self._low, self._high = _by_node(np.minimum, boxes[:, :2]), _by_node(np.maximum, boxes[:, 2:])
        self._kinds = _common(links.kinds[self._numbers])

    def pairs(self) -> Iterator[tuple[Numbers, Numbers]]:
        """Samples whose boxes overlap, but for those that the links made so far have joined.

        Whole branches are passed over for that, so a pile of tiles on one spot does not cost all its pairs.
        """
        stack, since = [np.ones((2, 1), np.int64)], self._leaves
        while stack:
            if since >= self._leaves:
                sets, since = _common(self._links.sets.find(self._numbers)), 0
            a, b = nodes = stack.pop()
            since += len(a)
            is_open = ((self._low[a] < self._high[b]) & (self._low[b] < self._high[a])).all(axis=1)
            is_open &= (sets[a] != sets[b]) | (sets[a] == _MIXED)
            kinds = self._kinds[nodes]
            is_open &= (kinds == _MIXED).any(axis=0) | self._links.wanted[kinds[0], kinds[1]]
            if not (nodes := nodes[:, is_open]).size:
                continue
            if nodes[0, 0] >= self._leaves:
                a, b = self._numbers[nodes - self._leaves]
                if (is_new := self._links.would_join(a, b)).any():
                    yield a[is_new], b[is_new]
            else:
                below = (2 * nodes[:, :, None] + [[[0, 0, 1, 1]], [[0, 1, 0, 1]]]).reshape(2, -1)
                below = below[:, below[0] <= below[1]]
                stack += np.split(below, range(_PAIRS_AT_ONCE, below.shape[1], _PAIRS_AT_ONCE), axis=1)


def _z_order(boxes: _Floats) -> Numbers:
    cells = (((boxes[:, :2] + boxes[:, 2:]) / 2 + 540) / 1080 * 2**_ORDER_BITS).astype(np.int64)
    keys = np.zeros(len(boxes), np.int64)
    for bit in range(_ORDER_BITS):
        keys |= (cells[:, 0] >> bit & 1) << 2 * bit | (cells[:, 1] >> bit & 1) << 2 * bit + 1
    return keys


def _by_node(combine: np.ufunc, leaves: NDArray[np.generic]) -> NDArray[np.float64]:
    levels = [leaves]
    while len(levels[-1]) > 1:
        levels.append(combine(levels[-1][::2], levels[-1][1::2]))
    return np.concatenate([levels[-1], *reversed(levels)])


def _common(values: Numbers) -> Numbers:
    """For each node, the value that all its leaves have, or else `_MIXED`."""
    lowest = _by_node(np.minimum, values)
    return np.where(lowest == _by_node(np.maximum, values), lowest, _MIXED).astype(np.int64)


class _Tiles:
    """A tile must be parsed before it is compared. Those with no near neighbour are spared that."""

    def __init__(self, places: pa.Table, bounds: _Floats) -> None:
        self._places = places
        self._sizes = np.column_stack([places["width"], places["height"]])
        self._extents = (bounds[:, 2:] - bounds[:, :2]).prod(axis=1)
        self._transforms = np.zeros((len(places), 2, 3))
        self._systems = np.full(len(places), -1)
        self._known: dict[str | None, int] = {}

    def shared_pixels(self, a: Numbers, b: Numbers) -> _Floats:
        """Counted in the finer pixels of the two."""
        # A map of the world has no outline in a tile's own system, so the smaller one is moved.
        swaps = self._extents[a] < self._extents[b]
        hosts, guests = np.where(swaps, b, a), np.where(swaps, a, b)
        names, shared = list(self._known), np.zeros(len(a))
        keys = self._systems[hosts] * len(names) + self._systems[guests]
        for key in np.unique(keys):
            rows = keys == key
            host, guest = (Grid(names[own], _IDENTITY) for own in divmod(key, len(names)))
            with np.errstate(all="ignore"):  # An outline that a system cannot hold is not finite there.
                shared[rows] = self._shared(hosts[rows], guests[rows], host, guest)
        return shared

    def parse(self, numbers: Numbers) -> int:
        """It returns how many were new."""
        numbers = numbers[self._systems[numbers] < 0]
        for number in numbers.tolist():
            grid = Place(*(column[number].as_py() for column in self._places.columns)).grid()
            self._transforms[number].flat = grid.transform
            self._systems[number] = self._known.setdefault(grid.crs, len(self._known))
        return len(numbers)

    def _shared(self, hosts: Numbers, guests: Numbers, host: Grid, guest: Grid) -> _Floats:
        steps = 1 if host == guest else _STEPS
        shares = np.linspace(_CORNERS[:-1], _CORNERS[1:], steps, endpoint=False, axis=1).reshape(-1, 2)
        theirs, ours, sizes = self._transforms[guests], self._transforms[hosts], self._sizes[hosts]
        points = _applied(theirs, shares * self._sizes[guests, None]) + theirs[:, None, :, 2]
        points = host.pixels_of(guest, points.reshape(-1, 2)).reshape(points.shape) - ours[:, None, :, 2]
        if (turn := _turn(host)) and steps > 1:
            points[..., 0] = np.unwrap(points[..., 0], period=turn)
        inverse = np.asarray(np.linalg.pinv(ours[..., :2]), np.float64)
        inside = sum(
            _area_inside(_applied(inverse, points + np.array([shift, 0])), sizes)
            for shift in sorted({-turn, 0, turn})
        )
        their_pixel = _area(_applied(inverse, points)) / self._sizes[guests].prod(axis=1)
        return np.asarray(inside / np.minimum(their_pixel, 1))


def _turn(grid: Grid) -> float:
    """After how far along x the map repeats, or 0 if it does not."""
    if grid.crs == WEB_MERCATOR:
        return 2 * np.pi * EQUATOR_RADIUS
    return 360 if grid.crs and grid.is_geographic else 0


def _applied(matrices: _Floats, points: _Floats) -> _Floats:
    """Each row of points times the first two columns of its own matrix."""
    return points[..., :1] * matrices[:, None, :, 0] + points[..., 1:] * matrices[:, None, :, 1]


def _area_inside(rings: _Floats, sizes: Numbers) -> _Floats:
    """With a point wherever a ring crosses the line of a frame's side, clamping it cuts it to the frame."""
    steps, corner = np.roll(rings, -1, axis=1) - rings, sizes[:, None]
    crossings = np.concatenate(
        [np.zeros_like(rings[..., :1]), -rings / steps, (corner - rings) / steps], axis=2
    )
    shares = np.sort(np.nan_to_num(crossings).clip(0, 1), axis=2)
    points = rings[:, :, None] + shares[..., None] * steps[:, :, None]
    return _area(points.reshape(len(rings), -1, 2).clip(0, corner))


def _area(rings: _Floats) -> _Floats:
    x, y = np.moveaxis(rings - rings[:, :1], 2, 0)
    return np.asarray(np.abs((x * np.roll(y, -1, axis=1) - y * np.roll(x, -1, axis=1)).sum(axis=1)) / 2)
