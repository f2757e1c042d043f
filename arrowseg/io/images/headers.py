"""What the first bytes of a PNG or a JPEG say, without the cost of opening it with Pillow."""

import struct
from collections.abc import Iterator

PNG_START, JPEG_START = b"\x89PNG", b"\xff\xd8"
PNG_BITS_AT = 24

_PNG_SIZE = struct.Struct(">16xII")
# A JPEG is a row of segments, each with a marker and a length. One that starts a frame gives the size.
_JPEG_SEGMENT, _JPEG_SIZE = struct.Struct(">BBH"), struct.Struct(">5xHH")
_FRAME_MARKERS = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_EXIF_OR_XMP, _PIXELS = 0xE1, 0xDA


def stored_size(start: bytes) -> tuple[int, int] | None:
    """The width and the height, if these bytes give them."""
    if start.startswith(PNG_START) and len(start) >= _PNG_SIZE.size:
        return _PNG_SIZE.unpack_from(start)
    for marker, first, _ in _jpeg_segments(start):
        if marker in _FRAME_MARKERS and first + _JPEG_SIZE.size <= len(start):
            height, width = _JPEG_SIZE.unpack_from(start, first)
            return width, height
    return None


def without_exif(jpeg: bytes) -> bytes:
    """The same pixels, with nothing that asks for them to be turned."""
    kept, position = [], 0
    for marker, first, stop in _jpeg_segments(jpeg):
        if marker == _EXIF_OR_XMP:
            kept.append(jpeg[position:first])
            position = stop
    return b"".join([*kept, jpeg[position:]])


def _jpeg_segments(data: bytes) -> Iterator[tuple[int, int, int]]:
    """The marker, the start and the end of each segment before the pixels."""
    position = len(JPEG_START) if data.startswith(JPEG_START) else len(data)
    while position + _JPEG_SEGMENT.size <= len(data):
        lead, marker, length = _JPEG_SEGMENT.unpack_from(data, position)
        if lead != 0xFF or marker == _PIXELS:
            return
        stop = position + (1 if marker == 0xFF else 2 + length)  # A marker may follow bytes of padding.
        yield marker, position, stop
        position = stop
