"""Where a dataset's frames, rows and images are, and reading them at random."""

import pickle
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from arrowseg.diagnostics.errors import UsageError
from arrowseg.formats.coverage import own_voids, upright_rows
from arrowseg.io.images.files import ImageRoots, file_state, in_memory
from arrowseg.io.images.windows import ImageCache, WindowedImage
from arrowseg.io.volumes.location import Location
from arrowseg.masks.raster import decode_raster
from arrowseg.model.batches import BOX_COLUMNS
from arrowseg.model.class_ids import background_beside_void, fill_of
from arrowseg.model.records import Asset, Dataset
from arrowseg.model.tables import KINDS, REJECTED
from arrowseg.read.frame_rows import FrameRows
from arrowseg.storage.blob_index import BLOB, BlobIndex
from arrowseg.storage.files import read_batches
from arrowseg.storage.labels import class_map_fill
from arrowseg.storage.manifest import DatasetEntry, File
from arrowseg.storage.selections import PartSelection

MASK, BOX, MARKER, RASTER = map(KINDS.index, ("mask", "box", "marker", "raster"))

NO_ID = -1

# What is remembered of an annotation. `label` indexes the dataset's labels.
ROW = np.dtype(
    [
        ("annotation_id", np.int64),
        ("segment_id", np.int64),
        ("blob", BLOB),
        ("area", np.int64),
        ("box", np.float32, 4),
        ("confidence", np.float32),
        ("track_id", np.int32),
        ("start_frame", np.int32),
        ("end_frame", np.int32),
        ("label", np.int32),
        ("kind", np.int8),
        ("is_crowd", np.bool_),
        ("is_rejected", np.bool_),
    ]
)
# A record of BLOB.
_Blob = tuple[int, int, int]
NO_ROWS = np.zeros(0, ROW)

# The columns that are kept as they are, and what stands for a null in those that may have one.
_PLAIN_COLUMNS = (
    "annotation_id",
    "segment_id",
    "start_frame",
    "end_frame",
    "is_crowd",
    "area",
    "confidence",
    "track_id",
)
_NULLS = {"segment_id": NO_ID, "track_id": NO_ID, "area": 0}
_ASSET_COLUMNS = ("path", "band", "frame", "capture", "captured_on", "root_id")

# About 1.5 million rows, in 130 MB.
_ROW_GROUPS_KEPT = 384


@dataclass(frozen=True)
class DatasetFacts:
    """What frames need to know of a dataset. The dtypes of its label maps depend on nothing else."""

    dataset: Dataset
    dtypes: dict[str, np.dtype[Any]]
    # The value of a pixel with no class, in a map by label_id.
    fill: int
    # The same, in a sample where such a pixel is background although the dataset has void.
    background: int
    asset_files: tuple[File, ...]
    # The user's ids, by label. Rows of other labels are then left out.
    classes: Mapping[str, int] | None
    # Why its label ids cannot be used beside those of the other datasets that are read, if they cannot.
    clash: str | None = None

    @classmethod
    def of(
        cls, home: Location, entry: DatasetEntry, dataset: Dataset, classes: Mapping[str, int] | None
    ) -> "DatasetFacts":
        if classes is None:
            fill = class_map_fill(home, entry, dataset)
            ids = {label.label: label.label_id or 0 for label in dataset.labels}
        else:
            fill, ids = fill_of(classes, dataset.meaning), dict(classes)
        has_both = dataset.meaning.has_void and classes is None
        background = background_beside_void(ids, dataset.meaning, fill) if has_both else fill
        most_rows = max((part.max_sample_rows for part in entry.parts), default=0)
        highest = {
            # A mask with no id of its own takes a free one.
            "segment_id": max([most_rows, *(part.max_segment_id for part in entry.parts)]),
            "label_id": max([fill, background, *ids.values()]),
            "index": most_rows,
        }
        dtypes = {by: unsigned_type(value) for by, value in highest.items()}
        return cls(dataset, dtypes, fill, background, tuple(entry.files("assets")), classes)


