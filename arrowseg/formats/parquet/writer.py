"""Writing the tables."""

import uuid
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from arrowseg.diagnostics.codes import Code
from arrowseg.formats.common.interface import EVERYTHING, FinishContext, FormatWriter, WriteContext
from arrowseg.io.images.files import ImageRoots
from arrowseg.io.outputs.folder import OutputFolder
from arrowseg.model.batches import asset_records, with_column
from arrowseg.model.names import check_relative
from arrowseg.model.tables import MEANINGS_KEY, SAMPLE_TABLES, SCHEMAS

_IMAGES_PER_GROUP = 64
# Version 1 pages are the ones that every engine reads.
_OPTIONS = {"compression": "zstd", "data_page_version": "1.0"}


class ParquetWriter(FormatWriter[set[str]]):
    """Copied images go into `assets.data`, so that the tables stand alone. Linked ones stay references."""

    holds = EVERYTHING
    shares_folder = True
    copies_rows = True

    def write(self, shard: WriteContext) -> set[str]:
        # The ids of chips are checked as they are made.
        for batch in () if self.job.has_chips else shard.batches("samples", ["video_id"]):
            for video_id in batch[0].to_pylist():
                check_relative(video_id)  # Ingest would refuse it.
        written = set()
        for table in SAMPLE_TABLES:
            batches = filter(len, self._assets(shard) if table == "assets" else shard.batches(table))
            if (first := next(batches, None)) is not None:
                written.add(table)
                name = f"{table}/part-{shard.index:06d}.parquet"
                _write(shard.folder, name, SCHEMAS[table], chain([first], batches))
        return written

    def finish(self, results: Sequence[set[str]], output: FinishContext) -> None:
        dataset = self.job.dataset
        rows = {
            "labels": [msgspec.structs.asdict(label) for label in dataset.labels],
            "datasets": [msgspec.structs.asdict(dataset)],
        }
        for table, schema in SCHEMAS.items():
            # A table with no rows still gets a file, which gives it its columns.
            if table in rows or not any(table in written for written in results):
                named = [{**row, "dataset": dataset.name} for row in rows.get(table, [])]
                name = f"{table}/dataset-{uuid.uuid5(uuid.NAMESPACE_OID, dataset.name).hex[:16]}.parquet"
                meanings = msgspec.json.encode({dataset.name: dataset.meaning})
                own = schema.with_metadata({MEANINGS_KEY: meanings}) if table == "datasets" else schema
                _write(output.folder, name, own, [pa.RecordBatch.from_pylist(named, own)])

    def _assets(self, shard: WriteContext) -> Iterator[pa.RecordBatch]:
        roots = ImageRoots(self.job.dataset.roots)
        for batch in shard.batches("assets"):
            if self.job.images == "copy":
                starts = range(0, len(batch), _IMAGES_PER_GROUP)
                yield from (
                    self._embedded(batch.slice(start, _IMAGES_PER_GROUP), roots, shard) for start in starts
                )
            elif self.job.images == "none":
                yield with_column(batch, "data", pa.nulls(len(batch), pa.large_binary()))
            else:
                yield batch

    def _embedded(self, batch: pa.RecordBatch, roots: ImageRoots, shard: WriteContext) -> pa.RecordBatch:
        images: list[bytes | None] = []
        for asset in asset_records(batch):
            if shard.image_file(asset) is None:
                message = "Images were not found, and stay references."
                shard.notices.add(Code.MISSING_IMAGE, message, roots.file(asset))
                images.append(None)
            else:
                images.append(roots.read(asset))
        return with_column(batch, "data", pa.array(images, pa.large_binary()))


def _write(folder: OutputFolder, name: str, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
    with folder.create(name) as sink, pq.ParquetWriter(sink, schema, **_OPTIONS) as writer:
        # Hugging Face's `datasets` stops at a row group with no rows.
        for batch in filter(len, batches):
            writer.write_batch(batch)
