"""Samples cut into chips, each a sample of its own, before any writer sees them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from msgspec.structs import replace
from numpy.typing import NDArray

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.errors import DataError, UsageError
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.formats.common.interface import FormatWriter
from arrowseg.formats.common.stills import is_one_picture
from arrowseg.formats.kept_chips import row_extra_in_chip, sample_extra_in_chip, with_absent_classes
from arrowseg.geo.grids import Bounds, Grid, grid_of
from arrowseg.geo.places import Place
from arrowseg.masks.chips import Chipping, boxes_reach, may_reach
from arrowseg.masks.codecs import DEFAULT_CODEC, RASTER_CODEC
from arrowseg.masks.raster import decode_raster, encode_raster
from arrowseg.masks.windows import PixelBox, Window
from arrowseg.model.annotations import NO_ANNOTATIONS, WHOLE_AREA, Annotations, Box
from arrowseg.model.batches import BOX_COLUMNS, Span, annotations_batch, sample_batches
from arrowseg.model.names import frame_name
from arrowseg.model.placed import on_grid
from arrowseg.model.records import Dataset, Sample
from arrowseg.parallel.shards import SAMPLE_WORK
from arrowseg.read.frame_rows import frames_by_sample, frames_of_each_sample, on_frame
from arrowseg.storage.selections import PartSelection

# Encoding a chip's image is the work of this many label maps of its size.
_IMAGE_WORK = 16
_BATCH_CHIPS, _BATCH_BYTES = 1024, 32 << 20

_SHAPE_COLUMNS = ("mask", "mask_codec", "box", "area")
_Shape = tuple[bytes | None, str | None, Box | None, int | None]


@dataclass(frozen=True)
class ChipPlan:
    """How the samples of one dataset are cut."""

    chipping: Chipping
    dataset: Dataset

    def dataset_of_chips(self) -> Dataset:
        return replace(self.dataset, meaning=replace(self.dataset.meaning, videos=False))

    def counts(self, selected: PartSelection) -> NDArray[np.int64]:
        """How many chips each of a part's samples gives."""
        sides = (side.to_numpy() for side in selected.columns("samples", ["width", "height"]).columns)
        return np.asarray(frames_of_each_sample(selected) * self.chipping.counts(*sides))

    def work(self, selected: PartSelection) -> NDArray[np.int64]:
        sides = selected.columns("samples", ["width", "height"]).columns
        width, height = (np.minimum(side.to_numpy(), self.chipping.size).astype(np.int64) for side in sides)
        return np.asarray(self.counts(selected) * (width * height * _IMAGE_WORK + SAMPLE_WORK))

    def most_rows(self, selected: PartSelection) -> NDArray[np.int64]:
        """For each selected sample, no fewer than the rows of its chips. No mask is read."""
        rows = selected.columns("annotations", [*BOX_COLUMNS, "start_frame", "end_frame", "kind"])
        chosen, owners = selected.annotations.flags(), selected.owners("annotations")
        boxes = np.column_stack([rows[name].to_numpy() for name in BOX_COLUMNS]).astype(np.float64)
        boxes[np.asarray(rows["kind"]) == "raster"] = np.nan
        sides = (side.to_numpy()[owners] for side in selected.columns("samples", ["width", "height"]).columns)
        frames = rows["end_frame"].to_numpy() - rows["start_frame"].to_numpy() + 1
        most = self.chipping.most_reached(boxes, *sides) * frames * chosen
        return np.bincount(owners, most, selected.samples.size).astype(np.int64)[selected.samples.flags()]

    def check_names(self, selections: Sequence[PartSelection]) -> None:
        """Two numbers end each name, so only a video's frame and a picture of its name can clash."""
        videos = {name: own for selected in selections for name, own in frames_by_sample(selected).items()}
        for selected in selections if videos else ():
            for batch in selected.batches("samples", ["video_id", "frame_count"]):
                for name, count in zip(*(column.to_pylist() for column in batch.columns), strict=True):
                    video, _, number = name.rpartition("_")
                    frames = videos.get(video, ())
                    if not (number.isdecimal() and int(number) in frames) or name != frame_name(
                        video, int(number)
                    ):
                        continue
                    if is_one_picture(count, videos.get(name, [0]), self.dataset.meaning):
                        raise DataError(
                            f"The chips of the sample {name!r} would have the names of those of frame "
                            f"{int(number)} of {video!r}. Export the two apart."
                        )

    def cut(
        self, sample: Sample, frames: Sequence[int], notices: NoticeLog, *, with_rows: bool
    ) -> Iterator[tuple[Sample, PixelBox]]:
        """Each chip with its box. Its `assets` are still those of the whole frame."""
        extra = sample_extra_in_chip(sample.extra)
        for picture in self._pictures(sample, frames):
            rows = _FrameRows(picture) if with_rows else None
            classes = set(picture.annotations.label)
            for box in self.chipping.boxes(sample.width, sample.height):
                (x0, y0, x1, y1), own = box, rows.within(box) if rows else NO_ANNOTATIONS
                chip = Sample(
                    f"{picture.video_id}_{x0}_{y0}",
                    x1 - x0,
                    y1 - y0,
                    picture.frame_count,
                    sample.labelled,
                    extra=with_absent_classes(extra, classes.difference(own.label), self.dataset.labels),
                    splits=sample.splits,
                    assets=picture.assets,
                    annotations=own,
                )
                yield _placed(chip, sample, box), box
            message = "Masks with no pixels, and boxes outside their frame, are in no chip."
            notices.add(Code.EMPTY_SHAPES, message, picture.video_id, count=len(rows.unused) if rows else 0)

    def _pictures(self, sample: Sample, frames: Sequence[int]) -> Iterator[Sample]:
        """A tile stays one, with all its captures. A video's frames each have the markers that span them."""
        if is_one_picture(sample.frame_count, frames, self.dataset.meaning):
            yield sample
            return
        rows = sample.annotations
        starts, ends = np.array(rows.start_frame), np.array(rows.end_frame)
        shown = np.array([asset.frame for asset in sample.assets])
        for frame in frames:
            own = rows.take(np.flatnonzero(on_frame(starts, ends, frame)).tolist())
            yield replace(
                sample,
                video_id=frame_name(sample.video_id, frame),
                frame_count=1,
                assets=[
                    replace(sample.assets[at], frame=0) for at in np.flatnonzero(shown == frame).tolist()
                ],
                annotations=own.replace(start_frame=[0] * len(own), end_frame=[0] * len(own)),
            )


