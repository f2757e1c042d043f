"""Rows and frames in another order than the stored one, in bounded memory."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from arrowseg.io.spill import Spill, new_spill
from arrowseg.read.frame_rows import FrameRows, frame_of_each_row
from arrowseg.storage.files import GROUP_ROWS
from arrowseg.storage.selections import PartSelection

# Rows are sorted this many bytes at a time, and what does not fit waits on disk.
SORT_BYTES = 32 << 20

_LAST = np.iinfo(np.int64).max


@dataclass(frozen=True)
class Order:
    # The place of each selected row, listed in stored order.
    ranks: NDArray[np.int64]
    # Set if it is an order of samples, which also places those that have no rows.
    video_ids: tuple[str, ...] = ()


def row_batches(
    selections: Sequence[PartSelection], columns: Sequence[str] | None, order: Order | None
) -> Iterator[pa.RecordBatch]:
    stored = chain.from_iterable(selected.batches("annotations", columns) for selected in selections)
    if order is None or columns == []:
        return stored
    return sorted_batches(stored, order.ranks)


def sorted_batches(batches: Iterator[pa.RecordBatch], ranks: NDArray[np.int64]) -> Iterator[pa.RecordBatch]:
    """`ranks` has the place that each row takes."""
    return (batch for rows in _sorted(batches, ranks) for batch in rows.to_batches(GROUP_ROWS))


def _sorted(batches: Iterator[pa.RecordBatch], ranks: NDArray[np.int64]) -> Iterator[pa.Table]:
    """A merge sort: pieces are sorted and set aside, and then each stretch of ranks takes a slice of each."""
    sizes = np.zeros(len(ranks), np.int64)
    piece_ranks, start = [], 0
    with new_spill() as spill:
        for rows in _pieces(batches):
            own = ranks[start : start + len(rows)]
            sizes[own] = _row_sizes(rows)
            start += len(rows)
            rows = rows.take(np.argsort(own)).combine_chunks()
            if len(rows) == len(ranks):
                yield rows
                return
            spill.add(rows.to_batches()[0].serialize())
            piece_ranks.append(np.sort(own))
        totals, first = np.cumsum(sizes, out=sizes), 0
        while first < len(ranks):
            stop = min(int(totals.searchsorted(totals[first] + SORT_BYTES)) + 1, len(ranks))
            yield _stretch(spill, rows.schema, piece_ranks, first, stop)
            first = stop


def _stretch(
    spill: Spill, schema: pa.Schema, piece_ranks: Sequence[NDArray[np.int64]], first: int, stop: int
) -> pa.Table:
    slices, ranks = [], []
    for block, own in zip(spill.blocks(), piece_ranks, strict=True):
        low, high = own.searchsorted([first, stop]).tolist()
        slices.append(pa.ipc.read_record_batch(pa.py_buffer(block), schema)[low:high])
        ranks.append(own[low:high])
    return pa.Table.from_batches(slices).take(np.argsort(np.concatenate(ranks)))


def _pieces(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.Table]:
    piece, size = [], 0
    for batch in batches:
        piece.append(batch)
        size += batch.nbytes
        if size >= SORT_BYTES:
            yield pa.Table.from_batches(piece)
            piece, size = [], 0
    if piece:
        yield pa.Table.from_batches(piece)


def _row_sizes(rows: pa.Table) -> NDArray[np.int64]:
    """Roughly. Only masks and `extra` differ much from row to row."""
    large = [name for name in ("mask", "extra") if name in rows.column_names]
    sizes = np.full(len(rows), rows.drop_columns(large).nbytes // len(rows) + 1)
    for name in large:
        sizes += pc.binary_length(rows[name]).fill_null(0).to_numpy()
    return sizes


class FrameOrder(NamedTuple):
    """For each frame in order: its place in stored order, its selection, its sample and its index."""

    positions: NDArray[np.int64]
    selections: NDArray[np.int64]
    samples: NDArray[np.int64]
    frames: NDArray[np.int64]


def order_frames(selections: Sequence[PartSelection], order: Order) -> FrameOrder:
    """A frame comes where its first row does. Those with no rows come last."""
    found, start = [np.zeros((4, 0), np.int64)], 0
    for number, selected in enumerate(selections):
        video_ids, counts = selected.columns("samples", ["video_id", "frame_count"]).columns
        frames = FrameRows(selected, counts.to_numpy())
        if order.video_ids:
            ranks = pc.index_in(video_ids, pa.array(order.video_ids)).take(frames.samples).to_numpy()
        else:
            ranks, stop = np.full(len(frames.samples), _LAST), start + selected.annotations.count
            np.minimum.at(
                ranks, frame_of_each_row(selected, counts.to_numpy(), frames), order.ranks[start:stop]
            )
            start = stop
        found.append(np.stack([ranks, np.full(len(ranks), number), frames.samples, frames.frames]))
    ranks, *places = np.concatenate(found, axis=1)
    positions = np.argsort(ranks, kind="stable")
    return FrameOrder(positions, *(column[positions] for column in places))
