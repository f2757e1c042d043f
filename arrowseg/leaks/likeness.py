"""What makes two photos the same: a short signature to find candidates by, and a strict check.

The limits are in grey levels, from 0 to 255. They were set on real photos and neighbouring video frames.
"""

import hashlib
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageChops

from arrowseg.io.images.thumbnails import Thumbnail
from arrowseg.storage.selections import Flags

_Floats = NDArray[np.float64]

# The sides of the thumbnails that a signature and a check need.
SIGNATURE_SIDE, CHECK_SIDE = 64, 192

_PATTERN_SIDE, _DETAIL_SIDE = 8, 32
# The length of a pattern. Their products are then exact in float32, and so the same on every machine.
PATTERN_LENGTH = 2000
SIGNATURE = np.dtype(
    [
        ("digest", "S12"),
        ("pattern", np.int16, _PATTERN_SIDE**2),
        ("mean", np.float32),
        ("contrast", np.float32),
        ("is_grey", np.bool_),
        ("is_stretched", np.bool_),
    ]
)

# A photo is flat unless this share of it stands out from its surroundings by so much.
_DETAIL_SHARE, _DETAIL_LEVELS = 0.03, 1.0
# The cells of an image with a shorter side keep more of its noise.
_NOISY_SIDE = 192
_GREY_LEVELS = 2

# How far the signatures of copies may lie apart: in levels, or else as a share of the contrast.
_NEAR_LEVELS, _NEAR_SHARE = 2.5, 0.1
# The same, if the greys of one were made in an unknown way.
_LOOSE_SHARE = 0.35

# A check compares cells of at least so many pixels a side, and at most so many cells a side.
_CELL_PIXELS, _MOST_CELLS, _LEAST_CELLS = 3, 96, 8
# About what a JPEG of quality 10 does.
_MOST_OFFSET, _MOST_TINT, _MOST_NOISE = 3.5, 9, 3.5
_ROUNDING = 0.1
# A patch may differ by some levels, some times the usual noise, and some shares of its roughness.
_PATCH_LEVELS, _PATCH_TIMES = 1.5, 2.5
_DECODING, _RESAMPLING = 0.13, 0.9
# In pixels of the smaller photo. Some ways to resize move a picture by nearly one.
_SHIFT, _RESIZED_SHIFT = 0.3, 1.1
# What noise adds to a shift, and the least change in which one shows.
_SHIFT_CELLS, _SHIFT_LEVELS = 0.04, 0.5
_LUMA = np.array([0.299, 0.587, 0.114])


def signature(thumbnail: Thumbnail) -> tuple[Any, ...] | None:
    """A record of `SIGNATURE`, or None for a flat image."""
    grey = thumbnail.image.convert("L").convert("F")
    if _is_flat(_resized(grey, (_DETAIL_SIDE,) * 2), min(thumbnail.size)):
        return None
    pattern = _resized(grey, (_PATTERN_SIDE,) * 2).ravel()
    mean, contrast = pattern.mean(), pattern.std()
    pattern = (pattern - mean) * (PATTERN_LENGTH / _PATTERN_SIDE / (contrast or 1))
    digest = hashlib.sha256(repr(thumbnail.size).encode() + thumbnail.image.tobytes()).digest()
    return digest, pattern.round(), mean, contrast, _is_grey(thumbnail), thumbnail.is_stretched


def may_be_copies(signatures: NDArray[Any], distances: NDArray[np.float32]) -> Flags:
    """For any two of them, given the squared distances of their patterns."""
    mean, contrast, is_grey, is_stretched = (signatures[name] for name in (SIGNATURE.names or ())[2:])
    shares = distances / PATTERN_LENGTH**2
    levels = shares * np.outer(contrast, contrast) + np.subtract.outer(contrast, contrast) ** 2
    is_near = levels <= np.maximum(_NEAR_LEVELS, _NEAR_SHARE * np.minimum.outer(contrast, contrast)) ** 2
    is_near &= np.abs(np.subtract.outer(mean, mean)) <= _MOST_OFFSET + 1
    is_loose = np.not_equal.outer(is_grey, is_grey) | np.logical_or.outer(is_stretched, is_stretched)
    return np.asarray(is_near | (is_loose & (shares <= _LOOSE_SHARE**2)))


