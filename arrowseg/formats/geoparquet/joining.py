"""Joining the parts that blocks leave into whole regions, on the grid of pixels.

Points wait in a temporary file. Memory holds only a record for each arc of a region that is still open.
"""

from array import array
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from arrowseg.formats.geoparquet.parts import (
    ARC,
    DOWN,
    LEFT,
    PAIR_BITS,
    PART,
    REGION,
    RIGHT,
    SEAM,
    UP,
    Numbers,
    Points,
    Records,
    Regions,
    Style,
    Traced,
    pair,
    records,
    starts_of,
)
from arrowseg.io.spill import Spill
from arrowseg.model.disjoint_sets import DisjointSets

# Regions are handed on together up to about this many points. One that has more comes alone, in stretches.
STRETCH_POINTS = 1 << 18

# Parts are joined once this many records are new, and more than were left open, so none is looked at often.
_LEAST_RECORDS = 1 << 14
_POINT_BYTES, _SIZE_BYTES = 8, 4
_LOW = (1 << PAIR_BITS) - 1
_AFTER_ALL = np.iinfo(np.int64).max

# Some points or sizes of rings in the file. A region's are read in the order of their ranks.
_SPAN = np.dtype([("region", "i4"), ("rank", "i1"), ("at", "i8"), ("count", "i4")])
_EXTERIOR, _JOINED_HOLE, _PARTS_HOLES = range(3)


