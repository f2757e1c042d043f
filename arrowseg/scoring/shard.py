"""One shard of an evaluation: both sides' rows, brought together frame by frame in bounded memory."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.formats.coverage import frame_list
from arrowseg.masks.spans import SPAN_PIXELS, decodable_spans
from arrowseg.model.batches import BOX_COLUMNS
from arrowseg.parallel.readahead import ahead
from arrowseg.parallel.shards import Runner
from arrowseg.read.frame_rows import FrameRows, frame_of_each_row
from arrowseg.read.order import Order, row_batches
from arrowseg.scoring import ap, iou, jf, mae, points, pq
from arrowseg.scoring.interface import Chunk, ChunkRows, Metric, Numbers, ScoreSettings, Tally
from arrowseg.scoring.pairing import Pairing, rows_within
from arrowseg.storage.files import projected
from arrowseg.storage.selections import PartSelection, SelectedParts

METRICS: dict[str, Metric] = {
    "ap": ap,
    "lvis": ap,
    "pq": pq,
    "iou": iou,
    "points": points,
    "mae": mae,
    "jf": jf,
}

_SAMPLE_COLUMNS = ("video_id", "width", "height", "frame_count", "extra")
_ROW_COLUMNS = ("annotation_id", "label", "kind", "is_crowd", "area", "confidence", "extra", *BOX_COLUMNS)
# A frame's key is its sample's place in the shard, shifted by this, plus its index.
_FRAME_BITS = 32
_NO_KEYS = np.zeros(0, np.int64)
# Beside its pixels, each row takes this share of what a chunk may hold.
_ROW_PIXELS = SPAN_PIXELS >> 13
# Only the masks that meet another are decoded, and their runs take far less than their pixels.
_PIXELS_TO_A_UNIT = 2
# In the pixels that work is measured in. A shard's threads already use a second core.
_ROW_WORK = 1 << 10
_MOST_ROWS_IN_A_SHARD = 1 << 17
# Comparing boundaries takes about this many times as long as matching does.
_BOUNDARY_COST = 16


@dataclass(frozen=True)
class ScoreShard:
    settings: ScoreSettings
    # The number of its first sample among all that are scored.
    first: int
    truth: Sequence[PartSelection]
    predicted: Sequence[PartSelection]


def cut_shards(
    pairing: Pairing, settings: ScoreSettings, runner: Runner
) -> tuple[Runner, list[tuple[slice, ScoreShard]]]:
    """Where to run them, and each shard with its span of the samples."""
    work = (pairing.row_counts(pairing.truth) + pairing.row_counts(pairing.predicted) + 1) * _ROW_WORK
    work *= _BOUNDARY_COST if settings.metric == "jf" else 1
    total = float(work.sum())
    runner = runner.for_work(total)
    sides = pairing.truth, pairing.predicted
    return runner, [
        (span, ScoreShard(settings, span.start, *(rows_within(side, span) for side in sides)))
        for span in runner.cutter(total, most=_MOST_ROWS_IN_A_SHARD * _ROW_WORK).cut(work)
    ]


def score_shard(shard: ScoreShard) -> tuple[Tally, NoticeLog]:
    def score(chunk: Chunk) -> tuple[Tally, NoticeLog]:
        own = NoticeLog()
        return METRICS[shard.settings.metric].score(chunk, shard.settings, own), own

    notices = NoticeLog()
    return joined([*ahead(score, chunks(shard, notices)), ({}, notices)])


def joined(results: list[tuple[Tally, NoticeLog]]) -> tuple[Tally, NoticeLog]:
    """The results are used up, so that no array is held twice."""
    notices = NoticeLog()
    for _, own in results:
        notices.merge(own)
    tallies = [tally for tally, _ in results if tally]
    return {
        name: np.concatenate([tally.pop(name) for tally in tallies]) for name in list(tallies[0])
    }, notices


class _Stream:
    """One side's rows in order of their frames' keys, which are known before any blob is read."""

    def __init__(
        self, selections: Sequence[PartSelection], video_ids: pa.Array, settings: ScoreSettings
    ) -> None:
        frames, rows = zip(*(_keys(own, video_ids) for own in selections), (_NO_KEYS, _NO_KEYS), strict=True)
        keys = np.concatenate(rows)
        in_order = np.argsort(keys, kind="stable")
        self.frame_keys: Numbers = np.concatenate(frames)
        self.keys: Numbers = keys[in_order]
        areas = _read(selections, "annotations", ["area"])[0].to_numpy()[in_order]
        self.weights = np.minimum(areas / _PIXELS_TO_A_UNIT, SPAN_PIXELS) + _ROW_PIXELS
        columns = [*_ROW_COLUMNS, *(["mask"] if settings.shape == "mask" else [])]
        columns += ["track_id"] if settings.metric == "jf" else []
        order = Order(np.argsort(in_order)) if (np.diff(keys) < 0).any() else None
        self._batches = row_batches(selections, columns, order)
        self._waiting = pa.RecordBatch.from_pylist([], projected("annotations", columns))
        self._names = settings.names
        self._position = 0

    def take(self, frame_keys: Numbers) -> ChunkRows:
        """The rows of these frames. Those of earlier frames that were not asked for are passed over."""
        stop = int(self.keys.searchsorted(frame_keys[-1], "right"))
        keys, pieces = self.keys[self._position : stop], [self._waiting[:0]]
        while self._position < stop:
            self._waiting = self._waiting or next(self._batches)
            pieces.append(self._waiting[: stop - self._position])
            self._waiting = self._waiting[len(pieces[-1]) :]
            self._position += len(pieces[-1])
        rows, frames = pa.concat_batches(pieces), frame_keys.searchsorted(keys)
        if not (is_wanted := frame_keys[frames] == keys).all():
            rows, frames = rows.filter(is_wanted), frames[is_wanted]
        return ChunkRows(rows, frames, pc.index_in(rows["label"], self._names).to_numpy().astype(np.int64))


def _keys(selected: PartSelection, video_ids: pa.Array) -> tuple[Numbers, Numbers]:
    """The key of each of a part's frames, and that of each of its selected rows."""
    ids, counts = selected.columns("samples", ["video_id", "frame_count"]).columns
    found = FrameRows(selected, counts.to_numpy())
    places = pc.index_in(ids.take(found.samples), video_ids).to_numpy().astype(np.int64)
    keys = (places << _FRAME_BITS) + found.frames
    return keys, keys[frame_of_each_row(selected, counts.to_numpy(), found)]


