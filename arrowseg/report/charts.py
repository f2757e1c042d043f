"""The report's tables as shapes to draw. Lengths are percentages, and each chart has a bounded size."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from PIL import Image

from arrowseg.diagnostics.reports import counted
from arrowseg.masks.runs import GRID
from arrowseg.paint.style import scale_colors
from arrowseg.report.census import OBJECT_ROLES, Role
from arrowseg.report.shapes import cell_starts

Tables = Mapping[str, pa.Table]
# A dataset and a label.
Class = tuple[str, str]

# The most that is drawn of each.
_CLASS_ROWS, _HEAT_MAPS, _PAIRED, _NAMED_SPLITS = 400, 24, 12, 5
_BARS, _TICKS, _FRAME_SIZES, _DOT_ROWS = 32, 8, 5, 24


class Bar(NamedTuple):
    length: float
    title: str
    tick: str = ""


class Tick(NamedTuple):
    place: float
    text: str


@dataclass(frozen=True)
class Histogram:
    bars: Sequence[Bar]
    levels: Sequence[Tick]
    note: str
    # Whether each bar spans twice as much as the last. A tick then marks where its bar starts.
    by_octave: bool


@dataclass(frozen=True)
class ClassRow:
    key: Class
    role: str
    objects: int
    # Its share of the pixels of all classes.
    pixel_share: float
    # The objects in each named split, or None where its dataset has no such split.
    by_split: Sequence[int | None]
    # A length for each named split, and one for the rest.
    object_bar: Sequence[float]
    pixel_bar: Sequence[float]
    # The height of each bar of its sizes, from 0 to 10.
    sizes: Sequence[int]


class HeatMap(NamedTuple):
    # None for all the things together.
    key: Class | None
    picture: Image.Image


@dataclass(frozen=True)
class Matrix:
    labels: Sequence[str]
    # The frames that have both. So the diagonal has those of each label.
    frames: Sequence[Sequence[int]]


class FrameSize(NamedTuple):
    width: int
    height: int
    samples: int


class Dot(NamedTuple):
    x: float
    y: float
    # From 0 to 1.
    weight: float
    title: str


@dataclass(frozen=True)
class Scatter:
    commonest: Sequence[FrameSize]
    distinct: int
    # The first is that of the commonest size.
    dots: Sequence[Dot]
    across: Sequence[Tick]
    up: Sequence[Tick]


def short(number: float) -> str:
    """As 950, 1.2k or 34M."""
    for size, sign in ((1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")):
        if number >= 0.9995 * size:
            return f"{number / size:.3g}{sign}"
    return f"{number:.3g}"


def round_step(span: float, most: int) -> float:
    """1, 2 or 5 times a power of ten, of which at most `most` cover the span."""
    power: float = 10.0 ** math.floor(math.log10(span / most))
    return next(step * power for step in (1, 2, 5, 10) if step * power * most >= span)


def named_splits(tables: Tables) -> list[str]:
    """The largest splits. Each has a colour, and the others share one."""
    sizes = _summed(tables["splits"], "split", "samples")
    return [split for split, _ in sizes.most_common() if split is not None][:_NAMED_SPLITS]


def class_rows(tables: Tables, splits: Sequence[str]) -> list[ClassRow]:
    """The commonest classes. Each bar is as long as its total, and is shared out among the splits."""
    totals = tables["label_totals"]
    shown = [row for row in totals[:_CLASS_ROWS].to_pylist() if row["objects"]]
    pixels = totals["pixels"].to_numpy()
    existing = set(zip(*tables["splits"].select(["dataset", "split"]).to_pydict().values(), strict=True))
    counts, sizes = (_by_class(tables[name], shown) for name in ("labels", "object_sizes"))
    octaves = _octaves(tables)

    def stacked(key: Class, column: str, length: float) -> list[float]:
        parts = [0.0] * (len(splits) + 1)
        for row in counts[key]:
            parts[splits.index(row["split"]) if row["split"] in splits else -1] += row[column]
        return [100 * length * part / max(sum(parts), 1) for part in parts]

    rows = []
    for total in shown:
        key = total["dataset"], total["label"]
        objects = {row["split"]: row["objects"] for row in counts[key]}
        by_size = {row["min_area"]: row["objects"] for row in sizes[key]}
        tallest = max(by_size.values(), default=1)
        rows.append(
            ClassRow(
                key,
                total["role"],
                total["objects"],
                total["pixels"] / max(pixels.sum(), 1),
                [objects.get(split, 0) if (key[0], split) in existing else None for split in splits],
                stacked(key, "objects", total["objects"] / shown[0]["objects"]),
                stacked(key, "pixels", total["pixels"] / max(pixels.max(), 1)),
                [math.ceil(10 * by_size.get(area, 0) / tallest) for area in octaves],
            )
        )
    return rows


def class_balance(tables: Tables) -> Histogram | None:
    """How many classes have few objects, and how many a great many. It shows what a list is too long for."""
    counts = np.array([row["objects"] for row in _object_classes(tables)])
    if len(counts) <= _BARS:
        return None
    classes = np.bincount(np.frexp(counts)[1] - 1)
    ranges = [(1 << octave, (2 << octave) - 1) for octave in range(len(classes))]
    titles = [f"{count:,} with {_span(*own)}" for count, own in zip(classes, ranges, strict=True)]
    note = (
        f"Classes by their number of objects. The commonest has {counts.max():,}, and half have "
        f"{_median(Counter(counts.tolist())):,} or fewer."
    )
    step = math.ceil(len(classes) / _TICKS)
    ticks = ["" if place % step else f"{low:,}" for place, (low, _) in enumerate(ranges)]
    return _histogram(classes.tolist(), titles, ticks, note, by_octave=True)


def object_sizes(tables: Tables) -> Histogram | None:
    objects = _summed(tables["object_sizes"], "min_area", "objects")
    if not objects:
        return None
    areas = _octaves(tables)
    titles = [f"{counted(objects[area], 'object')} of {_span(area, 2 * area - 1)} pixels" for area in areas]
    # Every other area is a square, whose side is easier to picture.
    ticks = [f"{math.isqrt(area)}²" if math.isqrt(area) ** 2 == area else "" for area in areas]
    note = f"Masks and boxes by their area in pixels. At least half have under {2 * _median(objects):,}."
    return _histogram([objects[area] for area in areas], titles, ticks, note, by_octave=True)


def objects_per_frame(tables: Tables) -> Histogram | None:
    frames = _summed(tables["objects_per_frame"], "objects", "frames")
    if not frames:
        return None
    # A few crowded frames must not squeeze the rest, so they share the last bar.
    most, usual = max(frames), _quantile(frames, 0.99)
    step = max(int(round_step(max(usual, 1), _BARS)), 1)
    last = most if most <= _BARS * step else usual + step
    lows = [0, *range(1, max(last, 4) + 1, step)]
    highs = [*(low - 1 for low in lows[1:]), max(most, lows[-1] + step - 1)]
    counts = np.bincount(np.searchsorted(highs, list(frames)), list(frames.values()), len(lows)).astype(int)
    titles = [
        f"{counted(n, 'frame')} with {_span(*own)}" for n, *own in zip(counts, lows, highs, strict=True)
    ]
    ticks = [*map(str, highs[:-1]), f"{lows[-1]}+" if highs[-1] >= lows[-1] + step else str(highs[-1])]
    note = f"The median frame has {_median(frames):,}, and the fullest {most:,}. Negatives: {frames[0]:,}."
    return _histogram(counts.tolist(), titles, ticks, note)


def heat_maps(tables: Tables) -> list[HeatMap]:
    """All things together, and then the commonest classes. Each is scaled to its own brightest cell."""
    positions = tables["positions"]
    keys = zip(positions["dataset"].to_pylist(), positions["label"].to_pylist(), strict=True)
    cells = positions["pixels"].combine_chunks().flatten().flatten().to_numpy().reshape(-1, GRID, GRID)
    of_class = dict(zip(keys, cells, strict=True))
    roles = {(row["dataset"], row["label"]): row["role"] for row in _object_classes(tables)}
    classes = [key for key in roles if key in of_class]
    things = [of_class[key] for key in classes if roles[key] == Role.THING]
    grids: list[tuple[Class | None, Any]] = [(None, sum(things))] if len(things) > 1 else []
    grids += [(key, of_class[key]) for key in classes]
    room = np.maximum(_cell_areas(tables["frame_sizes"]), 1)
    return [
        HeatMap(key, Image.fromarray(scale_colors(grid / room / (grid / room).max())))
        for key, grid in grids[:_HEAT_MAPS]
    ]


def _cell_areas(sizes: pa.Table) -> NDArray[np.int64]:
    """The samples' pixels in each cell. Cells differ by a row or a column, which would show as stripes."""
    across, down = (np.diff(cell_starts(sizes[side].to_numpy())) for side in ("width", "height"))
    return np.asarray((down.T * sizes["samples"].to_numpy()) @ across)


