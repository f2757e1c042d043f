"""A coordinate system and a transform, in the forms that users and files give them."""

import math
from collections.abc import Iterable
from functools import lru_cache
from numbers import Integral, Real
from typing import Any

from arrowseg.diagnostics.errors import UsageError, import_extra
from arrowseg.geo.grids import Grid, in_proj_thread, pyproj

_LAST_ROW = (0, 0, 1)
# Of a pixel's squareness. Below the first it is a sliver, and by the second another reading is far likelier.
_SLIVER, _LIKELIER = 1e-4, 2


def to_grid(crs: object, transform: Any) -> Grid:
    """`crs` is whatever pyproj takes, and `transform` an `Affine` or its numbers."""
    if crs is None or transform is None:
        raise UsageError("crs and transform place a sample together. Give both, or neither.")
    text = crs.to_wkt() if hasattr(crs, "to_wkt") else str(crs) if isinstance(crs, Integral) else crs
    if not isinstance(text, str):
        raise UsageError(f'crs is {crs!r}. Give text such as "EPSG:32633", an EPSG code or a CRS object.')
    return Grid(crs_name(_as_wkt(text)), _coefficients(transform))


@lru_cache(maxsize=256)
def crs_name(wkt: str) -> str:
    """As a grid keeps it. Searching for a code can take far longer than reading a file."""
    crs = import_extra("rasterio.crs", extra="geo", purpose="A coordinate system").CRS.from_wkt(wkt)
    code = crs.to_epsg(confidence_threshold=100)
    return f"EPSG:{code}" if code else str(crs.to_wkt())


@lru_cache(maxsize=256)
def _as_wkt(text: str) -> str:
    """By pyproj, since GDAL would take the text for a file or a URL to open."""
    code = f"EPSG:{text}" if text.isdecimal() else text
    try:
        return str(in_proj_thread(lambda: pyproj().CRS(code).to_wkt()))
    except pyproj().exceptions.CRSError as error:
        raise UsageError(f'crs is no coordinate system. Give one such as "EPSG:32633". {error}') from error


def _coefficients(transform: Any) -> tuple[float, float, float, float, float, float]:
    given = transform.ravel().tolist() if hasattr(transform, "ravel") else transform
    numbers = tuple(given) if isinstance(given, Iterable) else ()
    if len(numbers) < 6 or not all(isinstance(own, Real) and math.isfinite(own) for own in numbers):
        numbers = ()
    if not numbers or numbers[6:] not in ((), _LAST_ROW):
        raise UsageError(f"transform is {transform!r}. Give an Affine, or its numbers (a, b, c, d, e, f).")
    a, b, c, d, e, f = map(float, numbers[:6])
    squareness = _squareness(a, b, d, e)
    if _squareness(b, c, e, f) > _LIKELIER * squareness:
        raise UsageError(
            f"transform {a, b, c, d, e, f} looks like GDAL's order, which starts with the corner. "
            f"Give Affine.from_gdal(*transform), which is {b, c, a, e, f, d}."
        )
    if squareness < _SLIVER:
        raise UsageError(
            f"transform {a, b, c, d, e, f} gives pixels next to no area. With north up it is "
            "(pixel width, 0, left, 0, -pixel height, top)."
        )
    return a, b, c, d, e, f


def _squareness(a: float, b: float, d: float, e: float) -> float:
    """1 for a square pixel, however it is turned, and 0 for a line."""
    size = math.hypot(a, b, d, e)
    return 2 * abs(a / size * e / size - b / size * d / size) if size else 0
