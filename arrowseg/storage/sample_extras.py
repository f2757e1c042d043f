"""Changing the `extra` of some of a part's samples."""

from collections.abc import Iterator, Mapping

import pyarrow as pa
from msgspec.structs import replace

from arrowseg.model.batches import with_column
from arrowseg.storage.files import Staging, read_batches, write_file
from arrowseg.storage.manifest import Part


def with_extras(staging: Staging, part: Part, extras: Mapping[int, str | None]) -> Part:
    """`extras` has the new text of each sample that changes, by its row."""

    def batches() -> Iterator[pa.RecordBatch]:
        start = 0
        for batch in read_batches(staging.home, part.samples):
            texts = [extras.get(row, text) for row, text in enumerate(batch["extra"].to_pylist(), start)]
            yield with_column(batch, "extra", pa.array(texts, pa.string()))
            start += len(batch)

    return replace(part, samples=write_file(staging, "samples", batches())) if extras else part
