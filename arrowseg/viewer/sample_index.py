"""Any sample of one version, found by its id and read at random, with caches of a fixed size."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from arrowseg.diagnostics.errors import UsageError
from arrowseg.model.palette import shared_colors
from arrowseg.model.tables import STATUSES
from arrowseg.read.frame_images import SampleImages
from arrowseg.read.frame_index import NO_ROWS, DatasetFacts, DatasetReader, PartIndex
from arrowseg.read.frame_rows import on_frame
from arrowseg.storage.manifest import Part
from arrowseg.storage.selections import PartSelection
from arrowseg.storage.snapshot import Snapshot

_PARTS_KEPT = 64
_ROW_GROUPS_KEPT = 32


class PartTables:
    """The small columns of a whole part. Each is read when it is first needed."""

    def __init__(self, whole: PartSelection, reader: DatasetReader) -> None:
        self.whole = whole
        self.reader = reader

    @cached_property
    def index(self) -> PartIndex:
        return PartIndex(self.whole, self.reader)

    @cached_property
    def samples(self) -> pa.Table:
        return self.whole.columns("samples", ["video_id", "width", "height", "frame_count", "labelled"])

    @cached_property
    def starts(self) -> NDArray[np.intp]:
        """Where each sample's annotations start, and where the last one's end."""
        return np.searchsorted(self.whole.owners("annotations"), np.arange(len(self.samples) + 1))

    @cached_property
    def labels(self) -> NDArray[np.int32]:
        """Each annotation's place among the dataset's labels."""
        return self._codes("label", self.reader.names)

    @cached_property
    def statuses(self) -> NDArray[np.int8]:
        return self._codes("status", list(STATUSES)).astype(np.int8)

    @cached_property
    def splits(self) -> tuple[NDArray[np.int32], pa.ChunkedArray]:
        """The sample and the name of each row of `splits`."""
        return self.whole.owners("splits"), self.whole.columns("splits", ["split"])[0]

    def rows_per_sample(self, flags: NDArray[np.bool_]) -> NDArray[np.intp]:
        return np.diff(np.searchsorted(np.flatnonzero(flags), self.starts))

    def records(self, numbers: NDArray[np.int64]) -> NDArray[Any]:
        """Records of `frame_index.ROW`, for row numbers that rise."""
        file = self.whole.part.annotations
        return self.reader.rows.take(file, numbers) if file and len(numbers) else NO_ROWS

    def _codes(self, column: str, names: list[str]) -> NDArray[np.int32]:
        values = self.whole.columns("annotations", [column])[0]
        return np.asarray(pc.index_in(values, pa.array(names, pa.string())).to_numpy(), np.int32)


@dataclass(frozen=True)
class FoundSample:
    tables: PartTables
    # Its row in the part's table of samples.
    number: int

    @cached_property
    def columns(self) -> dict[str, Any]:
        return dict(self.tables.samples[self.number : self.number + 1].to_pylist()[0])

    @property
    def size(self) -> tuple[int, int]:
        return self.columns["width"], self.columns["height"]

    @property
    def row_numbers(self) -> NDArray[np.int64]:
        return np.arange(*self.tables.starts[self.number : self.number + 2], dtype=np.int64)

    def rows_on(self, frame: int) -> NDArray[np.intp]:
        """The places of a frame's rows among the sample's."""
        records = self.tables.records(self.row_numbers)
        return np.flatnonzero(on_frame(records["start_frame"], records["end_frame"], frame))

    @property
    def images(self) -> SampleImages:
        return SampleImages(self.tables.index, self.number, self.columns["video_id"], *self.size, None)


class SampleIndex:
    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self.reader = lru_cache(maxsize=None)(self._open)
        self.tables = lru_cache(maxsize=_PARTS_KEPT)(self._tables)
        self._video_ids = lru_cache(maxsize=4)(self._read_video_ids)

    @cached_property
    def colors(self) -> dict[str, tuple[int, int, int]]:
        entries = self.snapshot.manifest.datasets
        return shared_colors(label for entry in entries for label in self.snapshot.dataset(entry.name).labels)

    def find(self, dataset: str, video_id: str) -> FoundSample | None:
        place = pc.index(self._video_ids(dataset), video_id).as_py()
        if place >= 0:
            for part in self.snapshot.manifest.dataset(dataset).parts:
                if place < part.samples.rows:
                    return FoundSample(self.tables(dataset, part), place)
                place -= part.samples.rows
        return None

    def get(self, dataset: str, video_id: str) -> FoundSample:
        if (found := self.find(dataset, video_id)) is None:
            raise UsageError(f"The dataset {dataset!r} has no sample {video_id!r} in this version.")
        return found

    def _open(self, dataset: str) -> DatasetReader:
        snapshot = self.snapshot
        facts = DatasetFacts.of(
            snapshot.home, snapshot.manifest.dataset(dataset), snapshot.dataset(dataset), None
        )
        return DatasetReader(snapshot.home, facts, _ROW_GROUPS_KEPT)

    def _tables(self, dataset: str, part: Part) -> PartTables:
        return PartTables(PartSelection.everything(self.snapshot.home, dataset, part), self.reader(dataset))

    def _read_video_ids(self, dataset: str) -> pa.ChunkedArray:
        parts = self.snapshot.manifest.dataset(dataset).parts
        columns = (self.tables(dataset, part).samples["video_id"] for part in parts)
        return pa.chunked_array([chunk for column in columns for chunk in column.chunks], pa.string())
