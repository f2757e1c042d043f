"""An entry's `score` and a row's `confidence`.

The column is a float32 from 0 to 1. `extra` keeps a score that lies outside that range, and a copy of one
that has more digits.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from arrowseg.diagnostics.codes import Code
from arrowseg.model.tables import shortest


def take_confidences(
    entries: Sequence[dict[str, Any]], note: Callable[[int, Code, str], None]
) -> list[float | None]:
    """Each entry's confidence. Its score stays in it only if the column cannot give it back."""
    scores = [_number(entry.get("score")) for entry in entries]
    for row, (score, stored) in enumerate(zip(scores, as_stored(scores), strict=True)):
        if score is not None and not 0 <= score <= 1:
            note(row, Code.SCORE_OUT_OF_RANGE, "Scores outside 0 to 1 are in `extra`, not in `confidence`.")
            scores[row] = None
        elif score == stored:
            del entries[row]["score"]
    return scores


def as_stored(numbers: Any) -> Any:
    """`shortest` of many numbers, as nested lists. None becomes NaN."""
    with np.errstate(over="ignore"):
        floats = np.asarray(numbers, np.float32)
    decimals = pa.array(floats.ravel()).cast(pa.string()).cast(pa.float64())
    return decimals.to_numpy().reshape(floats.shape).tolist()


def with_score(kept: dict[str, Any], confidence: float | None) -> dict[str, Any]:
    """What was kept of an entry, with the score that its row has now."""
    score = _number(kept.get("score"))
    copied = shortest(score) if score is not None and 0 <= score <= 1 else None
    if confidence is None:
        return kept if copied is None else {key: value for key, value in kept.items() if key != "score"}
    return kept if copied == shortest(confidence) else kept | {"score": shortest(confidence)}


def _number(value: Any) -> float | None:
    if type(value) is float:
        return value
    if type(value) in (int, str):
        with suppress(ValueError, OverflowError):
            return float(value)
    return None
