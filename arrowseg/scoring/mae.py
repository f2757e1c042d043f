"""The mean absolute error of rasters, where the truth is not 0."""

import numpy as np
import pyarrow as pa

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.errors import DataError
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.masks.raster import decode_raster
from arrowseg.scoring.interface import Chunk, ChunkRows, Scores, ScoreSettings, Tally
from arrowseg.scoring.iou import frame_pixels
from arrowseg.scoring.matches import NO_MATCHES, confusion_table
from arrowseg.scoring.means import columns_of, labels_table, mean, ratio

KINDS: tuple[str, ...] = ("raster",)


def score(chunk: Chunk, settings: ScoreSettings, notices: NoticeLog) -> Tally:
    truth, predicted = chunk.truth, _by_frame_and_label(chunk, chunk.predicted)
    errors = np.zeros(len(truth), np.int64)
    for key, row in _by_frame_and_label(chunk, truth).items():
        values = decode_raster(truth.rows["mask"][row].as_py())
        guesses = (
            decode_raster(chunk.predicted.rows["mask"][predicted[key]].as_py()) if key in predicted else 0
        )
        errors[row] = np.abs(values.astype(np.int32) - guesses).sum(where=values != 0, dtype=np.int64)
    whole = int(frame_pixels(chunk)[truth.frame].sum())
    message = "The truth is 0 in {share} of the pixels, which were not scored."
    notices.add_share(Code.IGNORED_PIXELS, message, count=whole - int(truth.areas.sum()), whole=whole)
    return {
        "samples": chunk.samples[truth.frame],
        "labels": truth.label,
        "errors": errors,
        "pixels": truth.areas,
    }


def _by_frame_and_label(chunk: Chunk, side: ChunkRows) -> dict[tuple[int, int], int]:
    rows: dict[tuple[int, int], int] = {}
    for row, key in enumerate(zip(side.frame.tolist(), side.label.tolist(), strict=True)):
        if rows.setdefault(key, row) != row:
            [video_id] = chunk.example_ids(side.frame[[row]])
            raise DataError(
                f"A frame of the sample {video_id!r} has two rasters with one label. Select one of them."
            )
    return rows


def finish(tally: Tally, settings: ScoreSettings, video_ids: pa.Array) -> Scores:
    errors, pixels = (
        np.bincount(tally["samples"], tally[name], len(video_ids)) for name in ("errors", "pixels")
    )
    by_sample, size = ratio(errors, pixels), len(settings.labels)
    rasters = np.bincount(tally["labels"], tally["pixels"] > 0, size)
    by_label = ratio(np.bincount(tally["labels"], ratio(tally["errors"], tally["pixels"], 0), size), rasters)
    error, nothing = mean(by_sample), np.zeros(0, np.int64)
    return Scores(
        {"MAE": error},
        "MAE -" if error is None else f"MAE {error:.4f}",
        labels_table(settings, rasters > 0, {"MAE": by_label}),
        pa.table(
            {"video_id": video_ids, **columns_of({"MAE": by_sample, "pixels": pixels.astype(np.int64)})}
        ),
        np.nan_to_num(by_sample),
        confusion_table(nothing, nothing, nothing, settings),
        NO_MATCHES,
    )