def together(tables: Tables) -> Matrix | None:
    """The commonest labels. Datasets that share one are added up."""
    labels = list(dict.fromkeys(row["label"] for row in _object_classes(tables)))[:_PAIRED]
    if len(labels) < 2:
        return None
    frames: Counter[frozenset[str]] = Counter()
    for row in (
        tables["pairs"].filter(pc.field("label").isin(labels) & pc.field("other").isin(labels)).to_pylist()
    ):
        frames[frozenset([row["label"], row["other"]])] += row["frames"]
    return Matrix(labels, [[frames[frozenset([one, other])] for other in labels] for one in labels])


def frame_sizes(tables: Tables) -> Scatter | None:
    summed = tables["frame_sizes"].group_by(["width", "height"]).aggregate([("samples", "sum")])
    summed = summed.sort_by([("samples_sum", "descending"), ("width", "ascending"), ("height", "ascending")])
    if not len(summed):
        return None
    widths, heights, samples = (column.to_numpy() for column in summed.columns)
    # One scale for both axes, in a plot of 3 by 2, so that a frame keeps its shape.
    reach = 1.08 * max(heights.max(), widths.max() / 1.5, 1)
    x, y = 100 * widths / (1.5 * reach), 100 * heights / reach
    # Sizes that would lie on one another are one dot, at the commonest of them.
    spots = np.column_stack([widths, heights]) // (reach / _DOT_ROWS)
    _, firsts, owners = np.unique(spots, axis=0, return_index=True, return_inverse=True)
    totals = np.bincount(owners.ravel(), samples).astype(int)
    dots = [
        Dot(
            x[first],
            y[first],
            total / totals.max(),
            f"{counted(total, 'sample')} near {widths[first]} by {heights[first]}",
        )
        for first, total in sorted(zip(firsts, totals, strict=True))
    ]
    step = max(round_step(reach, 4), 1)
    across, up = (
        [Tick(100 * pixels / side, short(pixels)) for pixels in np.arange(0, 0.97 * side, step)]
        for side in (1.5 * reach, reach)
    )
    commonest = [FrameSize(*row.values()) for row in summed[:_FRAME_SIZES].to_pylist()]
    return Scatter(commonest, len(summed), dots, across, up)


