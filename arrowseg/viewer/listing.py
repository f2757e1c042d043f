"""The tiles of a screen, in order, and their captions."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from arrowseg.model.tables import KINDS, STATUSES
from arrowseg.read.order import Order, order_frames
from arrowseg.viewer.filtering import Filtering
from arrowseg.viewer.messages import Query
from arrowseg.viewer.sample_index import FoundSample

# A tile's key is the number of its part's selection, shifted by this, plus its sample's or its row's number.
_NUMBER_BITS = 32
# Two of the page's orders also have a place for samples with no rows.
_BY_ID, _FEWEST = "video_id", "count(*) OVER (PARTITION BY dataset, video_id)"


class Listing:
    """It holds one number for each tile, and reads the rest for the tiles that are asked for."""

    def __init__(self, filtering: Filtering, query: Query, crops: bool) -> None:
        self._filtering = filtering
        self._matching = filtering.matching(query)
        self._crops = crops
        order = filtering.order(query)
        # With an order of rows, a video shows the frame that earned it its place.
        self._frames: NDArray[np.int64] | None = None
        self._keys = self._stored_keys()
        if order is not None and crops:
            self._keys[order.ranks] = self._keys.copy()
        elif order is not None:
            self._sort_samples(order, query.order)

    def __len__(self) -> int:
        return len(self._keys)

    def items(self, start: int, count: int) -> list[dict[str, Any]]:
        items = []
        for place in range(start, min(start + count, len(self))):
            which, number = divmod(int(self._keys[place]), 1 << _NUMBER_BITS)
            selected = self._matching.parts[which]
            tables = self._filtering.index.tables(selected.dataset, selected.part)
            if self._crops:
                sample = FoundSample(tables, int(tables.starts.searchsorted(number, "right")) - 1)
                details = self._crop(sample, number)
            else:
                sample = FoundSample(tables, number)
                details = self._sample(sample, None if self._frames is None else int(self._frames[place]))
            items.append({"dataset": selected.dataset, "sample": sample.columns["video_id"], **details})
        return items

    def _stored_keys(self) -> NDArray[np.int64]:
        keys = [np.zeros(0, np.int64)]
        for which, selected in enumerate(self._matching.parts):
            flags = (
                selected.annotations.flags()
                if self._crops
                else self._filtering.samples(self._matching, selected)
            )
            keys.append(np.flatnonzero(flags) + (which << _NUMBER_BITS))
        return np.concatenate(keys)

    def _sort_samples(self, order: Order, terms: str) -> None:
        frames = order_frames(self._matching.parts, order)
        keys = (frames.selections << _NUMBER_BITS) + frames.samples
        firsts = np.sort(np.unique(keys, return_index=True)[1])
        firsts = firsts[np.isin(keys[firsts], self._keys)]
        if terms in (_BY_ID, _FEWEST) and len(firsts):
            firsts = firsts[pc.sort_indices(self._values(terms, keys[firsts])).to_numpy()]
        self._keys, self._frames = keys[firsts], frames.frames[firsts]

    def _values(self, terms: str, keys: NDArray[np.int64]) -> pa.ChunkedArray:
        """Each of these samples' id, or its number of rows."""
        columns = []
        for selected in self._matching.parts:
            tables = self._filtering.index.tables(selected.dataset, selected.part)
            if terms == _BY_ID:
                columns.append(tables.samples["video_id"].combine_chunks())
            else:
                columns.append(pa.array(tables.rows_per_sample(selected.annotations.flags())))
        starts = np.cumsum([0, *map(len, columns)])
        which, numbers = np.divmod(keys, 1 << _NUMBER_BITS)
        return pa.chunked_array(columns).take(starts[which] + numbers)

    def _sample(self, sample: FoundSample, frame: int | None) -> dict[str, Any]:
        numbers = sample.row_numbers[self._matching.flags(sample)]
        if frame is None:
            frame = sample.columns["frame_count"] - 1
            if frame and len(numbers):
                frame = int(sample.tables.records(numbers[:1])["start_frame"][0])
        statuses = np.unique(sample.tables.statuses[numbers]).tolist()
        return {
            "frame": frame,
            "annotations": len(numbers),
            "labelled": sample.columns["labelled"],
            "status": STATUSES[statuses[0]] if len(statuses) == 1 else None,
        }

    def _crop(self, sample: FoundSample, number: int) -> dict[str, Any]:
        [row] = sample.tables.records(np.array([number]))
        return {
            "frame": int(row["start_frame"]),
            "row": str(row["annotation_id"]),
            "label": sample.tables.reader.names[row["label"]],
            "kind": KINDS[row["kind"]],
            "area": int(row["area"]),
            "confidence": float(row["confidence"]),
            "status": STATUSES[sample.tables.statuses[number]],
        }
