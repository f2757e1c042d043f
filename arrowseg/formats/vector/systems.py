"""Coordinate systems, as far as carrying features from one to another needs them."""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from arrowseg.diagnostics.errors import DataError
from arrowseg.formats.vector.paths import Floats
from arrowseg.geo.grids import in_proj_thread, pyproj


class System(NamedTuple):
    """Equal systems may differ in these fields. Ask `is_same`."""

    text: str
    name: str
    # The degrees in one of its units, if it is of longitudes and latitudes.
    degrees: float | None
    # The longitudes and latitudes that a projection is made from. None if it is not tied to the Earth.
    geodetic_text: str | None

    @property
    def geodetic(self) -> "System":
        if self.geodetic_text is None:
            raise DataError(
                f"the coordinate system {self.name!r} gives no place on Earth, so no other leads to it. "
                "Give the features and the samples the same one."
            )
        return self if self.degrees else system(self.geodetic_text)

    def is_same(self, other: "System") -> bool:
        return _are_same(self.text, other.text)

    def carry(self, points: Floats, target: "System", *, goes_over: bool = False) -> Floats:
        """Rows of x and y, as they are in another system. They are infinite where that has no place for them.

        If it `goes_over`, a longitude past the edge of a map of the world lies beyond it, and not at its
        other edge.
        """
        if self.is_same(target):
            return points
        transform = _transformer(self.text, target.text, goes_over).transform
        return np.column_stack(in_proj_thread(transform, points[:, 0], points[:, 1]))


@lru_cache(maxsize=256)
def system(text: str) -> System:
    def described() -> System:
        crs = _crs(text)
        unit = round(math.degrees(crs.axis_info[0].unit_conversion_factor), 9) if crs.is_geographic else None
        return System(text, crs.name, unit, crs.geodetic_crs and crs.geodetic_crs.to_wkt())

    try:
        found: System = in_proj_thread(described)
    except pyproj().exceptions.CRSError as error:
        raise DataError(
            f"its coordinate system is not one that PROJ knows ({error}). Give it one with `ogr2ogr -a_srs`."
        ) from error
    return found


def _crs(text: str) -> Any:
    return pyproj().CRS(text).to_2d()


@lru_cache(maxsize=1024)
def _are_same(first: str, second: str) -> bool:
    return first == second or bool(in_proj_thread(lambda: _crs(first).equals(_crs(second), True)))


@lru_cache(maxsize=256)
def _transformer(source: str, target: str, goes_over: bool) -> Any:
    try:
        return in_proj_thread(
            pyproj().Transformer.from_crs, source, target, always_xy=True, force_over=goes_over
        )
    except pyproj().exceptions.ProjError as error:
        raise DataError(
            f"nothing leads from {system(source).name!r} to {system(target).name!r} ({error}). "
            "Give the features and the samples the same coordinate system."
        ) from error
