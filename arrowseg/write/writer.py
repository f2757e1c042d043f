"""`Writer`: a dataset from Python values."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from itertools import chain, repeat
from typing import Any

import pyarrow as pa
from msgspec.structs import replace

from arrowseg.diagnostics.errors import DataError, UsageError, check_type
from arrowseg.diagnostics.limits import MAX_WRITTEN_BLOB_BYTES
from arrowseg.diagnostics.notices import warn
from arrowseg.formats.kept_shapes import fitted_to_shape, with_predicted_box
from arrowseg.geo.alignment import Footprint
from arrowseg.geo.given import to_grid
from arrowseg.geo.grids import Grid
from arrowseg.io.volumes.location import Location
from arrowseg.masks.convert import bbox
from arrowseg.model.annotations import NO_ANNOTATIONS, Annotation, Annotations
from arrowseg.model.given_columns import stored_names
from arrowseg.model.placed import on_grid
from arrowseg.model.placements import image_files
from arrowseg.model.records import Sample
from arrowseg.model.rules import check_sample
from arrowseg.model.values import to_annotation, to_label, to_record
from arrowseg.query.filters import as_names
from arrowseg.query.interrupts import interruptible
from arrowseg.query.tables import as_batches, is_table
from arrowseg.write.images import to_assets
from arrowseg.write.intake import Intake
from arrowseg.write.maps import class_rows, panoptic_rows, read_map
from arrowseg.write.spool import Known
from arrowseg.write.table_rows import sample_rows

_CHUNK_ROWS = 256
_CHUNK_BYTES = 8 << 20
_ID_NOT_KEPT = "A row's annotation_id is not kept, as each new row gets its own. Put yours in segment_id."


class Writer:
    """Collects one dataset's labels, samples and annotations. A call that raises has added nothing.

    Threads may share it, but processes may not.
    """

    def __init__(self, intake: Intake, codec: str, images: Location | None) -> None:
        self._intake = intake
        self._labels = intake.labels
        self._codec = codec
        self._images = images
        self._warned: set[str] = set()

    def add_labels(self, labels: Iterable[str | Mapping[str, Any]]) -> None:
        """Register labels, to give them ids, colours or an order. A label that a row uses is otherwise
        registered by itself.

        Args:
            labels: Names, or dicts of `label` and any of `label_id`, `is_thing`, `color`, `original_id` and
                `extra`.

        >>> with store.write("mine") as writer:
        ...     writer.add_labels(["road", {"label": "car", "is_thing": True, "color": "#00008e"}])
        """
        self._intake.check_open()
        check_type("labels", labels, Iterable, "a list of names or of dicts")
        self._labels.add(list(map(to_label, [labels] if isinstance(labels, str | Mapping) else labels)))

    def add_sample(
        self,
        video_id: str,
        *,
        width: int,
        height: int,
        frame_count: int = 1,
        splits: str | Sequence[str] = (),
        labelled: bool = True,
        image: str | os.PathLike[str] | None = None,
        images: Sequence[Any] | Mapping[str, Any] | None = None,
        bounds: Sequence[float] | None = None,
        crs: Any = None,
        transform: Any = None,
        extra: Mapping[str, Any] | None = None,
    ) -> None:
        """Add a photo or a video.

        Args:
            video_id: Its id, which no other sample of the dataset may have.
            width, height: The size of its frames, in pixels.
            frame_count: How many frames it has.
            splits: The split that it is in, or several.
            labelled: False if nobody has labelled it, so that having no rows does not mean having no objects.
            image: The picture of its last frame, relative to the write's `images` folder.
            images: Instead of `image`, an entry for each frame: a path, or a dict from bands to paths.
            bounds: Its place as (west, south, east, north) in degrees, for a frame that is in Web Mercator.
            crs: Instead of `bounds`, its coordinate system: text, an EPSG code or a CRS object.
            transform: With `crs`, the `Affine` from its pixels to that system, or its six numbers.
            extra: Any other facts about it, which are kept as JSON.

        >>> with store.write("mine") as writer:
        ...     writer.add_sample("first", width=640, height=400, splits="val")
        ...     writer.add_sample("a", width=64, height=64, crs=32633, transform=(10, 0, 5e5, 0, -10, 6e6))
        """
        check_type("bounds", bounds, Sized | None, "(west, south, east, north)")
        check_type("image", image, str | os.PathLike | None, "a path")
        if bounds is not None and len(bounds) != 4:
            raise UsageError(f"bounds is {bounds!r}. Give (west, south, east, north).")
        values = {"video_id": _one_id(video_id), "width": width, "height": height, "frame_count": frame_count}
        values |= {"splits": as_names("splits", splits), "labelled": labelled, "extra": extra}
        values |= dict(
            zip(("west", "south", "east", "north"), () if bounds is None else bounds, strict=False)
        )
        sample = to_record(Sample, values, f"The sample {video_id!r}")
        if image is not None and images is not None:
            raise UsageError("Give image= or images=, not both.")
        if image is not None or images is not None:
            sample = self._with_images(sample, image if images is None else images)
        check_sample(sample)
        if crs is not None or transform is not None:
            sample = _placed(sample, to_grid(crs, transform))
        self._intake.add_sample(sample)

    def add_annotations(
        self, annotations: Any, video_id: str | None = None, *, frame: int | None = None
    ) -> None:
        """Add rows to samples of this write. An empty list says that a sample has no objects.

        Args:
            annotations: A dict of columns for each row. `mask` is a boolean array, a COCO RLE dict or a blob,
                and `box` is the four corners. Or a table of a sort that `Store.save_table` takes.
            video_id: The sample's id. A table may have a column of them instead.
            frame: The frame that they are of. In a video, either this or each row's `start_frame` is needed.

        >>> with store.write("model", like="streets") as writer:
        ...     writer.add_annotations([{"label": "car", "mask": frame.masks()[0]}], "street_00")
        """
        if video_id is None or is_table(annotations) or hasattr(annotations, "__arrow_c_stream__"):
            self._add_table(annotations, video_id, _frame_number(frame))
            return
        check_type("annotations", annotations, Iterable, "a list of dicts")
        known, frame = self._intake.find(_one_id(video_id)), _frame_number(frame)
        whose = f"for the sample {known.sample.video_id!r}"
        if frame is not None:
            self._intake.frame_of(known, frame, f"The call {whose}")
        rows = (
            self._row(given, known, frame, f"Annotation {number} {whose}")
            for number, given in enumerate([annotations] if isinstance(annotations, Mapping) else annotations)
        )
        self._intake.add_rows(zip(repeat(known.sample.video_id), _chunks(rows)), frame, is_class_map=False)

    def add_label_map(
        self,
        video_id: str,
        array: Any,
        *,
        segments: Mapping[int, Any] | None = None,
        frame: int | None = None,
    ) -> None:
        """Add a mask for each value of a class map or a panoptic map.

        Args:
            video_id: The sample's id.
            array: The map, of the sample's size. Its values are label ids, or the write's `classes`. The
                write's `void` makes no row.
            segments: For a panoptic map, a dict from each value to its label, or to a dict of columns.
            frame: The frame that it is of. A video needs it.

        >>> with store.write("model", like="streets") as writer:
        ...     writer.add_label_map(frame.video_id, frame.label_map(by="label_id"))
        """
        check_type("segments", segments, Mapping | None, "a dict from the map's values to labels")
        known, frame = self._intake.find(_one_id(video_id)), _frame_number(frame)
        sample, what = known.sample, f"The map for the sample {known.sample.video_id!r}"
        pixels = read_map(array, sample, what)
        if segments is None:
            rows = class_rows(pixels, self._labels, self._codec, what)
        else:
            rows = panoptic_rows(pixels, segments, sample, self._labels, self._codec, what)
            if len(rows) < len(segments):
                self._warn_once("segments", f"{what} lacks some of its segments. Such segments make no rows.")
        starts = rows.start_frame if frame is None else [frame] * len(rows)
        if not rows or None in starts or frame is not None:
            usual = self._intake.frame_of(known, frame, what)
            starts = [usual if start is None else start for start in starts]
        chunk = sample.video_id, rows.replace(start_frame=starts)
        self._intake.add_rows([chunk], frame, is_class_map=segments is None)

    def _add_table(self, table: Any, video_id: Any, frame: int | None) -> None:
        self._intake.check_open()
        if isinstance(table, list) or (isinstance(table, Mapping) and isinstance(table.get("label"), str)):
            raise UsageError(
                "Dicts are the rows of one sample. Give its video_id, or a table with that column."
            )
        with interruptible():
            names, batches = as_batches(table, "The rows")
            if "label" not in stored_names(names) or ("video_id" in names) == (video_id is not None):
                raise UsageError(
                    "The table needs a label column, and a video_id as a column or else as an argument. "
                    f"It has {names}."
                )
            named = []
            if video_id is not None:
                known = self._intake.find(own := _one_id(video_id))
                if frame is not None:
                    self._intake.frame_of(known, frame, f"The call for the sample {own!r}")
                named = [(own, NO_ANNOTATIONS)]
                batches = (batch.append_column("video_id", pa.repeat(own, len(batch))) for batch in batches)
            rows = sample_rows(batches, self._intake, self._codec, frame)
            self._intake.add_rows(chain(named, rows), frame, is_class_map=False)
        if "annotation_id" in names:
            self._warn_once("annotation_id", _ID_NOT_KEPT)

    def _with_images(self, sample: Sample, images: Any) -> Sample:
        if self._images is None:
            raise UsageError(
                "image= is relative to a folder of images. Name it with store.write(images=...)."
            )
        assets = to_assets(
            images, sample.frame_count, self._intake.addition.roots.index(self._images.address)
        )
        frames = max([1, *(asset.frame + 1 for asset in assets)])
        if frames > sample.frame_count > 1:
            raise DataError(
                f"The sample {sample.video_id!r} has an image for frame {frames - 1}, past its frame_count. "
                "Raise that."
            )
        for file in [self._images / path for asset in assets for path in image_files(asset.path)]:
            if "image" not in self._warned and not file.is_file():
                self._warn_once("image", f"{file} does not exist. Its path is kept, as are any others.")
        return replace(sample, assets=assets, frame_count=max(frames, sample.frame_count))

    def _row(self, given: Any, known: Known, frame: int | None, what: str) -> Annotation:
        if not isinstance(given, Mapping):
            raise UsageError(f"{what} is {type(given).__name__}, not a dict. Give a list of dicts.")
        values = {**given, "label": self._labels.name_of(given.get("label"), what)}
        if values.get("start_frame") is None:
            values["start_frame"] = self._intake.frame_of(known, frame, what)
        elif frame is not None and values["start_frame"] != frame:
            raise DataError(
                f"{what} has the start_frame {values['start_frame']}, but frame is {frame}. Give one."
            )
        sample = known.sample
        has_mask = values.get("mask") is not None and values.get("kind") in (None, "mask")
        predicted = values.pop("box", None) if has_mask else None
        row = to_annotation(values, sample, self._codec, what)
        row = replace(row, extra=fitted_to_shape(row.extra, row.mask, row.box))
        if predicted is not None and row.mask:
            box = to_annotation({"label": row.label, "box": predicted}, sample, self._codec, what).box
            if box and box != bbox(row.mask):
                row = replace(row, extra=with_predicted_box(row.extra, row.mask, box))
        if len(row.mask or "") + len(row.extra or "") > MAX_WRITTEN_BLOB_BYTES:
            raise DataError(
                f"{what} is past the limit of {MAX_WRITTEN_BLOB_BYTES:,} bytes. Cut it into tiles."
            )
        if given.get("annotation_id") is not None:
            self._warn_once("annotation_id", _ID_NOT_KEPT)
        return row

    def _warn_once(self, kind: str, message: str) -> None:
        if kind not in self._warned:
            self._warned.add(kind)
            warn(message)


def _placed(sample: Sample, grid: Grid) -> Sample:
    if sample.west is not None:
        raise UsageError("Give bounds=, or else crs= and transform=, from which the bounds follow.")
    sample = on_grid(sample, grid)
    if sample.west is None:
        raise DataError(
            f"The sample {sample.video_id!r} would lie {Footprint(grid, sample.width, sample.height)}, which "
            "is no place on Earth. Give the transform in the units of its crs, with x to the east."
        )
    return sample


def _chunks(rows: Iterable[Annotation]) -> Iterator[Annotations]:
    chunk: list[Annotation] = []
    size = 0
    for row in rows:
        chunk.append(row)
        size += len(row.mask or "") + len(row.extra or "")
        if len(chunk) == _CHUNK_ROWS or size >= _CHUNK_BYTES:
            yield Annotations.of_rows(chunk)
            chunk, size = [], 0
    yield Annotations.of_rows(chunk)


def _one_id(video_id: Any) -> str:
    return as_names("video_id", [video_id])[0]


def _frame_number(frame: Any) -> int | None:
    number = frame.tolist() if hasattr(frame, "tolist") else frame
    check_type("frame", number, int | None, "a whole number")
    return None if number is None else int(number)