def _object_classes(tables: Tables) -> list[dict[str, Any]]:
    return [
        row for row in tables["label_totals"].to_pylist() if row["objects"] and row["role"] in OBJECT_ROLES
    ]


def _by_class(table: pa.Table, classes: Sequence[Mapping[str, Any]]) -> dict[Class, list[dict[str, Any]]]:
    """The table's rows of some classes."""
    wanted = pa.Table.from_pylist(classes, table.select(["dataset", "label"]).schema)
    rows = defaultdict(list)
    for row in table.join(wanted, ["dataset", "label"], join_type="left semi").to_pylist():
        rows[row["dataset"], row["label"]].append(row)
    return rows


def _summed(table: pa.Table, key: str, column: str) -> Counter[Any]:
    """Over datasets and classes, in the order of the keys."""
    sums = table.group_by(key).aggregate([(column, "sum")]).sort_by(key)
    return Counter(dict(zip(sums[key].to_pylist(), sums[f"{column}_sum"].to_pylist(), strict=True)))


def _octaves(tables: Tables) -> list[int]:
    """The least area of each bar of sizes, with an empty bar or two at both ends."""
    areas = tables["object_sizes"]["min_area"].to_numpy()
    if not len(areas):
        return []
    return [
        1 << n for n in range(max(int(areas.min()).bit_length() - 3, 0), int(areas.max()).bit_length() + 1)
    ]


def _quantile(counts: Mapping[int, int], share: float) -> int:
    values = sorted(counts)
    totals = np.cumsum([counts[value] for value in values])
    return values[int(totals.searchsorted(share * totals[-1]))]


def _median(counts: Mapping[int, int]) -> int:
    return _quantile(counts, 0.5)


def _span(low: int, high: int) -> str:
    return f"{low:,}" if low == high else f"{low:,} to {high:,}"


def _histogram(
    counts: Sequence[int], titles: Sequence[str], ticks: Sequence[str], note: str, *, by_octave: bool = False
) -> Histogram:
    step = max(round_step(max(counts), 4), 1)
    levels = math.ceil(max(counts) / step)
    tick_step = 1 if by_octave else max(int(round_step(len(counts), _TICKS)), 1)
    bars = [
        Bar(100 * count / (levels * step), title, "" if place % tick_step else tick)
        for place, (count, title, tick) in enumerate(zip(counts, titles, ticks, strict=True))
    ]
    return Histogram(
        bars, [Tick(100 * n / levels, short(n * step)) for n in range(levels + 1)], note, by_octave
    )