def check_writer(writer: type[FormatWriter[Any]], format_: str) -> None:
    if writer.joins_samples:
        raise UsageError(
            f"This {format_} export joins all samples into one map, which has no chips. "
            "Leave out chips= (--chips), or export a file for each chip to a folder."
        )
    if not writer.has_frames:
        raise UsageError(
            f"{format_} holds shapes and no frames, so it has no chips. Leave out chips= (--chips)."
        )


class _FrameRows:
    """One frame's rows, decoded once for all its chips."""

    def __init__(self, picture: Sample) -> None:
        self._size, self._rows = (picture.width, picture.height), picture.annotations
        # The places of those that no chip has taken yet.
        self.unused = set(range(len(self._rows)))
        kinds = np.array(self._rows.kind, str)
        self._masks, self._is_box = np.flatnonzero(kinds == "mask"), kinds == "box"
        self._runs = self._rows.of_kind("mask").runs()
        self._mask_boxes = self._runs.boxes.astype(np.float32)
        self._boxes = np.array([box or (np.nan,) * 4 for box in self._rows.box], np.float32).reshape(-1, 4)
        # Markers and rasters are of the whole frame.
        self._is_everywhere = (kinds == "marker") | (kinds == "raster")
        blobs = self._rows.mask
        self._rasters = {
            at: decode_raster(blobs[at] or b"") for at in np.flatnonzero(kinds == "raster").tolist()
        }

    def within(self, box: PixelBox) -> Annotations:
        window = Window.whole(*self._size[::-1]).crop(*box)
        shapes = self._masks_within(box, window)
        boxed = np.flatnonzero(self._is_box & boxes_reach(self._boxes, box, *self._size))
        for at, (x0, y0, x1, y1) in zip(
            boxed.tolist(), window.of_boxes(self._boxes[boxed]).tolist(), strict=True
        ):
            shapes[at] = None, None, (x0, y0, x1, y1), round((x1 - x0) * (y1 - y0))
        for at in np.flatnonzero(self._is_everywhere).tolist():
            shapes[at] = self._raster_within(at, box) if at in self._rasters else (None, None, None, None)
        rows = self._rows.take(kept := sorted(shapes))
        self.unused.difference_update(kept)
        columns: dict[str, Sequence[Any]] = {
            name: [shapes[at][number] for at in kept] for number, name in enumerate(_SHAPE_COLUMNS)
        }
        columns[WHOLE_AREA] = rows.area
        extras = [row_extra_in_chip(extra, box) for extra in rows.extra]
        # A view is a part of the whole video.
        return rows.replace(**columns, extra=extras, view_id=[None] * len(rows))

    def _masks_within(self, box: PixelBox, window: Window) -> dict[int, _Shape]:
        near = np.flatnonzero(may_reach(self._mask_boxes, box))
        runs = self._runs.take(near.tolist()).patch(window)
        inside = np.flatnonzero(runs.areas)
        runs = runs.take(inside.tolist())
        columns = (
            self._masks[near[inside]].tolist(),
            runs.encode(DEFAULT_CODEC),
            runs.boxes.tolist(),
            runs.areas.tolist(),
        )
        return {
            at: (blob, DEFAULT_CODEC, tuple(corners), area)
            for at, blob, corners, area in zip(*columns, strict=True)
        }

    def _raster_within(self, at: int, box: PixelBox) -> _Shape:
        x0, y0, x1, y1 = box
        values = self._rasters[at][y0:y1, x0:x1]
        return encode_raster(values), RASTER_CODEC, (0, 0, x1 - x0, y1 - y0), int(np.count_nonzero(values))


