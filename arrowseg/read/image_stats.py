"""Statistics of the images under masks and boxes. Each frame's files are decoded once."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike, NDArray

from arrowseg.diagnostics.errors import DataError, UsageError
from arrowseg.formats.coverage import is_upright
from arrowseg.io.images.bands import FrameBands, ImageFile
from arrowseg.io.images.files import ImageRoots
from arrowseg.masks.runs import SUMMARY, Runs
from arrowseg.model.annotations import Annotation, Box
from arrowseg.model.records import Sample
from arrowseg.parallel.shards import SAMPLE_WORK, Runner
from arrowseg.read.order import Order, row_batches
from arrowseg.storage.selections import PartSelection, RowSet
from arrowseg.storage.snapshot import Snapshot

BandFunction = Callable[[Mapping[str, NDArray[np.float64]]], ArrayLike]

SCHEMA = pa.schema(
    [("annotation_id", pa.int64()), ("band", pa.string()), ("count", pa.int64())]
    + [(name, pa.float64()) for name in ("mean", "std", "min", "max")]
)

# A photo's pixel takes about this many times as long as a label's.
_PIXEL_WORK = 8


@dataclass(frozen=True)
class _Shard:
    selected: PartSelection
    roots: Sequence[str]
    bands: Sequence[str] | None
    functions: Mapping[str, BandFunction]


def image_stats(
    snapshot: Snapshot,
    selections: Sequence[PartSelection],
    order: Order | None,
    bands: Sequence[str] | None,
    functions: Mapping[str, BandFunction],
    runner: Runner,
) -> pa.Table:
    """In the selection's order. Markers and rasters, which outline nothing, are left out."""
    from loky import wrap_non_picklable_objects

    for name, function in functions.items():
        if not callable(function):
            raise UsageError(
                f"{name} is {function!r}. Give a function of the bands, as lambda b: b['r'] / 2."
            )
    if runner.executor is not None:  # The standard library's processes cannot take a lambda.
        functions = {
            name: wrap_non_picklable_objects(own, keep_wrapper=False) for name, own in functions.items()
        }
    outlining = [_outlining(selected) for selected in selections if selected.annotations.count]
    work = [_work(selected) for selected in outlining]
    total = sum(float(amounts.sum()) for amounts in work)
    runner = runner.for_work(total)
    cutter = runner.cutter(total)
    shards = [
        _Shard(piece, snapshot.dataset(selected.dataset).roots, bands, functions)
        for selected, amounts in zip(outlining, work, strict=True)
        for _, piece in selected.cut(cutter.cut(amounts))
        if piece.annotations.count
    ]
    tables = runner.run(_measure, shards, [shard.selected.samples.count for shard in shards], "image_stats")
    stats = pa.concat_tables([SCHEMA.empty_table(), *tables])
    ids = pa.chunked_array(
        [rows[0] for rows in row_batches(selections, ["annotation_id"], order)], pa.int64()
    )
    return stats.take(pc.sort_indices(pc.index_in(stats["annotation_id"], ids)))


def _outlining(selected: PartSelection) -> PartSelection:
    """Only the masks and boxes, and the samples that have one."""
    is_wanted = pc.is_in(selected.columns("annotations", ["kind"])[0], pa.array(["mask", "box"]))
    selected = replace(selected, annotations=selected.annotations & RowSet.of(is_wanted.to_numpy()))
    return replace(selected, samples=RowSet.of(selected.samples_with_rows()))


def _work(selected: PartSelection) -> NDArray[np.int64]:
    width, height, frames = map(np.asarray, selected.columns("samples", ["width", "height", "frame_count"]))
    rows = np.bincount(selected.owners("annotations")[selected.annotations.flags()], minlength=len(width))
    return np.asarray(
        (_PIXEL_WORK * width.astype(np.int64) * height + SAMPLE_WORK) * np.minimum(frames, rows)
    )


def _measure(shard: _Shard) -> pa.Table:
    roots = ImageRoots(shard.roots)
    ids: list[int | None] = []
    names: list[str] = []
    summaries = bytearray()
    for sample in shard.selected.records():
        files: dict[int | None, dict[str, ImageFile]] = defaultdict(dict)
        upright = is_upright(sample.extra)
        for asset in sample.assets:
            files[asset.frame][asset.band] = ImageFile(asset.path, partial(roots.read, asset), upright)
        for frame, rows in _by_frame(sample).items():
            where = f"Frame {frame} of {shard.selected.dataset}/{sample.video_id}"
            if not files[frame]:
                raise DataError(f"{where} has no image. Leave its rows out of the selection.")
            bands = FrameBands.of(files[frame], sample.width, sample.height, where)
            masks, boxes = ([row for row in rows if row.kind == kind] for kind in ("mask", "box"))
            runs = Runs.concatenate(
                [
                    Runs.decode([row.mask or b"" for row in masks]),
                    *(_inside(row.box, sample) for row in boxes if row.box),
                ]
            )
            for name, values in _planes(shard, bands, (sample.height, sample.width), where):
                summaries += runs.summarise(values).tobytes()
                ids += [row.annotation_id for row in masks + boxes]
                names += [name] * len(rows)
    found = np.frombuffer(summaries, SUMMARY)
    is_empty = found["count"] == 0
    numbers = [pa.array(found[name], mask=is_empty) for name in SCHEMA.names[3:]]
    return pa.table([ids, names, found["count"].astype(np.int64), *numbers], SCHEMA)


def _by_frame(sample: Sample) -> dict[int | None, list[Annotation]]:
    frames = defaultdict(list)
    for row in sample.annotations.rows():
        frames[row.start_frame].append(row)
    return frames


def _inside(box: Box, sample: Sample) -> Runs:
    """The pixels whose centres lie in the box."""
    corners = np.ceil(np.subtract(box, 0.5)).clip(0, (sample.width, sample.height) * 2)
    x0, y0, x1, y1 = corners.astype(int).tolist()
    return Runs.from_crop(
        np.ones((max(y1 - y0, 0), max(x1 - x0, 0)), bool), y0, x0, sample.height, sample.width
    )


def _planes(
    shard: _Shard, bands: FrameBands, shape: tuple[int, int], where: str
) -> Iterator[tuple[str, NDArray[Any]]]:
    chosen = bands.all() if shard.bands is None else {}
    for name in shard.bands or ():
        chosen |= bands.named(name)
    for name, band in chosen.items():
        if name in shard.functions:
            raise UsageError(f"{where} has a band {name!r} already. Give the function another name.")
        yield name, band.measurable()
    for name, function in shard.functions.items():
        with np.errstate(divide="ignore", invalid="ignore"):
            values: Any = np.ma.asarray(function(_FloatBands(bands)))
        if values.shape != shape or values.dtype.kind not in "biuf":
            raise UsageError(
                f"{where}: {name} gave {values.dtype} of shape {values.shape}. "
                f"Return a number for each pixel, in the bands' shape {shape}."
            )
        yield name, values.astype(np.float64, copy=False).filled(np.nan)


class _FloatBands(Mapping[str, NDArray[np.float64]]):
    """What a function is given. Each array is new, so it may be changed."""

    def __init__(self, bands: FrameBands) -> None:
        self._bands = bands

    def __getitem__(self, name: str) -> NDArray[np.float64]:
        return self._bands.one(name).floats()

    def __iter__(self) -> Iterator[str]:
        return iter(self._bands.all())

    def __len__(self) -> int:
        return len(self._bands.all())

    def __contains__(self, name: object) -> bool:
        return name in self._bands.all()

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self._bands.all() else default
