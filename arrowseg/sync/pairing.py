"""Which of a sample's objects in a new delivery is which of those in the last."""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence

import numpy as np

from arrowseg.masks.measures import box_iou
from arrowseg.masks.runs import Runs
from arrowseg.model.tables import KINDS
from arrowseg.storage.marks import NUMBERS, Mark, Row, differences, has_shape

# The least IoU at which two shapes are one object, if they have one label and if not.
_LEAST_IOU, _LEAST_IOU_RELABELLED = 0.1, 0.5
_BOXES_AT_ONCE = 256
_MASK, _MARKER, _RASTER = (KINDS.index(kind) for kind in ("mask", "marker", "raster"))


def pair_objects(
    olds: Sequence[Mark], news: Sequence[Row], stored: Mapping[int, Row], stuff: Collection[int]
) -> dict[int, int]:
    """For the position of each new object that has one, the position of the old.

    `stored` has the store's rows by their ids, and `stuff` the checksums of the labels of stuff.
    """
    pairs = _Pairs(olds, news)
    pairs.by_key(lambda mark: mark[1:-1])
    pairs.by_key(lambda mark: mark.content)
    pairs.by_key(lambda mark: (mark.place, mark.label), has_shape)
    # After classes were merged, several old masks may have one label. The row that is left is of all of them.
    for must_be_stored in (True, False):
        pairs.by_key(
            lambda mark: (mark.start_frame, mark.label) if _is_whole_class(mark, stuff) else None,
            lambda old, _, must=must_be_stored: not must or old.annotation_id in stored,  # type: ignore[misc]
        )
    pairs.by_key(lambda mark: mark.place, has_shape)
    for _, _, new, old in sorted(_overlapping(pairs, stored)):
        pairs.join(new, old)
    return pairs.found


def is_same_object(old: Mark, new: Row) -> bool:
    return differences(old, new) <= {*NUMBERS, "extra", "review"}


def _is_whole_class(mark: Mark, stuff: Collection[int]) -> bool:
    return mark.kind in (_MARKER, _RASTER) or (mark.kind == _MASK and mark.label in stuff)


class _Pairs:
    def __init__(self, olds: Sequence[Mark], news: Sequence[Row]) -> None:
        # Those that have no partner yet, by their positions.
        self.olds, self.news = dict(enumerate(olds)), dict(enumerate(news))
        self.found: dict[int, int] = {}

    def join(self, new: int, old: int) -> None:
        if new in self.news and old in self.olds:
            self.found[new] = old
            del self.news[new], self.olds[old]

    def by_key(
        self, key: Callable[[Mark], Hashable], fits: Callable[[Mark, Row], bool] = lambda old, new: True
    ) -> None:
        """Pair in order those of one key. None is no key."""
        waiting = defaultdict(list)
        for position, old in self.olds.items():
            waiting[key(old)].append(position)
        waiting.pop(None, None)
        for new, row in list(self.news.items()):
            candidates = waiting.get(key(row.mark), [])
            found = next((own for own in candidates if fits(self.olds[own], row)), None)
            if found is not None:
                candidates.remove(found)
                self.join(new, found)


def _overlapping(pairs: _Pairs, stored: Mapping[int, Row]) -> Iterator[tuple[float, bool, int, int]]:
    """Candidates, of which the best sort first."""
    frames: dict[int, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
    for position, row in pairs.news.items():
        frames[row.mark.start_frame][0].append(position)
    for position, mark in pairs.olds.items():
        frames[mark.start_frame][1].append(position)
    for news, olds in filter(all, frames.values()):
        rows = [stored.get(pairs.olds[own].annotation_id) for own in olds]
        delivered = np.array([pairs.olds[own].box for own in olds])
        edited = np.array([row.mark.box if row else box for row, box in zip(rows, delivered, strict=True)])
        for start in range(0, len(news), _BOXES_AT_ONCE):
            some = news[start : start + _BOXES_AT_ONCE]
            boxes = np.array([pairs.news[own].mark.box for own in some])[:, None]
            for i, j in np.argwhere(box_iou(boxes, delivered) + box_iou(boxes, edited)).tolist():
                old, new = pairs.olds[olds[j]], pairs.news[some[i]]
                iou, is_relabelled = _iou(old, rows[j], new), old.label != new.mark.label
                if iou >= (_LEAST_IOU_RELABELLED if is_relabelled else _LEAST_IOU):
                    yield -iou, is_relabelled, some[i], olds[j]


def _iou(old: Mark, stored: Row | None, new: Row) -> float:
    """Of a shape that the user has changed or deleted, only the box is remembered."""
    if stored is None:
        return float(box_iou(old.box, new.mark.box))
    iou = _row_iou(stored, new)
    return iou if has_shape(old, stored) else max(iou, float(box_iou(old.box, new.mark.box)))


def _row_iou(first: Row, second: Row) -> float:
    if first.mark.kind == second.mark.kind == _MASK:
        one, other = (Runs.decode([row.values.mask or b""]) for row in (first, second))
        if one.sizes.tolist() == other.sizes.tolist():
            shared = int(one.overlaps(other).sum())
            return shared and shared / int(one.areas[0] + other.areas[0] - shared)
    return float(box_iou(first.mark.box, second.mark.box))
