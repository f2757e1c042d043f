"""How near the boundaries of two masks lie, as DAVIS measures it."""

import numpy as np
from numpy.typing import NDArray

from arrowseg.masks import _kernel
from arrowseg.masks.runs import Keep, Runs


def boundaries(runs: Runs, height: int, width: int) -> Runs:
    """The pixels that differ from the next one to the right, below, or both. The frame's edge is no boundary.

    All the masks are on frames of this size.
    """
    (rows, next_rows), (columns, next_columns) = (
        (np.arange(side, dtype=np.int64).tobytes(), np.arange(1, side + 1).clip(max=side - 1).tobytes())
        for side in (height, width)
    )
    across, down, diagonal = (
        runs.combine(Runs(_kernel.resample(runs.batch, *sources, False)), Keep.JUST_ONE)
        for sources in ((rows, next_columns), (next_rows, columns), (next_rows, next_columns))
    )
    return across.combine(down, Keep.EITHER).combine(diagonal, Keep.EITHER)


def pixels_near(runs: Runs, others: Runs, radius: int) -> NDArray[np.int64]:
    """How many pixels of each mask lie within `radius` of the one at its position in `others`."""
    radii = np.full(len(others), radius, np.float64)
    return runs.overlaps(Runs(_kernel.dilate(others.batch, radii.tobytes())))
