"""Numbers from masks. Like the SQL functions of the same names, these build no full frame.

A mask is a blob or a 2-D array. Given a list or an Arrow column of them, a function returns an Arrow array.
"""

from types import EllipsisType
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
from arrowseg.masks.runs import SUMMARY, Runs
from arrowseg.masks.types import Axes, Corners, MaskLike, Masks, Number, Numbers, Point, RasterStats, Rle

BOX = pa.struct([(corner, pa.int32()) for corner in ("x0", "y0", "x1", "y1")])
POINT = pa.struct([("x", pa.float64()), ("y", pa.float64())])
AXES = pa.struct([(name, pa.float64()) for name in ("major", "minor", "angle")])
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
def mask_perimeter(mask: MaskLike) -> int: ...
@overload
def mask_perimeter(mask: Masks) -> pa.Array: ...
def mask_perimeter(mask: MaskLike | Masks) -> object:
    """The number of pixel sides between `mask` and anything else, its holes and the frame's edge included.

    >>> masks.mask_perimeter(np.array([[0, 1, 1]]))
    6
    """

    def sides(blobs: pa.Array) -> NDArray[np.int64]:
        return np.frombuffer(_kernel.perimeters(Runs.decode(blobs).batch)).astype(np.int64)

    return over_rows(sides, pa.int64(), [mask])


@overload
def mask_axes(mask: MaskLike) -> Axes | None: ...
@overload
def mask_axes(mask: Masks) -> pa.Array: ...
def mask_axes(mask: MaskLike | Masks) -> object:
    """The axes of the ellipse that has the second moments of `mask`. None if it is empty.

    The angle is the major axis's, in degrees from +x toward +y, from 0 to under 180.

    >>> masks.mask_axes(np.array([[1], [1]]))
    {'major': 2.0, 'minor': 0.0, 'angle': 90.0}
    """

    def axes(blobs: pa.Array) -> pa.Array:
        runs = Runs.decode(blobs)
        xx, yy, xy = np.frombuffer(_kernel.moments(runs.batch)).reshape(-1, 3).T
        mean, spread = (xx + yy) / 2, np.hypot((xx - yy) / 2, xy)
        # A tiny negative angle rounds up to 180 the first time.
        angles = np.degrees(np.arctan2(2 * xy, xx - yy) / 2) % 180 % 180
        lengths = 4 * np.sqrt([mean + spread, np.maximum(mean - spread, 0)])
        return _structs(np.column_stack([*lengths, angles]), AXES, runs)

    return over_rows(axes, AXES, [mask])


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
    return over_rows(lambda *pair: _overlaps(*pair)[0], pa.int64(), [a, b], pixels=_none)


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
    return over_rows(lambda *pair: np.divide(*_overlaps(*pair)), pa.float64(), [a, b], pixels=_none)


@overload
def mask_distance(a: MaskLike, b: MaskLike) -> float | None: ...
@overload
def mask_distance(a: MaskLike | Masks, b: MaskLike | Masks) -> pa.Array: ...
def mask_distance(a: MaskLike | Masks, b: MaskLike | Masks) -> object:
    """The least distance between the centres of a pixel of `a` and one of `b`. None if either is empty.

    >>> masks.mask_distance(np.array([[1, 0, 0]]), np.array([[0, 0, 1]]))
    2.0
    """

    def distances(first: pa.Array, second: pa.Array) -> pa.Array:
        found = np.empty(len(first))
        for some, left, right in decode_pairs(first, second, np.arange(len(first))):
            found[some] = np.frombuffer(_kernel.distances(left.batch, right.batch))
        return pa.array(found, mask=np.isnan(found))

    return over_rows(distances, pa.float64(), [a, b], pixels=_none)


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
def raster_stats(raster: MaskLike, mask: MaskLike = ...) -> RasterStats: ...
@overload
def raster_stats(raster: MaskLike | Masks, mask: MaskLike | Masks = ...) -> pa.Array: ...
def raster_stats(raster: MaskLike | Masks, mask: MaskLike | Masks | EllipsisType = ...) -> object:
    """The count, mean, min and max of the values of `raster` under `mask`, or with no mask of them all. An
    empty mask gives only a count.

    >>> raster = masks.encode(np.array([[9, 2, 4]], np.uint8), "raster_zstd")
    >>> masks.raster_stats(raster, np.array([[0, 1, 1]]))
    {'count': 2, 'mean': 3.0, 'min': 2, 'max': 4}
    """

    def summaries(rasters: pa.Array, blobs: pa.Array | None = None) -> pa.Array:
        if blobs is None:
            sizes = headers(rasters).sizes.tolist()
            runs = Runs.from_rle([{"size": (h, w), "counts": (0, h * w)} for h, w in sizes])
        else:
            runs = decode_repeats(blobs)
        distinct, found = rasters.dictionary_encode(), np.empty(len(runs), SUMMARY)
        for number, blob in enumerate(distinct.dictionary.to_pylist()):
            rows = np.flatnonzero(distinct.indices.to_numpy() == number)
            found[rows] = runs.take(rows.tolist()).summarise(decode_raster(blob))
        columns = [pa.array(found[field.name], from_pandas=True).cast(field.type) for field in STATS]
        return pa.StructArray.from_arrays(columns, fields=list(STATS))

    if getattr(raster, "ndim", None) == 2:
        raster = encode_raster(np.asarray(raster))
    return over_rows(summaries, STATS, [raster] if mask is ... else [raster, mask])


def _none(*columns: pa.Array) -> int:
    """`decode_pairs` bounds its own memory."""
    return 0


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