def _placed(chip: Sample, whole: Sample, box: PixelBox) -> Sample:
    x0, y0, x1, y1 = box
    if grid := grid_of(whole.extra):
        a, b, _, d, e, _ = grid.transform
        c, f = map(float, grid.on_map(x0, y0))
        return on_grid(chip, Grid(grid.crs, (a, b, c, d, e, f)))
    if (chip.width, chip.height) == (whole.width, whole.height):
        return replace(chip, **{side: getattr(whole, side) for side in Bounds._fields})
    if place := Place.of(whole):
        (west, north), (east, south) = place.degrees(np.array([(x0, y0), (x1, y1)], np.float64)).tolist()
        return replace(chip, west=west, south=south, east=east, north=north)
    return chip


def chip_batches(chips: Iterator[Sample], dataset: str, table: str) -> Iterator[pa.RecordBatch]:
    """Chips as a table would store them. Each piece of a row gets an id of its own."""
    for group in _groups(chips):
        if table != "annotations":
            yield sample_batches(dataset, group)[table]
        elif filled := [chip for chip in group if chip.annotations]:
            rows = Annotations.concatenate([chip.annotations for chip in filled])
            spans = [Span(chip.video_id, chip.frame_count - 1, 0, len(chip.annotations)) for chip in filled]
            yield annotations_batch(
                dataset, rows.replace(annotation_id=[None] * len(rows)), spans, id_seed=dataset
            )


def _groups(chips: Iterator[Sample]) -> Iterator[list[Sample]]:
    group, size = [], 0
    for chip in chips:
        group.append(chip)
        size += sum(len(data or b"") for data in (*chip.annotations.mask, *(own.data for own in chip.assets)))
        if len(group) == _BATCH_CHIPS or size >= _BATCH_BYTES:
            yield group
            group, size = [], 0
    if group:
        yield group
