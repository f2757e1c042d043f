"""The colours and the lettering of pictures."""

from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ImageFont

Color = tuple[int, int, int]

PAPER: Color = (255, 255, 255)
INK: Color = (28, 32, 38)
FAINT_INK: Color = (110, 117, 128)
NO_IMAGE: Color = (44, 48, 56)

# Dark to light at an even pace, so that it also reads in grey.
_SCALE = np.array([(68, 1, 84), (59, 82, 139), (33, 145, 140), (94, 201, 98), (253, 231, 37)])

# A band with no more values than this, among so many of its pixels, has classes, which all count.
_FEW_VALUES, _GLANCE = 16, 4096

# Pillow's own font has little beyond ASCII, so a usual one of Linux or macOS comes first.
_FONTS = ("DejaVuSans.ttf", "Arial Unicode.ttf", "LiberationSans-Regular.ttf")


def scale_colors(shares: NDArray[Any]) -> NDArray[np.uint8]:
    """The colour of each value from 0 to 1."""
    stops = np.linspace(0, 1, len(_SCALE))
    return np.stack([np.interp(shares, stops, channel) for channel in _SCALE.T], axis=-1).astype(np.uint8)


def is_colour(image: NDArray[Any]) -> bool:
    return image.ndim == 3 and image.shape[2] >= 3 and image.dtype == np.uint8


def displayable(image: NDArray[Any]) -> NDArray[Any]:
    """Colour as it is. A single band is often dark or deep, so it is stretched."""
    if is_colour(image):
        return image[..., :3]
    with np.errstate(over="ignore"):
        grey = np.atleast_3d(image)[..., 0].astype(np.float32)
        low, high = np.percentile(_measured(grey), (1, 99))
        stretched: NDArray[Any] = (grey - low) * 255 / (high - low) if high > low else grey
    return np.asarray(np.nan_to_num(stretched).clip(0, 255), np.uint8)


def _measured(grey: NDArray[Any]) -> NDArray[Any]:
    """The values to stretch by. Nodata is NaN, the least or the greatest, and would flatten the rest."""
    known = grey[np.isfinite(grey)]
    if not len(known):
        return np.zeros(1, grey.dtype)
    inner = known[(known > known.min()) & (known < known.max())]
    is_varied = len(np.unique(inner[:: len(inner) // _GLANCE + 1])) > _FEW_VALUES
    return np.asarray(inner if is_varied else known)


def lighter(color: Color, share: float) -> Color:
    red, green, blue = (round(value + (255 - value) * share) for value in color)
    return red, green, blue


def ink_on(color: Color) -> Color:
    red, green, blue = color
    return INK if 0.299 * red + 0.587 * green + 0.114 * blue > 140 else PAPER


@cache
def font(size: int) -> Any:
    for name in _FONTS:
        with suppress(OSError):
            return ImageFont.truetype(name, size)
    return ImageFont.load_default(size)


def fitted(text: str, size: int, width: float) -> str:
    """Text cut in the middle to fit. A character that the font lacks is escaped, to tell it from others."""
    signs = [
        s if _can_draw(s) else s.encode("unicode_escape").decode() for s in text[:100] + text[100:][-100:]
    ]
    shown, keep = "".join(signs), len(signs)
    while keep and font(size).getlength(shown) > width:
        keep -= 1
        shown = "".join([*signs[: (keep + 1) // 2], "...", *signs[len(signs) - keep // 2 :]])
    return shown


@cache
def _can_draw(sign: str) -> bool:
    return sign.isprintable() and bytes(font(16).getmask(sign)) != bytes(font(16).getmask("\U0010fffd"))
