"""`Selection`: a lazy filter over a store, and everything that can be done with its rows."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from typing import TYPE_CHECKING, Any

import pyarrow as pa
from PIL import Image

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.errors import check_names, check_type, import_extra
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.diagnostics.reports import ExportReport
from arrowseg.edit.commit import Edit
from arrowseg.edit.copy import copy
from arrowseg.edit.rows import delete, relabel
from arrowseg.edit.splits import add_to_split, remove_from_split
from arrowseg.edit.update import update
from arrowseg.evaluate.pairing import Choice
from arrowseg.export.plan import ExportRequest, export
from arrowseg.model.tables import ANNOTATIONS
from arrowseg.parallel.shards import Runner
from arrowseg.query.engine import Head
from arrowseg.query.filters import Filter, Names, as_names
from arrowseg.query.matching import count_labels, count_rows, find_order, select_parts
from arrowseg.query.output_guard import guarded_output
from arrowseg.query.params import Params
from arrowseg.query.scope import select_samples
from arrowseg.query.tables import Tables, as_tables
from arrowseg.read.frame import Frame
from arrowseg.read.frames import Frames, frames_of
from arrowseg.read.order import row_batches
from arrowseg.read.streams import Mask, stream_masks
from arrowseg.render.notebook import THUMBNAILS, selection_html
from arrowseg.render.sheet import draw_sheet, image_format
from arrowseg.render.views import beside, choose_views, not_drawn
from arrowseg.storage.files import projected

if TYPE_CHECKING:
    import pandas
    import polars

    from arrowseg.viewer.widget import Viewer


class Selection:
    """Some of a store's annotations, made by `Store.select`.

    It holds a filter and no rows, and follows its store from version to version. A stream or `Frames`
    that it has handed out stays on the version that it began with.
    """

    def __init__(self, head: Head, filter_: Filter) -> None:
        self._head = head
        self._filter = filter_

    def __repr__(self) -> str:
        return f"<Selection of {self._head.snapshot.backend.location}: {self._filter}>"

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
        bbox: Sequence[float] | None = None,
        tables: Tables | None = None,
    ) -> Selection:
        """A narrower selection. The arguments are those of `Store.select`."""
        narrowed = self._filter.with_condition(where, params).with_values(
            self._head.snapshot, dataset=dataset, split=split, video_id=video_id, label=label, kind=kind
        )
        return Selection(self._head, narrowed.with_box(bbox).with_tables(as_tables(tables)))

    def sample(self, n: int | None = None, *, fraction: float | None = None, seed: int = 0) -> Selection:
        """Some whole samples at random: the same on every use and every machine."""
        return Selection(self._head, self._filter.drawn(n, fraction, seed))

    def order_by(self, order: str) -> Selection:
        """The same rows, in the order of some SQL such as "area DESC"."""
        return Selection(self._head, self._filter.with_order(order))

    def limit(self, n: int) -> Selection:
        """The first `n` rows."""
        return Selection(self._head, self._filter.limited(n))

    def count(self) -> int:
        """The number of annotations."""
        return count_rows(self._head.engine, self._filter)

    def to_arrow(self, columns: Sequence[str] | None = None) -> pa.Table:
        """The rows of `annotations`, in stored order."""
        return self._reader(columns).read_all()

    def to_pandas(self, columns: Sequence[str] | None = None) -> pandas.DataFrame:
        frames = import_extra("pandas", extra="pandas", purpose="to_pandas")
        # NumPy's integers have no null, and floats would round a 63-bit id.
        integers = {pa.int32(): frames.Int32Dtype(), pa.int64(): frames.Int64Dtype()}
        return self.to_arrow(columns).to_pandas(types_mapper=integers.get)

    def to_polars(self, columns: Sequence[str] | None = None) -> polars.DataFrame:
        return import_extra("polars", extra="polars", purpose="to_polars").DataFrame(self.to_arrow(columns))

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._reader(None).__arrow_c_stream__(requested_schema)

    def masks(self, *, crop: bool = False, reuse: bool = False) -> Iterator[Mask]:
        """Decode the rows of kind `mask`, in stored order and in bounded memory."""
        engine = self._head.engine
        selections = select_parts(engine, self._filter)
        return stream_masks(selections, find_order(engine, self._filter, selections), crop=crop, reuse=reuse)

    def frames(
        self,
        *,
        keep_empty: bool = False,
        unlabelled: bool = False,
        classes: Mapping[str, int] | Sequence[str] | None = None,
        transform: Callable[[Frame], Any] | None = None,
    ) -> Frames:
        """One `Frame` for each frame that has selected rows, and one for each negative sample.

        With a row filter, samples with no matching row are left out unless `keep_empty`. Samples that
        nobody labelled are left out unless `unlabelled`.
        """
        engine, notices = self._head.engine, NoticeLog()
        selections = select_samples(
            engine, self._filter, notices, keep_empty=keep_empty, unlabelled=unlabelled
        )
        order = find_order(engine, self._filter, selections)
        return frames_of(
            engine.snapshot,
            selections,
            order,
            unlabelled_count=notices.count(Code.UNLABELLED),
            classes=classes,
            transform=transform,
        )

    def export(
        self,
        out: str | os.PathLike[str],
        format: str,
        *,
        images: str = "copy",
        overwrite: bool = False,
        keep_empty: bool = False,
        unlabelled: bool = False,
        workers: int | None = None,
        executor: Executor | None = None,
        progress: bool | None = None,
        **options: Any,
    ) -> ExportReport:
        """Write the selection in a format. The output appears complete or not at all.

        `images` is "copy", "link" or "none". `options` are the format's own. The report counts whatever
        the format could not hold.
        """
        request = ExportRequest(out, format, images, overwrite, keep_empty, unlabelled, options)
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
        """A contact sheet of the first 12 frames, or 24 objects with `crops`, saved to `out` if given.

        `band` and `frame` choose the image to draw on. A notebook displays the result.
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
            other = choice_of(as_selection(self._head, compare, "compare"))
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

    def view(self, *, edit: bool = False) -> Viewer:
        """Show the selection in a notebook."""
        from arrowseg.viewer.widget import Viewer

        return Viewer(self, edit=edit)

    def relabel(self, names: str | Mapping[str, str], *, dry_run: bool = False) -> int:
        """Give the rows one new label, or map old labels to new. Returns how many rows changed."""
        return self._edit(relabel, names, dry_run=dry_run)

    def delete(self, *, dry_run: bool = False) -> int:
        """Delete the rows, or the whole samples if there is no row filter. Returns how many rows went."""
        return self._edit(delete, dry_run=dry_run)

    def update(self, *, dry_run: bool = False, **columns: Any) -> int:
        """Give the rows new values. Returns how many rows changed."""
        return self._edit(update, columns, dry_run=dry_run)

    def add_to_split(self, split: str, *, dry_run: bool = False) -> int:
        """Put the samples into a split. Returns how many were not in it."""
        return self._edit(add_to_split, split, dry_run=dry_run)

    def remove_from_split(self, split: str, *, dry_run: bool = False) -> int:
        """Take the samples out of a split. Returns how many were in it."""
        return self._edit(remove_from_split, split, dry_run=dry_run)

    def copy_to(
        self, name: str, *, classes: Mapping[str, str | None] | None = None, keep_empty: bool = False
    ) -> int:
        """Make a new dataset of the selection. Returns how many rows it has."""
        snapshot, count = copy(self._head.engine, self._filter, name, classes, keep_empty=keep_empty)
        self._head.move(snapshot)
        return count

    def _edit(self, plan: Callable[..., Edit], *arguments: Any, dry_run: bool) -> int:
        engine = self._head.engine
        edit = plan(engine, self._filter, *arguments)
        if not dry_run:
            self._head.move(edit.commit(engine.snapshot))
        return edit.count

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


def choice_of(selection: Selection) -> Choice:
    """The selection at the version that its store is on now."""
    return Choice(selection._head.engine, selection._filter)
