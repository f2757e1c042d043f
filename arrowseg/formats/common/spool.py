"""Files that span shards: each shard spools its pieces to one scratch file, and `finish` joins them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import BinaryIO

from arrowseg.io.spill import Spill
from arrowseg.io.volumes.location import Location

# A section of a file, and the split that the file is for.
Section = tuple[str, str | None]
# Where each block lies that a shard wrote under each key.
Blocks = dict[Section, list[slice]]

_BUFFER_BYTES = 1 << 22


class Spool:
    """Collects bytes under keys, in bounded memory."""

    def __init__(self, scratch: BinaryIO) -> None:
        self._spill = Spill(scratch)
        self._blocks: Blocks = {}
        self._pieces: defaultdict[Section, list[bytes]] = defaultdict(list)
        self._size = 0

    def add(self, section: str, piece: bytes, *, split: str | None = None) -> None:
        self._pieces[section, split].append(piece)
        self._size += len(piece)
        if self._size > _BUFFER_BYTES:
            self.flush()

    def flush(self) -> Blocks:
        for key, pieces in self._pieces.items():
            self._blocks.setdefault(key, []).append(self._spill.add(*pieces))
        self._pieces.clear()
        self._size = 0
        return self._blocks


class Spooled:
    """What all the shards of a dataset spooled."""

    def __init__(self, shards: Sequence[tuple[Location, Blocks]]) -> None:
        self._shards = shards

    def sections(self) -> list[str]:
        """Those that anything was added to, in the order of their first pieces."""
        return list(dict.fromkeys(name for _, blocks in self._shards for name, _ in blocks))

    def splits(self, section: str) -> list[str | None]:
        """The splits that anything was added for, in the order of their first pieces."""
        keys = (key for _, blocks in self._shards for key in blocks)
        return list(dict.fromkeys(split for name, split in keys if name == section))

    def read(self, section: str, *, split: str | None = None) -> Iterator[bytes]:
        """The pieces in stored order, joined into blocks of a few megabytes. No piece is cut."""
        for scratch, blocks in self._shards:
            for span in blocks.get((section, split), ()):
                if span.start < span.stop:
                    yield scratch.read_range(span.start, span.stop - span.start)
