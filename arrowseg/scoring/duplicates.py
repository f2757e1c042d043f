"""The rows that greedy non-maximum suppression drops."""

from collections.abc import Iterable
from numbers import Real

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from arrowseg.diagnostics.errors import UsageError
from arrowseg.masks.matching import shared_pixels
from arrowseg.model.batches import BOX_COLUMNS
from arrowseg.model.overlaps import painting_order
from arrowseg.scoring.interface import Floats, Numbers
from arrowseg.scoring.overlaps import Pairs, Placed, meeting_boxes
from arrowseg.storage.selections import PartSelection

_RIVALS = ("video_id", "start_frame", "label", "kind")
_COLUMNS = ["annotation_id", *_RIVALS, "status", "is_crowd", "confidence", "area", "mask", *BOX_COLUMNS]
_BEST_FIRST = ("approved", "unreviewed", "rejected")
# So many rows at a time meet all their weaker rivals, which bounds the pairs however crowded a frame is.
_BLOCK_ROWS = 128


def duplicate_ids(selections: Iterable[PartSelection], iou: float, *, by_review: bool = False) -> Numbers:
    """With `by_review`, the better status is stronger, and then an object than a crowd, before confidence."""
    if not isinstance(iou, Real) or isinstance(iou, bool) or not 0 <= iou <= 1:
        raise UsageError(f"iou is {iou!r}. Give a number from 0 to 1.")
    found = [np.zeros(0, np.int64)]
    for selected in selections:
        if selected.annotations.count:
            rows = pa.Table.from_batches(selected.batches("annotations", _COLUMNS))
            found.append(_dropped(rows.combine_chunks(), iou, by_review))
    return np.concatenate(found)


def _dropped(rows: pa.Table, iou: float, by_review: bool) -> Numbers:
    groups = np.zeros(len(rows), np.int64)
    for name in _RIVALS:
        codes = pc.index_in(rows[name], rows[name].unique()).to_numpy()
        groups = np.unique(groups * len(rows) + codes, return_inverse=True)[1]
    corners = np.column_stack([rows[name] for name in BOX_COLUMNS]).astype(np.float64)
    is_mask, is_box = (np.asarray(pc.equal(rows["kind"], kind)) for kind in ("mask", "box"))
    areas = np.where(is_mask, rows["area"].fill_null(0), (corners[:, 2:] - corners[:, :2]).prod(axis=1))
    # Group by group, and in each from the strongest row to the weakest.
    turns = painting_order(np.asarray(rows["confidence"]), areas)[::-1]
    if by_review:
        ranks = pc.index_in(rows["status"], pa.array(_BEST_FIRST)).to_numpy()
        turns = turns[np.lexsort((np.asarray(rows["is_crowd"])[turns], ranks[turns]))]
    turns = turns[((is_mask | is_box) & (areas > 0) & _have_peers(groups, areas, iou))[turns]]
    turns = turns[np.argsort(groups[turns], kind="stable")]
    ends, is_dropped = groups[turns].searchsorted(groups[turns], "right"), np.zeros(len(rows), bool)
    for start in range(0, len(turns), _BLOCK_ROWS):
        block = turns[start : start + _BLOCK_ROWS]
        rivals = turns[start : ends[start + len(block) - 1]]
        # The block is the start of its rivals, so a row has one place in both.
        block, rivals = block[~is_dropped[block]], rivals[~is_dropped[rivals]]
        pairs, shared = meeting_boxes(*(Placed(groups[own], corners[own]) for own in (block, rivals)))
        is_later = pairs.first < pairs.second
        pairs = Pairs(block[pairs.first], rivals[pairs.second]).where(is_later)
        pairs = _alike(rows["mask"], is_mask, areas, pairs, shared[is_later], iou)
        edges = np.flatnonzero(np.diff(pairs.first, prepend=-1))
        for row, weaker in zip(pairs.first[edges].tolist(), np.split(pairs.second, edges)[1:], strict=True):
            if not is_dropped[row]:
                is_dropped[weaker] = True
    return np.asarray(rows["annotation_id"].filter(is_dropped))


def _have_peers(groups: Numbers, areas: Floats, iou: float) -> Numbers:
    """Whether a rival is near enough in area, since an IoU is at most their ratio. A pixel is slack."""
    order, flags = np.lexsort((areas, groups)), np.zeros(len(groups), bool)
    smaller, larger = order[:-1], order[1:]
    are_near = (groups[smaller] == groups[larger]) & (areas[smaller] + 1 >= iou * areas[larger])
    flags[smaller[are_near]] = flags[larger[are_near]] = True
    return flags


def _alike(
    blobs: pa.ChunkedArray, is_mask: Numbers, areas: Floats, pairs: Pairs, in_boxes: Floats, iou: float
) -> Pairs:
    """The pairs that overlap by more than `iou`, or wholly. Boxes rule out most, with no decoding."""
    first, second = areas[pairs.first], areas[pairs.second]
    shared = np.minimum(in_boxes, np.minimum(first, second))

    def are_alike() -> Numbers:
        ratios = shared / (first + second - shared)
        return np.asarray((ratios > iou) | (ratios == 1))

    in_doubt = are_alike() & is_mask[pairs.first]
    distinct, places = np.unique(np.concatenate(pairs.where(in_doubt)), return_inverse=True)
    shared[in_doubt] = shared_pixels(blobs.take(distinct), *np.split(places, 2))
    return pairs.where(are_alike())
