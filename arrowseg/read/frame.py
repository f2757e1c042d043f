"""One labelled frame, as arrays."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import date
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from arrowseg.diagnostics.errors import ArrowsegError, DataError, UsageError, check_type, unknown_name
from arrowseg.diagnostics.limits import check_frame
from arrowseg.io.images import band_rank
from arrowseg.io.pixels import decode_image
from arrowseg.masks.raster import decode_raster
from arrowseg.masks.runs import Runs
from arrowseg.masks.spans import SPAN_PIXELS
from arrowseg.parallel.readahead import ahead
from arrowseg.read.frame_index import BOX, MARKER, MASK, NO_SEGMENT_ID, RASTER, PartIndex

_CHUNK_FRAMES = 128
_CHUNK_BYTES = 4 << 20


class Frame:
    """The selected annotations of one frame of one sample.

    `annotation_ids`, `labels`, `label_ids`, `is_crowd`, `boxes` and `masks()` describe its N mask and box
    rows, in stored order. Every array that is returned is new, and the caller's to change.
    """

    __slots__ = ("_ahead", "_index", "_kinds", "_rows", "_sample", "frame", "height", "width")

    def __init__(
        self, index: PartIndex, sample: int, frame: int, start: int, stop: int, width: int, height: int
    ):
        self.frame = frame
        self.width = width
        self.height = height
        self._index = index
        self._sample = sample
        self._rows = index.rows(sample, frame, start, stop)
        self._kinds: list[int] = self._rows["kind"].tolist()
        # While iterating: masks that were decoded ahead, and where this frame's begin among them.
        self._ahead: tuple[Runs, int] | None = None

    def __getstate__(self) -> tuple[None, dict[str, Any]]:
        return None, {name: getattr(self, name) for name in self.__slots__} | {"_ahead": None}

    def __repr__(self) -> str:
        where = f"{self.dataset}/{self.video_id}"
        return f"<Frame {self.frame} of {where}: {self.width} x {self.height}, {len(self._rows)} annotations>"

    @property
    def dataset(self) -> str:
        return self._index.selected.dataset

    @property
    def video_id(self) -> str:
        return str(self._index.video_ids[self._sample].as_py())

    @property
    def annotation_ids(self) -> NDArray[np.int64]:
        return self._objects("annotation_id")

    @property
    def labels(self) -> list[str]:
        return [self._index.reader.names[label] for label in self._objects("label").tolist()]

    @property
    def label_ids(self) -> NDArray[np.int64]:
        return np.array([self._index.reader.label_ids[i] for i in self._objects("label").tolist()], np.int64)

    @property
    def is_crowd(self) -> NDArray[np.bool_]:
        return self._objects("is_crowd")

    @property
    def boxes(self) -> NDArray[np.float32]:
        """(N, 4) as x0, y0, x1, y1. An empty mask's is NaN."""
        return self._objects("box")

    @property
    def markers(self) -> list[str]:
        """The labels of the markers that cover this frame."""
        return [self._index.reader.names[label] for label in self._of_kind(MARKER)["label"].tolist()]

    @property
    def bands(self) -> list[str]:
        """The names of the bands that any of the sample's captures has."""
        return list(dict.fromkeys(asset.band for asset, _ in self._index.assets(self._sample)))

    @property
    def dates(self) -> list[date | None]:
        """When each of the sample's frames was captured, where that is known."""
        known = {asset.frame: asset.captured_on for asset, _ in self._index.assets(self._sample)}
        return [known.get(frame) for frame in range(self._frame_count)]

    def masks(self) -> NDArray[np.uint8]:
        """(N, H, W) of 0 and 1, aligned with `boxes`. A box row's plane is zeros."""
        runs, rows = self._runs()
        numbers = iter(rows)
        planes = [next(numbers) if kind == MASK else -1 for kind in self._kinds if kind in (MASK, BOX)]
        return runs.stack(planes, self.height, self.width)

    def label_map(self, by: str = "segment_id", fill: int | None = None) -> NDArray[np.unsignedinteger[Any]]:
        """(H, W) with each mask's `segment_id`, `label_id` or `index` (1 to N). Later rows win overlaps.

        The rest is `fill`: by default 0, or the dataset's `void_id` for `label_id`. If a class has that id,
        it is 255 instead. A mask whose `segment_id` is null, or 0 like the fill, takes the lowest free one.
        """
        check_type("by", by, str, "'segment_id', 'label_id' or 'index'")
        reader = self._index.reader
        dtype = reader.dtypes.get(by)
        if dtype is None:
            raise unknown_name("label map by", by, reader.dtypes)
        if fill is None:
            fill = reader.facts.void if by == "label_id" else 0
        elif isinstance(fill, int | np.integer) and 0 <= fill < 2**64:
            fill = int(fill)
            dtype = np.promote_types(dtype, np.min_scalar_type(fill))
        else:
            raise UsageError(f"fill is {fill!r}, but a label map is unsigned. Give a whole number from 0.")
        values = self._values(by, fill)
        runs, rows = self._runs()
        return runs.label_map(rows, values, self.height, self.width, fill=fill, dtype=dtype)

    def raster(self, label: str | None = None) -> NDArray[np.unsignedinteger[Any]]:
        """(H, W) values of the frame's raster. Where it has several, `label` says which."""
        rows = self._of_kind(RASTER)
        names = [self._index.reader.names[code] for code in rows["label"].tolist()]
        chosen = [row for row, name in enumerate(names) if label in (None, name)]
        if len(chosen) != 1:
            raise UsageError(
                f"{self._name} has {len(chosen)} rasters{f' labelled {label!r}' if label else ''}, and "
                f"raster() needs one. Its rasters are {names}. Select kind='raster', or give a label."
            )
        return decode_raster(self._index.blobs(rows[chosen])[0])

    def image(self, band: str | None = None, frame: int | None = None) -> NDArray[Any]:
        """A band of one of the sample's frames, at the frame's size: (H, W, channels), or (H, W) if grey.

        By default it is this frame, and its `rgb` or `tci` band, or else its first.
        """
        check_type("band", band, str | None, "a band's name")
        check_type("frame", frame, Integral | None, "a whole number")
        count = self._frame_count
        if frame is not None and not -count <= frame < count:
            raise UsageError(f"There is no frame {frame}: {self._name} has frames 0 to {count - 1}.")
        frame = self.frame if frame is None else frame % count
        found = {item[0].band: item for item in self._index.assets(self._sample) if item[0].frame == frame}
        if not found:
            raise DataError(f"{self._name} has no image for frame {frame}: its source had none.")
        band = band or min(found, key=band_rank)
        if band not in found:
            raise UsageError(f"Frame {frame} of {self._name}: {unknown_name('band', band, found)}")
        data = self._index.image_bytes(*found[band])
        return decode_image(data, width=self.width, height=self.height, name=found[band][0].path)

    def captures(self, bands: str | Sequence[str] | None = None, *, fill: int | None = None) -> NDArray[Any]:
        """(time, band, H, W): these bands of every frame of the sample. A colour band gives three planes.

        A band that some or all captures lack is an error, unless `fill` gives a value for its planes.
        """
        check_type("bands", bands, Iterable | None, "a band's name, or a list of them")
        names = [bands] if isinstance(bands, str) else bands or self.bands or ["rgb"]
        return np.concatenate([self._band_in_time(band, fill) for band in names], axis=1)

    def _band_in_time(self, band: str, fill: int | None) -> NDArray[Any]:
        frames = range(self._frame_count)
        present = {asset.frame for asset, _ in self._index.assets(self._sample) if asset.band == band}
        if fill is not None and not isinstance(fill, int | np.integer):
            raise UsageError(f"fill is {fill!r}. Give a whole number that fits the bands.")
        if fill is not None and not present and band in self._index.reader.bands:
            channels = 1 if band_rank(band) else 3
            return np.full((len(frames), channels, self.height, self.width), fill, np.min_scalar_type(fill))
        wanted = sorted(present) if fill is not None and present else frames
        planes = {frame: np.atleast_3d(self.image(band, frame)).transpose(2, 0, 1) for frame in wanted}
        first = next(iter(planes.values()))
        if any(other.shape != first.shape for other in planes.values()):
            raise DataError(f"The captures of {self._name} differ in the channels of {band!r}. Use image().")
        if fill is not None and not np.can_cast(np.min_scalar_type(fill), first.dtype):
            raise UsageError(f"fill is {fill!r}, but {band!r} is {first.dtype}. Give a value that fits.")
        return np.stack([planes[frame] if frame in planes else np.full_like(first, fill) for frame in frames])

    @property
    def _name(self) -> str:
        return f"{self.dataset}/{self.video_id}"

    @property
    def _frame_count(self) -> int:
        return int(self._index.frame_counts[self._sample])

    def _of_kind(self, kind: int) -> NDArray[Any]:
        if self._kinds.count(kind) == len(self._kinds):
            return self._rows
        return np.asarray(self._rows[self._rows["kind"] == kind])

    def _objects(self, field: str) -> NDArray[Any]:
        return np.asarray(self._rows[field][self._rows["kind"] <= BOX])

    def _runs(self) -> tuple[Runs, range]:
        if self._ahead:
            runs, first = self._ahead
            return runs, range(first, first + self._kinds.count(MASK))
        check_frame(self.height, self.width)
        try:
            runs = Runs.decode(self._index.blobs(self._of_kind(MASK)))
        except DataError as error:
            raise DataError(f"{self._name}: {error}") from error
        return runs, range(len(runs))

    def _values(self, by: str, fill: int) -> list[int]:
        values: list[int]
        if by == "index":
            objects = [kind for kind in self._kinds if kind in (MASK, BOX)]
            values = [number for number, kind in enumerate(objects, 1) if kind == MASK]
        elif by == "label_id":
            ids = self._index.reader.label_ids
            values = [ids[label] for label in self._of_kind(MASK)["label"].tolist()]
        else:
            values = self._of_kind(MASK)["segment_id"].tolist()
            lacking = {NO_SEGMENT_ID} if fill else {NO_SEGMENT_ID, 0}
            if not lacking.isdisjoint(values):
                free = itertools.filterfalse({fill, *values}.__contains__, itertools.count(1))
                values = [next(free) if value in lacking else value for value in values]
        if fill in values:
            fault = f"equal to the fill, {fill}"
        elif values and min(values) < 0:
            fault = "that is negative"
        elif by == "segment_id" and len(set(values)) < len(values):
            fault = "that another mask has too"
        else:
            return values
        mend = "Use label_map(by='index')." if by != "index" else ""
        mend = f"Give another fill. {mend}".strip() if fill in values else mend
        raise DataError(f"A mask of {self._name} has a {by} {fault}, so it would be lost in the map. {mend}")


