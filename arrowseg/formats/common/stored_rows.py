"""Reading rows that a source keeps as we do: in Parquet, with each mask as a blob."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from arrowseg.diagnostics.errors import ArrowsegError, DataError
from arrowseg.masks.codecs import DEFAULT_CODEC, RASTER_CODEC, headers
from arrowseg.masks.runs import Runs
from arrowseg.masks.spans import decodable_spans


@contextmanager
def open_table(stream: IO[bytes], schema: pa.Schema, what: str) -> Iterator[Any]:
    """A Parquet file that has just these columns."""
    try:
        parquet = pq.ParquetFile(stream, pre_buffer=False)
        if differing := ", ".join(sorted(set(parquet.schema_arrow.names) ^ set(schema.names))):
            raise DataError(f"it must have the {len(schema)} columns of {what}. Add or remove {differing}.")
        yield parquet
    except ArrowsegError:
        raise
    except (pa.ArrowException, ValueError, OSError) as error:
        raise DataError(f"it is not a table of {what} ({error}). Export it again.") from error


def typed(rows: pa.Table, schema: pa.Schema) -> pa.Table:
    rows = rows.select(schema.names).cast(schema).combine_chunks()
    rows.validate(full=True)
    return rows


def measure(blobs: Sequence[bytes], codec: str) -> Iterator[tuple[bytes, int, tuple[int, ...]]]:
    """Each blob as it is to be stored, with its area and box. The default codec leaves tight blobs alone."""
    found = headers(blobs)
    for span in decodable_spans(found.crop_pixels):
        runs, stored = Runs.decode(blobs[span]), blobs[span]
        if codec != DEFAULT_CODEC or (found.crop_boxes[span] != runs.boxes).any():
            both = zip(stored, runs.encode(codec), found.codecs[span], strict=True)
            stored = [old if name == RASTER_CODEC else new for old, new, name in both]
        yield from zip(stored, runs.areas.tolist(), map(tuple, runs.boxes.tolist()), strict=True)
