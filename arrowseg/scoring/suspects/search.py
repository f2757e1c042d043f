"""A second pass over what was scored, which only those who ask for suspects pay for."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa

from arrowseg.diagnostics.errors import UsageError
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.parallel.readahead import ahead
from arrowseg.parallel.shards import Runner
from arrowseg.scoring.interface import Flags, Numbers
from arrowseg.scoring.matches import MATCH_IOU, named, nullable, with_exact_ids
from arrowseg.scoring.pairing import Scored, count_values, keep_values, rows_within
from arrowseg.scoring.plan import ScoreReport
from arrowseg.scoring.shard import METRICS, ScoreShard, chunks, cut_shards
from arrowseg.scoring.suspects.chances import chances
from arrowseg.scoring.suspects.clues import Clues, Kind, Scope, find_clues
from arrowseg.storage.selections import PartSelection, SelectedParts

# A smaller chance is not worth a look.
_LEAST_CHANCE = 0.25
_FAULTS = {
    Kind.UNLABELLED: "missing",
    Kind.DISPUTED: "label",
    Kind.PAIRED: "outline",
    Kind.UNFOUND: "spurious",
    Kind.TWIN: "spurious",
}
_NO_SUSPECTS = {
    "mae": "The metric mae scores rasters, which have no objects to suspect. Use worst().",
    "jf": "The metric jf cannot tell a lost track from a fault in the truth. Use worst(), or the suspects of "
    "metric='ap', which judges each frame by itself.",
}


@dataclass(frozen=True)
class _Shard:
    # With the rows that the selections left out.
    rows: ScoreShard
    truth_left_out: Sequence[PartSelection]
    predictions_left_out: Sequence[PartSelection]
    truth_knows: Flags
    model_knows: Flags


def has_suspects(metric: str) -> bool:
    return metric not in _NO_SUSPECTS


def find_suspects(report: ScoreReport, runner: Runner) -> pa.Table:
    settings, pairing = report.settings, report.pairing
    if not has_suspects(settings.metric):
        raise UsageError(_NO_SUSPECTS[settings.metric])
    truth, predicted = (_left_out(side, settings.metric) for side in (pairing.truth, pairing.predicted))
    whole = replace(
        pairing,
        truth=[own.with_rows(other) for own, other in zip(pairing.truth, truth, strict=True)],
        predicted=[own.with_rows(other) for own, other in zip(pairing.predicted, predicted, strict=True)],
    )
    runner, cut = cut_shards(whole, settings, runner)
    shards = [
        _Shard(rows, rows_within(truth, span), rows_within(predicted, span), *report.known_labels)
        for span, rows in cut
    ]
    sizes = [span.stop - span.start for span, _ in cut]
    clues = np.concatenate(runner.run(_search, shards, sizes, "suspects"))
    clues = clues[pairing.is_seen[clues["sample"]]]
    scores = chances(clues, worst_hit=MATCH_IOU if settings.metric == "points" else 1)
    is_listed = scores >= _LEAST_CHANCE
    clues, scores = clues[is_listed], scores[is_listed].round(6)
    order = np.lexsort((clues["prediction_id"], clues["truth_id"], clues["frame"], clues["sample"], -scores))
    clues = clues[order]
    table = {
        "kind": pa.array([_FAULTS[kind] for kind in Kind]).take(np.ascontiguousarray(clues["kind"])),
        "score": scores[order],
        "video_id": named(report.video_ids, clues["sample"]),
        "frame": np.ascontiguousarray(clues["frame"]),
        "truth_id": nullable(clues["truth_id"]),
        "prediction_id": nullable(clues["prediction_id"]),
        "label": named(settings.names, clues["label"]),
    }
    return with_exact_ids(pa.table(table))


def _left_out(side: Sequence[Scored], metric: str) -> list[Scored]:
    rows = [part.left_out() for part in side]
    return keep_values(rows, "kind", count_values(rows, "kind"), METRICS[metric].KINDS.__contains__)


def _search(shard: _Shard) -> Clues:
    left_out = _ids(shard.truth_left_out), _ids(shard.predictions_left_out)
    scope = Scope(*left_out, shard.truth_knows, shard.model_knows)
    find = partial(find_clues, settings=shard.rows.settings, scope=scope)
    # The evaluation has given the warnings already.
    return np.concatenate([*ahead(find, chunks(shard.rows, NoticeLog()))])


def _ids(rows: Sequence[PartSelection]) -> Numbers:
    batches = SelectedParts(rows).batches("annotations", ["annotation_id"])
    return np.concatenate([np.zeros(0, np.int64), *(np.asarray(batch[0]) for batch in batches)])
