"""Masks grown, shrunk, tidied and resized. Like the SQL functions of the same names, these build no frame.

A mask is a blob or a 2-D array. Given a list or an Arrow column of them, a function returns an Arrow array.
"""

import math
from collections.abc import Callable
from typing import overload

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from arrowseg.diagnostics import limits
from arrowseg.diagnostics.errors import UsageError
from arrowseg.masks import _kernel
from arrowseg.masks.codecs import DEFAULT_CODEC, FIRST_BYTES, headers
from arrowseg.masks.columns import as_numbers, over_rows
from arrowseg.masks.runs import Keep, Runs
from arrowseg.masks.types import MaskLike, Masks, Number, Numbers
from arrowseg.masks.windows import nearest

# In pixels. The kernel checks the radius too.
_MAX_RADIUS, _MAX_RESIZED_SIDE = 2**15, 2**20

_BLOB = pa.large_binary()
_BLOBS = pa.list_(_BLOB)


@overload
def mask_dilate(mask: MaskLike, r: Number) -> bytes: ...
@overload
def mask_dilate(mask: MaskLike | Masks, r: Number | Numbers) -> pa.Array: ...
def mask_dilate(mask: MaskLike | Masks, r: Number | Numbers) -> object:
    """The blob of the frame's pixels that are within `r` of a pixel of `mask`: dx² + dy² ≤ r².

    >>> masks.mask_area(masks.mask_dilate(np.pad([[1]], 3), 1))
    5
    """

    def grown_crops(blobs: pa.Array, radii: pa.Array) -> NDArray[np.float64]:
        own, margins = headers(blobs), 2 * _radii(radii)
        return np.minimum(own.crop_height + margins, own.height) * np.minimum(
            own.crop_width + margins, own.width
        )

    dilated = _remade(lambda runs, radii: Runs(_kernel.dilate(runs.batch, _radii(radii).tobytes())))
    return over_rows(dilated, _BLOB, [mask], [r], pixels=grown_crops)


@overload
def mask_erode(mask: MaskLike, r: Number) -> bytes: ...
@overload
def mask_erode(mask: MaskLike | Masks, r: Number | Numbers) -> pa.Array: ...
def mask_erode(mask: MaskLike | Masks, r: Number | Numbers) -> object:
    """The blob of the pixels of `mask` that have no unset pixel within `r`. The frame's edge does not erode.

    >>> masks.bbox(masks.mask_erode(np.array([[1, 1, 1, 0]]), 1))
    (0, 0, 2, 1)
    """
    eroded = _remade(lambda runs, radii: Runs(_kernel.erode(runs.batch, _radii(radii).tobytes())))
    return over_rows(eroded, _BLOB, [mask], [r])


@overload
def mask_fill_holes(mask: MaskLike, max_area: Number = math.inf) -> bytes: ...
@overload
def mask_fill_holes(mask: MaskLike | Masks, max_area: Number | Numbers = math.inf) -> pa.Array: ...
def mask_fill_holes(mask: MaskLike | Masks, max_area: Number | Numbers = math.inf) -> object:
    """The blob of `mask` with its holes set, but for those of more than `max_area` pixels.

    >>> masks.mask_area(masks.mask_fill_holes(np.pad([[0]], 1, constant_values=1)))
    9
    """

    def filled(runs: Runs, areas: pa.Array) -> Runs:
        return runs.combine(_holes(runs, as_numbers("max_area", areas)), Keep.EITHER)

    return over_rows(_remade(filled), _BLOB, [mask], [max_area])


@overload
def mask_remove_small(mask: MaskLike, min_area: Number) -> bytes: ...
@overload
def mask_remove_small(mask: MaskLike | Masks, min_area: Number | Numbers) -> pa.Array: ...
def mask_remove_small(mask: MaskLike | Masks, min_area: Number | Numbers) -> object:
    """The blob of `mask` without its parts of fewer than `min_area` pixels. Pixels that share a corner are of
    one part.

    >>> masks.bbox(masks.mask_remove_small(np.array([[1, 0, 1, 1]]), 2))
    (2, 0, 4, 1)
    """

    def large(runs: Runs, areas: pa.Array) -> Runs:
        return Runs(_kernel.remove_small(runs.batch, as_numbers("min_area", areas).tobytes()))

    return over_rows(_remade(large), _BLOB, [mask], [min_area])


@overload
def mask_holes(mask: MaskLike) -> list[bytes]: ...
@overload
def mask_holes(mask: Masks) -> pa.Array: ...
def mask_holes(mask: MaskLike | Masks) -> object:
    """A blob for each hole of `mask`, in reading order. A hole is a region of unset pixels, joined by their
    sides, that does not reach the frame's edge.

    >>> [masks.bbox(hole) for hole in masks.mask_holes(np.pad([[0]], 1, constant_values=1))]
    [(1, 1, 2, 2)]
    """

    def holes(blobs: pa.Array) -> pa.Array:
        parts, counts = _regions(
            _holes(Runs.decode(blobs), np.full(len(blobs), math.inf)), np.full(len(blobs), 4)
        )
        return _lists(pa.array(parts.encode(DEFAULT_CODEC), _BLOB), counts)

    return over_rows(holes, _BLOBS, [mask])


