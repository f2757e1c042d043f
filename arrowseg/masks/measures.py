"""Numbers from masks. Like the SQL functions of the same names, these build no full frame.

A mask is a blob or a 2-D array. Given a list or an Arrow column of them, a function returns an Arrow array.
"""

from typing import Any, overload

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike, NDArray

from arrowseg.diagnostics.errors import DataError, UsageError
from arrowseg.masks import _kernel
from arrowseg.masks.codecs import headers
from arrowseg.masks.columns import over_rows
from arrowseg.masks.raster import decode_raster, encode_raster
from arrowseg.masks.repeats import decode_pairs, decode_repeats
from arrowseg.masks.runs import Runs
from arrowseg.masks.types import Corners, MaskLike, Masks, Number, Numbers, Point, RasterStats, Rle

BOX = pa.struct([(corner, pa.int32()) for corner in ("x0", "y0", "x1", "y1")])
POINT = pa.struct([("x", pa.float64()), ("y", pa.float64())])
RLE = pa.struct([("size", pa.list_(pa.int32())), ("counts", pa.string())])
STATS = pa.struct([("count", pa.int64()), ("mean", pa.float64()), ("min", pa.int32()), ("max", pa.int32())])


@overload
def mask_area(mask: MaskLike) -> int: ...
@overload
def mask_area(mask: Masks) -> pa.Array: ...
def mask_area(mask: MaskLike | Masks) -> object:
    """The number of set pixels in `mask`.

    >>> masks.mask_area(np.array([[0, 1, 1]]))
    2
    """
    return over_rows(lambda blobs: Runs.decode(blobs).areas, pa.int64(), [mask])


@overload
def mask_bbox(mask: MaskLike) -> Corners | None: ...
@overload
def mask_bbox(mask: Masks) -> pa.Array: ...
def mask_bbox(mask: MaskLike | Masks) -> object:
    """The tight box of `mask` as x0, y0, x1 and y1, with x1 and y1 exclusive. None if it is empty.

    >>> masks.mask_bbox(np.array([[0, 1, 1]]))
    {'x0': 1, 'y0': 0, 'x1': 3, 'y1': 1}
    """

    def boxes(blobs: pa.Array) -> pa.Array:
        runs = Runs.decode(blobs)
        return _structs(runs.boxes, BOX, runs)

    return over_rows(boxes, BOX, [mask])


@overload
def mask_centroid(mask: MaskLike) -> Point | None: ...
@overload
def mask_centroid(mask: Masks) -> pa.Array: ...
def mask_centroid(mask: MaskLike | Masks) -> object:
    """The mean of the centres of the pixels of `mask`, as x and y. None if it is empty.

    >>> masks.mask_centroid(np.array([[0, 1, 1]]))
    {'x': 2.0, 'y': 0.5}
    """

    def centres(blobs: pa.Array) -> pa.Array:
        runs = Runs.decode(blobs)
        return _structs(np.frombuffer(_kernel.centroids(runs.batch)).reshape(-1, 2), POINT, runs)

    return over_rows(centres, POINT, [mask])


@overload
def mask_contains(mask: MaskLike, x: Number, y: Number) -> bool: ...
@overload
def mask_contains(mask: MaskLike | Masks, x: Number | Numbers, y: Number | Numbers) -> pa.Array: ...
def mask_contains(mask: MaskLike | Masks, x: Number | Numbers, y: Number | Numbers) -> object:
    """Whether the pixel of `mask` under the point (`x`, `y`) is set. Outside the frame it is not.

    >>> masks.mask_contains(np.array([[0, 1, 1]]), 1.5, 0.5)
    True
    """

    def flags(blobs: pa.Array, xs: pa.Array, ys: pa.Array) -> NDArray[np.bool_]:
        points = np.nan_to_num(np.floor(np.array([xs, ys], np.float64)), nan=-1).clip(-1, 2**31)
        return np.frombuffer(
            _kernel.contains(decode_repeats(blobs).batch, *points.astype(int).tolist()), bool
        )

    return over_rows(flags, pa.bool_(), [mask], [x, y])


@overload
def mask_to_rle(mask: MaskLike) -> Rle: ...
@overload
def mask_to_rle(mask: Masks) -> pa.Array: ...
def mask_to_rle(mask: MaskLike | Masks) -> object:
    """COCO's run-length encoding of `mask`: `size` as [height, width], and `counts` as a compressed string.

    >>> masks.mask_to_rle(np.array([[0, 1, 1]]))
    {'size': [1, 3], 'counts': '12'}
    """

    def encodings(blobs: pa.Array) -> list[tuple[list[int], str]]:
        runs = Runs.decode(blobs)
        return list(zip(runs.sizes.tolist(), runs.to_rle(), strict=True))

    return over_rows(encodings, RLE, [mask])


@overload
def mask_intersection_area(a: MaskLike, b: MaskLike) -> int: ...
@overload
def mask_intersection_area(a: MaskLike | Masks, b: MaskLike | Masks) -> pa.Array: ...
def mask_intersection_area(a: MaskLike | Masks, b: MaskLike | Masks) -> object:
    """The number of pixels that are in both `a` and `b`.

    >>> masks.mask_intersection_area(np.array([[0, 1, 1]]), np.array([[1, 1, 0]]))
    1
    """
    return over_rows(lambda *pair: _overlaps(*pair)[0], pa.int64(), [a, b], in_spans=False)


