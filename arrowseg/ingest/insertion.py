"""Adding rows to samples that are stored already."""

from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from arrowseg.model.annotations import Annotations
from arrowseg.model.batches import Span, annotation_ids, annotations_batch, with_column
from arrowseg.model.tables import SAMPLES
from arrowseg.storage.files import Staging, read_batches, write_file
from arrowseg.storage.manifest import Part
from arrowseg.storage.selections import PartSelection


def with_new_rows(
    staging: Staging, selected: PartSelection, rows_of: Callable[[str], Iterator[Annotations]]
) -> Part:
    """The part, in which each selected sample is labelled and has its new rows after its others."""
    part, flags = selected.part, selected.samples.flags()
    samples = selected.columns("samples", SAMPLES.names).combine_chunks().to_batches()[0]
    if samples["labelled"].filter(flags).false_count:
        labelled = with_column(samples, "labelled", pc.or_(samples["labelled"], flags))
        part = replace(part, samples=write_file(staging, "samples", [labelled]))
    chosen = samples.select(["video_id", "frame_count"]).filter(flags).to_pylist()
    if not any(next(rows_of(sample["video_id"]), None) for sample in chosen):
        return part
    counts = np.bincount(selected.owners("annotations"), minlength=len(flags))
    highest, most = part.max_segment_id, part.max_sample_rows

    def new_batches() -> Iterator[tuple[int, pa.RecordBatch]]:
        nonlocal highest, most
        for sample, count, end in zip(
            chosen, counts[flags].tolist(), counts.cumsum()[flags].tolist(), strict=True
        ):
            for rows in rows_of(sample["video_id"]):
                span = Span(sample["video_id"], sample["frame_count"] - 1, count, len(rows))
                # A position may have been that of a row that was deleted, so these ids also depend on the
                # commit.
                ids = annotation_ids(f"{staging.prefix}\0{selected.dataset}", [span]).tolist()
                count += len(rows)
                highest, most = max([highest, *filter(None, rows.segment_id)]), max(most, count)
                yield (
                    end,
                    annotations_batch(selected.dataset, rows.replace(annotation_id=ids), [span], tool=None),
                )

    batches = _inserted(read_batches(selected.backend, part.annotations), new_batches())
    file = write_file(staging, "annotations", batches)
    return replace(part, annotations=file, max_segment_id=highest, max_sample_rows=most)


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
