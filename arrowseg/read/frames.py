"""A selection's frames as a sequence."""

import operator
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate
from typing import Any, overload

from arrowseg.diagnostics.errors import ArrowsegError
from arrowseg.masks.runs import Runs
from arrowseg.masks.spans import SPAN_PIXELS
from arrowseg.parallel.readahead import ahead
from arrowseg.read.frame import Frame
from arrowseg.read.frame_index import MASK, DatasetFacts, DatasetReader, PartIndex
from arrowseg.storage.selections import PartSelection
from arrowseg.storage.snapshot import Snapshot

_PARTS_KEPT = 512
_CHUNK_FRAMES = 128
_CHUNK_BYTES = 4 << 20


class _Parts:
    """Builds the index of a part when it is first needed. The indexes are not pickled."""

    def __init__(self, selections: Sequence[PartSelection], facts: dict[str, DatasetFacts]) -> None:
        self.selections = selections
        self._facts = facts
        self._readers: dict[str, DatasetReader] = {}
        self.index = lru_cache(maxsize=_PARTS_KEPT)(self._build)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Parts, (self.selections, self._facts)

    def _build(self, number: int) -> PartIndex:
        selected = self.selections[number]
        if selected.dataset not in self._readers:
            self._readers[selected.dataset] = DatasetReader(selected.backend, self._facts[selected.dataset])
        return PartIndex(selected, self._readers[selected.dataset])


class Frames(Sequence[Frame]):
    """Frames in stored order, from one version of the store.

    It is a map-style dataset as it stands: it pickles small, and works after a fork or a spawn.
    `unlabelled_count` is how many samples were left out because nobody labelled them.
    """

    def __init__(self, parts: _Parts, starts: list[int], positions: range, unlabelled_count: int) -> None:
        self._parts = parts
        self._starts = starts
        self._positions = positions
        self.unlabelled_count = unlabelled_count

    def __repr__(self) -> str:
        left_out = f", leaving out {self.unlabelled_count:,} unlabelled" if self.unlabelled_count else ""
        return f"<Frames: {len(self):,}{left_out}>"

    def __len__(self) -> int:
        return len(self._positions)

    @overload
    def __getitem__(self, key: int) -> Frame: ...
    @overload
    def __getitem__(self, key: slice) -> "Frames": ...
    def __getitem__(self, key: int | slice) -> "Frame | Frames":
        if isinstance(key, slice):
            return Frames(self._parts, self._starts, self._positions[key], self.unlabelled_count)
        if not -len(self._positions) <= operator.index(key) < len(self._positions):
            raise IndexError(f"There is no frame {key}: there are {len(self):,}.")
        return self._frame(self._positions[key])

    def __iter__(self) -> Iterator[Frame]:
        """The frames in order, with their masks decoded ahead on other cores."""
        for frames, runs in ahead(_decode, self._chunks()):
            first = 0
            for frame in frames:
                frame._ahead = None if runs is None else (runs, first)
                first += frame._kinds.count(MASK)
                try:
                    yield frame
                finally:
                    frame._ahead = None  # A frame that is kept must not keep a whole chunk's masks.

    def _frame(self, position: int) -> Frame:
        number = bisect_right(self._starts, position) - 1
        index = self._parts.index(number)
        return Frame(index, *index.frames[position - self._starts[number]].tolist())

    def _chunks(self) -> Iterator["_Chunk"]:
        chunk = _Chunk([])
        for frame in map(self._frame, self._positions):
            if chunk.frames and not chunk.has_room(frame):
                yield chunk
                chunk = _Chunk([])
            chunk.add(frame)
        if chunk.frames:
            yield chunk


@dataclass
class _Chunk:
    """Frames of one part, whose masks are decoded together."""

    frames: list[Frame]
    pixels: int = 0

    def has_room(self, frame: Frame) -> bool:
        same_part = frame._index is self.frames[0]._index
        return same_part and len(self.frames) < _CHUNK_FRAMES and self.pixels < SPAN_PIXELS

    def add(self, frame: Frame) -> None:
        self.frames.append(frame)
        self.pixels += frame.width * frame.height


def _decode(chunk: _Chunk) -> tuple[list[Frame], Runs | None]:
    frames = chunk.frames
    # A fault is raised by the frame that has it, and only if that frame's masks are asked for.
    with suppress(ArrowsegError):
        rows = [frame._of_kind(MASK) for frame in frames]
        if sum(sum(some["length"].tolist()) for some in rows) <= _CHUNK_BYTES:
            return frames, Runs.decode(frames[0]._index.blobs(*rows))
    return frames, None


def frames_of(snapshot: Snapshot, selections: Sequence[PartSelection], *, unlabelled_count: int) -> Frames:
    names = dict.fromkeys(selected.dataset for selected in selections)
    facts = {name: DatasetFacts.of(snapshot.manifest.dataset(name), snapshot.dataset(name)) for name in names}
    parts = _Parts(selections, facts)
    starts = [0, *accumulate(len(parts.index(number).frames) for number in range(len(selections)))]
    return Frames(parts, starts, range(starts[-1]), unlabelled_count)
