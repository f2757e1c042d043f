"""Masks between their three forms: arrays, blobs and COCO run-length dicts."""

from collections.abc import Mapping, Sequence, Sized
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from arrowseg.diagnostics import limits
from arrowseg.diagnostics.errors import UsageError, check_type
from arrowseg.masks.codecs import RASTER_CODEC, Blobs, headers
from arrowseg.masks.labelmap import LabelMap
from arrowseg.masks.raster import decode_raster, encode_raster
from arrowseg.masks.runs import Runs, as_mask
from arrowseg.masks.windows import nearest


def encode(mask: ArrayLike, codec: str = "bitpack_zstd") -> bytes:
    """The blob of `mask`, a boolean (height, width) array.

    Args:
        codec: "bitpack_zstd" or "edge_delta". "raster_zstd" takes uint8 or uint16 values instead.

    >>> masks.decode(masks.encode([[0, 1, 1]], "edge_delta")).tolist()
    [[False, True, True]]
    """
    if codec == RASTER_CODEC:
        return encode_raster(mask)
    return Runs.from_arrays([mask]).encode(codec)[0]


def decode(blob: bytes) -> NDArray[Any]:
    """The full frame of a `blob`: booleans for a mask, and values for a raster.

    >>> masks.decode(masks.encode([[0, 1, 1]])).tolist()
    [[False, True, True]]
    """
    if headers([blob]).codecs == [RASTER_CODEC]:
        return decode_raster(blob)
    return Runs.decode([blob]).array(0)


def decode_crop(blob: bytes) -> tuple[NDArray[np.bool_], int, int]:
    """(crop, y0, x0): the part of a `blob` inside its box, with no full frame built.

    >>> masks.decode_crop(masks.encode([[0, 1, 1]]))
    (array([[ True,  True]]), 0, 1)
    """
    runs = Runs.decode([blob])
    x0, y0, _, _ = runs.boxes[0].tolist()
    return runs.crop(0), y0, x0


def info(blob: bytes) -> dict[str, Any]:
    """The header of a `blob`: the frame's height and width, the crop's y0, x0, h and w, and whether it is
    empty.

    >>> masks.info(masks.encode([[0, 1, 1]]))["w"]
    2
    """
    header = headers([blob])
    return {
        "height": header.height.item(),
        "width": header.width.item(),
        "y0": header.crop_y0.item(),
        "x0": header.crop_x0.item(),
        "h": header.crop_height.item(),
        "w": header.crop_width.item(),
        "empty": header.crop_pixels.item() == 0,
    }


def encode_all(masks: Sequence[ArrayLike] | NDArray[Any], *, codec: str = "bitpack_zstd") -> list[bytes]:
    """A blob in the `codec` for each of `masks`, which is a list or an (N, height, width) array.

    >>> len(masks.encode_all(np.ones((3, 4, 4), bool)))
    3
    """
    check_type("masks", masks, Sized, "a list of masks, or an (N, height, width) array")
    return Runs.from_arrays(masks).encode(codec)


def decode_all(blobs: Blobs) -> list[NDArray[np.bool_]]:
    """A full frame for each of `blobs`, which is a list or an Arrow column.

    >>> len(masks.decode_all(cars.to_arrow()["mask"]))
    32
    """
    runs = Runs.decode(blobs)
    return [runs.array(row) for row in range(len(runs))]


def encode_label_map(labels: ArrayLike, *, codec: str = "bitpack_zstd") -> dict[int, bytes]:
    """A blob in the `codec` for each value of the integer array `labels`, 0 included, from one pass over it.

    >>> sorted(masks.encode_label_map(np.array([[0, 7, 7]])))
    [0, 7]
    """
    label_map = LabelMap.from_array(labels)
    values = label_map.values()
    return dict(zip(values, label_map.split(values).encode(codec), strict=True))


def place_in_frame(mask: ArrayLike, x: int, y: int, frame_w: int, frame_h: int) -> NDArray[np.bool_]:
    """An empty frame of `frame_w` by `frame_h`, with `mask` pasted at (`x`, `y`). What falls outside is cut
    off.

    >>> masks.place_in_frame([[1, 1]], 2, 0, 3, 1).tolist()
    [[False, False, True]]
    """
    _check_sides(frame_h, frame_w)
    for value in (x, y):
        check_type("A coordinate", value, Real, "a number")
    if x % 1 or y % 1:
        raise UsageError(f"({x}, {y}) is not the corner of a pixel. Round it.")
    return Runs.from_crop(mask, int(y), int(x), frame_h, frame_w).array(0)


def resize_nearest(mask: ArrayLike, h: int, w: int) -> NDArray[np.bool_]:
    """`mask` with `h` rows and `w` columns. Each pixel is taken from the one under its centre.

    >>> masks.resize_nearest([[0, 1]], 1, 4).tolist()
    [[False, False, True, True]]
    """
    _check_sides(h, w)
    pixels = as_mask(mask)
    height, width = pixels.shape
    if min(h, w, height, width) < 1:
        raise UsageError(f"A mask of {width} x {height} pixels cannot be resized to {w} x {h}.")
    limits.check_frame(h, w)
    return np.asarray(pixels.take(nearest(height, h), axis=0).take(nearest(width, w), axis=1))


def from_coco_rle(rle: Mapping[str, Any]) -> NDArray[np.bool_]:
    """The mask of `rle`, which is COCO's dict of `size` and `counts`. The counts are a list, a string or
    bytes.

    >>> masks.from_coco_rle({"size": [1, 3], "counts": [1, 2]}).tolist()
    [[False, True, True]]
    """
    return Runs.from_rle([rle]).array(0)


def to_coco_rle(mask: ArrayLike | bytes, compressed: bool = False) -> dict[str, Any]:
    """COCO's dict for `mask`, which is an array or a blob. Its counts are a list, or a string if
    `compressed`.

    >>> masks.to_coco_rle([[0, 1, 1]])["counts"]
    [1, 2]
    """
    runs = Runs.decode([mask]) if isinstance(mask, bytes) else Runs.from_arrays([mask])
    return {"size": runs.sizes[0].tolist(), "counts": runs.to_rle()[0] if compressed else runs.rle_counts(0)}


def bbox(blob: bytes) -> tuple[int, int, int, int] | None:
    """The tight box (x0, y0, x1, y1) of a `blob`, with x1 and y1 exclusive, or None if it is empty.

    >>> masks.bbox(masks.encode([[0, 1, 1]]))
    (1, 0, 3, 1)
    """
    x0, y0, x1, y1 = Runs.decode([blob]).boxes[0].tolist()
    return (x0, y0, x1, y1) if x1 else None


def _check_sides(height: int, width: int) -> None:
    check_type("The height", height, Integral, "a whole number")
    check_type("The width", width, Integral, "a whole number")
