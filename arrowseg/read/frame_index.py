"""Where a dataset's frames, rows and images are, and reading them at random."""

import pickle
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from arrowseg.io.backend import Backend
from arrowseg.io.images import ImageRoots
from arrowseg.model.batches import BOX_COLUMNS
from arrowseg.model.records import Asset, Dataset
from arrowseg.model.tables import KINDS
from arrowseg.storage.blob_index import BlobIndex
from arrowseg.storage.manifest import DatasetEntry
from arrowseg.storage.selections import PartSelection

MASK, BOX, MARKER, RASTER = map(KINDS.index, ("mask", "box", "marker", "raster"))

# What is remembered of an annotation. A null segment_id is -1; `label` indexes the dataset's labels.
ROW = np.dtype(
    [
        ("annotation_id", np.int64),
        ("segment_id", np.int64),
        ("place", np.int64),
        ("length", np.int32),
        ("box", np.float32, 4),
        ("start_frame", np.int32),
        ("end_frame", np.int32),
        ("label", np.int32),
        ("kind", np.int8),
        ("is_crowd", np.bool_),
    ]
)
NO_ROWS = np.zeros(0, ROW)

_ROW_COLUMNS = ("annotation_id", "segment_id", "start_frame", "end_frame", "is_crowd", "label", "kind")
_ASSET_COLUMNS = ("path", "band", "frame", "capture", "captured_on", "root_id")

# About 1.5 million rows, in under 100 MB.
_ROW_GROUPS_KEPT = 384


@dataclass(frozen=True)
class DatasetFacts:
    """What frames need to know of a dataset. The dtypes of its label maps depend on nothing else."""

    dataset: Dataset
    dtypes: dict[str, np.dtype[Any]]

    @classmethod
    def of(cls, entry: DatasetEntry, dataset: Dataset) -> "DatasetFacts":
        highest = {
            "segment_id": max((part.max_segment_id for part in entry.parts), default=0),
            "label_id": max([entry.void_id, *(label.label_id or 0 for label in dataset.labels)]),
            "index": max((part.max_sample_rows for part in entry.parts), default=0),
        }
        return cls(dataset, {by: np.min_scalar_type(value) for by, value in highest.items()})


class DatasetReader:
    """Random access to one dataset, in one process."""

    def __init__(self, backend: Backend, facts: DatasetFacts) -> None:
        self.facts = facts
        self.dataset = facts.dataset
        self.dtypes = facts.dtypes
        self.roots = ImageRoots(self.dataset.roots)
        self.names = [label.label for label in self.dataset.labels]
        self.label_ids = [label.label_id for label in self.dataset.labels]
        names = pa.array(self.names, pa.string())
        self.rows = BlobIndex(
            backend,
            "annotations",
            (*_ROW_COLUMNS, *BOX_COLUMNS),
            lambda rows, places, lengths: _row_records(rows, places, lengths, names),
            groups=_ROW_GROUPS_KEPT,
        )
        self.assets = BlobIndex(backend, "assets", _ASSET_COLUMNS, _asset_records, groups=64)


def _row_records(
    rows: pa.Table, places: NDArray[Any], lengths: NDArray[Any], names: pa.Array
) -> NDArray[Any]:
    records = np.empty(len(rows), ROW)
    for name in _ROW_COLUMNS[:5]:
        records[name] = (rows[name].fill_null(-1) if name == "segment_id" else rows[name]).to_numpy()
    for corner, name in enumerate(BOX_COLUMNS):
        records["box"][:, corner] = rows[name].to_numpy()
    # A label that the table lacks points past its end, so that using it fails instead of misleading.
    records["label"] = pc.index_in(rows["label"], names).fill_null(len(names)).to_numpy()
    records["kind"] = pc.index_in(rows["kind"], pa.array(KINDS)).fill_null(-1).to_numpy()
    records["place"], records["length"] = places, lengths
    return records


def _asset_records(rows: pa.Table, places: NDArray[Any], lengths: NDArray[Any]) -> NDArray[Any]:
    records = np.empty(len(rows), [("asset", object), ("place", np.int64), ("length", np.int64)])
    records["asset"] = list(map(Asset, *(rows[name].to_pylist() for name in _ASSET_COLUMNS)))
    records["place"], records["length"] = places, lengths
    return records