def decoded_ahead(frames: Iterable[Frame]) -> Iterator[Frame]:
    """The frames, with their masks decoded a chunk at a time on other cores."""
    for chunk, runs in ahead(_decode, _chunks(frames)):
        first = 0
        for frame in chunk:
            frame._ahead = None if runs is None else (runs, first)
            first += frame._kinds.count(MASK)
            try:
                yield frame
            finally:
                frame._ahead = None  # A frame that is kept must not keep a whole chunk's masks.


def _chunks(frames: Iterable[Frame]) -> Iterator[list[Frame]]:
    """Runs of frames of one part."""
    chunk: list[Frame] = []
    pixels = 0
    for frame in frames:
        if chunk and (
            frame._index is not chunk[0]._index or len(chunk) == _CHUNK_FRAMES or pixels >= SPAN_PIXELS
        ):
            yield chunk
            chunk, pixels = [], 0
        chunk.append(frame)
        pixels += frame.width * frame.height
    if chunk:
        yield chunk


def _decode(frames: list[Frame]) -> tuple[list[Frame], Runs | None]:
    # A fault is raised by the frame that has it, and only if that frame's masks are asked for.
    with suppress(ArrowsegError):
        rows = [frame._of_kind(MASK) for frame in frames]
        if sum(sum(some["blob"]["length"].tolist()) for some in rows) <= _CHUNK_BYTES:
            return frames, Runs.decode(frames[0]._index.blobs(*rows))
    return frames, None