@overload
def mask_iou(a: MaskLike, b: MaskLike) -> float: ...
@overload
def mask_iou(a: MaskLike | Masks, b: MaskLike | Masks) -> pa.Array: ...
def mask_iou(a: MaskLike | Masks, b: MaskLike | Masks) -> object:
    """The intersection of the masks `a` and `b` over their union. As in pycocotools, it is 0 for two empty
    masks.

    >>> masks.mask_iou(np.array([[0, 1, 1]]), np.array([[0, 0, 1]]))
    0.5
    """
    return over_rows(lambda *pair: np.divide(*_overlaps(*pair)), pa.float64(), [a, b], in_spans=False)


def box_iou(a: ArrayLike, b: ArrayLike) -> NDArray[np.float64]:
    """Intersection over union of the boxes `a` and `b`. Each is (x0, y0, x1, y1) or an array of them, and
    they broadcast.

    >>> float(masks.box_iou((0, 0, 2, 1), (1, 0, 2, 1)))
    0.5
    """
    try:
        first, second = np.asarray(a, np.float64), np.asarray(b, np.float64)
    except (TypeError, ValueError) as error:
        raise UsageError(f"A box is four numbers, (x0, y0, x1, y1): {error}.") from error
    if first.shape[-1:] != (4,) or second.shape[-1:] != (4,):
        raise UsageError(
            f"A box is (x0, y0, x1, y1), but these have shapes {first.shape} and {second.shape}."
        )
    sides = np.minimum(first[..., 2:], second[..., 2:]) - np.maximum(first[..., :2], second[..., :2])
    shared = sides.clip(0).prod(axis=-1)
    union = sum((box[..., 2:] - box[..., :2]).prod(axis=-1) for box in (first, second)) - shared
    ious: NDArray[np.float64] = shared / np.where(shared == 0, 1, union)
    return ious


@overload
def raster_stats(raster: MaskLike, mask: MaskLike) -> RasterStats: ...
@overload
def raster_stats(raster: MaskLike | Masks, mask: MaskLike | Masks) -> pa.Array: ...
def raster_stats(raster: MaskLike | Masks, mask: MaskLike | Masks) -> object:
    """The count, mean, min and max of the values of `raster` under `mask`. An empty mask gives only a count.

    >>> raster = masks.encode(np.array([[9, 2, 4]], np.uint8), "raster_zstd")
    >>> masks.raster_stats(raster, np.array([[0, 1, 1]]))
    {'count': 2, 'mean': 3.0, 'min': 2, 'max': 4}
    """

    def summaries(rasters: pa.Array, blobs: pa.Array) -> list[Any]:
        runs, distinct = decode_repeats(blobs), rasters.dictionary_encode()
        found: list[Any] = [None] * len(runs)
        for number, blob in enumerate(distinct.dictionary.to_pylist()):
            values = decode_raster(blob)
            for row in np.flatnonzero(distinct.indices.to_numpy() == number).tolist():
                total, least, greatest = _kernel.summarise(runs.batch, row, values)
                count = int(runs.areas[row])
                found[row] = (count, total / count, least, greatest) if count else (0, None, None, None)
        return found

    if getattr(raster, "ndim", None) == 2:
        raster = encode_raster(np.asarray(raster))
    return over_rows(summaries, STATS, [raster, mask])


def _structs(table: NDArray[Any], type_: pa.DataType, runs: Runs) -> pa.Array:
    columns = [pa.array(column, field.type) for column, field in zip(table.T, type_, strict=True)]
    return pa.StructArray.from_arrays(columns, fields=list(type_), mask=pa.array(runs.areas == 0))


def _overlaps(first: pa.Array, second: pa.Array) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Each pair's intersection, and its union where they meet. Only pairs whose crops meet are decoded."""
    ours, theirs = headers(first), headers(second)
    check_sizes(ours.sizes, theirs.sizes)
    a, b = ours.crop_boxes, theirs.crop_boxes
    meet = np.maximum(a[:, :2], b[:, :2]) < np.minimum(a[:, 2:], b[:, 2:])
    rows = np.flatnonzero(meet[:, 0] & meet[:, 1])
    shared, united = np.zeros(len(a), np.int64), np.ones(len(a), np.int64)
    for some, left, right in decode_pairs(first, second, rows):
        shared[some] = left.overlaps(right)
        united[some] = np.maximum(left.areas + right.areas - shared[some], 1)
    return shared, united


def check_sizes(first: NDArray[Any], second: NDArray[Any]) -> None:
    if len(differing := np.flatnonzero((first != second).any(axis=1))):
        (height, width), (other_height, other_width) = first[differing[0]], second[differing[0]]
        raise DataError(
            f"frame sizes differ: {width} x {height} pixels, and {other_width} x {other_height}. "
            "Use masks of one sample together, or resize them first."
        )
