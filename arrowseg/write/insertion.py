"""Adding rows to samples that are stored already."""

from collections.abc import Iterator
from typing import Any, cast

import numpy as np
import pyarrow as pa

from arrowseg.formats.coverage import frame_list, with_frames
from arrowseg.model.annotations import Annotations
from arrowseg.model.batches import Span, annotations_batch
from arrowseg.storage.changes import Changes, NumberedRows, changed_part, new_extras
from arrowseg.storage.files import GROUP_BYTES, GROUP_ROWS, Staging
from arrowseg.storage.manifest import Part
from arrowseg.storage.selections import PartSelection
from arrowseg.write.spool import WriteSpool, WrittenFrames


def with_new_rows(staging: Staging, selected: PartSelection, spool: WriteSpool) -> Part:
    """The part, in which each selected sample is labelled and has its new rows after its others."""
    return cast(Part, changed_part(staging, selected.part, insertions(staging, selected, spool)))


def insertions(staging: Staging, selected: PartSelection, spool: WriteSpool) -> dict[str, Changes]:
    numbers = np.flatnonzero(selected.samples.flags())
    samples = selected.columns("samples", ["video_id", "frame_count", "extra", "labelled"]).take(numbers)
    chosen, extras = dict(zip(numbers.tolist(), samples.to_pylist(), strict=True)), {}
    for row, sample in chosen.items():
        written = spool.frames(sample["video_id"]) if sample["frame_count"] > 1 else None
        if written and (extra := _with_frames(sample, written)) != sample["extra"]:
            extras[row] = extra
    unlabelled = numbers[~samples["labelled"].to_numpy()]
    labelled = NumberedRows(unlabelled, pa.record_batch({"labelled": pa.repeat(True, len(unlabelled))}))
    return {
        "samples": Changes([[labelled], new_extras(extras)]),
        # A position may have been that of a row that was deleted, so these ids also depend on the commit.
        "annotations": Changes(
            inserted=_rows(selected, chosen, spool, f"{staging.prefix}\0{selected.dataset}")
        ),
    }


def _with_frames(sample: dict[str, Any], written: WrittenFrames) -> str | None:
    """The frames that the write has labelled join those that the sample lists."""
    listed = frame_list(sample["extra"])
    if not listed.is_complete and written.named <= written.with_rows:
        return cast(str | None, sample["extra"])
    return with_frames(sample["extra"], {*listed.frames, *written.named}, written.with_rows, last=None)


def _rows(
    selected: PartSelection, samples: dict[int, dict[str, Any]], spool: WriteSpool, id_seed: str
) -> Iterator[NumberedRows]:
    edges = selected.owners("annotations").searchsorted(np.arange(selected.samples.size + 1)).tolist()
    chunks: list[Annotations] = []
    spans: list[Span] = []
    places: list[int] = []
    size = 0

    def batch() -> NumberedRows:
        rows = annotations_batch(selected.dataset, Annotations.concatenate(chunks), spans, id_seed=id_seed)
        return NumberedRows(np.array(places), rows)

    for row, sample in samples.items():
        position = edges[row + 1] - edges[row]
        for rows in spool.rows(sample["video_id"]):
            chunks.append(rows)
            spans.append(Span(sample["video_id"], sample["frame_count"] - 1, position, len(rows)))
            places += [edges[row + 1]] * len(rows)
            position += len(rows)
            size += sum(map(len, filter(None, rows.mask))) + sum(map(len, filter(None, rows.extra)))
            if len(places) >= GROUP_ROWS or size >= GROUP_BYTES:
                yield batch()
                chunks, spans, places, size = [], [], [], 0
    if chunks:
        yield batch()
