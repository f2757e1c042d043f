"""Reading a few rows of a data file at random, without holding the file."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import accumulate, groupby
from typing import Any

import deflate
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from arrowseg.io.volumes.location import Location
from arrowseg.model.tables import BLOB_COLUMNS, SCHEMAS
from arrowseg.storage.files import open_parquet, read_group, reading, unreadable
from arrowseg.storage.manifest import File

# Blobs this close together are fetched in one read.
_GAP = 1 << 18

# Where a row's blob lies in its file, and its CRC. The length of a null is -1.
BLOB = np.dtype([("place", np.int64), ("length", np.int32), ("crc", np.uint32)])

# Makes one record a row from a row group and its blobs' places.
Summarise = Callable[[pa.Table, NDArray[np.void]], NDArray[Any]]


class BlobIndex:
    """Rows of one table by number.

    The first use of a row group reads and checks all of it, and keeps only small records that say where
    its blobs lie. After that a blob costs one read of its own bytes, which the system's cache shares
    between processes, and the check of their CRC.
    """

    def __init__(
        self, home: Location, table: str, columns: Sequence[str], summarise: Summarise, *, groups: int
    ) -> None:
        self._home = home
        self._blob = BLOB_COLUMNS[table]
        self._blob_index = SCHEMAS[table].get_field_index(self._blob)
        self._columns = [*columns, self._blob]
        self._summarise = summarise
        self._footer = lru_cache(maxsize=8)(self._read_footer)
        self._starts = lru_cache(maxsize=None)(self._find_starts)
        self._group = lru_cache(maxsize=groups)(self._read_group)

    def records(self, file: File, start: int, stop: int) -> NDArray[Any]:
        """The records of the rows from `start` to `stop`, which must not be an empty range."""
        starts = self._starts(file)
        group = bisect_right(starts, start) - 1
        pieces = []
        while starts[group] < stop:
            first = starts[group]
            pieces.append(self._group(file, group)[max(start - first, 0) : stop - first])
            group += 1
        return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)

    def take(self, file: File, numbers: NDArray[np.int64]) -> NDArray[Any]:
        """The records of some rows, whose numbers rise. There must be at least one."""
        starts = self._starts(file)
        pieces = []
        for group, own in groupby(numbers.tolist(), lambda number: bisect_right(starts, number) - 1):
            pieces.append(self._group(file, group).take([number - starts[group] for number in own]))
        # np.concatenate compares the fields of each piece, which costs more than all the rest.
        return np.frombuffer(b"".join([piece.tobytes() for piece in pieces]), pieces[0].dtype)

    def blobs(self, file: File, wanted: NDArray[np.void]) -> list[bytes]:
        blobs = self._read(file, wanted["place"].tolist(), wanted["length"].tolist())
        if list(map(deflate.crc32, blobs)) != wanted["crc"].tolist():
            raise unreadable(self._home, file, "it has changed since it was opened")
        return blobs

    def _read(self, file: File, places: Sequence[int], lengths: Sequence[int]) -> list[bytes]:
        if not places:
            return []
        first, last = min(places), max(places)
        size = last + lengths[places.index(last)] - first
        if size > _GAP and size > sum(lengths) * 2 + _GAP:
            half = len(places) // 2
            return self._read(file, places[:half], lengths[:half]) + self._read(
                file, places[half:], lengths[half:]
            )
        with reading(self._home, file):
            data = (self._home / file.path).read_range(first, size)
        if len(data) != size:
            raise unreadable(self._home, file, "it has been cut short")
        return [data[at - first : at - first + length] for at, length in zip(places, lengths, strict=True)]

    def _read_footer(self, file: File) -> Any:
        with open_parquet(self._home, file) as parquet:
            return parquet.metadata

    def _find_starts(self, file: File) -> list[int]:
        footer = self._footer(file)
        return [0, *accumulate(footer.row_group(i).num_rows for i in range(footer.num_row_groups))]

    def _read_group(self, file: File, group: int) -> NDArray[Any]:
        footer = self._footer(file)
        with open_parquet(self._home, file, footer) as parquet:
            rows = read_group(parquet, group, self._columns)
        blobs = rows[self._blob]
        lengths = pc.binary_length(blobs).fill_null(-1).to_numpy()
        # A plain page ends with its values, each after a four-byte length. A null takes no room.
        ends = np.cumsum(np.where(lengths < 0, 0, lengths + 4))
        chunk = footer.row_group(group).column(self._blob_index)
        places = chunk.data_page_offset + chunk.total_compressed_size - ends[-1] + ends - lengths
        if (present := np.flatnonzero(lengths >= 0)).size:
            row = int(present[0])
            place, length = int(places[row]), int(lengths[row])
            expected = length.to_bytes(4, "little") + blobs[row].as_py()
            if place < 4 or self._read(file, [place - 4], [length + 4]) != [expected]:
                raise unreadable(self._home, file, f"its {self._blob} column is not one plain page a group")
        found = np.empty(len(rows), BLOB)
        found["place"], found["length"] = places, lengths
        found["crc"] = [deflate.crc32(blob or b"") for blob in blobs.to_pylist()]
        return self._summarise(rows, found)
