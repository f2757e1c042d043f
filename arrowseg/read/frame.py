"""One labelled frame, or a patch of it, as arrays."""

from __future__ import annotations

import math
from array import array
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import date
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from arrowseg.diagnostics.errors import (
    ArrowsegError,
    DataError,
    MissingExtraError,
    UsageError,
    check_names,
    check_type,
)
from arrowseg.diagnostics.limits import check_frame
from arrowseg.masks.planes import Planes
from arrowseg.masks.raster import decode_raster
from arrowseg.masks.runs import Runs
from arrowseg.masks.spans import SPAN_PIXELS
from arrowseg.masks.windows import Window
from arrowseg.model.overlaps import painting_order
from arrowseg.parallel.readahead import ahead
from arrowseg.read.cut import Cut
from arrowseg.read.frame_images import SampleImages
from arrowseg.read.frame_index import BOX, MARKER, MASK, RASTER, PartIndex
from arrowseg.read.frame_pictures import frame_png
from arrowseg.read.label_values import fill_and_dtype, mask_values

_CHUNK_FRAMES = 128
_CHUNK_BYTES = 4 << 20

_Masks = tuple[Runs, Sequence[int]]


class Frame:
    """The selected annotations of one frame of one sample, or of a patch of it.

    Its N mask and box rows are in stored order in every array. Each array that is returned is new, and yours
    to change. `frame` is its index in the sample, and `width` and `height` are its size. A notebook draws it.
    `x0` and `y0` are where its chip starts in the whole frame, or 0 without chips.
    """

    __slots__ = (
        "_cut",
        "_decoded",
        "_index",
        "_is_chip",
        "_kinds",
        "_rows",
        "_sample",
        "_size",
        "_window",
        "frame",
        "height",
        "width",
        "x0",
        "y0",
    )

    def __init__(
        self, index: PartIndex, sample: int, frame: int, start: int, stop: int, width: int, height: int
    ):
        self.frame = frame
        self.width = width
        self.height = height
        self.x0 = self.y0 = 0
        self._index = index
        self._sample = sample
        self._rows = index.rows(sample, frame, start, stop)
        self._kinds: list[int] = self._rows["kind"].tolist()
        # The sample's own width and height, and what a patch shows of it.
        self._size = (width, height)
        self._window: Window | None = None
        # Masks that are decoded already, and the place of each of this frame's among them, or -1 if it is
        # empty.
        self._decoded: _Masks | None = None
        # What was cut for a chip, and whether this is that chip itself or a patch of it.
        self._cut: Cut | None = None
        self._is_chip = False

    def __getstate__(self) -> tuple[None, dict[str, Any]]:
        return None, {name: getattr(self, name) for name in self.__slots__} | {
            "_decoded": None,
            "_cut": None,
        }

    def __repr__(self) -> str:
        where = f"{self.dataset}/{self.video_id}"
        where += f" at ({self.x0}, {self.y0})" if self.x0 or self.y0 else ""
        return f"<Frame {self.frame} of {where}: {self.width} x {self.height}, {len(self._rows)} annotations>"

    def _repr_png_(self) -> bytes:
        image = None
        with suppress(DataError, MissingExtraError):
            image = self.image()
        return frame_png(self._index, self._rows, image, self._own_window())

    @property
    def dataset(self) -> str:
        """The name of its dataset."""
        return self._index.selected.dataset

    @property
    def video_id(self) -> str:
        """The id of its sample."""
        return str(self._index.video_ids[self._sample].as_py())

    @property
    def annotation_ids(self) -> NDArray[np.int64]:
        """(N,): the id of each row."""
        return self._objects("annotation_id")

    @property
    def labels(self) -> list[str]:
        """The label of each of the N rows."""
        return [self._index.reader.names[label] for label in self._objects("label").tolist()]

    @property
    def label_ids(self) -> NDArray[np.int64]:
        """(N,): the dataset's id of each row's label, or yours if you gave `classes`."""
        return np.array(self._index.reader.ids_of(self._objects("label").tolist()), np.int64)

    @property
    def is_crowd(self) -> NDArray[np.bool_]:
        """(N,): whether each row is a crowd, and not one object."""
        return self._objects("is_crowd")

    @property
    def confidences(self) -> NDArray[np.float32]:
        """(N,), with NaN where a row has none."""
        return self._objects("confidence")

    @property
    def track_ids(self) -> NDArray[np.int64]:
        """(N,), with -1 where a row has none."""
        return self._objects("track_id").astype(np.int64)

    @property
    def areas(self) -> NDArray[np.int64]:
        """(N,): each mask's pixels, and each box's rounded area. In a patch, they are those in the patch."""
        if self._window is None:
            return self._objects("area")
        boxes = self._window.of_boxes(self._objects("box"))
        sides = np.nan_to_num(boxes[:, 2:] - boxes[:, :2])
        runs, places = self._runs()
        areas = np.asarray(sides.prod(axis=1).round(), np.int64)
        areas[self._objects("kind") == MASK] = np.append(runs.areas, 0)[places]
        return areas

    @property
    def boxes(self) -> NDArray[np.float32]:
        """(N, 4) as x0, y0, x1, y1. It is NaN for an empty mask, and for a box that a crop has missed."""
        if self._window is None:
            return self._objects("box")
        runs, places = self._runs()
        tight = np.vstack([np.where(runs.areas[:, None] > 0, runs.boxes, np.nan), [np.nan] * 4])
        boxes = self._window.of_boxes(self._objects("box")).astype(np.float32)
        boxes[self._objects("kind") == MASK] = tight[places]
        return boxes

    @property
    def markers(self) -> list[str]:
        """The labels of the markers that cover this frame."""
        return [self._index.reader.names[label] for label in self._of_kind(MARKER)["label"].tolist()]

    @property
    def bands(self) -> list[str]:
        """The names of the bands that any of the sample's captures has."""
        return self._images.bands

    @property
    def dates(self) -> list[date | None]:
        """When each of the sample's frames was captured, where that is known."""
        return self._images.dates

    def crop(self, x0: float, y0: float, x1: float, y1: float) -> Frame:
        """The patch from (`x0`, `y0`) up to (`x1`, `y1`), as a `Frame`. It may reach outside, where there is
        nothing. Corners with fractions, as a box has, are moved outward to whole pixels.

        >>> frame.crop(-10, 0, 90, 50).image().shape
        (50, 100, 3)
        """
        x0, y0 = math.floor(_corner(x0)), math.floor(_corner(y0))
        x1, y1 = math.ceil(_corner(x1)), math.ceil(_corner(y1))
        _check_size(y1 - y0, x1 - x0)
        return self._patch(self._own_window().crop(x0, y0, x1, y1))

    def resize(self, height: int, width: int, *, resample: str = "bilinear") -> Frame:
        """The frame at another size. Masks and rasters take the pixel under each new pixel's centre.

        Args:
            height, width: The new size.
            resample: For images: "bilinear", which antialiases, or "nearest".

        >>> frame.resize(128, 256).label_map().shape
        (128, 256)
        """
        height, width = _whole("The height", height), _whole("The width", width)
        _check_size(height, width)
        check_names("resample", [resample], ("bilinear", "nearest"))
        return self._patch(self._own_window().resize(height, width, is_smooth=resample == "bilinear"))

    def flip(self) -> Frame:
        """The frame mirrored left and right.

        >>> np.array_equal(frame.flip().masks(), frame.masks()[:, :, ::-1])
        True
        """
        return self._patch(self._own_window().flip())

    def masks(self) -> NDArray[np.uint8]:
        """(N, H, W) of 0 and 1, aligned with `boxes`. A box row's plane is zeros.

        >>> frame.masks().shape
        (11, 400, 640)
        """
        runs, planes = self._planes()
        return runs.stack(planes, self.height, self.width)

    def label_map(
        self,
        by: str = "segment_id",
        fill: int | None = None,
        *,
        dtype: DTypeLike | None = None,
        order: str | None = None,
    ) -> NDArray[Any]:
        """Paint the masks into one (H, W) array.

        Args:
            by: What each mask is painted with: its "segment_id", its "label_id", or its "index" from 1 to N.
            fill: The value of the other pixels. By default it is 0, or for "label_id" the dataset's
                `void_id`. With `classes` it is 0, or 255 if that is one of them.
            dtype: By default it is the smallest unsigned type that fits the whole dataset.
            order: By default the more confident mask wins an overlap, then the smaller, then the later row.
                With "area" the smaller wins, and with "stored" the later.

        >>> frame.label_map(by="label_id", fill=-100, dtype="int64").dtype
        dtype('int64')
        """
        check_names("order", [] if order is None else [order], ("stored", "area"))
        has_own_fill = fill is None and by == "label_id"
        fill, dtype = fill_and_dtype(self._index.reader, by, fill, dtype)
        values = mask_values(self._index.reader, self._rows, by, fill, self._name)
        if has_own_fill:
            fill = self._index.fill(self._sample)
        masks, places = (self._cut.masks, self._cut.places) if self._cut and self._is_chip else self._runs()
        if order != "stored":
            rows = self._of_kind(MASK)
            confidences = np.ones(len(rows)) if order == "area" else rows["confidence"]
            turns = painting_order(confidences, rows["area"]).tolist()
            places, values = [places[row] for row in turns], [values[row] for row in turns]
        if isinstance(masks, Planes):
            return masks.label_map(places, values, fill=fill, dtype=dtype)
        return masks.label_map(places, values, self.height, self.width, fill=fill, dtype=dtype)

    def raster(self, label: str | None = None) -> NDArray[np.unsignedinteger[Any]]:
        """(H, W) values of the frame's raster. Where it has several, `label` says which.

        >>> store.select(dataset="tree_cover").frames()[0].raster().shape
        (512, 512)
        """
        names = self._rasters
        chosen = [row for row, name in enumerate(names) if label in (None, name)]
        if len(chosen) != 1:
            raise UsageError(
                f"{self._name} has {len(chosen)} rasters{f' labelled {label!r}' if label else ''}, and "
                f"raster() needs one. Its rasters are {names}. Select kind='raster', or give a label."
            )
        row = self._of_kind(RASTER)[chosen]
        if self._window is None:
            return decode_raster(self._index.blobs(row)[0])
        return self._window.of_pixels(self._index.kept_raster(self._sample, self.frame, row))

    def image(
        self, band: str | None = None, frame: int | None = None, *, mode: str | None = None
    ) -> NDArray[Any]:
        """An image at the frame's size and the file's own depth: (H, W, channels), or (H, W) if it is grey.

        Args:
            band: One of `bands`, or one band inside such a file, as "r" or a GeoTIFF's "b4". By default it is
                `rgb` or `tci`, or else the first.
            frame: Another of the sample's frames or captures. A negative one counts from the end.
            mode: "RGB", "RGBA" or "L", to give every 8-bit image the same channels.

        >>> frame.image(mode="L").shape
        (400, 640)
        """
        cut = self._cut if self._is_chip else None
        if cut and cut.images and (ready := cut.images.pop((band, frame, mode), None)) is not None:
            return ready
        pixels = self._images.image(band, self.frame if frame is None else frame, mode)
        if cut:
            cut.asked.add((band, frame, mode))
        return pixels

    def captures(self, bands: str | Sequence[str] | None = None, *, fill: int | None = None) -> NDArray[Any]:
        """Every capture of the sample, as (time, band, H, W). A colour band gives three planes.

        Args:
            bands: One band or a list. By default it is all that the sample has.
            fill: The value for a band that a capture lacks. Without it, that is an error.

        >>> store.select(dataset="tree_cover").frames()[0].captures(["tci", "b08"]).shape
        (2, 4, 512, 512)
        """
        return self._images.captures(bands, fill)

    @property
    def _name(self) -> str:
        return f"{self.dataset}/{self.video_id}"

    @property
    def _images(self) -> SampleImages:
        return SampleImages(self._index, self._sample, self._name, *self._size, self._window, self.frame)

    @property
    def _rasters(self) -> list[str]:
        return [self._index.reader.names[code] for code in self._of_kind(RASTER)["label"].tolist()]

    def _of_kind(self, kind: int) -> NDArray[Any]:
        if self._kinds.count(kind) == len(self._kinds):
            return self._rows
        return np.asarray(self._rows[self._rows["kind"] == kind])

    def _objects(self, field: str) -> NDArray[Any]:
        return np.asarray(self._rows[field][self._rows["kind"] <= BOX])

    def _own_window(self) -> Window:
        return self._window or Window.whole(self.height, self.width)

    def _patch(self, window: Window) -> Frame:
        patch = object.__new__(Frame)
        patch._index, patch._sample, patch.frame, patch._size = (
            self._index,
            self._sample,
            self.frame,
            self._size,
        )
        patch._rows, patch._kinds, patch._decoded = self._rows, self._kinds, None
        patch.x0, patch.y0, patch._cut, patch._is_chip = self.x0, self.y0, self._cut, False
        patch._window, patch.height, patch.width = window, len(window.rows), len(window.columns)
        return patch

    def _planes(self) -> tuple[Runs, list[int]]:
        """The place of each mask and box row among the runs, or -1."""
        runs, places = self._runs()
        numbers = iter(places)
        return runs, [next(numbers) if kind == MASK else -1 for kind in self._kinds if kind in (MASK, BOX)]

    def _runs(self) -> _Masks:
        if self._decoded:
            return self._decoded
        check_frame(self.height, self.width)
        rows = self._of_kind(MASK)
        try:
            if self._window is None:
                return Runs.decode(self._index.blobs(rows)), range(len(rows))
            self._decoded = self._patch_runs(rows, self._window)
        except DataError as error:
            raise DataError(f"{self._name}: {error}") from error
        return self._decoded

    def _patch_runs(self, rows: NDArray[Any], window: Window) -> _Masks:
        """Only the masks whose boxes the patch meets are read."""
        if cut := self._cut:
            return cut.runs if self._is_chip else cut.runs.patch(
                window.from_corner(self.x0, self.y0)
            ), cut.places
        extent = window.extent()
        # Rounded as the stored corners are, which matters past 2^24.
        left, top, right, bottom = array("f", extent)
        met: list[int] = []
        places = []
        for row, (x0, y0, x1, y1) in enumerate(rows["box"].tolist()):
            if x0 <= right and y0 <= bottom and x1 >= left and y1 >= top:
                places.append(len(met))
                met.append(row)
            else:
                places.append(-1)
        return Runs.decode_patch(self._index.blobs(rows.take(met)), window, *extent[1::2]), places


