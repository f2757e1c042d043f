"""Cutting frames into chips, with a frame's masks decoded once for all the chips that are read in order."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from arrowseg.diagnostics.errors import DataError
from arrowseg.io.recent import Recent
from arrowseg.masks.chips import Chipping, boxes_reach, may_reach
from arrowseg.masks.runs import Runs
from arrowseg.masks.windows import PixelBox, Window
from arrowseg.read.frame import Frame, chip_frame
from arrowseg.read.frame_index import BOX, MASK, PartIndex

# Masks take up to some 20 times their stored bytes as runs. Past this, they are decoded for a row of chips.
_WHOLE_FRAME_BYTES = 24 << 20
_RUN_BYTES, _MASK_BYTES = 12, 128


class ChipCutter:
    """It pickles without what it has decoded."""

    def __init__(self, chipping: Chipping) -> None:
        self.chipping = chipping
        self._rows, self._masks = Recent(), Recent()
        self._last_frame: object = None

    def __reduce__(self) -> tuple[Any, ...]:
        return ChipCutter, (self.chipping,)

    def chip(self, index: PartIndex, place: int, number: int) -> Frame:
        """A chip of the frame that has this place in the index."""
        sample, frame, start, stop, width, height = index.frames[place].tolist()
        box, key = self.chipping.box(number, width, height), (index.selected.part.samples.path, place)
        rows = self._rows.value(
            key, key, lambda: index.rows(sample, frame, start, stop), lambda own: own.nbytes
        )
        window, kinds, corners = Window.whole(height, width).crop(*box), rows["kind"], rows["box"]
        is_mask, is_box = kinds == MASK, kinds == BOX
        is_near = is_mask & may_reach(corners, box)
        try:
            runs = self._near_masks(index, key, rows, is_near, box).patch(window)
        except DataError as error:
            raise DataError(f"{index.selected.dataset}/{index.video_ids[sample]}: {error}") from error
        # Markers and rasters are of the whole frame.
        is_in = ~is_mask
        is_in[is_near] = runs.areas > 0
        if is_box.any():
            is_in[is_box] = boxes_reach(corners[is_box], box, width, height)
        masks = runs, np.flatnonzero(runs.areas).tolist()
        return chip_frame(index, sample, frame, (width, height), window, rows[is_in], masks)

    def _near_masks(
        self, index: PartIndex, key: Hashable, rows: NDArray[Any], is_near: NDArray[np.bool_], box: PixelBox
    ) -> Runs:
        """The masks that are near a chip, whole at least from its top to its bottom."""
        follows, self._last_frame = self._last_frame == key, key
        _, top, _, bottom = box
        is_wanted = rows["kind"] == MASK
        band = None if rows["blob"]["length"][is_wanted].sum() <= _WHOLE_FRAME_BYTES else (top, bottom)
        # A chip at random is not worth its frame's decoding, so that waits for a second one.
        if not is_near.any() or not (follows or self._masks.get((key, band), (key, band)) is not None):
            return Runs.decode_rows(index.blobs(rows[is_near]), top, bottom)
        if band:
            is_wanted &= may_reach(rows["box"], (0, top, 2**31, bottom))

        def decode() -> Runs:
            blobs = index.blobs(rows[is_wanted])
            return Runs.decode_rows(blobs, *band) if band else Runs.decode(blobs)

        runs = self._masks.value((key, band), (key, band), decode, _bytes_of)
        return runs.take(np.flatnonzero(is_near[is_wanted]).tolist())


def _bytes_of(runs: Runs) -> int:
    return int(runs.run_counts.sum()) * _RUN_BYTES + len(runs) * _MASK_BYTES
