"""`Selection`: a lazy filter over a store, and everything that can be done with its rows."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from typing import TYPE_CHECKING, Any, Protocol

import pyarrow as pa
from PIL import Image

from arrowseg.diagnostics.errors import check_names, check_type, import_extra
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.diagnostics.reports import ExportReport
from arrowseg.edit.commit import Edit
from arrowseg.edit.copy import CopyRequest, copy
from arrowseg.edit.delete import delete
from arrowseg.edit.relabel import relabel
from arrowseg.edit.split_assignment import SplitRequest, assign_splits
from arrowseg.edit.splits import add_to_split, move_to_split, remove_from_split
from arrowseg.edit.update import update
from arrowseg.export.plan import ExportRequest, export
from arrowseg.masks.chips import Chipping
from arrowseg.model.tables import ANNOTATIONS
from arrowseg.parallel.shards import Runner
from arrowseg.query.bound_filter import BoundFilter
from arrowseg.query.condition_columns import resolved
from arrowseg.query.filter_rows import count_labels, count_rows, find_order, select_parts
from arrowseg.query.filters import Filter, Ids, Names, as_names
from arrowseg.query.frame_samples import select_samples
from arrowseg.query.head import Head
from arrowseg.query.output_guard import guarded_output
from arrowseg.query.params import Params
from arrowseg.query.tables import Tables, as_tables
from arrowseg.read.frame import Frame
from arrowseg.read.frames import Frames, frames_of
from arrowseg.read.image_stats import BandFunction, image_stats
from arrowseg.read.order import row_batches
from arrowseg.read.streams import Mask, stream_masks
from arrowseg.render.notebook import THUMBNAILS, selection_html
from arrowseg.render.sheet import draw_sheet, image_format
from arrowseg.render.views import beside, choose_views, not_drawn
from arrowseg.report.findings import Inspection
from arrowseg.report.result import Report
from arrowseg.scoring.duplicates import duplicate_ids
from arrowseg.storage.files import projected

if TYPE_CHECKING:
    import pandas
    import polars


class Viewer(Protocol):
    """What `view()` returns. A notebook shows it when it is the last value of a cell."""

    @property
    def selection(self) -> Selection:
        """What is picked on the page, or else what its filters leave."""


class Selection:
    """Some of a store's annotations, made by `Store.select`.

    It holds a filter and no rows, and follows its store from version to version. A stream or `Frames` that it
    has handed out stays on the version that it began with. Anything that takes an Arrow stream takes a
    selection.
    """

    def __init__(self, head: Head, filter_: Filter) -> None:
        self._head = head
        self._given = filter_
        self._resolved: tuple[int, Filter] | None = None

    def __repr__(self) -> str:
        return f"<Selection of {self._head.snapshot.home}: {self._given}>"

    def _repr_html_(self) -> str:
        counts = count_labels(self._head.engine, self._filter)
        return selection_html(str(self._filter), counts, self.show(limit=THUMBNAILS))

    def where(
        self,
        where: str | None = None,
        *,
        params: Params | None = None,
        dataset: Names = None,
        split: Names = None,
        video_id: Names = None,
        label: Names = None,
        kind: Names = None,
        status: Names = None,
        annotation_id: Ids = None,
        bbox: Sequence[float] | None = None,
        near: Sequence[float] | None = None,
        tables: Tables | None = None,
    ) -> Selection:
        """A narrower selection.

        Args:
            where, params, dataset, split, video_id, label, kind, status: As for `Store.select`.
            annotation_id, bbox, near, tables: As there too.

        >>> cars.where("area > ?", params=[1_000_000]).count()
        0
        """
        narrowed = self._given.with_condition(where, params).with_values(
            self._head.snapshot,
            dataset=dataset,
            split=split,
            video_id=video_id,
            label=label,
            kind=kind,
            status=status,
        )
        narrowed = narrowed.with_ids("ids", annotation_id).with_circle(near)
        return Selection(self._head, narrowed.with_box(bbox).with_tables(as_tables(tables)))

    def sample(self, n: int | None = None, *, fraction: float | None = None, seed: int = 0) -> Selection:
        """Some whole samples at random. The draw is the same on every use and every machine.

        Args:
            n: How many samples.
            fraction: What share of the samples, instead of `n`.
            seed: Another seed gives another draw.

        >>> len(cars.sample(3, seed=1).frames())
        3
        """
        return Selection(self._head, self._given.drawn(n, fraction, seed))

    def order_by(self, order: str) -> Selection:
        """The same rows, sorted. `order` is what would follow ORDER BY in SQL. Rows that tie stay in stored
        order.

        >>> areas = cars.order_by("area DESC").to_arrow()["area"].to_pylist()
        >>> areas[0] == max(areas)
        True
        """
        return Selection(self._head, self._given.with_order(order))

    def limit(self, n: int) -> Selection:
        """The first `n` of the rows that an operation sees.

        >>> cars.limit(5).count()
        5
        """
        return Selection(self._head, self._given.limited(n))

    def duplicates(self, iou: float = 0.5) -> Selection:
        """The rows that greedy non-maximum suppression drops, by frame and label. They are found now.

        Masks are compared with masks, and boxes with boxes. Rejected rows take no part, unless the selection
        names `status`.

        Args:
            iou: A row is dropped if it overlaps a more confident one that stays by more than this, or wholly.

        >>> cars.duplicates(iou=0.5).count()
        0
        """
        ids = duplicate_ids(select_parts(self._head.engine, self._filter.as_labels()), iou)
        return Selection(self._head, self._given.with_only_rows("duplicates", ids))

    def count(self) -> int:
        """The number of annotations.

        >>> cars.count()
        32
        """
        return count_rows(self._head.engine, self._filter)

    def to_arrow(self, columns: Sequence[str] | None = None) -> pa.Table:
        """The rows of `annotations` as an Arrow table. With `columns`, it has only those.

        >>> cars.to_arrow(["video_id", "area"]).shape
        (32, 2)
        """
        return self._reader(columns).read_all()

    def to_pandas(self, columns: Sequence[str] | None = None) -> pandas.DataFrame:
        """The rows as a pandas DataFrame, or only some `columns`. Whole numbers stay exact where a column has
        nulls.

        >>> cars.to_pandas(["video_id", "area"]).shape
        (32, 2)
        """
        frames = import_extra("pandas", extra="pandas", purpose="to_pandas")
        # NumPy's integers have no null, and floats would round a 63-bit id.
        integers = {pa.int32(): frames.Int32Dtype(), pa.int64(): frames.Int64Dtype()}
        return self.to_arrow(columns).to_pandas(types_mapper=integers.get)

    def to_polars(self, columns: Sequence[str] | None = None) -> polars.DataFrame:
        """The rows as a Polars DataFrame, or only some `columns`.

        >>> cars.to_polars(["video_id", "area"]).shape
        (32, 2)
        """
        return import_extra("polars", extra="polars", purpose="to_polars").DataFrame(self.to_arrow(columns))

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._reader(None).__arrow_c_stream__(requested_schema)

    def masks(self, *, crop: bool = False, reuse: bool = False) -> Iterator[Mask]:
        """Decode the rows of kind `mask` in bounded memory, and give a `Mask` for each.

        Rejected rows are left out, unless the selection names `status`.

        Args:
            crop: Whether each array is only the part inside the mask's box, instead of the whole frame.
            reuse: Whether all arrays share their memory, which is faster. Each is then read-only, and valid
                only until the next.

        >>> next(cars.masks()).array.shape
        (400, 640)
        """
        engine, filter_ = self._head.engine, self._filter.as_labels()
        selections = select_parts(engine, filter_)
        return stream_masks(selections, find_order(engine, filter_, selections), crop=crop, reuse=reuse)

    def frames(
        self,
        *,
        keep_empty: bool = False,
        unlabelled: bool = False,
        classes: Mapping[str, int] | Sequence[str] | None = None,
        transform: Callable[[Frame], Any] | None = None,
        chips: int | None = None,
        overlap: int = 0,
    ) -> Frames:
        """The selection as `Frames`: one `Frame` for each photo, and for each labelled frame of a video.

        Rejected rows are left out, unless the selection names `status`.

        Args:
            keep_empty: Whether to keep the samples that a row filter leaves with no row.
            unlabelled: Whether to keep the samples that nobody labelled, as if they had no objects.
            classes: Your own label ids, as a dict from labels to ids or as a list of labels. Rows of other
                labels are left out.
            transform: A function to call on each `Frame`. Its results are given instead of the frames.
            chips: The side of the squares to cut each frame into, in reading order. The last of a row or a
                column moves back to fit. Each is a `Frame` with only the rows that reach into it.
            overlap: How many pixels neighbouring chips share.

        >>> cars.frames(classes={"car": 7})[0].label_ids.tolist()[0]
        7
        >>> [(chip.x0, chip.y0) for chip in cars.frames(chips=384, overlap=64)[:4]]
        [(0, 0), (256, 0), (0, 16), (256, 16)]
        """
        engine, filter_, notices = self._head.engine, self._filter.as_labels(), NoticeLog()
        selections = select_samples(engine, filter_, notices, keep_empty=keep_empty, unlabelled=unlabelled)
        return frames_of(
            engine.snapshot,
            selections,
            find_order(engine, filter_, selections),
            labels=filter_.labels,
            warnings=notices.collected(),
            classes=classes,
            transform=transform,
            chipping=Chipping.given(chips, overlap),
        )

    def image_stats(
        self,
        bands: str | Sequence[str] | None = None,
        *,
        workers: int | None = None,
        executor: Executor | None = None,
        progress: bool | None = None,
        **functions: BandFunction,
    ) -> pa.Table:
        """The image under each mask and box, as an Arrow table with a row for each annotation and band.

        Its columns are `annotation_id`, `band`, `count`, `mean`, `std`, `min` and `max`. Nodata and NaN are
        not counted.

        Args:
            bands: One band or a list. By default it is all those of the row's own frame. A photo has "r", "g"
                and "b", and a GeoTIFF its own names, or "b1", "b2" and so on.
            workers, executor, progress: As for `Store.ingest`.
            functions: More bands, by name. Each takes a mapping from a frame's bands to (H, W) float arrays,
                and returns one such array.

        >>> cars.image_stats("r", grey=lambda b: (b["r"] + b["g"] + b["b"]) / 3).shape
        (64, 7)
        """
        names, runner = (
            None if bands is None else as_names("bands", bands),
            Runner(workers, executor, progress),
        )
        engine = self._head.engine
        selections = select_parts(engine, self._filter)
        order = find_order(engine, self._filter, selections)
        return image_stats(engine.snapshot, selections, order, names, functions, runner)

    def export(
        self,
        out: str | os.PathLike[str],
        format: str,
        *,
        images: str = "copy",
        overwrite: bool = False,
        keep_empty: bool = False,
        unlabelled: bool = False,
        chips: int | None = None,
        overlap: int = 0,
        workers: int | None = None,
        executor: Executor | None = None,
        progress: bool | None = None,
        **options: Any,
    ) -> ExportReport:
        """Write the selection in a format, and return an `ExportReport` that counts whatever the format could
        not hold.

        Rejected rows are left out, unless the selection names `status` or the format is parquet or vidlabel.

        Args:
            out: A path or an `s3://` URL. It appears complete or not at all. One that ends in .zip,
                .tar or .tar.gz is that archive.
            format: The format's name, such as "coco".
            images: "copy", "link" or "none".
            overwrite: Whether to replace an output that exists.
            keep_empty: Whether to keep the samples that a row filter leaves with no row.
            unlabelled: Whether to keep the samples that nobody labelled, as if they had no objects.
            chips, overlap: As for `frames`. Each chip becomes a sample named `<video_id>_<x0>_<y0>`, with
                its own image and place. In a video, the frame comes before `x0`.
            workers, executor, progress: As for `Store.ingest`.
            options: Those of the format, such as `shapes`.

        >>> cars.export("cars.json", "coco").annotations
        32
        """
        chipping = Chipping.given(chips, overlap)
        request = ExportRequest(out, format, images, overwrite, keep_empty, unlabelled, options, chipping)
        return export(self._head.engine, self._filter, request, Runner(workers, executor, progress))

    def show(
        self,
        out: str | os.PathLike[str] | None = None,
        *,
        crops: bool = False,
        limit: int | None = None,
        band: str | None = None,
        frame: int | None = None,
        compare: str | Selection | None = None,
        keep_empty: bool = False,
        unlabelled: bool = False,
    ) -> Image.Image:
        """Draw a contact sheet, and return it as a Pillow image, which a notebook displays.

        Args:
            out: A .png, .jpg or .webp file to save it to.
            crops: Whether each tile is one object, instead of a frame.
            limit: How many tiles. The default is 12 frames, or 24 objects.
            band: The band to draw on, such as "b08".
            frame: The capture to draw on: 0 is the first, and -1 the last.
            compare: A dataset's name or a selection, whose rows are drawn beside each tile.
            keep_empty: Whether to keep the samples that a row filter leaves with no row.
            unlabelled: Whether to keep the samples that nobody labelled, as if they had no objects.

        >>> sheet = cars.show("cars.png", crops=True)
        """
        engine = self._head.engine
        selections = select_samples(
            engine, self._filter, NoticeLog(), keep_empty=keep_empty, unlabelled=unlabelled
        )
        limit = (24 if crops else 12) if limit is None else limit
        views = choose_views(
            engine.snapshot,
            selections,
            find_order(engine, self._filter, selections),
            crops=crops,
            limit=limit,
        )
        left_out = not_drawn(views, selections, crops=crops)
        if compare is not None:
            other = bound_filter(as_selection(self._head, compare, "compare"))
            name = other.dataset("dataset to compare").name
            views = beside(
                views,
                other.engine.snapshot,
                select_parts(other.engine, other.filter.narrowed("dataset", (name,))),
                name,
            )
        sheet = draw_sheet(views, band=band, frame=frame, not_drawn=left_out)
        if out is not None:
            format_ = image_format(out)
            with guarded_output(engine, out, overwrite=True, is_file=True).one_file() as path:
                sheet.save(path, format_)
        return sheet

    def report(
        self, *, workers: int | None = None, executor: Executor | None = None, progress: bool | None = None
    ) -> Report[Selection]:
        """Chart the selection and find what may be wrong with it. A notebook shows the `Report`.

        Rejected rows are left out, unless the selection names `status`. A sample that a row filter leaves
        with no row is a negative.

        Args:
            workers, executor, progress: As for `Store.ingest`.

        >>> cars.report().findings["duplicates"].count()
        0
        """
        inspection = Inspection(self._head.engine, self._filter, Runner(workers, executor, progress))
        return Report(inspection, lambda found: Selection(self._head, found))

    def view(self, *, edit: bool = False) -> Viewer:
        """Show the viewer in a notebook, and return it. It needs the `notebook` extra.

        Its `selection` is what you have picked on the page, or else what the page's filters leave.

        Args:
            edit: Whether the page may change the store.

        >>> viewer = cars.view()
        >>> viewer.selection.count()
        32
        """
        viewer: Viewer = self._head.open_viewer(self, edit=edit)
        return viewer

    def relabel(self, names: str | Mapping[str, str], *, dry_run: bool = False) -> int:
        """Change the rows' labels, and return how many rows changed.

        Args:
            names: One new label for all the rows, or a dict from old labels to new ones.
            dry_run: Whether only to count.

        >>> store.select(dataset="streets").relabel({"car": "vehicle", "bus": "vehicle"})
        38
        """
        return self._edit(relabel, names, dry_run=dry_run)

    def delete(self, *, dry_run: bool = False) -> int:
        """Delete the rows, and return how many went. With `dry_run`, it only counts them.

        A selection that chooses only samples deletes those too, and the number's `samples` counts them.

        >>> cars.delete()
        32
        """
        return self._edit(delete, dry_run=dry_run)

    def update(
        self, expressions: Mapping[str, str] | None = None, /, *, dry_run: bool = False, **columns: Any
    ) -> int:
        """Give the rows new values, and return how many rows changed.

        Args:
            expressions: SQL for any of the `columns`, or for `label`. It is worked out for each row, and sees
                what a condition sees.
            dry_run: Whether only to count.
            columns: One value for any of `status`, `is_crowd`, `confidence`, `track_id`, `origin`, `author`,
                `mask`, `box` and `extra`.

        >>> cars.update({"confidence": "area / (width * height)"}, status="approved")
        32
        """
        return self._edit(update, expressions, columns, dry_run=dry_run)

    def add_to_split(self, split: str, *, dry_run: bool = False) -> int:
        """Put the samples into `split`, and return how many were not in it. With `dry_run`, it only counts
        them.

        >>> cars.sample(2).add_to_split("holdout")
        2
        """
        return self._edit(add_to_split, split, dry_run=dry_run)

    def remove_from_split(self, split: str, *, dry_run: bool = False) -> int:
        """Take the samples out of `split`, and return how many were in it. With `dry_run`, it only counts
        them.

        >>> store.select(dataset="streets").remove_from_split("val")
        4
        """
        return self._edit(remove_from_split, split, dry_run=dry_run)

    def move_to_split(self, split: str, *, dry_run: bool = False) -> int:
        """Put the samples into `split` and out of every other, and return how many changed. With `dry_run`,
        it only counts them.

        >>> store.select(dataset="streets", video_id="street_00").move_to_split("holdout")
        1
        """
        return self._edit(move_to_split, split, dry_run=dry_run)

    def assign_splits(
        self,
        shares: Mapping[str, float],
        *,
        group: str | None = None,
        seed: int = 0,
        dry_run: bool = False,
        workers: int | None = None,
        executor: Executor | None = None,
        progress: bool | None = None,
    ) -> int:
        """Share the samples and each class out among splits, and return how many samples changed.

        Samples with the same photo or place stay together, so it reads the photos. Those in a split that
        `shares` does not name stay there.

        Args:
            shares: Each split's share of the samples. They add up to 1, and 0 empties a split.
            group: SQL with one value for each sample. Samples with the same value stay together. By
                default, Roboflow's augmented copies of a photo do.
            seed: Another seed gives another assignment.
            dry_run: Whether only to count.
            workers, executor, progress: As for `Store.ingest`.

        >>> store.select(dataset="streets").assign_splits({"train": 0.5, "val": 0.5}) > 0
        True
        """
        request = SplitRequest(shares, group, seed, Runner(workers, executor, progress))
        return self._edit(assign_splits, request, dry_run=dry_run)

    def copy_to(
        self,
        name: str,
        *,
        classes: Mapping[str, str | None] | None = None,
        keep_empty: bool = False,
        join: bool | None = None,
    ) -> int:
        """Make a new dataset from a selection of one dataset or several, and return how many rows it has.

        Args:
            name: The new dataset's name.
            classes: A dict from old labels to new ones. None drops a label, and one that is not listed stays.
            keep_empty: Whether to keep the samples that are left with no row.
            join: Whether samples with one `video_id` become one. By default they do if they have one photo
                and their datasets share no label.

        >>> cars.copy_to("vehicles", classes={"car": "vehicle"})
        32
        """
        request = CopyRequest(name, classes, keep_empty, join)
        snapshot, count = copy(self._head.engine, self._filter, request)
        self._head.move(snapshot)
        return count

    @property
    def _filter(self) -> Filter:
        """A condition may use the store's tables, so what it is about is worked out for each version."""
        engine = self._head.engine
        version = engine.snapshot.manifest.version
        if self._resolved is None or self._resolved[0] != version:
            self._resolved = version, resolved(engine, self._given)
        return self._resolved[1]

    def _edit(self, operation: Callable[..., int], *arguments: Any, dry_run: bool) -> int:
        with Edit(self._head, operation.__name__, dry_run=dry_run) as edit:
            return operation(edit, self._filter, *arguments)

    def _reader(self, columns: Sequence[str] | None) -> pa.RecordBatchReader:
        names = None if columns is None else list(as_names("columns", columns))
        check_names("column", names or (), ANNOTATIONS.names)
        engine = self._head.engine
        selections = select_parts(engine, self._filter)
        batches = row_batches(selections, names, find_order(engine, self._filter, selections))
        return pa.RecordBatchReader.from_batches(projected("annotations", names), batches)


def as_selection(head: Head, given: str | Selection, what: str) -> Selection:
    """A selection, or the whole of the dataset that has this name."""
    check_type(what, given, str | Selection, "a dataset's name or a selection")
    return given if isinstance(given, Selection) else Selection(head, Filter()).where(dataset=given)


def head_of(selection: Selection) -> Head:
    return selection._head


def given_filter(selection: Selection) -> Filter:
    """The filter, before any of its SQL has been shown to DuckDB."""
    return selection._given


def bound_filter(selection: Selection) -> BoundFilter:
    """The selection at the version that its store is on now."""
    return BoundFilter(selection._head.engine, selection._filter)