class PartIndex:
    """The frames of one part's selection.

    Each is a row of `frames`: sample, frame, first row, end row, width, height.
    """

    def __init__(self, selected: PartSelection, reader: DatasetReader) -> None:
        self.selected = selected
        self.reader = reader
        samples = selected.columns("samples", ["video_id", "width", "height", "frame_count"])
        self.video_ids = samples["video_id"].combine_chunks()
        self._chosen = None if selected.annotations.bitmap is None else selected.annotations.flags()
        self.frame_counts = samples["frame_count"].to_numpy()
        self._has_videos = bool((self.frame_counts > 1).any())
        spans = self._spans()
        sizes = [samples[name].to_numpy()[spans[:, 0]] for name in ("width", "height")]
        self.frames = np.column_stack([spans, *sizes]).astype(np.int32)

    def __reduce__(self) -> tuple[Any, ...]:
        return _shared_index, (pickle.dumps((self.selected, self.reader.facts)),)

    def _spans(self) -> NDArray[np.int64]:
        """For each frame that has rows, and the last of each sample that has none: where its rows lie."""
        rows = np.flatnonzero(self.selected.annotations.flags())
        owners = self.selected.owners("annotations")[rows].astype(np.int64)
        keys = last_keys = owners << 32
        if self._has_videos:
            ranges = self.selected.columns("annotations", ["start_frame", "end_frame"])
            keys, last_keys = (keys + column.to_numpy()[rows] for column in ranges.columns)
        order = np.argsort(keys, kind="stable")
        firsts = np.flatnonzero(np.diff(keys[order], prepend=-1))
        frames = keys[order][firsts]
        starts, stops = rows[order][firsts], rows[order][np.append(firsts, len(rows))[1:] - 1] + 1
        for marker in np.flatnonzero(last_keys > keys).tolist():
            covered = slice(*np.searchsorted(frames, [keys[marker], last_keys[marker] + 1]))
            starts[covered] = np.minimum(starts[covered], rows[marker])
            stops[covered] = np.maximum(stops[covered], rows[marker] + 1)
        bare = self.selected.samples.flags()
        bare[owners] = False
        empty = np.flatnonzero(bare)
        frames = np.concatenate([frames, (empty << 32) + self.frame_counts[empty] - 1])
        starts, stops = (np.pad(column, (0, len(empty))) for column in (starts, stops))
        return np.column_stack([frames >> 32, frames & 0xFFFFFFFF, starts, stops])[np.argsort(frames)]

    def rows(self, frame: int, start: int, stop: int) -> NDArray[Any]:
        file = self.selected.part.annotations
        if file is None or start == stop:
            return NO_ROWS
        rows = self.reader.rows.records(file, start, stop)
        if self._chosen is not None:
            rows = rows[self._chosen[start:stop]]
        if self._has_videos:
            rows = rows[(rows["start_frame"] <= frame) & (frame <= rows["end_frame"])]
        return rows

    def blobs(self, *groups: NDArray[Any]) -> list[bytes]:
        places: list[int] = []
        lengths: list[int] = []
        for rows in groups:
            places += rows["place"].tolist()
            lengths += rows["length"].tolist()
        file = self.selected.part.annotations
        return self.reader.rows.blobs(file, places, lengths) if file else []

    @cached_property
    def _asset_starts(self) -> NDArray[np.intp]:
        return np.searchsorted(self.selected.owners("assets"), np.arange(len(self.video_ids) + 1))

    def assets(self, sample: int) -> list[tuple[Asset, int, int]]:
        """A sample's assets, each with the place and length of its embedded bytes (-1 if there are none)."""
        start, stop = self._asset_starts[sample : sample + 2].tolist()
        file = self.selected.part.assets
        return list(self.reader.assets.records(file, start, stop).tolist()) if file and start < stop else []

    def image_bytes(self, asset: Asset, place: int, length: int) -> bytes:
        file = self.selected.part.assets
        if file is None or length < 0:
            return self.reader.roots.read(asset)
        return self.reader.assets.blobs(file, [place], [length])[0]


@lru_cache(maxsize=32)
def _shared_index(description: bytes) -> PartIndex:
    """Frames that workers send one by one share the index of their part, instead of each building it."""
    selected, facts = pickle.loads(description)
    return PartIndex(selected, DatasetReader(selected.backend, facts))
