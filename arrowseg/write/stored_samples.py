"""The samples that a write's dataset has already, looked up without registering them all."""

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa

from arrowseg.storage.manifest import Part

_IDS_AT_ONCE = 1 << 16


class StoredSamples:
    """Calls `register` on a part when one of its samples is first asked for."""

    def __init__(self, parts: Sequence[Part], ids: pa.ChunkedArray, register: Callable[[Part], None]) -> None:
        self._waiting = dict(enumerate(parts))
        self._register = register
        slices = (ids[start : start + _IDS_AT_ONCE].to_pylist() for start in range(0, len(ids), _IDS_AT_ONCE))
        hashes = np.fromiter((hash(id_) for some in slices for id_ in some), np.int64, len(ids))
        order = np.argsort(hashes)
        self._hashes = hashes[order]
        self._owners = np.arange(len(parts)).repeat(np.array([part.samples.rows for part in parts], int))[
            order
        ]

    def look_for(self, video_id: str) -> None:
        """Another id with the same hash only has a part registered sooner."""
        key = hash(video_id)
        place = int(self._hashes.searchsorted(key)) if self._waiting else len(self._hashes)
        while place < len(self._hashes) and self._hashes[place] == key:
            if part := self._waiting.get(owner := int(self._owners[place])):
                self._register(part)
                self._waiting.pop(owner, None)
            place += 1
