"""Tracing one block of a mosaic: the regions inside it, and the parts of those that reach its edges.

Parts are joined later. Their holes are final, since nothing in a hole reaches an edge. Their exteriors are
cut into seams, which lie along the block's edges, and arcs, which are in the outline whatever lies beyond.
"""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from arrowseg.diagnostics.errors import DataError
from arrowseg.formats.common.mosaic import FIRST_CLASS, Block
from arrowseg.geo.places import Place
from arrowseg.masks.labelmap import LabelMap
from arrowseg.masks.outlines import outlines

Points = NDArray[np.int32]
Numbers = NDArray[np.int64]
Records = NDArray[Any]

# Headings count clockwise on the screen.
RIGHT, DOWN, LEFT, UP = range(4)
PAIR_BITS = 32

_MEASURES = [("code", "i4"), ("area", "i8"), ("ground_area", "f8")]
REGION = np.dtype([*_MEASURES, ("rings", "i8")])
# `root` is a part that it is known to be joined to. Its holes are so many points, and so many rings' sizes.
PART = np.dtype(
    [*_MEASURES, ("root", "i4"), ("points_at", "i8"), ("points", "i4"), ("sizes_at", "i8"), ("sizes", "i4")]
)
# `start` and `end` are pairs of y and x, and `first` and `last` are the headings there. Its points do not
# include the end. Around a ring, `area` adds up to what that encloses, which is negative for a hole.
ARC = np.dtype(
    [
        *[("part", "i4"), ("start", "i8"), ("end", "i8"), ("first", "i1"), ("last", "i1")],
        *[("area", "i8"), ("points_at", "i8"), ("points", "i4")],
    ]
)
# `start` and `stop` are pairs of a line and a place along it. Line 2n is the left edge of the blocks in
# column n, and 2n + 1 the top edge of row n. `due` pairs the row and column of the block after the line.
SEAM = np.dtype([("part", "i4"), ("start", "i8"), ("stop", "i8"), ("is_after", "?"), ("due", "i8")])


class Style(NamedTuple):
    """How outlines are drawn so that they are right in degrees."""

    # An edge has a point wherever it passes a multiple of this.
    step: int
    # 1 if a region lies on the right of its rings, as the screen shows them, and -1 if on their left.
    hand: int


class Regions(NamedTuple):
    """Whole regions, each an exterior and its holes. All rings are closed."""

    table: Records
    ring_sizes: NDArray[Any]
    # The points of all rings in turn, in stretches that fit in memory.
    points: Callable[[], Iterable[Points]]


class Traced(NamedTuple):
    """Parts are numbered from 0, and each `..._at` counts from the start of `points` or `sizes`."""

    # Its row and column, as a pair.
    block: int
    inside: Regions
    parts: Records
    arcs: Records
    seams: Records
    points: Points
    sizes: NDArray[np.int32]


def pair(high: Any, low: Any) -> Numbers:
    """Two numbers as one, which sorts as they do."""
    return np.asarray(np.asarray(high, np.int64) << PAIR_BITS | low)


def records(dtype: np.dtype[Any], count: int, /, **fields: Any) -> Records:
    table = np.zeros(count, dtype)
    for name, values in fields.items():
        table[name] = values
    return table


def starts_of(sizes: NDArray[Any]) -> Numbers:
    return np.asarray(np.cumsum(sizes, dtype=np.int64) - sizes)


def off_the_earth(points: Points, place: Place) -> DataError:
    x, y = place.grid().on_map(*points[0])
    return DataError(
        f"The regions near ({x:.10g}, {y:.10g}) come too close to the edge of their projection, where the "
        "Earth ends. Leave those samples out, or warp the labels with `gdalwarp -r near -t_srs EPSG:4326`."
    )


def trace(block: Block, place: Place, style: Style) -> Traced | None:
    """None if it has no class."""
    pixels = LabelMap.from_array(block.codes())
    if not (codes := [code for code in pixels.values() if code >= FIRST_CLASS]):
        return None
    corners, *ends = outlines(pixels.split(codes))
    sizes, rings, counts = (np.diff(own, prepend=0) for own in ends)
    points = corners.astype(np.int32) + np.array([block.column, block.row], np.int32) * block.side
    if style.hand < 0:
        points = points.take(np.repeat(2 * ends[0] - sizes - 1, sizes) - np.arange(len(points)), axis=0)
    exteriors = starts_of(rings)
    firsts, (x, y) = starts_of(sizes)[exteriors], points.T
    # By Green's theorem, a ring encloses what lies to the left of its falling edges, less that of the rising.
    try:
        falls, swept = _steps(y, sizes), _steps(place.corner_areas(points), sizes)
    except DataError as error:
        raise off_the_earth(points, place) from error
    table = records(
        REGION,
        len(rings),
        code=np.repeat(codes, counts),
        area=style.hand * np.add.reduceat(falls * x.astype(np.int64), firsts),
        ground_area=style.hand * np.add.reduceat(swept * (falls != 0), firsts),
        rings=rings,
    )
    is_part = np.logical_or.reduceat((x % block.side == 0) | (y % block.side == 0), firsts)
    points, sizes = _with_steps(points, sizes, style.step)

    def some(is_wanted: NDArray[np.bool_]) -> tuple[Points, Numbers]:
        return points.compress(np.repeat(is_wanted, sizes), axis=0), sizes[is_wanted]

    in_part, is_exterior = np.repeat(is_part, rings), np.zeros(len(sizes), bool)
    is_exterior[exteriors] = True
    inner, inner_sizes = some(~in_part)
    outer, outer_sizes = some(in_part & is_exterior)
    holes, hole_sizes = some(in_part & ~is_exterior)
    hole_counts = rings[is_part] - 1
    hole_starts = np.append(0, np.cumsum(hole_sizes))[np.append(0, np.cumsum(hole_counts))]
    parts = records(
        PART,
        len(hole_counts),
        **{name: table[name][is_part] for name, _ in _MEASURES},
        root=np.arange(len(hole_counts)),
        points_at=len(outer) + hole_starts[:-1],
        points=np.diff(hole_starts),
        sizes_at=starts_of(hole_counts),
        sizes=hole_counts,
    )
    return Traced(
        int(pair(block.row, block.column)),
        Regions(table[~is_part], inner_sizes, lambda: [inner]),
        parts,
        *_cut(outer, outer_sizes, parts["code"], block, style),
        np.concatenate([outer, holes]),
        hole_sizes.astype(np.int32),
    )