def unsigned_type(highest: int) -> np.dtype[Any]:
    """The smallest that fits. NumPy's own choice for 64 bits is a twin of uint64 that PyTorch refuses."""
    return np.dtype(f"u{np.min_scalar_type(highest).itemsize}")


class DatasetReader:
    """Random access to one dataset, in one process."""

    def __init__(
        self,
        home: Location,
        facts: DatasetFacts,
        groups_kept: int = _ROW_GROUPS_KEPT,
        images: ImageCache | None = None,
    ) -> None:
        self.home = home
        self.images = images or ImageCache()
        self.facts = facts
        self.dataset = facts.dataset
        self.dtypes = facts.dtypes
        self.roots = ImageRoots(self.dataset.roots)
        self.names = [label.label for label in self.dataset.labels]
        classes = facts.classes
        self.label_ids = [
            label.label_id if classes is None else classes.get(label.label) for label in self.dataset.labels
        ]
        like_no_mask = self.dataset.like_no_mask()
        # The labels that a map of classes shows as its fill, unless the user has given them an id.
        self.unpainted = {number for number, name in enumerate(self.names) if name in like_no_mask}
        if classes is not None and self.dataset.meaning.has_void:
            self.unpainted.clear()
        self.is_kept = None if classes is None else np.array([name in classes for name in self.names])
        names = pa.array(self.names, pa.string())
        self.rows = BlobIndex(
            home,
            "annotations",
            (*_PLAIN_COLUMNS, "label", "kind", "status", *BOX_COLUMNS),
            lambda rows, blobs: _row_records(rows, blobs, names),
            groups=groups_kept,
        )
        self.assets = BlobIndex(home, "assets", _ASSET_COLUMNS, _asset_records, groups=min(groups_kept, 64))

    def ids_of(self, labels: list[int]) -> list[int]:
        if self.facts.clash:
            raise UsageError(self.facts.clash)
        return [self.label_ids[label] or 0 for label in labels]

    @cached_property
    def bands(self) -> set[str]:
        """Those that any sample of the dataset has."""
        batches = (
            batch for file in self.facts.asset_files for batch in read_batches(self.home, file, ["band"])
        )
        return {band for batch in batches for band in batch["band"].unique().to_pylist()}


def _row_records(rows: pa.Table, blobs: NDArray[np.void], names: pa.Array) -> NDArray[Any]:
    records = np.empty(len(rows), ROW)
    for name in _PLAIN_COLUMNS:
        records[name] = (rows[name].fill_null(_NULLS[name]) if name in _NULLS else rows[name]).to_numpy()
    for corner, name in enumerate(BOX_COLUMNS):
        records["box"][:, corner] = rows[name].to_numpy()
    # A label that the table lacks points past its end, so that using it fails instead of misleading.
    records["label"] = pc.index_in(rows["label"], names).fill_null(len(names)).to_numpy()
    records["kind"] = pc.index_in(rows["kind"], pa.array(KINDS)).fill_null(-1).to_numpy()
    records["is_rejected"] = pc.equal(rows["status"], REJECTED).to_numpy()
    records["blob"] = blobs
    return records