def _read(selections: Sequence[PartSelection], table: str, columns: Sequence[str]) -> pa.Table:
    return pa.Table.from_batches(SelectedParts(selections).batches(table, columns), projected(table, columns))


def chunks(shard: ScoreShard, notices: NoticeLog) -> Iterator[Chunk]:
    samples = _read(shard.truth, "samples", _SAMPLE_COLUMNS).combine_chunks()
    ids = samples["video_id"].combine_chunks()
    truth, predicted = (_Stream(side, ids, shard.settings) for side in (shard.truth, shard.predicted))
    keys = _frame_keys(samples, truth.frame_keys, predicted.keys, shard.settings, notices)
    weights = np.full(len(keys), _ROW_PIXELS, np.float64)
    for side in (truth, predicted):
        weights += np.bincount(
            np.minimum(keys.searchsorted(side.keys), len(keys) - 1), side.weights, len(keys)
        )
    for span in decodable_spans(weights):
        places, frames = np.divmod(keys[span], 1 << _FRAME_BITS)
        yield Chunk(
            truth.take(keys[span]),
            predicted.take(keys[span]),
            places + shard.first,
            frames,
            samples.take(places),
        )


def _frame_keys(
    samples: pa.Table, known: Numbers, predicted: Numbers, settings: ScoreSettings, notices: NoticeLog
) -> Numbers:
    """The frames that the truth labels, and those with predictions in a video that lists no frames."""
    others = np.setdiff1d(predicted, known)
    places = others >> _FRAME_BITS
    is_kept = np.ones(len(others), bool)
    for start, stop in pairwise([*np.unique(places, return_index=True)[1].tolist(), len(places)]):
        video_id, extra = (samples[name][int(places[start])].as_py() for name in ("video_id", "extra"))
        # J and F are means over frames, so which frames count must not depend on the model.
        if settings.metric == "jf" or frame_list(extra).is_complete:
            is_kept[start:stop] = False
            message = "Predictions on frames that the truth does not label were not scored."
            notices.add(Code.UNANNOTATED, message, video_id, count=stop - start)
        else:
            message = "These videos list no labelled frames, so a frame with no rows has no objects."
            notices.add(Code.FRAMES_WITHOUT_TRUTH, message, video_id, count=stop - start)
    return np.union1d(known, others[is_kept])