def difference(a: Thumbnail, b: Thumbnail) -> float:
    """How much two photos differ, where 1 is the most that resizing and saving again explain.

    Saving adds noise all over, and resizing adds it where the photo is rough. What has moved leaves a patch.
    """
    smaller = np.minimum(a.size, b.size)
    cells = np.minimum(smaller, (smaller // _CELL_PIXELS).clip(_LEAST_CELLS, _MOST_CELLS)).clip(2)
    size, is_resized = (int(cells[0]), int(cells[1])), a.size != b.size
    (first, first_tints), (second, second_tints) = _planes(a, size), _planes(b, size)
    is_stretched, is_greyed = a.is_stretched or b.is_stretched, _is_grey(a) != _is_grey(b)
    if is_stretched:
        first, second = _matched(first, second)
    middle = (first + second) / 2
    # A copy may be a little brighter, softer or moved, and its greys may weigh the colours in another way.
    down, across = map(np.asarray, np.gradient(middle))
    causes = [across, down, np.ones_like(middle), middle - _blurred(middle)]
    weights, rest = _explained(first - second, causes + [*(first_tints + second_tints)] * is_greyed)
    most_shift = _SHIFT_CELLS + (_RESIZED_SHIFT if is_resized else _SHIFT) * cells / smaller
    # Along stripes a shift cannot be told, and changes nothing.
    shifts = np.abs(weights[:2]) * np.minimum(
        1 / most_shift, np.array([_rms(across), _rms(down)]) / _SHIFT_LEVELS
    )

    roughness = np.sqrt(_blurred((_roughness(a, size) + _roughness(b, size)) / 2))
    aliasing = roughness * (_DECODING + is_resized * _RESAMPLING * (cells / smaller).max())
    patches = np.sqrt(_blurred(rest**2))
    usual = min(float(np.median(patches)), _MOST_NOISE)
    shares = [
        shifts.max(),
        abs(weights[2]) / _MOST_OFFSET,
        0 if is_greyed or is_stretched else _rms(first_tints - second_tints) / _MOST_TINT,
        _rms(rest) / (_MOST_NOISE + aliasing.mean()),
        # Two faint textures differ by few levels, but by twice the detail of their mean.
        _rms(rest - _blurred(rest, 2)) / (_ROUNDING + _rms(middle - _blurred(middle, 2))),
        (patches / (_PATCH_LEVELS + _PATCH_TIMES * usual + aliasing)).max(),
    ]
    return float(max(shares))


def _explained(plane: _Floats, causes: list[_Floats]) -> tuple[_Floats, _Floats]:
    """The weights of the causes by least squares, and what they leave."""
    design = np.reshape(causes, (len(causes), -1))
    products = np.einsum("ai,bi->ab", design, design)
    weights = np.linalg.lstsq(products, np.einsum("ai,i->a", design, plane.ravel()))[0].astype(np.float64)
    return weights, plane - np.einsum("a,ai->i", weights, design).reshape(plane.shape)


def _roughness(thumbnail: Thumbnail, size: tuple[int, int]) -> _Floats:
    """In each cell, the mean square of the steps between its pixels."""
    grey = np.asarray(thumbnail.image.convert("L"), np.float32)
    steps = np.zeros_like(grey)
    steps[1:] += np.diff(grey, axis=0) ** 2
    steps[:, 1:] += np.diff(grey, axis=1) ** 2
    return _resized(Image.fromarray(steps), size)


def _is_grey(thumbnail: Thumbnail) -> bool:
    red, green, blue = thumbnail.image.split()
    tints = (ImageChops.difference(own, green) for own in (red, blue))
    return not any(any(own.histogram()[_GREY_LEVELS + 1 :]) for own in tints)


def _is_flat(cells: _Floats, side: int) -> bool:
    """It has neither fine detail above the noise that so small an image may have, nor coarser detail."""
    is_black, noise = cells < 0.5, min(max(_NOISY_SIDE / side, 1), _MOST_NOISE)
    if _has_detail(cells, is_black, _DETAIL_LEVELS * noise):
        return False
    blocks = (len(cells) // 2, 2) * 2
    coarse, has_black = cells.reshape(blocks).mean(axis=(1, 3)), is_black.reshape(blocks).any(axis=(1, 3))
    return not _has_detail(coarse, np.asarray(has_black), _DETAIL_LEVELS)


def _has_detail(cells: _Floats, is_black: Flags, levels: float) -> bool:
    """The edge of nodata or of a black bar is none, since many images have it in the same place."""
    stands_out = np.abs(cells - _blurred(cells)) >= levels
    if is_black.any():
        stands_out &= _blurred(is_black, 2) == 0
    return bool(np.count_nonzero(stands_out[1:-1, 1:-1]) >= _DETAIL_SHARE * cells.size)


def _resized(plane: Image.Image, size: tuple[int, int]) -> _Floats:
    return np.asarray(plane.resize(size, Image.Resampling.BILINEAR), np.float64)


def _planes(thumbnail: Thumbnail, size: tuple[int, int]) -> tuple[_Floats, _Floats]:
    """The greys, and by how much red and blue exceed them."""
    colours = np.array([_resized(band.convert("F"), size) for band in thumbnail.image.split()])
    grey = np.einsum("c,cyx->yx", _LUMA, colours)
    return grey, colours[::2] - grey


def _matched(first: _Floats, second: _Floats) -> tuple[_Floats, _Floats]:
    """With one mean, and the greater of their contrasts."""
    contrast = max(first.std(), second.std())
    one, other = ((own - own.mean()) * contrast / (own.std() or 1) for own in (first, second))
    return one, other


def _blurred(plane: NDArray[Any], reach: int = 1) -> _Floats:
    """The mean of the square around each cell."""
    side, sums = 2 * reach + 1, plane.astype(np.float64, copy=False)
    for _ in range(2):
        padded = sums.take(np.arange(-reach, len(sums) + reach), axis=0, mode="clip")
        sums = reduce(np.add, (padded[start : start + len(sums)] for start in range(side))).T
    return sums / side**2


def _rms(values: _Floats) -> float:
    return float(np.sqrt(np.mean(values**2)))
