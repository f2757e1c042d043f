"""The lines of a YOLO label file: a class, a shape, perhaps a confidence, and perhaps a track's number.

An odd count of numbers after the class has one of the last two, and an even count has both or neither. A
track's number shows by being above 1. Only a last number of 0 or 1 needs other lines to tell what it is.
"""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from arrowseg.diagnostics.errors import DataError

BOX_NUMBERS = 4
# A share of the frame may lie a little outside it. Far outside, the numbers are pixels.
_FARTHEST_SHARE = 2
_LONGEST_SPECK = 0.05
_NUMBER = re.compile(r"[-+]?[0-9]*[.,]?[0-9]+(e[-+]?[0-9]+)?,?", re.IGNORECASE)


class Line(NamedTuple):
    number: int
    # The four of a box, or the pairs of a polygon. There are fewer if a model's mask had no outline.
    shares: tuple[float, ...]
    confidence: float | None
    track: int | None


class Style(NamedTuple):
    """What is known of how a dataset's lines end."""

    has_tracks: bool | None = None
    has_confidence: bool | None = None
    is_predicted: bool = False


def is_label_line(text: str) -> bool:
    """Also true of some that cannot be read, so that those are refused and not passed over."""
    words = re.split(r"[\s;]+|,(?=[^,]*\.)", text.strip())
    return len(words) > BOX_NUMBERS and all(map(_NUMBER.fullmatch, words[1:]))


def shows_confidence(texts: Sequence[str]) -> bool | None:
    """Whether these lines have confidences. None if each may as well end in a track's number."""
    endings = set()
    for words in map(str.split, texts):
        if (count := len(words) - 1) == BOX_NUMBERS:
            return False
        if count > BOX_NUMBERS:
            last = _last_number(words)
            # No track is in a photo twice.
            if last not in (0, 1) or (words[0], last) in endings:
                return (count - _is_track(last)) % 2 == 1
            endings.add((words[0], last))
    return None


def parse_lines(texts: Sequence[str], style: Style) -> list[Line]:
    lines = []
    for text in texts:
        try:
            lines.append(_parse(text.split(), style))
        except DataError as error:
            raise DataError(f"its line {text[:60]!r} {error}") from None
    if any(line.confidence is not None and len(line.shares) > BOX_NUMBERS for line in lines):
        return [line._replace(shares=()) if _is_speck(line.shares) else line for line in lines]
    return lines


def _is_speck(shares: Sequence[float]) -> bool:
    """Among a model's polygons, an outline of two points has as many numbers as a box."""
    return len(shares) == BOX_NUMBERS and 0 < math.dist(shares[:2], shares[2:]) < _LONGEST_SPECK


def _parse(words: Sequence[str], style: Style) -> Line:
    try:
        number, *values = map(float, words)
    except ValueError:
        raise DataError("is not numbers with spaces between them. Correct it.") from None
    track = int(values.pop()) if _ends_in_track(words, style) else None
    confidence = values.pop() if len(values) % 2 else None
    if not number.is_integer() or (len(values) == 2 and not style.is_predicted):
        raise DataError("is not a class and then a box or a polygon. Correct it.")
    if not all(abs(share) < _FARTHEST_SHARE for share in values) or not 0 <= (confidence or 0) <= 1:
        raise DataError(
            "has numbers that are no shares from 0 to 1. Divide pixels by the photo's width and height. "
            "A pose file, with keypoints, cannot be read."
        )
    return Line(int(number), tuple(values), confidence, track)


def _last_number(words: Sequence[str]) -> float:
    try:
        return float(words[-1])
    except ValueError:
        return math.nan


def _is_track(last: float) -> bool:
    return last > 1 and last.is_integer()


def _ends_in_track(words: Sequence[str], style: Style) -> bool:
    count, last = len(words) - 1, _last_number(words)
    if count in (0, BOX_NUMBERS) or style.has_tracks is False:
        return False
    if style.has_tracks or last not in (0, 1):
        return last.is_integer() if style.has_tracks else _is_track(last)
    if style.has_confidence is not None:
        return style.has_confidence == (count % 2 == 0)
    if count < BOX_NUMBERS:
        return False
    if count % 2:
        other, is_unclear = "a confidence", words[-1].isdecimal()
    else:
        # Ultralytics counts tracks from 1, and a dataset's polygons often end on the photo's edge.
        may_be_saved = count == BOX_NUMBERS + 2 or (style.is_predicted and words[-1].isdecimal())
        other, is_unclear = "a coordinate", may_be_saved and last == 1 and 0 < float(words[-2]) <= 1
    if is_unclear:
        raise DataError(
            f"ends in {words[-1]}, which may be a track's number or {other}. "
            'Say which with tracks="yes" or "no" (--tracks).'
        )
    return False
