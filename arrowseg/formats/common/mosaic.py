"""What a mosaic and a dissolve share: the pixels of all samples on one grid, a square block at a time.

Each shard cuts its tiles into pieces along the blocks' edges, and spools them under their row of blocks.
"""

import struct
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any, ClassVar, NamedTuple

import numpy as np
import zstandard
from msgspec import Struct
from numpy.typing import NDArray

from arrowseg.diagnostics.errors import DataError
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.formats.common.interface import LEFT_OUT, ExportJob, FormatWriter, Rows, WriteContext
from arrowseg.formats.common.spool import Spooled
from arrowseg.formats.coverage import own_void
from arrowseg.geo.alignment import Footprint
from arrowseg.geo.grids import GRID_KEY
from arrowseg.geo.places import Place
from arrowseg.geo.tiling import Tiling, lay_tiles, locate
from arrowseg.model.records import Sample

# Pixels travel as codes. Where a tile has UNKNOWN, as void is, any other tile may show.
UNKNOWN, NO_MASK, OTHER_CLASS, FIRST_CLASS = range(4)

# A piece's box in the frame, its tile's, the bytes of a code, and the bytes that follow.
_HEADER = struct.Struct("<4q4qBQ")
_NAMED = 3


class Laid(Struct):
    """Of a shard's tiles."""

    highest_code: int = 0
    has_unknown: bool = False


class _Piece(NamedTuple):
    box: tuple[int, ...]
    tile: tuple[int, ...]
    depth: int
    data: bytes

    def precedence(self) -> tuple[int, ...]:
        """Among equally near tiles: the one whose centre is higher, then further left, then the smaller."""
        x0, y0, x1, y1 = self.tile
        return y0 + y1, x0 + x1, (x1 - x0) * (y1 - y0), y0

    def codes(self) -> NDArray[Any]:
        x0, y0, x1, y1 = self.box
        return np.frombuffer(zstandard.decompress(self.data), f"u{self.depth}").reshape(y1 - y0, x1 - x0)

    def distances(self) -> NDArray[np.int64]:
        """From each pixel's centre to the tile's, squared, in half pixels."""
        (x0, y0, x1, y1), (left, top, right, bottom) = self.box, self.tile
        across, down = 2 * np.arange(x0, x1) + 1 - left - right, 2 * np.arange(y0, y1) + 1 - top - bottom
        return np.asarray(np.add.outer(down * down, across * across))


class Block(NamedTuple):
    """A square of the frame that some tile reaches into."""

    row: int
    column: int
    side: int
    pieces: list[_Piece]

    def codes(self) -> NDArray[Any]:
        """Each pixel as the tile with the nearest centre has it, of those that know it."""
        codes = np.zeros((self.side, self.side), f"u{max(piece.depth for piece in self.pieces)}")
        x, y = self.column * self.side, self.row * self.side
        pieces = sorted(self.pieces, key=_Piece.precedence)
        parts = [np.s_[y0 - y : y1 - y, x0 - x : x1 - x] for x0, y0, x1, y1 in (own.box for own in pieces)]
        for piece, part in zip(pieces, parts, strict=True):
            if codes[part].any():
                break
            codes[part] = piece.codes()
        else:
            return codes
        nearest = np.full(codes.shape, np.iinfo(np.int64).max)
        for piece, part in zip(pieces, parts, strict=True):
            own, distances = piece.codes(), piece.distances()
            wins = (distances < nearest[part]) & (own != UNKNOWN)
            np.copyto(codes[part], own, where=wins)
            np.copyto(nearest[part], distances, where=wins)
        return codes


