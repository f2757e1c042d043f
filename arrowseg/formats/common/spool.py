"""Files that span shards: each shard spools its pieces to scratch files, and `finish` joins them."""

import os
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

# A section of a file, and the split that the file is for.
Key = tuple[str, str | None]
Spooled = dict[Key, str]

_BUFFER_BYTES = 1 << 22


class Spool:
    """Collects bytes under keys, in bounded memory and with no file left open."""

    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self._files: Spooled = {}
        self._pieces: defaultdict[Key, list[bytes]] = defaultdict(list)
        self._size = 0

    def add(self, key: Key, piece: bytes) -> None:
        self._pieces[key].append(piece)
        self._size += len(piece)
        if self._size > _BUFFER_BYTES:
            self.flush()

    def flush(self) -> Spooled:
        for key, pieces in self._pieces.items():
            if key not in self._files:
                handle, self._files[key] = tempfile.mkstemp(dir=self._scratch)
                os.close(handle)
            with open(self._files[key], "ab") as stream:
                stream.writelines(pieces)
        self._pieces.clear()
        self._size = 0
        return self._files


def spooled_splits(results: Sequence[Spooled], section: str) -> list[str | None]:
    return list(dict.fromkeys(split for files in results for name, split in files if name == section))


def unspool(results: Sequence[Spooled], key: Key) -> Iterator[bytes]:
    """Everything that the shards added under a key, in order, a block at a time."""
    for files in results:
        if key in files:
            with open(files[key], "rb") as stream:
                while block := stream.read(_BUFFER_BYTES):
                    yield block