@overload
def mask_components(mask: MaskLike, connectivity: Number = 8) -> list[bytes]: ...
@overload
def mask_components(mask: MaskLike | Masks, connectivity: Number | Numbers = 8) -> pa.Array: ...
def mask_components(mask: MaskLike | Masks, connectivity: Number | Numbers = 8) -> object:
    """A blob for each connected region of `mask`, in reading order. With a `connectivity` of 4, pixels that
    share only a corner are apart.

    >>> len(masks.mask_components(np.eye(3, dtype=bool), 4))
    3
    """

    def regions(blobs: pa.Array, neighbours: pa.Array) -> pa.Array:
        if wrong := set(neighbours.unique().to_pylist()) - {4, 8}:
            raise UsageError(f"connectivity is {wrong.pop()!r}. Give 4 or 8.")
        runs = Runs.decode(blobs)
        parts, counts = _regions(runs, neighbours.to_numpy())
        return _lists(_encoded(parts, np.repeat(np.arange(len(runs)), counts), runs, blobs), counts)

    return over_rows(regions, _BLOBS, [mask], [connectivity])


@overload
def mask_resize(mask: MaskLike, height: Number, width: Number) -> bytes: ...
@overload
def mask_resize(mask: MaskLike | Masks, height: Number | Numbers, width: Number | Numbers) -> pa.Array: ...
def mask_resize(mask: MaskLike | Masks, height: Number | Numbers, width: Number | Numbers) -> object:
    """The blob of `mask` in a frame of `height` by `width`. Each pixel is the one under its centre.

    >>> masks.bbox(masks.mask_resize(np.array([[0, 1]]), 1, 4))
    (2, 0, 4, 1)
    """

    def resized(blobs: pa.Array, heights: pa.Array, widths: pa.Array) -> pa.Array:
        runs = Runs.decode(blobs)
        sizes = np.column_stack([runs.sizes, _sides("height", heights), _sides("width", widths)])
        order = np.lexsort(sizes.T)
        alike = np.split(order, np.flatnonzero(np.diff(sizes[order], axis=0).any(axis=1)) + 1)
        pieces = [_resized(runs.take(rows.tolist()), *sizes[rows[0]].tolist()) for rows in alike]
        return pa.array(Runs.concatenate(pieces).encode(DEFAULT_CODEC), _BLOB).take(np.argsort(order))

    def crops_and_frames(blobs: pa.Array, heights: pa.Array, widths: pa.Array) -> NDArray[np.int64]:
        return headers(blobs).crop_pixels + _sides("height", heights) * _sides("width", widths)

    return over_rows(resized, _BLOB, [mask], [height, width], pixels=crops_and_frames)


def _radii(column: pa.Array) -> NDArray[np.float64]:
    return as_numbers("The radius", column, most=_MAX_RADIUS)


def _sides(name: str, column: pa.Array) -> NDArray[np.int64]:
    sides = as_numbers(f"The {name}", column, least=1, most=_MAX_RESIZED_SIDE)
    if len(broken := sides[sides % 1 > 0]):
        raise UsageError(f"The {name} is {broken[0]}. Give a whole number of pixels.")
    return sides.astype(np.int64)


def _resized(runs: Runs, old_height: int, old_width: int, height: int, width: int) -> Runs:
    if not old_height or not old_width:
        raise UsageError(
            f"A mask of {old_width} x {old_height} pixels cannot be resized to {width} x {height}."
        )
    limits.check_frame(height, width)
    rows, columns = nearest(old_height, height), nearest(old_width, width)
    return Runs(_kernel.resample(runs.batch, rows.tobytes(), columns.tobytes(), False))


def _holes(runs: Runs, max_areas: NDArray[np.float64]) -> Runs:
    return Runs(_kernel.holes(runs.batch, max_areas.tobytes()))


def _regions(runs: Runs, connectivities: NDArray[np.int64]) -> tuple[Runs, NDArray[np.int64]]:
    batch, counts = _kernel.components(runs.batch, (connectivities == 8).astype(np.int64).tobytes())
    return Runs(batch), np.frombuffer(counts, np.int64)


def _lists(blobs: pa.Array, counts: NDArray[np.int64]) -> pa.Array:
    return pa.ListArray.from_arrays(pa.array(np.append(0, counts.cumsum()), pa.int32()), blobs)


def _remade(change: Callable[[Runs, pa.Array], Runs]) -> Callable[[pa.Array, pa.Array], pa.Array]:
    """A function of blobs, from one of runs that only adds pixels or only takes some away."""

    def remade(blobs: pa.Array, amounts: pa.Array) -> pa.Array:
        runs = Runs.decode(blobs)
        return _encoded(change(runs, amounts), np.arange(len(runs)), runs, blobs)

    return remade


def _encoded(results: Runs, owners: NDArray[np.int64], sources: Runs, blobs: pa.Array) -> pa.Array:
    """Each result holds its owner among the sources or lies inside it, so with an equal area it is the same
    mask. Its blob is then kept, as encoding costs more than all the rest."""
    own = headers(blobs)
    is_plain = (own.first_byte == FIRST_BYTES[DEFAULT_CODEC]) & (own.crop_boxes == sources.boxes).all(axis=1)
    new = np.flatnonzero(~is_plain[owners] | (results.areas != sources.areas[owners]))
    encoded = pa.array(results.take(new.tolist()).encode(DEFAULT_CODEC), _BLOB)
    if len(new) == len(owners):
        return encoded
    places = owners + len(new)
    places[new] = np.arange(len(new))
    return pa.concat_arrays([encoded, blobs.cast(_BLOB)]).take(places)
