"""A Parquet file whose values may be larger than memory.

pyarrow holds a value three times over to write it, and a forest that spans a country is one value.
So this writes the plainest Parquet itself: no nulls, and one compressed page for each column of a row group.
"""

import struct
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa
import zstandard
from numpy.typing import NDArray

from arrowseg.diagnostics.release import VERSION
from arrowseg.io.spill import Spill

# A page's size is a signed number of 32 bits, also if compression should add to it.
MOST_VALUE_BYTES = 2 * 10**9

# The numbers here and the keys of the dicts below are those of the format's parquet.thrift.
_MAGIC = b"PAR1"
_TYPES = {pa.int64(): 2, pa.float64(): 5, pa.string(): 6, pa.binary(): 6}
_REQUIRED = _PLAIN = _DATA_PAGE = _UTF8 = 0
_RLE, _ZSTD = 3, 6


class _Long(int):
    """Thrift's i64. Any other number is an i32."""


_THRIFT_TYPES = {int: 5, _Long: 6, bytes: 8, list: 9, dict: 12}
_SHORT_LIST = 15


class Page(NamedTuple):
    """The values of one column, compressed, in a temporary file."""

    spill: Spill
    spans: Sequence[slice]
    size: int
    statistics: Mapping[int, Any]


def stream_page(spill: Spill, pieces: Iterable[bytes]) -> Page:
    """Of values as Parquet lays them out, cut anywhere."""
    compressor, spans, size = zstandard.ZstdCompressor(level=1).compressobj(), [], 0
    for piece in pieces:
        spans.append(spill.add(compressor.compress(piece)))
        size += len(piece)
    return Page(spill, [*spans, spill.add(compressor.flush())], size, {})


def number_page(spill: Spill, numbers: NDArray[Any]) -> Page:
    statistics = {3: _Long(0), 5: np.max(numbers).tobytes(), 6: np.min(numbers).tobytes()}
    return stream_page(spill, [numbers.tobytes()])._replace(statistics=statistics)


def length_prefix(size: int) -> bytes:
    """What comes before a text or a binary value."""
    return struct.pack("<I", size)


class PageFile:
    """`schema` may have structs of plain fields."""

    def __init__(self, out: BinaryIO, schema: pa.Schema) -> None:
        self._out, self._schema = out, schema
        self._leaves = [leaf for field in schema for leaf in field.flatten()]
        self._groups: list[dict[int, Any]] = []
        self._at = out.write(_MAGIC)

    def write_group(self, rows: int, pages: Mapping[str, Page]) -> None:
        """A struct's field is named as in `bbox.xmin`."""
        columns = [self._write_page(leaf, rows, pages[leaf.name]) for leaf in self._leaves]
        size = sum(page.size for page in pages.values())
        self._groups.append({1: columns, 2: _Long(size), 3: _Long(rows)})

    def _write_page(self, leaf: pa.Field, rows: int, page: Page) -> dict[int, Any]:
        start, packed = self._at, sum(span.stop - span.start for span in page.spans)
        header = _thrift({1: _DATA_PAGE, 2: page.size, 3: packed, 5: {1: rows, 2: _PLAIN, 3: _RLE, 4: _RLE}})
        self._out.write(header)
        self._out.writelines(map(page.spill.read, page.spans))
        self._at += len(header) + packed
        column = {1: _TYPES[leaf.type], 2: [_PLAIN], 3: leaf.name.encode().split(b"."), 4: _ZSTD}
        column |= {5: _Long(rows), 6: _Long(len(header) + page.size), 7: _Long(self._at - start)}
        return {2: _Long(0), 3: column | {9: _Long(start), 12: dict(page.statistics)}}

    def close(self) -> None:
        elements = [{4: b"schema", 5: len(self._schema)}]
        for field in self._schema:
            elements += map(_element, [field, *(field.type if field.type.num_fields else ())])
        footer = _thrift(
            {
                1: 1,
                2: elements,
                3: _Long(sum(group[3] for group in self._groups)),
                4: self._groups,
                5: [{1: key, 2: value} for key, value in self._schema.metadata.items()],
                6: f"arrowseg version {VERSION}".encode(),
                7: [{1: {}}] * len(self._leaves),
            }
        )
        self._out.writelines([footer, length_prefix(len(footer)), _MAGIC])


def _element(field: pa.Field) -> dict[int, Any]:
    element = {3: _REQUIRED, 4: field.name.encode()}
    if field.type.num_fields:
        return element | {5: field.type.num_fields}
    return {1: _TYPES[field.type]} | element | ({6: _UTF8} if field.type == pa.string() else {})


def _thrift(value: Any) -> bytes:
    """In the compact protocol. A struct is a dict whose keys rise, by 15 at most."""
    if isinstance(value, int):
        return _varint(value << 1)
    if isinstance(value, bytes):
        return _varint(len(value)) + value
    if isinstance(value, list):
        head = bytes([min(len(value), _SHORT_LIST) << 4 | _THRIFT_TYPES[type(value[0]) if value else dict]])
        return b"".join(
            [head, _varint(len(value)) if len(value) >= _SHORT_LIST else b"", *map(_thrift, value)]
        )
    fields = zip([0, *value], value.items(), strict=False)
    parts = (
        bytes([(key - last) << 4 | _THRIFT_TYPES[type(own)]]) + _thrift(own) for last, (key, own) in fields
    )
    return b"".join([*parts, b"\0"])


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)
