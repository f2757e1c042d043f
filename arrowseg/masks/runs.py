"""A batch of masks as row runs: the form that every codec, source and result passes through."""

from __future__ import annotations

import operator
from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import IntEnum
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from arrowseg.diagnostics import limits
from arrowseg.diagnostics.errors import DataError, UsageError
from arrowseg.masks import _kernel, zstd
from arrowseg.masks.codecs import FIRST_BYTES, Blobs, check_codec, layout
from arrowseg.masks.windows import Window

_BOOL = np.dtype(np.bool_)
_SHAPES_KEPT = 1024
# As in kernel.h.
GRID = 16

# Of some values. With a count of 0, the others are NaN.
SUMMARY = np.dtype([(name, np.float64) for name in ("count", "mean", "std", "min", "max")])


class Keep(IntEnum):
    """Which pixels of two masks a and b to keep. Each is a truth table, with a bit at 2a + b."""

    EITHER = 0b1110
    BOTH = 0b1000
    FIRST_ALONE = 0b0100
    JUST_ONE = 0b0110


class Canvas:
    """One stretch of zeros, seen in any shape. It grows to the largest."""

    def __init__(self) -> None:
        self._zeros = np.zeros(0, _BOOL)
        self._views: dict[tuple[int, int], tuple[NDArray[np.bool_], NDArray[np.bool_]]] = {}

    def shaped(self, shape: tuple[int, int]) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """A view to paint, and one to hand out, which cannot be made writable."""
        if (views := self._views.get(shape)) is None:
            size = shape[0] * shape[1]
            if size > len(self._zeros):
                self._zeros, self._views = np.zeros(size + size // 4, _BOOL), {}
            if len(self._views) == _SHAPES_KEPT:
                self._views = {}
            pixels = self._zeros[:size]
            read_only = np.frombuffer(pixels.data.toreadonly(), _BOOL)
            views = self._views[shape] = pixels.reshape(shape), read_only.reshape(shape)
        return views


class Runs:
    """An immutable batch of masks, each with a frame size of its own. Threads may share one."""

    def __init__(self, batch: _kernel.Batch) -> None:
        self.batch = batch

    @classmethod
    def decode(cls, blobs: Blobs) -> Runs:
        """Blobs of any mix of codecs. A raster gives its non-zero pixels."""
        return cls(_kernel.decode(layout(blobs), limits.max_pixels(), zstd.decompress))

    @classmethod
    def decode_patch(cls, blobs: Blobs, window: Window, y0: int, y1: int) -> Runs:
        """The masks as a patch shows them, which has no rows but those from y0 to y1."""
        return cls.decode_rows(blobs, y0, y1).patch(window)

    @classmethod
    def decode_rows(cls, blobs: Blobs, y0: int, y1: int) -> Runs:
        """The masks, which may lack their pixels above y0 and from y1 down."""
        return cls(_kernel.decode(layout(blobs), limits.max_pixels(), zstd.decompress, y0, y1))

    @classmethod
    def from_arrays(cls, arrays: Sequence[ArrayLike] | NDArray[Any]) -> Runs:
        crops = (_crop(mask, 0, 0, *mask.shape) for mask in map(as_mask, arrays))
        return cls(_kernel.from_crops(crops, len(arrays)))

    @classmethod
    def from_crop(cls, crop: ArrayLike, y0: int, x0: int, height: int, width: int) -> Runs:
        """One mask, whose pixels outside the frame are dropped."""
        if height < 0 or width < 0:
            raise UsageError(f"A frame cannot be {width} x {height} pixels.")
        inside = as_mask(crop)[max(-y0, 0) : max(height - y0, 0), max(-x0, 0) : max(width - x0, 0)]
        y0, x0 = min(max(y0, 0), height), min(max(x0, 0), width)
        return cls(_kernel.from_crops(iter([_crop(inside, y0, x0, height, width)]), 1))

    @classmethod
    def from_rle(cls, rles: Sequence[Mapping[str, Any]]) -> Runs:
        """COCO run-length dicts, with counts as a list, a string or bytes."""
        return cls(_kernel.from_rle(tuple(map(_rle, rles))))

    @classmethod
    def concatenate(cls, batches: Sequence[Runs]) -> Runs:
        count = sum(map(len, batches))
        return cls(_kernel.gather(tuple(runs.batch for runs in batches), range(count)))

    def take(self, rows: Iterable[int]) -> Runs:
        """Some of the masks, in any order. No runs are copied."""
        return Runs(_kernel.gather((self.batch,), rows))

    def patch(self, window: Window) -> Runs:
        """The masks as a patch shows them."""
        columns = window.columns[::-1] if window.is_mirrored else window.columns
        return Runs(
            _kernel.resample(self.batch, window.rows.tobytes(), columns.tobytes(), window.is_mirrored)
        )

    def unite(self, group_sizes: Iterable[int]) -> Runs:
        """The union of each group of neighbouring masks."""
        return Runs(_kernel.unite(self.batch, group_sizes))

    def combine(self, other: Runs, keep: Keep) -> Runs:
        """Each mask with the one at its position in `other`."""
        return Runs(_kernel.combine(self.batch, other.batch, keep))

    def overlaps(self, other: Runs) -> NDArray[np.int64]:
        """How many pixels each mask shares with the one at its position in `other`."""
        return np.frombuffer(_kernel.overlaps(self.batch, other.batch), np.int64)

    def summarise(self, values: NDArray[Any]) -> NDArray[Any]:
        """A SUMMARY for each mask, of the values of a 2-D array that lie under it and are not NaN."""
        dtype = values.dtype if values.dtype in (np.uint8, np.uint16) else np.float64
        return np.frombuffer(_kernel.summarise(self.batch, np.require(values, dtype, ["C", "A"])), SUMMARY)

    def region_counts(self) -> NDArray[np.int64]:
        """How many 8-connected parts each mask has."""
        return np.frombuffer(_kernel.count_regions(self.batch), np.int64)

    def spread(self, groups: NDArray[Any]) -> NDArray[np.int64]:
        """(groups, GRID, GRID): the pixels of each group's masks, in each cell of a grid over their frames.

        Groups are numbered from 0. Pixel x lies in column x * GRID // width, and likewise y.
        """
        cells = _kernel.spread(self.batch, groups.astype(np.int64).tobytes())
        return np.frombuffer(cells, np.int64).reshape(-1, GRID, GRID)

    @cached_property
    def _table(self) -> NDArray[np.int64]:
        table = np.frombuffer(_kernel.measure(self.batch), np.int64).reshape(-1, 8)
        table.flags.writeable = False
        return table

    def __len__(self) -> int:
        return _kernel.count(self.batch)

    @property
    def sizes(self) -> NDArray[np.int64]:
        """(N, 2): each frame's height and width."""
        return self._table[:, :2]

    @property
    def boxes(self) -> NDArray[np.int64]:
        """(N, 4): tight x0, y0, x1, y1, or zeros for an empty mask."""
        return self._table[:, 2:6]

    @property
    def areas(self) -> NDArray[np.int64]:
        return self._table[:, 6]

    @property
    def run_counts(self) -> NDArray[np.int64]:
        return self._table[:, 7]

    @cached_property
    def _frame_shapes(self) -> list[tuple[int, int]]:
        return list(map(tuple, self.sizes.tolist()))

    @cached_property
    def _crop_shapes(self) -> list[tuple[int, int]]:
        return [(y1 - y0, x1 - x0) for x0, y0, x1, y1 in self.boxes.tolist()]

    def of_mask(self, row: int) -> NDArray[np.int32]:
        """(runs, 3): the y, x0 and x1 of each run of one mask, in reading order."""
        return np.frombuffer(_kernel.list_runs(self.batch, row), np.int32).reshape(-1, 3)

    def encode(self, codec: str) -> list[bytes]:
        """One blob per mask. edge_delta gives a bitpack_zstd blob where that is smaller."""
        check_codec(codec)
        return _kernel.encode(self.batch, FIRST_BYTES[codec], zstd.compress)

    def array(self, row: int) -> NDArray[np.bool_]:
        return _kernel.paint(self.batch, row, np.zeros(self._frame_shapes[row], _BOOL), False, True)

    def crop(self, row: int) -> NDArray[np.bool_]:
        """The part of a mask inside its tight box."""
        return _kernel.paint(self.batch, row, np.zeros(self._crop_shapes[row], _BOOL), True, True)

    def on_canvas(self, canvas: Canvas, *, crop: bool) -> Iterator[NDArray[np.bool_]]:
        """Each mask in turn, in memory that is cleared again, run by run, before the next is painted."""
        batch, paint = self.batch, _kernel.paint
        for row, (pixels, read_only) in enumerate(
            map(canvas.shaped, self._crop_shapes if crop else self._frame_shapes)
        ):
            paint(batch, row, pixels, crop, True)
            yield read_only
            paint(batch, row, pixels, crop, False)

    def stack(self, rows: Sequence[int], height: int, width: int) -> NDArray[np.uint8]:
        """(len(rows), height, width), with zeros where a row is -1."""
        limits.check_frame(height, width)
        layers = np.zeros((len(rows), height, width), np.uint8)
        for row, layer in zip(rows, layers, strict=True):
            if row != -1:
                _kernel.paint(self.batch, row, layer, False, True)
        return layers

    def label_map(
        self,
        rows: Sequence[int],
        values: Sequence[int],
        height: int,
        width: int,
        *,
        fill: int,
        dtype: DTypeLike,
    ) -> NDArray[Any]:
        """Each row's value painted over `fill`. Later rows win, and a row of -1 paints nothing."""
        limits.check_frame(height, width)
        labels = np.empty((height, width), dtype)
        if labels.dtype.kind != "u" or not labels.dtype.isnative or min([fill, *values]) < 0:
            check_label_values(labels.dtype, [fill, *values])
            # The kernel paints bits, and takes them as unsigned but for those of 64.
            if (bits := 8 * labels.itemsize) < 64:
                fill, *values = (value % 2**bits for value in (fill, *values))
        _kernel.paint_labels(self.batch, rows, values, fill, labels)
        return labels

    def to_rle(self) -> list[str]:
        """Each mask's COCO counts, as a compressed string."""
        return _kernel.rle_strings(self.batch)

    def rle_counts(self, row: int) -> list[int]:
        """One mask's COCO counts, as numbers."""
        return memoryview(_kernel.rle_counts(self.batch, row)).cast("q").tolist()


def check_label_values(dtype: np.dtype[Any], values: Sequence[int]) -> None:
    if dtype.kind not in "iu" or not dtype.isnative:
        raise UsageError(f"A label map holds whole numbers, not {dtype}.")
    held = np.iinfo(dtype)
    if unfit := [value for value in values if not held.min <= value <= held.max]:
        raise UsageError(f"{unfit[0]} does not fit a label map of {dtype}.")


def as_mask(mask: ArrayLike) -> NDArray[np.bool_]:
    """A 2-D boolean array. Any non-zero integer is set; a fraction is refused, as it needs a threshold."""
    pixels = np.asarray(mask)
    if pixels.ndim != 2 or pixels.dtype.kind not in "biuf":
        raise UsageError(f"A mask is a 2-D boolean array, not {pixels.dtype} of shape {pixels.shape}.")
    flags = pixels.astype(_BOOL, copy=False)
    if pixels.dtype.kind == "f" and not np.array_equal(flags, pixels):
        raise UsageError("This mask has values other than 0 and 1. Apply a threshold, as in `scores > 0.5`.")
    return flags


def _crop(pixels: NDArray[np.bool_], y0: int, x0: int, height: int, width: int) -> _kernel.Crop:
    limits.check_frame(height, width)
    by_column = not pixels.flags.c_contiguous and pixels.flags.f_contiguous
    return pixels.T if by_column else np.ascontiguousarray(pixels), by_column, y0, x0, height, width


def _rle(rle: Mapping[str, Any]) -> _kernel.Rle:
    try:
        height, width = array("q", map(operator.index, rle["size"]))
        counts = rle["counts"]
        if isinstance(counts, str):
            counts = counts.encode()
        is_text = isinstance(counts, bytes)
        data = counts if is_text else array("q", counts).tobytes()
    except (KeyError, IndexError, TypeError, ValueError, OverflowError):
        raise DataError(
            'a run-length encoding needs "size" as [height, width], and "counts" as text or whole numbers.'
        ) from None
    limits.check_frame(height, width)
    return height, width, data, is_text
