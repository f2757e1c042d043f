"""A named list of things to decide on: conflicts, suspects or a finding."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from arrowseg.selection import Selection
from arrowseg.viewer.calls import Python

# What the page says of one entry of a list, as `Case` in `page/types.js`.
Case = dict[str, Any]
Tile = dict[str, Any]


@dataclass(frozen=True)
class Worklist:
    title: str
    # What its entries have in common.
    about: str
    count: int
    selection: Selection
    python: Python
    # The version that it was made from.
    version: int
    of_samples: bool = False
    # The case of each of some tiles, if it has one.
    cases: Callable[[Sequence[Tile]], Sequence[Case | None]] = field(
        default=lambda tiles: [None] * len(tiles)
    )
    # Whole tiles, for the cases that have no stored row.
    rowless: Sequence[Tile] = ()
    # Why it may be empty although there is something to find.
    doubt: str = ""
