"""What the names of labels and scenes say: dates and bands."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from datetime import date
from itertools import product
from posixpath import basename

# A year, perhaps with its month and its day: 2019, 2019-05, 20190521T1030.
_DATE = re.compile(
    r"(?<!\d)(19[7-9]\d|20[0-3]\d)(?:([-_/]?)(0[1-9]|1[0-2])(?:\2(0[1-9]|[12]\d|3[01]))?)?(?!\d)"
)
# Those of Sentinel-1, Sentinel-2 and Landsat, and the common names of STAC.
_BAND = re.compile(r"b\d\d?|b8a|scl|aot|wvp|[vh][vh]|coastal|red|green|blue|nir(0[89])?|swir\d*|pan", re.I)
_COLOUR = ("tci", "rgb")
_YEAR_DIGITS = 4


def dates_in(name: str) -> list[str]:
    """Each as its digits."""
    return [year + month + day for year, _, month, day in _DATE.findall(name)]


def sure_dates(names: Collection[str]) -> dict[str, str]:
    """Each name's fullest date, or nothing. Unless all have one, 2000 is likelier a tile's corner."""
    dates = {name: max(dates_in(name), key=len, default="") for name in names}
    if all(dates.values()):
        return dates
    return {name: own if len(own) > _YEAR_DIGITS else "" for name, own in dates.items()}


def may_agree(ours: Sequence[str], theirs: Sequence[str]) -> bool:
    return not ours or not theirs or any(a.startswith(b) or b.startswith(a) for a, b in product(ours, theirs))


def as_capture(digits: str) -> tuple[str | None, date | None]:
    """The name of a date's capture, and its first day."""
    parts = list(filter(None, [digits[:4], digits[4:6], digits[6:]]))
    day = None
    with suppress(ValueError):
        day = date.fromisoformat("-".join([*parts, "01", "01"][:3]))
    return "-".join(parts) or None, day


def words_in(name: str) -> list[str]:
    return re.split("[/_-]", name)


def band_in(stem: str, count: int) -> str | None:
    """The band that a file of `count` bands is named after."""
    for word in reversed(re.split("[._-]", basename(stem))):
        if word.lower() in _COLOUR:
            return word.lower()
        if count == 1 and _BAND.fullmatch(word):
            return word
    return None
