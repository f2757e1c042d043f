"""The one rule for masks that overlap, in label maps, scores and flat exports."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray


def painting_order(confidences: ArrayLike | Sequence[float | None], areas: ArrayLike) -> NDArray[np.intp]:
    """The rows from the weakest to the strongest: the more confident wins, then the smaller, then the later.

    A confidence of NaN or None counts as 1.
    """
    return np.lexsort((-np.asarray(areas), np.fmin(np.asarray(confidences, np.float32), 1)))
