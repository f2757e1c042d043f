"""An entry's `score` and a row's `confidence`.

The column is a float32 from 0 to 1. `extra` keeps a score that lies outside that range, and a copy of one
that has more digits.
"""

from contextlib import suppress
from typing import Any

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.formats.common.writing import shortest


def take_confidence(kept: dict[str, Any], video_id: str, notices: NoticeLog) -> float | None:
    """An entry's confidence. Its score stays in `kept` only if the column cannot give it back."""
    score = _number(kept.get("score"))
    if score is None:
        return None
    if not 0 <= score <= 1:
        message = "Scores outside 0 to 1 are in `extra`, not in `confidence`."
        notices.add(Code.SCORE_OUT_OF_RANGE, message, video_id)
        return None
    if score == shortest(score):
        del kept["score"]
    return score


def with_score(kept: dict[str, Any], confidence: float | None) -> dict[str, Any]:
    """What was kept of an entry, with the score that its row has now."""
    score = _number(kept.get("score"))
    copied = shortest(score) if score is not None and 0 <= score <= 1 else None
    if confidence is None:
        return kept if copied is None else {key: value for key, value in kept.items() if key != "score"}
    return kept if copied == shortest(confidence) else kept | {"score": shortest(confidence)}


def _number(value: Any) -> float | None:
    if type(value) in (float, int, str):
        with suppress(ValueError, OverflowError):
            return float(value)
    return None
