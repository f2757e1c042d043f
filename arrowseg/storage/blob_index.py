"""Reading a few rows of a data file at random, without holding the file."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import accumulate
from typing import Any

import deflate
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from arrowseg.io.record_arrays import DiskArray, RecordArrays
from arrowseg.io.volumes.location import Location
from arrowseg.model.tables import BLOB_COLUMNS, SCHEMAS
from arrowseg.storage.blob_sums import listed_sums, sums_of
from arrowseg.storage.files import GROUP_ROWS, open_parquet, read_group, reading, unreadable
from arrowseg.storage.manifest import File

# Where a row's blob lies in its file, and its CRC. The length of a null is -1.
BLOB = np.dtype([("place", np.int64), ("length", np.int32), ("crc", np.uint32)])

# Makes one record a row from a row group and its blobs' places.
Summarise = Callable[[pa.Table, NDArray[np.void]], NDArray[Any]]


@dataclass
class _FileRecords:
    # The first row of each row group, and the end of the last.
    starts: list[int]
    unread: set[int]
    # Made with the first group, whose records show the dtype. If threads race, the first array counts.
    arrays: list[NDArray[Any] | DiskArray] = field(default_factory=list)


class BlobIndex:
    """Rows of one table by number.

    The first use of a row group reads and checks it, and keeps only small records that say where its blobs
    lie. After that a blob costs one read of its own bytes, which the system's cache shares between
    processes, and the check of their CRC.

    The records of as many rows as fill `groups` row groups stay in memory, and the rest wait in a temporary
    file. Those that hold Python objects cannot, and are made again.
    """

    def __init__(
        self, home: Location, table: str, columns: Sequence[str], summarise: Summarise, *, groups: int
    ) -> None:
        self._home = home
        self._blob = BLOB_COLUMNS[table]
        self._blob_index = SCHEMAS[table].get_field_index(self._blob)
        self._columns = list(columns)
        self._summarise = summarise
        self._footer = lru_cache(maxsize=8)(self._read_footer)
        self._files: dict[str, _FileRecords] = {}
        self._rows_kept = groups * GROUP_ROWS
        self._arrays = RecordArrays(self._rows_kept)
        self._objects = 0

    def records(self, file: File, start: int, stop: int) -> NDArray[Any]:
        """The records of the rows from `start` to `stop`, which must not be an empty range."""
        own = self._of(file)
        for group in range(bisect_right(own.starts, start) - 1, bisect_left(own.starts, stop)):
            if group in own.unread:
                self._load(file, own, group)
        return own.arrays[0][start:stop]

    def take(self, file: File, numbers: NDArray[np.int64]) -> NDArray[Any]:
        """The records of some rows. There must be at least one."""
        own = self._of(file)
        if own.unread:
            for group in own.unread & {bisect_right(own.starts, number) - 1 for number in numbers.tolist()}:
                self._load(file, own, group)
        return own.arrays[0].take(numbers)

    def blobs(self, file: File, wanted: NDArray[np.void]) -> list[bytes]:
        blobs = self._read(file, wanted["place"].tolist(), wanted["length"].tolist())
        if list(map(deflate.crc32, blobs)) != wanted["crc"].tolist():
            raise unreadable(self._home, file, "it has changed since it was written")
        return blobs

    def _read(self, file: File, places: list[int], lengths: list[int]) -> list[bytes]:
        if not places:
            return []
        with reading(self._home, file):
            blobs = self._home.volume.read_ranges(f"{self._home}/{file.path}", places, lengths)
        if list(map(len, blobs)) != lengths:
            raise unreadable(self._home, file, "it has been cut short")
        return blobs

    def _read_footer(self, file: File) -> Any:
        with open_parquet(self._home, file) as parquet:
            return parquet.metadata

    def _of(self, file: File) -> _FileRecords:
        if own := self._files.get(file.path):
            return own
        footer = self._footer(file)
        groups = range(footer.num_row_groups)
        starts = [0, *accumulate(footer.row_group(group).num_rows for group in groups)]
        return self._files.setdefault(file.path, _FileRecords(starts, set(groups)))

    def _load(self, file: File, own: _FileRecords, group: int) -> None:
        span = slice(*own.starts[group : group + 2])
        records = self._read_group(file, group, span)
        count, dtype = own.starts[-1], records.dtype
        if not own.arrays:
            array = np.empty(count, dtype) if dtype.hasobject else self._arrays.new(file.path, count, dtype)
            own.arrays.append(array)
        own.arrays[0][span] = records
        own.unread.discard(group)
        self._objects += len(records) * dtype.hasobject
        if self._objects > self._rows_kept:
            self._files, self._objects = {file.path: own}, 0

    def _read_group(self, file: File, group: int, span: slice) -> NDArray[Any]:
        footer = self._footer(file)
        listed = listed_sums(footer)
        with open_parquet(self._home, file, footer) as parquet:
            rows = read_group(
                parquet, group, [*self._columns, self._blob] if listed is None else self._columns
            )
        sums = sums_of(rows[self._blob]) if listed is None else listed[span]
        lengths = sums["length"].astype(np.int64)
        # A plain page ends with its values, each after a four-byte length. A null takes no room.
        ends = np.cumsum(np.where(lengths < 0, 0, lengths + 4))
        chunk = footer.row_group(group).column(self._blob_index)
        places = chunk.data_page_offset + chunk.total_compressed_size - ends[-1] + ends - lengths
        for row in np.flatnonzero(lengths >= 0)[:1].tolist():
            place, length = int(places[row]), int(lengths[row])
            if place < 4 or self._read(file, [place - 4], [4]) != [length.to_bytes(4, "little")]:
                raise unreadable(self._home, file, f"its {self._blob} column is not one plain page a group")
        found = np.empty(len(rows), BLOB)
        found["place"], found["length"], found["crc"] = places, lengths, sums["crc"]
        return self._summarise(rows, found)