def _asset_records(rows: pa.Table, blobs: NDArray[np.void]) -> NDArray[Any]:
    records = np.empty(len(rows), [("asset", object), ("blob", BLOB)])
    records["asset"] = list(map(Asset, *(rows[name].to_pylist() for name in _ASSET_COLUMNS)))
    records["blob"] = blobs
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
        self._rows = found = FrameRows(selected, self.frame_counts)
        sizes = [samples[name].to_numpy()[found.samples] for name in ("width", "height")]
        self.frames = np.column_stack(
            [found.samples, found.frames, found.starts, found.stops, *sizes]
        ).astype(np.int32)

    def __reduce__(self) -> tuple[Any, ...]:
        return _shared_index, (pickle.dumps((self.selected, self.reader.facts)),)

    def fill(self, sample: int) -> int:
        """The value of a sample's pixels that have no mask, in a map by label_id."""
        facts = self.reader.facts
        is_usual = facts.background == facts.fill or self._own_voids.get(sample, True)
        return facts.fill if is_usual else facts.background

    @cached_property
    def _own_voids(self) -> dict[int, bool]:
        return own_voids(self.selected.columns("samples", ["extra"])[0])

    def rows(self, sample: int, frame: int, start: int, stop: int) -> NDArray[Any]:
        rows, is_kept = self._selected_rows(sample, frame, start, stop), self.reader.is_kept
        return rows if is_kept is None else rows[is_kept[rows["label"]]]

    def _selected_rows(self, sample: int, frame: int, start: int, stop: int) -> NDArray[Any]:
        file = self.selected.part.annotations
        if file is None:
            return NO_ROWS
        if not self._rows.in_order:
            numbers = self._rows.scattered(sample, frame)
            return self.reader.rows.take(file, numbers) if len(numbers) else NO_ROWS
        if start == stop:
            return NO_ROWS
        rows = self.reader.rows.records(file, start, stop)
        return rows if self._chosen is None else rows[self._chosen[start:stop]]

    def blobs(self, *groups: NDArray[Any]) -> list[bytes]:
        file = self.selected.part.annotations
        wanted = (
            groups[0]["blob"]
            if len(groups) == 1
            else np.concatenate([rows["blob"] for rows in groups], dtype=BLOB)
        )
        return self.reader.rows.blobs(file, wanted) if file else []

    @cached_property
    def _asset_starts(self) -> NDArray[np.intp]:
        return np.searchsorted(self.selected.owners("assets"), np.arange(len(self.video_ids) + 1))

    @cached_property
    def upright_samples(self) -> set[int]:
        return upright_rows(self.selected.columns("samples", ["extra"])["extra"].combine_chunks())

    def assets(self, sample: int) -> list[tuple[Asset, _Blob]]:
        """A sample's assets, each with where its embedded bytes lie."""
        start, stop = self._asset_starts[sample : sample + 2].tolist()
        file = self.selected.part.assets
        return list(self.reader.assets.records(file, start, stop).tolist()) if file and start < stop else []

    def image_bytes(self, asset: Asset, blob: _Blob) -> bytes:
        file, embedded = self.selected.part.assets, np.array([blob], BLOB)
        if file is None or embedded["length"][0] < 0:
            return self.reader.roots.read(asset)
        return self.reader.assets.blobs(file, embedded)[0]

    def windowed(
        self, sample: int, asset: Asset, blob: _Blob, size: tuple[int, int], frame: int
    ) -> WindowedImage:
        """One of a sample's images, for a patch of `frame`, which need not be the image's own."""
        part, is_embedded = self.selected.part, blob[1] >= 0

        def locate() -> Location:
            if is_embedded:
                return in_memory(self.image_bytes(asset, blob), asset.path)
            return self.reader.roots.file(asset)

        key = (part.samples.path, blob) if is_embedded else file_state(locate())
        upright, user = sample in self.upright_samples, self._user(sample, frame)
        return WindowedImage(locate, asset.path, *size, upright, self.reader.images, key, user)

    def kept_raster(self, sample: int, frame: int, row: NDArray[Any]) -> NDArray[Any]:
        """The values of a frame's raster, which its next patches share. `row` is an array of that one row."""
        user = self._user(sample, frame)
        key = (user, int(row["annotation_id"][0]))
        return self.reader.images.files.value(
            key, user, lambda: decode_raster(self.blobs(row)[0]), lambda values: values.nbytes
        )

    def _user(self, sample: int, frame: int) -> Hashable:
        return self.selected.part.samples.path, sample, frame


@lru_cache(maxsize=32)
def _shared_index(description: bytes) -> PartIndex:
    """Frames that workers send one by one share the index of their part, instead of each building it."""
    selected, facts = pickle.loads(description)
    return PartIndex(selected, DatasetReader(selected.home, facts))
