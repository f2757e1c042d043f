"""A Parquet or CSV file of values for annotations, as `arrowseg sql -o` writes them."""

import base64
from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from arrowseg.diagnostics.errors import DataError, UsageError
from arrowseg.io.volumes.addresses import plain_location
from arrowseg.model.tables import ANNOTATIONS
from arrowseg.storage.files import GROUP_ROWS

# Nothing is guessed from the cells, so the label 007 stays text. pandas writes 4.0 in a column with nulls.
_CSV_TYPES = {field.name: field.type for field in ANNOTATIONS} | {
    "mask": pa.string(),
    **dict.fromkeys(("track_id", "area"), pa.float64()),
}
# A row must fit one block.
_CSV_BLOCK_BYTES = 16 << 20
# The quote that keeps a spreadsheet from running a cell as a formula.
_ESCAPED = r"^'([=+@\t\r\n-])"


@contextmanager
def open_table(path: str) -> Iterator[pa.RecordBatchReader]:
    """An error in the block that is about its rows comes to name the file."""
    file = plain_location(path)
    if file.suffix.lower() not in (".parquet", ".csv"):
        raise UsageError(f"Cannot tell how to read {file}. Give a .parquet or a .csv file.")
    if not file.is_file():
        raise UsageError(f"{file} is not a file. Check its path.")
    with file.open() as stream:
        try:
            yield _csv(stream) if file.suffix.lower() == ".csv" else _parquet(stream)
        except (pa.ArrowInvalid, UnicodeDecodeError, DataError, UsageError) as error:
            raise DataError(f"{file}: {error}") from error


def _parquet(stream: BinaryIO) -> pa.RecordBatchReader:
    file = pq.ParquetFile(stream, pre_buffer=False)
    return pa.RecordBatchReader.from_batches(file.schema_arrow, file.iter_batches(GROUP_ROWS))


def _csv(stream: BinaryIO) -> pa.RecordBatchReader:
    reader = pyarrow.csv.open_csv(
        stream,
        pyarrow.csv.ReadOptions(use_threads=False, block_size=_CSV_BLOCK_BYTES),
        pyarrow.csv.ParseOptions(newlines_in_values=True),
        pyarrow.csv.ConvertOptions(
            column_types=_CSV_TYPES,
            null_values=[""],
            strings_can_be_null=True,
        ),
    )
    schema = pa.schema([(own.name, pa.binary()) if own.name == "mask" else own for own in reader.schema])
    # A spreadsheet saves its blank rows as commas.
    filled = (batch.filter(reduce(pc.or_, map(pc.is_valid, batch.columns))) for batch in reader)
    batches = (pa.record_batch(list(map(_cells, schema.names, batch.columns)), schema) for batch in filled)
    return pa.RecordBatchReader.from_batches(schema, batches)


def _cells(name: str, column: pa.Array) -> pa.Array:
    if name != "mask":
        return pc.replace_substring_regex(column, _ESCAPED, r"\1") if column.type == pa.string() else column
    try:
        return pa.array(
            [own and base64.b64decode(own, validate=True) for own in column.to_pylist()], pa.binary()
        )
    except ValueError as error:
        raise DataError(f"A mask is not base64: {error}. Keep masks in a Parquet file.") from error
