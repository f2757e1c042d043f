"""Adding rows to samples that are stored already."""

from collections.abc import Iterator
from typing import Any, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from arrowseg.formats.coverage import frame_list, with_frames
from arrowseg.model.batches import Span, annotations_batch, with_column
from arrowseg.model.tables import SAMPLES
from arrowseg.storage.files import Staging, read_batches, write_file
from arrowseg.storage.manifest import Part
from arrowseg.storage.sample_extras import with_extras
from arrowseg.storage.selections import PartSelection
from arrowseg.write.spool import WriteSpool, WrittenFrames


def with_new_rows(staging: Staging, selected: PartSelection, spool: WriteSpool) -> Part:
    """The part, in which each selected sample is labelled and has its new rows after its others."""
    part, flags = selected.part, selected.samples.flags()
    samples = selected.columns("samples", SAMPLES.names).combine_chunks().to_batches()[0]
    if samples["labelled"].filter(flags).false_count:
        labelled = with_column(samples, "labelled", pc.or_(samples["labelled"], flags))
        part = replace(part, samples=write_file(staging, "samples", [labelled]))
    chosen = samples.select(["video_id", "frame_count", "extra"]).filter(flags).to_pylist()
    extras, has_rows = {}, False
    for row, sample in zip(np.flatnonzero(flags).tolist(), chosen, strict=True):
        written = spool.frames(sample["video_id"])
        assert written is not None
        has_rows |= bool(written.with_rows)
        if sample["frame_count"] > 1 and (extra := _with_frames(sample, written)) != sample["extra"]:
            extras[row] = extra
    part = with_extras(staging, part, extras)
    if not has_rows:
        return part
    counts = np.bincount(selected.owners("annotations"), minlength=len(flags))
    highest, most = part.max_segment_id, part.max_sample_rows
    # A position may have been that of a row that was deleted, so these ids also depend on the commit.
    id_seed = f"{staging.prefix}\0{selected.dataset}"

    def new_batches() -> Iterator[tuple[int, pa.RecordBatch]]:
        nonlocal highest, most
        for sample, count, end in zip(
            chosen, counts[flags].tolist(), counts.cumsum()[flags].tolist(), strict=True
        ):
            for rows in spool.rows(sample["video_id"]):
                span = Span(sample["video_id"], sample["frame_count"] - 1, count, len(rows))
                count += len(rows)
                highest, most = max([highest, *filter(None, rows.segment_id)]), max(most, count)
                yield end, annotations_batch(selected.dataset, rows, [span], id_seed=id_seed)

    batches = _inserted(read_batches(selected.home, part.annotations), new_batches())
    file = write_file(staging, "annotations", batches)
    return replace(part, annotations=file, max_segment_id=highest, max_sample_rows=most)


def _with_frames(sample: dict[str, Any], written: WrittenFrames) -> str | None:
    """The frames that the write has labelled join those that the sample lists."""
    listed = frame_list(sample["extra"])
    if not listed.is_complete and written.named <= written.with_rows:
        return cast(str | None, sample["extra"])
    return with_frames(sample["extra"], {*listed.frames, *written.named}, written.with_rows, last=None)


def _inserted(
    stored: Iterator[pa.RecordBatch], new: Iterator[tuple[int, pa.RecordBatch]]
) -> Iterator[pa.RecordBatch]:
    """Each new batch comes with the number of stored rows that go before it."""
    passed, waiting = 0, None
    for place, batch in new:
        while passed < place:
            waiting = waiting or next(stored)
            count = min(place - passed, len(waiting))
            yield waiting[:count]
            passed, waiting = passed + count, waiting[count:]
        yield batch
    if waiting:
        yield waiting
    yield from stored