class Joiner:
    """Here each `..._at` counts from the start of the file."""

    def __init__(self, spill: Spill, side: int, style: Style) -> None:
        self._spill, self._side, self._style = spill, side, style
        self._parts, self._arcs, self._seams = ([np.zeros(0, dtype)] for dtype in (PART, ARC, SEAM))
        self._part_count = self._new = 0

    def regions(self, blocks: Iterable[Traced | None]) -> Iterator[Regions]:
        """The blocks come in reading order."""
        for block in filter(None, blocks):
            if len(block.inside.table):
                yield block.inside
            self._add(block)
            if self._new > max(_LEAST_RECORDS, len(self._arcs[0]) + len(self._seams[0])):
                yield from self._closed(block.block)
        yield from self._closed(_AFTER_ALL)

    def _add(self, block: Traced) -> None:
        parts, arcs, seams = block.parts, block.arcs, block.seams
        points_at = self._keep(block.points)
        for table in (parts, arcs):
            table["points_at"] = points_at + table["points_at"] * _POINT_BYTES
        parts["sizes_at"] = self._keep(block.sizes) + parts["sizes_at"] * _SIZE_BYTES
        for numbers in (parts["root"], arcs["part"], seams["part"]):
            numbers += self._part_count
        self._parts.append(parts)
        self._arcs.append(arcs)
        self._seams.append(seams)
        self._part_count += len(parts)
        self._new += len(arcs) + len(seams)

    def _keep(self, numbers: NDArray[Any]) -> int:
        return int(self._spill.add(numbers.astype(np.int32, copy=False).tobytes()).start)

    def _closed(self, last_block: int) -> Iterator[Regions]:
        """The regions that no later block can add to."""
        parts, seams = np.concatenate(self._parts), np.concatenate(self._seams)
        is_due = seams["due"] <= last_block
        joins, borders = self._meet(seams[is_due], parts["code"])
        sets = DisjointSets(len(parts))
        sets.join(np.arange(len(parts)), parts["root"].astype(np.int64))
        sets.join(*joins)
        roots = sets.roots()
        arcs, seams = np.concatenate([*self._arcs, borders]), seams[~is_due]
        is_open = np.isin(roots, roots[seams["part"]])
        stays = is_open[arcs["part"]]

        numbers = np.cumsum(is_open) - 1
        parts["root"], seams["part"] = numbers[roots], numbers[seams["part"]]
        self._parts, self._arcs, self._seams = [parts[is_open]], [arcs[stays]], [seams]
        self._arcs[0]["part"] = numbers[self._arcs[0]["part"]]
        self._part_count, self._new = len(self._parts[0]), 0

        if not is_open.all():
            regions = (np.cumsum(~is_open & (roots == np.arange(len(roots)))) - 1)[roots]
            arcs = arcs[~stays]
            yield from self._assembled(parts[~is_open], regions[~is_open], arcs, regions[arcs["part"]])

    def _meet(self, seams: Records, codes: NDArray[Any]) -> tuple[Numbers, Records]:
        """The pairs of parts of one class that meet at a seam, and the arcs along the rest of the seams."""
        cuts = np.unique(np.append(seams["start"], seams["stop"]))
        low, high = cuts[:-1], cuts[1:]
        sides = np.array([_part_at(seams[seams["is_after"] == is_after], low) for is_after in (False, True)])
        is_joined = (sides >= 0).all(axis=0) & (codes[sides[0]] == codes[sides[1]])
        is_after, at = np.nonzero((sides >= 0) & ~is_joined)
        number, is_level = np.divmod(low[at] >> PAIR_BITS, 2)
        is_forward = (is_level == is_after) == (self._style.hand > 0)
        line, (begin, end) = (
            number * self._side,
            np.where(is_forward, [low[at], high[at]], [high[at], low[at]]),
        )
        x0, y0, x1, y1 = np.where(
            is_level, [begin & _LOW, line, end & _LOW, line], [line, begin & _LOW, line, end & _LOW]
        )
        heading = np.where(is_level, np.where(is_forward, RIGHT, LEFT), np.where(is_forward, DOWN, UP))
        arcs = records(
            ARC,
            len(at),
            part=sides[is_after, at],
            start=pair(y0, x0),
            end=pair(y1, x1),
            first=heading,
            last=heading,
            area=self._style.hand * x0 * (y1 - y0),
            points_at=self._keep(np.column_stack([x0, y0])) + np.arange(len(at)) * _POINT_BYTES,
            points=1,
        )
        return sides[:, is_joined], arcs

    def _assembled(
        self, parts: Records, of_parts: Numbers, arcs: Records, of_arcs: Numbers
    ) -> Iterator[Regions]:
        """`of_parts` and `of_arcs` say which region each belongs to."""
        points, sizes = self._rings(arcs, of_arcs)
        holed = parts["sizes"] > 0

        def with_holes(spans: Records, name: str) -> Records:
            own = {"at": parts[f"{name}_at"][holed], "count": parts[name][holed]}
            holes = records(_SPAN, int(holed.sum()), region=of_parts[holed], rank=_PARTS_HOLES, **own)
            both = np.concatenate([spans, holes])
            return np.asarray(both[np.lexsort((both["rank"], both["region"]))])

        points, sizes = with_holes(points, "points"), with_holes(sizes, "sizes")
        totals = {name: np.bincount(of_parts, parts[name]) for name in ("area", "ground_area")}
        table = records(
            REGION, len(totals["area"]), rings=np.bincount(sizes["region"], sizes["count"]), **totals
        )
        table["code"][of_parts] = parts["code"]
        bounds = _groups(np.bincount(points["region"], points["count"]))
        firsts = (pairwise(spans["region"].searchsorted(bounds)) for spans in (points, sizes))
        for own, of_points, of_sizes in zip(pairwise(bounds), *firsts, strict=True):
            yield Regions(
                table[slice(*own)],
                self._read(sizes[slice(*of_sizes)], _SIZE_BYTES),
                partial(self._stretches, points[slice(*of_points)]),
            )

    def _rings(self, arcs: Records, regions: Numbers) -> tuple[Records, Records]:
        """The spans of the points of the rings that arcs make up, and the spans of those rings' sizes."""
        # Where a region passes a point twice, each arc turns away from its pixel, so no ring touches itself.
        arriving = np.lexsort(((arcs["last"] - self._style.hand) % 4, arcs["end"], regions))
        following, is_straight = np.empty(len(arcs), np.int64), np.empty(len(arcs), bool)
        following[arriving] = np.lexsort((arcs["first"], arcs["start"], regions))
        is_straight[following] = arcs["first"][following] == arcs["last"]
        along = np.where(np.isin(arcs["first"], (UP, DOWN)), arcs["start"] >> PAIR_BITS, arcs["start"] & _LOW)
        skips = is_straight & (along % self._style.step != 0)

        order, lengths = _cycles(following)
        firsts, counts = starts_of(lengths), (arcs["points"] - skips)[order]
        ranks = np.where(np.add.reduceat(arcs["area"][order], firsts) > 0, _EXTERIOR, _JOINED_HOLE)
        spans = records(
            _SPAN,
            len(order),
            region=regions[order],
            rank=np.repeat(ranks, lengths),
            at=(arcs["points_at"] + skips * _POINT_BYTES)[order],
            count=counts,
        )[counts > 0]
        ends = np.cumsum(np.add.reduceat(counts > 0, firsts, dtype=np.int64))
        closing = spans[np.append(0, ends[:-1])]
        closing["count"] = 1
        sizes = closing.copy()
        sizes["at"] = self._keep(np.add.reduceat(counts, firsts) + 1) + np.arange(len(sizes)) * _SIZE_BYTES
        return np.insert(spans, ends, closing), sizes

    def _stretches(self, spans: Records) -> Iterator[Points]:
        for start, stop in pairwise(_groups(spans["count"])):
            yield self._read(spans[start:stop], _POINT_BYTES).reshape(-1, 2)

    def _read(self, spans: Records, item_bytes: int) -> NDArray[np.int32]:
        stops = spans["at"] + spans["count"].astype(np.int64) * item_bytes
        pieces = map(self._spill.read, map(slice, spans["at"].tolist(), stops.tolist()))
        return np.frombuffer(b"".join(pieces), np.int32)


def _part_at(seams: Records, places: Numbers) -> Numbers:
    """The part whose seam holds each place, or -1."""
    seams = np.append(records(SEAM, 1), seams[np.argsort(seams["start"])])
    found = seams[seams["start"].searchsorted(places, "right") - 1]
    return np.where(found["stop"] > places, found["part"], -1)


def _cycles(following: Numbers) -> tuple[Numbers, Numbers]:
    """The items of a permutation cycle by cycle, and each cycle's length. It uses the permutation up."""
    order, lengths, links = array("q"), array("q"), following.data
    for item in range(len(links)):
        if links[item] >= 0:
            before = len(order)
            while (next_ := links[item]) >= 0:
                order.append(item)
                links[item], item = -1, next_
            lengths.append(len(order) - before)
    return np.frombuffer(order, np.int64), np.frombuffer(lengths, np.int64)


def _groups(points: NDArray[Any]) -> list[int]:
    """Where groups of items begin, and where the last ends. An item of STRETCH_POINTS or more is alone."""
    is_new = np.diff(np.cumsum(points) // STRETCH_POINTS) > 0
    return [0, *(np.flatnonzero(is_new | (points[:-1] >= STRETCH_POINTS)) + 1).tolist(), len(points)]
