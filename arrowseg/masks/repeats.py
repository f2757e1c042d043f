"""Decoding masks that come again and again, as they do in a join."""

import os
import threading

import pyarrow as pa

from arrowseg.masks import _kernel
from arrowseg.masks.runs import Runs

_REMEMBERED_BYTES = 64 << 20
_REMEMBERED_BATCHES = 512


class _Remembered:
    """Masks that were decoded lately. A join meets each mask many times, and in many calls."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._forget()

    def _forget(self) -> None:
        self._places: dict[bytes, int] = {}
        self._batches: list[_kernel.Batch] = []
        self._bytes = 0

    def decode(self, column: pa.Array) -> Runs:
        blobs = column.to_pylist()
        if self._bytes > _REMEMBERED_BYTES or len(self._batches) > _REMEMBERED_BATCHES:
            with self._lock:
                self._forget()
        with self._lock:
            places, batches = self._places, self._batches
        if new := [blob for blob in dict.fromkeys(blobs) if blob not in places]:
            runs = Runs.decode(new)
            size = runs.nbytes + sum(map(len, new)) + 200 * len(new)
            with self._lock:
                first = len(batches) << 32
                batches.append(runs.batch)
                places.update(zip(new, range(first, first + len(new)), strict=True))
                self._bytes += size
        found = list(map(places.__getitem__, blobs))
        return Runs(_kernel.gather(tuple(batches), found))


_remembered = _Remembered()
os.register_at_fork(after_in_child=_remembered.__init__)  # type: ignore[misc]
decode_repeats = _remembered.decode
