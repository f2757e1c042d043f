"""Samples in, parts out, in bounded memory."""

from collections.abc import Iterable
from contextlib import ExitStack
from typing import Any, Self

from msgspec.structs import replace

from arrowseg.model import batches
from arrowseg.model.annotations import DEFAULTS, NO_ANNOTATIONS, Annotations
from arrowseg.model.records import Sample
from arrowseg.model.tables import SAMPLE_TABLES
from arrowseg.storage.files import GROUP_BYTES, GROUP_ROWS, FileWriter, Staging
from arrowseg.storage.manifest import Part

# A part ends with the sample that takes it past either. An edit rewrites a whole part's file.
PART_ROWS = 1 << 17
PART_BYTES = 64 << 20


class SampleSink:
    """Writes samples of one dataset. When the block ends, `parts` describes the files."""

    def __init__(self, staging: Staging, dataset: str, id_seed: str, *, tool: str | None = None) -> None:
        self.parts: list[Part] = []
        # The labels that rows use, in the order of their first use.
        self.labels: dict[str, None] = {}
        self._staging = staging
        self._dataset = dataset
        self._id_seed = id_seed
        self._tool = tool
        self._samples: list[Sample] = []
        self._columns: dict[str, list[Any]] = {}
        self._spans: list[batches.Span] = []
        self._rows = self._bytes = self._max_sample_rows = 0
        self._start_part()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: Any) -> None:
        if kind is None:
            self._end_part()
        else:
            self._stack.__exit__(kind, *details)

    def add(self, sample: Sample, chunks: Iterable[Annotations] | None = None) -> None:
        """Add a sample. Its rows may be given as `chunks` instead, if they are too many to hold."""
        position = 0
        for rows in (sample.annotations,) if chunks is None else chunks:
            count = len(rows)
            self._spans.append(batches.Span(sample.video_id, sample.frame_count - 1, position, count))
            position += count
            if count:
                self._extend(rows)
            if self._rows >= GROUP_ROWS or self._bytes >= GROUP_BYTES:
                self._flush()
        self._max_sample_rows = max(self._max_sample_rows, position)
        self._samples.append(replace(sample, annotations=NO_ANNOTATIONS))
        for asset in sample.assets:
            self._bytes += len(asset.data or "")
        if len(self._samples) >= GROUP_ROWS or self._bytes >= GROUP_BYTES:
            self._flush()
        if self._full:
            self._end_part()
            self._start_part()

    def _extend(self, rows: Annotations) -> None:
        """Few long lists cost the garbage collector far less than some for each sample."""
        given, columns = rows.given, self._columns
        for name in given.keys() - columns.keys():
            columns[name] = [DEFAULTS[name]] * self._rows
        for name, values in columns.items():
            values.extend(given[name] if name in given else rows.column(name))
        self._rows += len(rows)
        self._bytes += sum(map(len, filter(None, [*rows.mask, *rows.extra])))

    def _start_part(self) -> None:
        self._stack = ExitStack()
        self._writers = {t: self._stack.enter_context(FileWriter(self._staging, t)) for t in SAMPLE_TABLES}
        self._max_segment_id: int = 0
        self._max_sample_rows = 0
        self._full: bool = False

    def _end_part(self) -> None:
        with self._stack:
            self._flush()
        samples, annotations, splits, assets = (writer.file for writer in self._writers.values())
        if samples:
            self.parts.append(
                Part(samples, annotations, splits, assets, self._max_segment_id, self._max_sample_rows)
            )

    def _flush(self) -> None:
        if self._rows:
            rows = Annotations(**self._columns)
            batch = batches.annotations_batch(
                self._dataset, rows, self._spans, id_seed=self._id_seed, tool=self._tool
            )
            self.labels.update(dict.fromkeys(batch["label"].unique().to_pylist()))
            highest = batch["segment_id"].drop_null().to_numpy().max(initial=self._max_segment_id)
            self._max_segment_id = int(highest)
            self._writers["annotations"].write(batch)
        for table, batch in batches.sample_batches(self._dataset, self._samples).items():
            self._writers[table].write(batch)
        self._samples, self._columns, self._spans = [], {}, []
        self._rows = self._bytes = 0
        writers = self._writers.values()
        self._full = max(w.rows for w in writers) >= PART_ROWS or sum(w.bytes for w in writers) >= PART_BYTES
