"""Writing a Cloud Optimized GeoTIFF of one band, a block at a time, in the layout of GDAL's COG driver.

That driver only copies a finished raster, and visits every block however empty the map is. Here each block is
compressed once, and one that was never given takes no time and no room.
"""

import struct
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any, BinaryIO, NamedTuple

import deflate
import numpy as np
from numpy.typing import NDArray

from arrowseg.io.spill import Spill, new_spill
from arrowseg.parallel.readahead import ahead

BLOCK = 512
# The index has an entry for each block, empty or not, and is held whole by every reader.
MOST_BLOCKS = 2**22

# A block's row and column.
_Key = tuple[int, int]
_Level = dict[_Key, slice]
# A tag's type, and its values.
_Field = tuple[int, bytes]

_LEVEL = 4
_CLASSIC_BYTES = 2**32
_ASCII, _SHORT, _LONG, _DOUBLE, _LONG8 = 2, 3, 4, 12, 16
_SIZES = {_ASCII: 1, _SHORT: 2, _LONG: 4, _DOUBLE: 8, _LONG8: 8}
_SUBFILE, _WIDTH, _HEIGHT, _COMPRESSION, _METADATA = 254, 256, 257, 259, 42112
_TILE_WIDTH, _TILE_HEIGHT, _TILE_OFFSETS, _TILE_SIZES = 322, 323, 324, 325
_DEFLATE, _OVERVIEW = 8, 1
_OF_STRIPS = {273, 278, 279}
# What an overview has too: bits, photometric, samples, planes, colours, the sample's format and nodata.
_OF_PIXELS = {258, 262, 277, 284, 320, 339, 42113}
_PROMISES = (
    b"LAYOUT=IFDS_BEFORE_DATA\nBLOCK_ORDER=ROW_MAJOR\nBLOCK_LEADER=SIZE_AS_UINT4\n"
    b"BLOCK_TRAILER=LAST_4_BYTES_REPEATED\nKNOWN_INCOMPATIBLE_EDITION=NO\n "
)
_GHOST = b"GDAL_STRUCTURAL_METADATA_SIZE=%06d bytes\n%s" % (len(_PROMISES), _PROMISES)
# Each block lies between its size and its last bytes again.
_FRAME = 4


class _Flavour(NamedTuple):
    """TIFF or BigTIFF."""

    magic: bytes
    # As `struct` names them: the number of a directory's entries, and an offset.
    entries: str
    offset: str
    offset_type: int


_CLASSIC, _BIG = _Flavour(b"II*\0", "H", "I", _LONG), _Flavour(b"II+\0\x08\0\0\0", "Q", "Q", _LONG8)


