"""Cutting frames into chips, with a frame's masks decoded once for all the chips that are read in order."""

from collections.abc import Hashable, Iterable, Iterator
from contextlib import suppress
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from arrowseg.diagnostics.errors import ArrowsegError, DataError
from arrowseg.io.recent import Recent
from arrowseg.masks.chips import Chipping, boxes_reach, may_reach
from arrowseg.masks.planes import Planes
from arrowseg.masks.runs import Runs
from arrowseg.masks.windows import PixelBox, Window
from arrowseg.parallel.readahead import ahead
from arrowseg.read.cut import Cut, ImageRequest
from arrowseg.read.frame import Frame, chip_frame
from arrowseg.read.frame_index import BOX, MASK, PartIndex

# Masks take up to some 20 times their stored bytes as runs. Past this, they are decoded for a row of chips.
_WHOLE_FRAME_BYTES = 24 << 20
_RUN_BYTES, _MASK_BYTES = 12, 128
# Fewer chips of a frame are not worth starting threads for.
_CHIPS_FOR_THREADS = 8


class ChipAddress(NamedTuple):
    part: PartIndex
    # Of its frame in the part, and of the chip in its frame.
    place: int
    number: int


class ChipCutter:
    """It pickles without what it has decoded."""

    def __init__(self, chipping: Chipping) -> None:
        self.chipping = chipping
        self._rows, self._masks = Recent(), Recent()
        self._last_frame: Hashable = None

    def __reduce__(self) -> tuple[Any, ...]:
        return ChipCutter, (self.chipping,)

    def chip(self, address: ChipAddress) -> Frame:
        return self._chip(address, set())[0]

    def chips(self, addresses: Iterable[ChipAddress]) -> Iterator[Frame]:
        """The images that a frame's first chip is asked for are read ahead for the rest, on other cores."""
        for _, (first, *rest) in groupby(addresses, lambda own: (own.part, own.place)):
            asked = set[ImageRequest]()
            yield self._chip(first, asked)[0]
            chips = (self._chip(address, asked) for address in rest)
            if asked and len(rest) >= _CHIPS_FOR_THREADS:
                yield from ahead(_with_images, chips)
            else:
                yield from (chip for chip, _ in chips)

    def _chip(self, address: ChipAddress, asked: set[ImageRequest]) -> tuple[Frame, Cut]:
        index, place, number = address
        sample, frame, start, stop, width, height = index.frames[place].tolist()
        box, key = self.chipping.box(number, width, height), (index.selected.part.samples.path, place)
        rows = self._rows.value(
            key, key, lambda: index.rows(sample, frame, start, stop), lambda own: own.nbytes
        )
        window, kinds, corners = Window.whole(height, width).crop(*box), rows["kind"], rows["box"]
        is_mask, is_box = kinds == MASK, kinds == BOX
        is_near = is_mask & may_reach(corners, box)
        try:
            decoded, near = self._decoded(index, key, rows, is_near, box)
        except DataError as error:
            raise DataError(f"{index.selected.dataset}/{index.video_ids[sample]}: {error}") from error
        masks = decoded.cut(near, box) if isinstance(decoded, Planes) else decoded.take(near).patch(window)
        has_pixels = masks.has_pixels() if isinstance(masks, Planes) else masks.areas > 0
        # Markers and rasters are of the whole frame.
        is_in = ~is_mask
        is_in[is_near] = has_pixels
        if is_box.any():
            is_in[is_box] = boxes_reach(corners[is_box], box, width, height)
        cut = Cut(masks, np.flatnonzero(has_pixels).tolist(), asked)
        return chip_frame(index, sample, frame, (width, height), window, rows[is_in], cut), cut

    def _decoded(
        self, index: PartIndex, key: Hashable, rows: NDArray[Any], is_near: NDArray[np.bool_], box: PixelBox
    ) -> tuple[Runs | Planes, list[int]]:
        """Masks that are whole at least from a chip's top to its bottom, and the places of those near it."""
        follows, self._last_frame = self._last_frame == key, key
        _, top, _, bottom = box
        is_wanted = rows["kind"] == MASK
        band = None if rows["blob"]["length"][is_wanted].sum() <= _WHOLE_FRAME_BYTES else (top, bottom)
        key = (key, band)
        # A chip at random is not worth its frame's decoding, so that waits for a second one.
        if not is_near.any() or not (follows or self._masks.get(key, key) is not None):
            return Runs.decode_rows(index.blobs(rows[is_near]), top, bottom), list(range(is_near.sum()))
        if band:
            is_wanted &= may_reach(rows["box"], (0, top, 2**31, bottom))

        def decode() -> Runs | Planes:
            blobs = index.blobs(rows[is_wanted])
            return (
                Runs.decode_rows(blobs, *band) if band else Planes.if_intricate(blobs) or Runs.decode(blobs)
            )

        return self._masks.value(key, key, decode, _bytes_of), np.flatnonzero(is_near[is_wanted]).tolist()


def _with_images(both: tuple[Frame, Cut]) -> Frame:
    chip, cut = both
    for band, frame, mode in list(cut.asked):
        # A fault is raised by the chip that has it, and only if that chip's image is asked for.
        with suppress(ArrowsegError):
            cut.images[band, frame, mode] = chip.image(band, frame, mode=mode)
    return chip


def _bytes_of(masks: Runs | Planes) -> int:
    if isinstance(masks, Planes):
        return masks.nbytes
    return int(masks.run_counts.sum()) * _RUN_BYTES + len(masks) * _MASK_BYTES
