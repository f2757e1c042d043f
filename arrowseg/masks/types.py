"""What the mask functions take and give, for type checkers."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias, TypedDict

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

MaskLike: TypeAlias = bytes | bytearray | memoryview | NDArray[np.generic]
"""A blob, or a 2-D array."""

Masks: TypeAlias = Sequence[MaskLike | None] | pa.Array | pa.ChunkedArray
Number: TypeAlias = float | np.integer[Any] | np.floating[Any]
Numbers: TypeAlias = Sequence[Number | None] | NDArray[np.generic] | pa.Array | pa.ChunkedArray

SampleRow: TypeAlias = Mapping[str, object]
"""A row of `samples`."""


class Corners(TypedDict):
    x0: int
    y0: int
    x1: int
    y1: int


class Point(TypedDict):
    x: float
    y: float


class Axes(TypedDict):
    major: float
    minor: float
    angle: float


class Rle(TypedDict):
    size: list[int]
    counts: str


class RasterStats(TypedDict):
    count: int
    mean: float | None
    min: int | None
    max: int | None