def count_blocks(width: int, height: int) -> tuple[int, int]:
    """Its rows and columns."""
    return -(-height // BLOCK), -(-width // BLOCK)


def write_cog(
    out: BinaryIO,
    model: bytes,
    size: tuple[int, int],
    blocks: Iterable[tuple[_Key, Callable[[], NDArray[Any]]]],
    blank: NDArray[Any],
    metadata: str = "",
) -> None:
    """`model` is a TIFF of any size whose tags the file takes, with these items added to GDAL's `metadata`.

    `size` is the width and height. Blocks are painted on threads, and those not given are like `blank`.
    """
    sizes = [size]
    while max(sizes[-1]) > BLOCK:
        sizes.append((-(-sizes[-1][0] // 2), -(-sizes[-1][1] // 2)))
    with new_spill() as spill:
        levels = [_spilled(spill, blocks)]
        for _ in sizes[1:]:
            levels.append(_spilled(spill, _halved(spill, levels[-1], blank)))
        head = partial(_head, _fields(model, metadata), sizes, levels)
        data = sum(span.stop - span.start + 2 * _FRAME for level in levels for span in level.values())
        flavour = _CLASSIC if (start := len(head(_CLASSIC, None))) + data < _CLASSIC_BYTES else _BIG
        out.write(head(flavour, start if flavour is _CLASSIC else len(head(_BIG, None))))
        for level in reversed(levels):
            for key in sorted(level):
                block = spill.read(level[key])
                out.writelines([struct.pack("<I", len(block)), block, block[-_FRAME:]])


def _spilled(spill: Spill, blocks: Iterable[tuple[_Key, Callable[[], NDArray[Any]]]]) -> _Level:
    compressed = ahead(lambda block: (block[0], deflate.zlib_compress(block[1]().tobytes(), _LEVEL)), blocks)
    return {key: spill.add(data) for key, data in compressed}


def _halved(
    spill: Spill, level: _Level, blank: NDArray[Any]
) -> Iterator[tuple[_Key, Callable[[], NDArray[Any]]]]:
    """The blocks of the next overview. It takes the nearest pixel, so it has no value that the map lacks."""
    half = BLOCK // 2

    def paint(quarters: Mapping[_Key, bytes]) -> NDArray[Any]:
        pixels = blank.copy()
        for (row, column), data in quarters.items():
            whole = np.frombuffer(deflate.zlib_decompress(data, blank.nbytes), blank.dtype)
            y, x = row % 2 * half, column % 2 * half
            pixels[y : y + half, x : x + half] = whole.reshape(blank.shape)[::2, ::2]
        return pixels

    groups = defaultdict(list)
    for row, column in level:
        groups[row // 2, column // 2].append((row, column))
    for key, quarters in groups.items():
        yield key, partial(paint, {own: spill.read(level[own]) for own in quarters})


def _fields(model: bytes, metadata: str) -> dict[int, _Field]:
    """The tags of a small little-endian TIFF, as GDAL writes one."""
    [at] = struct.unpack_from("<I", model, 4)
    [count] = struct.unpack_from("<H", model, at)
    fields = {}
    for tag, type_, number, value in struct.iter_unpack("<HHI4s", model[at + 2 : at + 2 + 12 * count]):
        size, start = number * _SIZES[type_], int.from_bytes(value, "little")
        if tag not in _OF_STRIPS:
            fields[tag] = type_, value[:size] if size <= len(value) else model[start : start + size]
    if metadata:
        items, end, rest = fields[_METADATA][1].rpartition(b"</GDALMetadata>")
        fields[_METADATA] = _ASCII, items + metadata.encode() + end + rest
    return fields


def _head(
    fields: Mapping[int, _Field],
    sizes: list[tuple[int, int]],
    levels: list[_Level],
    flavour: _Flavour,
    start: int | None,
) -> bytes:
    """All that comes before the blocks, which begin at `start`. Without that, only its length is right."""
    directories, at = [], start or 0
    for size, level in reversed(list(zip(sizes, levels, strict=True))):
        offsets, lengths = (np.zeros(count_blocks(*size), f"<{type_}") for type_ in (flavour.offset, "I"))
        for key in sorted(level) if start else ():
            offsets[key], lengths[key] = at + _FRAME, level[key].stop - level[key].start
            at += int(lengths[key]) + 2 * _FRAME
        is_whole = level is levels[0]
        numbers = {_WIDTH: size[0], _HEIGHT: size[1], _TILE_WIDTH: BLOCK, _TILE_HEIGHT: BLOCK}
        numbers |= {} if is_whole else {_SUBFILE: _OVERVIEW}
        own = {tag: field for tag, field in fields.items() if is_whole or tag in _OF_PIXELS}
        own |= {tag: (_LONG, struct.pack("<I", number)) for tag, number in numbers.items()}
        own[_COMPRESSION] = _SHORT, struct.pack("<H", _DEFLATE)
        own[_TILE_OFFSETS] = flavour.offset_type, offsets.tobytes()
        own[_TILE_SIZES] = _LONG, lengths.tobytes()
        directories.append(own)
    return _packed(directories[::-1], flavour)


def _packed(directories: list[dict[int, _Field]], flavour: _Flavour) -> bytes:
    """The directories lie together, and then the values that do not fit in them, with the indexes last."""
    offset = struct.Struct(f"<{flavour.offset}")
    count, entry = struct.Struct(f"<{flavour.entries}"), struct.Struct(f"<HH{flavour.offset}{offset.size}s")
    ghost = _even(_GHOST)
    starts = [len(flavour.magic) + offset.size + len(ghost)]
    for own in directories:
        starts.append(starts[-1] + count.size + len(own) * entry.size + offset.size)
    at, values, places = starts.pop(), [], {}
    tags = [(number, tag) for number, own in enumerate(directories) for tag in sorted(own)]
    for number, tag in sorted(tags, key=lambda pair: pair[1] in (_TILE_OFFSETS, _TILE_SIZES)):
        if len(value := directories[number][tag][1]) > offset.size:
            places[number, tag] = offset.pack(at)
            values.append(_even(value))
            at += len(values[-1])
    parts = [flavour.magic, offset.pack(starts[0]), ghost]
    for number, (own, following) in enumerate(zip(directories, [*starts[1:], 0], strict=True)):
        parts.append(count.pack(len(own)))
        for tag, (type_, value) in sorted(own.items()):
            parts.append(
                entry.pack(tag, type_, len(value) // _SIZES[type_], places.get((number, tag), value))
            )
        parts.append(offset.pack(following))
    return b"".join([*parts, *values])


def _even(data: bytes) -> bytes:
    """Everything in a TIFF starts at an even place."""
    return data + b"\0" * (len(data) % 2)