class MosaicWriter(FormatWriter[Laid]):
    """A subclass gives each sample's codes, and in `finish` takes the blocks."""

    extra_key = GRID_KEY
    joins_samples = True
    paints_left_out = True
    block_side: ClassVar[int]

    def __init__(self, job: ExportJob, rows: Rows, notices: NoticeLog, frame: Footprint) -> None:
        super().__init__(job, rows, notices)
        self.frame = frame
        voids = job.dataset.meaning.void_labels
        # The one with FIRST_CLASS comes first.
        self.classes = [label for label in job.labels if label.label not in voids]
        self.class_codes = {LEFT_OUT: OTHER_CLASS, **dict.fromkeys(voids, UNKNOWN)}
        self.class_codes |= {label.label: code for code, label in enumerate(self.classes, FIRST_CLASS)}

    @abstractmethod
    def codes(self, sample: Sample, notices: NoticeLog) -> NDArray[Any]:
        """Unsigned, and of the sample's size."""

    def fill(self, sample: Sample) -> int:
        """The code of a pixel with no mask."""
        own = own_void(sample.extra)
        return UNKNOWN if (self.job.dataset.meaning.has_void if own is None else own) else NO_MASK

    def write(self, shard: WriteContext) -> Laid:
        laid, compressor = Laid(), zstandard.ZstdCompressor(level=1)
        for sample, frames in shard.framed_samples():
            if len(frames) > 1:
                raise DataError(
                    f"The sample {sample.video_id!r} has labels on {len(frames)} frames, which are several "
                    "dates of one place, and one map has room for one. Select one, as with the condition "
                    f"start_frame = {frames[-1]}, or export each sample apart."
                )
            footprint = Footprint.of(sample)
            assert footprint is not None
            tile, turn = locate(footprint, self.frame)
            codes = turn.of_pixels(self.codes(sample, shard.notices))
            laid.highest_code = max(laid.highest_code, int(codes.max()))
            laid.has_unknown = laid.has_unknown or codes.min().item() == UNKNOWN
            left, top, right, bottom = tile
            for y0, y1 in self._cuts(top, bottom):
                for x0, x1 in self._cuts(left, right):
                    data = compressor.compress(codes[y0 - top : y1 - top, x0 - left : x1 - left].tobytes())
                    header = _HEADER.pack(x0, y0, x1, y1, *tile, codes.itemsize, len(data))
                    shard.spool.add(str(y0 // self.block_side), header + data)
        return laid

    def _cuts(self, start: int, stop: int) -> list[tuple[int, int]]:
        side = self.block_side
        return [(max(at, start), min(at + side, stop)) for at in range(start // side * side, stop, side)]

    def blocks(self, spooled: Spooled) -> Iterator[Block]:
        """In reading order. One row of them is held at a time, compressed."""
        for row in sorted(map(int, spooled.sections())):
            columns: defaultdict[int, list[_Piece]] = defaultdict(list)
            for data in spooled.read(str(row)):
                for piece in _pieces(data):
                    columns[piece.box[0] // self.block_side].append(piece)
            yield from (Block(row, column, self.block_side, columns[column]) for column in sorted(columns))


def _pieces(data: bytes) -> Iterator[_Piece]:
    end = 0
    while end < len(data):
        *boxes, depth, size = _HEADER.unpack_from(data, end)
        end += _HEADER.size + size
        yield _Piece(tuple(boxes[:4]), tuple(boxes[4:]), depth, data[end - size : end])


def lay_samples(rows: Rows, *, for_shapes: bool) -> Tiling:
    """Shapes need a place on Earth, and join across the date line. For pixels a transform is enough."""
    names, tiles, lacking = [], [], []
    for batch in rows.batches("samples", ["video_id", *Place._fields]):
        for sample in (SimpleNamespace(**own) for own in batch.to_pylist()):
            if (tile := Footprint.of(sample)) and (not for_shapes or Place.of(sample)):
                names.append(sample.video_id)
                tiles.append(tile)
            else:
                lacking.append(repr(sample.video_id))
    if lacking:
        more = f" and {len(lacking) - _NAMED:,} more" if len(lacking) > _NAMED else ""
        raise DataError(
            f"One map needs every sample's place, and there is no georeference for "
            f"{', '.join(lacking[:_NAMED])}{more}. Leave those out with the condition west IS NOT NULL, "
            "or export each sample apart."
        )
    if not tiles:
        raise DataError(
            "The selection has no labelled sample, so there is no map to make. Widen it, "
            "or take samples that nobody labelled for negatives with unlabelled=True (--unlabelled)."
        )
    return lay_tiles(names, tiles, keeps_neighbours=for_shapes)
