"""A source may number a video's tracks anew. The rows that it does not number must keep to their objects."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import count

from msgspec.structs import replace

from arrowseg.storage.marks import Mark, Row
from arrowseg.sync.pairing import is_same_object


class Tracks:
    """`pairs` has the position of the old for that of each new object, and `stored` the rows by their ids."""

    def __init__(
        self, olds: Sequence[Mark], news: Sequence[Row], pairs: Mapping[int, int], stored: Mapping[int, Row]
    ) -> None:
        tracked = {at: new for at, new in enumerate(news) if new.values.track_id is not None}
        delivered, followed, agreed = [], [], set()
        for at in tracked.keys() & pairs.keys():
            old, new = olds[pairs[at]], news[at].mark.track_id
            own = stored.get(old.annotation_id)
            delivered.append((old.track_id, new))
            if own is None or own.mark.track_id == old.track_id:
                followed.append((old.track_id, new))
            elif own.mark.track_id == new:
                agreed.add(new)
        self._delivered, self._numbers = _commonest(delivered), _commonest(followed)
        self._sources = Counter(self._delivered.values())

        rows = [row for row in stored.values() if row.values.track_id is not None]
        used, in_source = ({row.mark.track_id for row in own} for own in (rows, tracked.values()))
        # The numbers that the source has given to another track, or uses for the first time.
        taken = {new for old, new in self._delivered.items() if old != new}
        taken |= in_source.difference(old.track_id for old in olds if not old.is_withdrawn)
        unpaired = [new for at, new in tracked.items() if at not in pairs]
        free = (number for number in count(1) if number not in used and number not in in_source)
        for number in sorted((used & taken) - agreed - self._numbers.keys()):
            if not _share_an_object(number, rows, unpaired):
                self._numbers[number] = next(free)

    def moved(self, row: Row) -> Row:
        """A stored row, under the number that its track has now."""
        if row.values.track_id is None or (number := self._numbers.get(row.mark.track_id)) is None:
            return row
        return Row(row.mark._replace(track_id=number), replace(row.values, track_id=number))

    def is_whole(self, old: Mark, new: Row) -> bool:
        """Whether the object is still in its track, whatever the number. If not, the source has moved it."""
        number = new.mark.track_id
        return self._delivered.get(old.track_id) == number and self._sources[number] == 1


def _commonest(moves: Iterable[tuple[int, int]]) -> dict[int, int]:
    """The number that most of each track has now. In a tie, it keeps its own."""
    counts = Counter(moves)
    return dict(sorted(counts, key=lambda move: (counts[move], move[0] == move[1], move)))


def _share_an_object(number: int, stored: Collection[Row], news: Collection[Row]) -> bool:
    mine, theirs = ([row for row in rows if row.mark.track_id == number] for rows in (stored, news))
    return any(is_same_object(own.mark, new) for own in mine for new in theirs)
