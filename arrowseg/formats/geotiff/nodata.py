"""Each file has its own nodata, so the dataset's void is known only once all of them have been read."""

from collections.abc import Callable, Set
from dataclasses import replace
from typing import Any

from arrowseg.formats.common.interface import DatasetPlan, Review

# Among the values that were seen, a file's nodata is raised by this, so that it is told from any class.
AS_NODATA = 2**40


def with_nodata(
    planned: Callable[[int | None], DatasetPlan[Any]],
    void: int | None,
    choose: Callable[[Set[int], Set[int]], int | None],
    plan: DatasetPlan[Any] | None = None,
) -> DatasetPlan[Any]:
    """The plan for a guess at the void. `choose` puts that right, given the nodata and the other values."""
    current = plan or planned(void)

    def review(seen: Set[int], is_whole: bool) -> Review:
        values = {value for value in seen if value < AS_NODATA // 2}
        chosen = choose({value - AS_NODATA for value in seen - values}, values)
        start = current if chosen == void else planned(chosen)
        assert start.review is not None
        new, reads_otherwise = start.review(values, is_whole)
        return Review(with_nodata(planned, chosen, choose, new), reads_otherwise or chosen != void)

    return replace(current, review=review)