def _steps(values: NDArray[Any], sizes: Numbers) -> NDArray[Any]:
    """From each point of some rings to the next. It is 0 at the point that closes a ring."""
    steps = np.zeros_like(values)
    np.subtract(values[1:], values[:-1], out=steps[:-1])
    steps[np.cumsum(sizes) - 1] = 0
    return steps


def _with_steps(points: Points, sizes: Numbers, step: int) -> tuple[Points, Numbers]:
    """Neighbouring regions get the same points along the edge that they share."""
    edges = np.flatnonzero(_steps(points[:, 0] // step, sizes) | _steps(points[:, 1] // step, sizes))
    starts, moves = points[edges], points[edges + 1] - points[edges]
    axes = (moves[:, 1] != 0).astype(np.intp)
    begin, move = (own[np.arange(len(edges)), axes] for own in (starts, moves))
    # Along each edge, as if it went towards higher numbers.
    signs = np.sign(move)
    first = signs * begin // step + 1
    counts = (signs * (begin + move) - 1) // step - first + 1
    added = np.repeat(starts, counts, axis=0)
    multiples = np.arange(len(added)) + np.repeat(first - starts_of(counts), counts)
    added[np.arange(len(added)), np.repeat(axes, counts)] = np.repeat(signs, counts) * multiples * step
    after = np.repeat(edges, counts)
    more = np.bincount(np.cumsum(sizes).searchsorted(after, "right"), minlength=len(sizes))
    # As one number, a point is inserted many times faster.
    together = np.insert(points.view(np.int64)[:, 0], after + 1, added.view(np.int64)[:, 0])
    return together.view(np.int32).reshape(-1, 2), sizes + more


def _cut(
    points: Points, sizes: Numbers, codes: NDArray[Any], block: Block, style: Style
) -> tuple[Records, Records]:
    """The arcs and the seams of the parts' exteriors."""
    x, y = points.T.astype(np.int64)
    across, down, parts = _steps(x, sizes), _steps(y, sizes), np.repeat(np.arange(len(sizes)), sizes)
    is_edge = (across | down) != 0
    is_seam = is_edge & (np.where(down != 0, x, y) % block.side == 0)
    is_arc, vertices = is_edge & ~is_seam, pair(y, x)

    # Where two parts of a class touch by their corners, the way on depends on whether they are one region.
    edges = np.flatnonzero(is_edge)
    within = y[edges] % (2 * block.side) * 2 * block.side + x[edges] % (2 * block.side)
    order = np.argsort(keys := pair(codes[parts[edges]], within))
    twins = np.flatnonzero(np.diff(keys[order]) == 0)
    goes_on = is_arc & np.roll(is_arc, 1)
    goes_on[edges[order[np.append(twins, twins + 1)]]] = False

    starts, lasts = np.flatnonzero(is_arc & ~goes_on), np.flatnonzero(is_arc & ~np.roll(goes_on, -1))
    headings = np.where(down == 0, np.where(across > 0, RIGHT, LEFT), np.where(down > 0, DOWN, UP))
    areas = np.append(0, np.cumsum(x * down))
    arcs = records(
        ARC,
        len(starts),
        part=parts[starts],
        start=vertices[starts],
        end=vertices[lasts + 1],
        first=headings[starts],
        last=headings[lasts],
        area=style.hand * (areas[lasts + 1] - areas[starts]),
        points_at=starts,
        points=lasts + 1 - starts,
    )

    at = np.flatnonzero(is_seam)
    is_level = down[at] == 0
    number = np.where(is_level, y[at], x[at]) // block.side
    begin, move = np.where(is_level, x[at], y[at]), across[at] + down[at]
    low = pair(2 * number + is_level, np.minimum(begin, begin + move))
    seams = records(
        SEAM,
        len(at),
        part=parts[at],
        start=low,
        stop=low + np.abs(move),
        is_after=number == np.where(is_level, block.row, block.column),
        due=np.where(is_level, pair(number, block.column), pair(block.row, number)),
    )
    return arcs, seams
