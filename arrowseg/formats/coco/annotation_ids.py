"""The ids that export gives to annotations. They depend on the dataset, and not on the selection."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from arrowseg.formats.coco.discovery import INSTANCES
from arrowseg.formats.coco.image_ids import values
from arrowseg.formats.common.interface import Rows
from arrowseg.model.annotations import Annotations

_Ids = NDArray[np.int64]
_NONE = np.zeros(0, np.int64)
# A source's ids stay under this, so that the numbers that follow them still fit in 64 bits.
_LIMIT = 2**63 - 2**48


@dataclass(frozen=True)
class AnnotationIds:
    """A row from COCO keeps its own id, unless an earlier row of the same file has taken it.

    Any other is numbered by its place in the dataset. So is one whose id is under 1, since pycocotools
    takes a match with the id 0 for a miss.
    """

    # The `annotation_id`s of the rows whose own id is taken, in order.
    repeats: _Ids
    # Where each stretch of consecutive `annotation_id`s starts, in order, and the number of its first row.
    starts: _Ids
    numbers: _Ids

    def of(self, rows: Annotations) -> list[int]:
        ids = np.array(rows.annotation_id, np.int64)
        stretches = self.starts.searchsorted(ids, "right") - 1
        made = (self.numbers[stretches] + (ids - self.starts[stretches])).tolist()
        is_first = (self.repeats.searchsorted(ids, "right") == self.repeats.searchsorted(ids)).tolist()
        return [
            own if first and tool == INSTANCES and own is not None and 0 < own < _LIMIT else number
            for own, tool, first, number in zip(rows.segment_id, rows.tool, is_first, made, strict=True)
        ]


def number_annotations(everything: Rows, *, single_file: bool) -> AnnotationIds:
    columns = ["video_id", "segment_id", "annotation_id"]
    from_coco, starts, places, count = [], [_NONE], [_NONE], 0
    for batch in everything.batches("annotations", [*columns, "tool"]):
        is_own = pc.and_(pc.equal(batch["tool"], INSTANCES), pc.less(batch["segment_id"], _LIMIT))
        from_coco.append(batch.select(columns).filter(is_own))
        ids = batch["annotation_id"].to_numpy()
        firsts = np.flatnonzero(np.diff(ids, prepend=ids[:1]) != 1)
        starts.append(ids[firsts])
        places.append(count + firsts)
        count += len(ids)
    highest, repeats = 0, _NONE
    if sum(map(len, from_coco)):
        own = pa.Table.from_batches(from_coco)
        highest = max(pc.max(own["segment_id"]).as_py(), 0)
        repeats = _repeats([own] if single_file else _by_split(own, everything))
    order = np.argsort(np.concatenate(starts))
    return AnnotationIds(repeats, np.concatenate(starts)[order], highest + 1 + np.concatenate(places)[order])


def _by_split(own: pa.Table, everything: Rows) -> list[pa.Table]:
    members: dict[str, list[str]] = defaultdict(list)
    for video_id, split in values(everything, "splits", "video_id", "split"):
        members[split].append(video_id)
    in_split = [pc.is_in(own["video_id"], pa.array(ids)).to_numpy() for ids in members.values()]
    in_none = ~np.logical_or.reduce([np.zeros(len(own), bool), *in_split])
    return [own.filter(flags) for flags in (*in_split, in_none)]


def _repeats(files: list[pa.Table]) -> _Ids:
    repeats = [
        np.delete(
            file["annotation_id"].to_numpy(), np.unique(file["segment_id"].to_numpy(), return_index=True)[1]
        )
        for file in files
    ]
    return np.unique(np.concatenate(repeats))