def chip_frame(
    index: PartIndex,
    sample: int,
    frame: int,
    size: tuple[int, int],
    window: Window,
    rows: NDArray[Any],
    cut: Cut,
) -> Frame:
    """The chip that a window shows of a frame of this width and height."""
    chip = object.__new__(Frame)
    chip._index, chip._sample, chip.frame, chip._size = index, sample, frame, size
    chip._rows, chip._kinds, chip._decoded = rows, rows["kind"].tolist(), None
    chip._cut, chip._is_chip = cut, True
    chip._window, chip.height, chip.width = window, len(window.rows), len(window.columns)
    chip.x0, chip.y0 = int(window.columns[0]), int(window.rows[0])
    return chip


def _whole(what: str, value: Any) -> int:
    number = value.tolist() if hasattr(value, "tolist") else value
    check_type(what, number, Integral, "a whole number of pixels")
    return int(number)


def _corner(value: Any) -> float:
    number = value.tolist() if hasattr(value, "tolist") else value
    if not isinstance(number, int | float) or not math.isfinite(number):
        raise UsageError(
            f"A corner is {value!r}. Give a number of pixels. An empty mask has no box to crop to."
        )
    return number


def _check_size(height: int, width: int) -> None:
    if height < 1 or width < 1:
        raise UsageError(f"A patch cannot be {width} x {height} pixels. Make each side at least 1.")
    check_frame(height, width)


def decoded_ahead(frames: Iterable[Frame]) -> Iterator[Frame]:
    """The frames, with their masks decoded a chunk at a time on other cores."""
    for chunk, runs in ahead(_decode, _chunks(frames)):
        first = 0
        for frame in chunk:
            places = range(first, first := first + frame._kinds.count(MASK))
            frame._decoded = None if runs is None else (runs, places)
            try:
                yield frame
            finally:
                frame._decoded = None  # A frame that is kept must not keep a whole chunk's masks.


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
