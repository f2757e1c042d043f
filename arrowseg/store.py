"""`Store`: the front of the library."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import AbstractContextManager
from datetime import timedelta
from typing import Any

import duckdb
import pyarrow as pa

from arrowseg.diagnostics.errors import StoreError
from arrowseg.diagnostics.reports import IngestReport, StoreInfo, VacuumReport, ValidationReport, Version
from arrowseg.edit.commit import Edit
from arrowseg.edit.tables import drop_table, save_table
from arrowseg.edit.update_labels import update_labels
from arrowseg.edit.update_table import update_from_table
from arrowseg.evaluation import Evaluation, Scoring
from arrowseg.ingest.plan import IngestRequest, ingest
from arrowseg.io.volumes.addresses import PathLike, several_paths, store_home
from arrowseg.parallel.shards import Runner
from arrowseg.query.diff import diff
from arrowseg.query.filters import Filter, Ids, Names
from arrowseg.query.head import Head
from arrowseg.query.info import store_info
from arrowseg.query.params import Params
from arrowseg.query.tables import Tables
from arrowseg.render.notebook import THUMBNAILS, store_html
from arrowseg.scoring.plan import ScoreRequest
from arrowseg.selection import Selection, Viewer, as_selection
from arrowseg.storage import log, upkeep
from arrowseg.storage.snapshot import Snapshot, open_snapshot
from arrowseg.storage.transaction import refresh_current
from arrowseg.storage.vacuum import DEFAULT_RETENTION, vacuum
from arrowseg.sync.plan import sync
from arrowseg.validate.plan import validate
from arrowseg.write.plan import WriteRequest, write
from arrowseg.write.writer import Writer


class Store:
    """A folder or an S3 prefix of Parquet files, with a log of versions.

    Get one from `create` or `open`. It stays on one version until it writes or is refreshed.
    """

    def __init__(self, path: PathLike, *, version: int | None = None) -> None:
        self._head = Head(open_snapshot(path, version), _open_viewer)

    @classmethod
    def create(cls, path: PathLike, *, exist_ok: bool = False) -> Store:
        """Make a store with no datasets.

        Args:
            path: A new or empty folder, or `s3://bucket/prefix`.
            exist_ok: Whether to open a store that is there already, instead of raising `StoreError`.

        >>> Store.create("new-store").version
        0
        """
        home = store_home(path)
        if log.start(home):
            refresh_current(home)
        elif not exist_ok:
            raise StoreError(f"{home} is already a store. Use Store.open, or pass exist_ok=True.")
        return cls(path)

    @classmethod
    def open(cls, path: PathLike, version: int | None = None) -> Store:
        """Open a store.

        Args:
            path: Its folder, or `s3://bucket/prefix`.
            version: An earlier version that is still kept. By default it is the newest.

        >>> Store.open("arrowseg-demo/store", version=1).version
        1
        """
        return cls(path, version=version)

    def __repr__(self) -> str:
        return f"<Store {self.path} at version {self.version}>"

    def _repr_html_(self) -> str:
        return store_html(self.info(), self.select().show(limit=THUMBNAILS))

    @property
    def path(self) -> str:
        """The store's absolute path, or its URL."""
        return self._snapshot.home.address

    @property
    def version(self) -> int:
        """The number of the version that it shows. A new store's is 0."""
        return self._snapshot.manifest.version

    def info(self) -> StoreInfo:
        """Describe each dataset: its size, and its counts by split, kind and label.

        >>> store.info().datasets[0].by_split
        {'train': 8, 'val': 4}
        """
        return store_info(self._head.engine)

    def refresh(self) -> None:
        """Move on to the newest version, which another writer may have made. Selections follow.

        >>> Store.open(store.path).drop("predictions")
        >>> store.refresh()
        >>> store.history()[-1].operation
        'drop'
        """
        self._head.refresh()

    def ingest(
        self,
        source: PathLike | Iterable[PathLike],
        format: str | None = None,
        *,
        name: str | None = None,
        mode: str = "create",
        like: str | None = None,
        embed: bool | None = None,
        codec: str = "bitpack_zstd",
        on_error: str = "stop",
        dry_run: bool = False,
        prefer: str | None = None,
        prune: bool = False,
        workers: int | None = None,
        executor: Executor | None = None,
        progress: bool | None = None,
        **options: Any,
    ) -> IngestReport:
        """Read annotations into the store, as one commit, and return an `IngestReport`.

        Args:
            source: A folder, a file, an archive or an `s3://` URL, or a list of them.
            format: The source's format, such as "coco". By default it is detected.
            name: The dataset's name. By default it is the source's, or each Satlas task's.
            mode: "create" refuses a name that exists, "append" adds new samples, and "replace" starts the
                dataset again. "sync" takes in what the source has changed, and keeps your edits.
            like: A dataset whose samples, splits, labels and images the new one takes over. Give the truth
                when you ingest predictions.
            embed: Whether to copy the images into the store, instead of keeping their paths. By default only
                those in a .tar.gz are, since they cannot be read from it later.
            codec: How masks are encoded: "bitpack_zstd", or the smaller "edge_delta".
            on_error: At a bad sample, "stop" commits nothing, and "skip" lists it in the report and goes on.
            dry_run: Whether to read and report, but commit nothing.
            prefer: In a sync, which side settles every conflict: "store" or "source".
            prune: In a sync, whether to delete the samples that the source no longer has.
            workers: How many processes to use, or with `executor` how many jobs it runs at once. By default a
                large job uses every core.
            executor: A `concurrent.futures.Executor`, such as a Dask cluster's, to run the work on.
            progress: Whether to show a progress bar. By default there is one in a terminal or a notebook.
            options: Those of the format, such as `images` or `classes`.

        >>> store.ingest("arrowseg-demo/streets", name="again").samples
        12
        """
        sources = several_paths(source)
        request = IngestRequest(
            sources, format, name, mode, like, embed, codec, on_error, options, dry_run, prefer, prune
        )
        run = sync if mode == "sync" else ingest
        snapshot, report = run(self._snapshot, request, Runner(workers, executor, progress))
        self._head.move(snapshot)
        return report

    def write(
        self,
        name: str,
        *,
        mode: str = "create",
        like: str | None = None,
        codec: str = "bitpack_zstd",
        images: PathLike | None = None,
        partial: bool = False,
        void: int | None = None,
        classes: Mapping[str, int] | Sequence[str] | None = None,
    ) -> AbstractContextManager[Writer]:
        """Write a dataset from Python, in a `with` block that gives a `Writer`.

        The block is one commit when it ends, and none after an exception.

        Args:
            name: The dataset's name.
            mode: "create", "append" or "replace" as for `ingest`, or "update" to add rows to samples that
                exist.
            like: A dataset whose samples, splits, labels and images the new one takes over. A sample that
                the write never names is not labelled.
            codec: How masks are encoded, as for `ingest`.
            images: The folder that the paths given to `add_sample` are relative to.
            partial: With `like`, whether to take over only the samples that are written to.
            void: The value that means no class in a label map. By default it is the fill of `label_map`.
                Without `like`, giving it makes a pixel with no mask void, and not background.
            classes: The ids that label maps and rows use, as given to `frames`.

        >>> with store.write("model", like="streets") as writer:
        ...     writer.add_annotations([{"label": "car", "box": (5, 5, 50, 30)}], "street_00")
        >>> store.select(dataset="model").count()
        1
        """
        request = WriteRequest(name, mode, like, codec, images, partial, void, classes)
        return write(self._snapshot, request, self._head.move)

    def sql(
        self, query: str, params: Params | None = None, *, tables: Tables | None = None
    ) -> duckdb.DuckDBPyRelation:
        """Run DuckDB SQL over the store's tables, and return a DuckDB relation.

        Args:
            query: The SQL. Its tables are `annotations`, `samples`, `splits`, `assets`, `labels`, `datasets`,
                and those that you saved.
            params: A list of values for the query's `?`s, or a dict for its `$names`.
            tables: Tables of your own by name, for this query alone. Each is of a sort that `save_table`
                takes.

        >>> store.sql("SELECT count(*) FROM samples WHERE dataset = ?", ["streets"]).fetchall()
        [(12,)]
        """
        return self._head.engine.sql(query, params, tables)

    def connect(self) -> duckdb.DuckDBPyConnection:
        """A DuckDB connection of your own, with this version's tables and all the functions.

        It is for JupySQL, Ibis, and your own functions and macros. It stays on this version, and what you
        make in it reaches neither the store nor another connection.

        >>> connection = store.connect()
        >>> _ = connection.execute("CREATE MACRO rim(m) AS mask_difference(m, mask_erode(m, 1))")
        >>> connection.sql("SELECT count(rim(mask)) FROM annotations WHERE dataset = 'streets'").fetchall()
        [(155,)]
        """
        return self._head.engine.connect()

    def select(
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
        """Choose annotations, and return a `Selection`. With no arguments it has them all.

        A row must pass every argument. Those that name something take one name or a list, and any of the list
        will do.

        Args:
            where: A SQL condition on the columns of the row, its sample and its label. One on the sample's
                columns alone chooses samples.
            params: Values for the condition's `?`s or `$names`.
            dataset: Only the samples of this dataset.
            split: Only the samples of this split.
            video_id: Only these samples. It also takes a column, or a table that has one of this name.
            label: Only the rows with this label.
            kind: Only the rows of this kind: "mask", "box", "marker" or "raster".
            status: Only the rows with this status: "unreviewed", "approved" or "rejected".
            annotation_id: Only the rows with these ids. It takes a column or a table, as `video_id` does.
            bbox: Only the samples that touch (west, south, east, north), in degrees.
            near: Only the rows within (longitude, latitude, metres), by the edge of their nearest pixel.
                It needs the `geo` extra.
            tables: Tables of your own by name, for the condition and for `order_by`.

        >>> store.select("area > 5000", dataset="streets", label="bus").count()
        6
        """
        everything = Selection(self._head, Filter())
        return everything.where(
            where,
            params=params,
            dataset=dataset,
            split=split,
            video_id=video_id,
            label=label,
            kind=kind,
            status=status,
            annotation_id=annotation_id,
            bbox=bbox,
            near=near,
            tables=tables,
        )

    def evaluate(
        self,
        predictions: str | Selection,
        truth: str | Selection,
        metric: str | None = None,
        *,
        shape: str | None = None,
        uncovered: str | None = None,
        distance: float | None = None,
        workers: int | None = None,
        executor: Executor | None = None,
        progress: bool | None = None,
    ) -> Evaluation:
        """Score predictions against the truth, and return an `Evaluation`. It writes nothing.

        Args:
            predictions: A dataset's name, or a selection of one dataset.
            truth: The same. Every labelled sample of it is scored. Rejected rows count on neither side.
            metric: "ap", "lvis", "pq", "iou", "points", "mae" or "jf". By default the truth's kind of data
                chooses, but never "jf", which needs track ids on both sides.
            shape: What "ap" and "lvis" compare: "mask" or "box". By default it is masks, if both sides have
                some.
            uncovered: For "iou" and "pq", whether a pixel that no truth covers is "void" or "background". By
                default the dataset says.
            distance: For "points", how near a hit must be. The default is 20 pixels, or the truth's own.
            workers: How many processes to use, or with `executor` how many jobs it runs at once. By default a
                large job uses every core.
            executor: A `concurrent.futures.Executor`, such as a Dask cluster's, to run the work on.
            progress: Whether to show a progress bar. By default there is one in a terminal or a notebook.

        >>> round(store.evaluate("predictions", cars, "ap").summary["AP"], 2)
        0.7
        """
        truth = as_selection(self._head, truth, "truth")
        predictions = as_selection(self._head, predictions, "predictions")
        request = ScoreRequest(metric, shape, uncovered, distance)
        return Evaluation(Scoring.run(predictions, truth, request, Runner(workers, executor, progress)))

    def view(self, *, edit: bool = False) -> Viewer:
        """Show the whole store in a notebook. See `Selection.view`, which also explains `edit`.

        >>> store.view().selection.count()
        261
        """
        return self.select().view(edit=edit)

    def update(self, rows: Any, *, dry_run: bool = False) -> int:
        """Give annotations the values that a table has for them, and return how many rows changed.

        Args:
            rows: A table of a sort that `save_table` takes, with `annotation_id` and the columns to set.
                Any other column of `annotations` must hold the stored values.
            dry_run: Whether only to count.

        >>> store.update(store.sql("SELECT annotation_id, 'van' AS label FROM annotations LIMIT 2"))
        2
        """
        with Edit(self._head, "update", dry_run=dry_run) as edit:
            return update_from_table(edit, rows)

    def update_labels(self, dataset: str, labels: Any, *, dry_run: bool = False) -> int:
        """Change rows of the table `labels`, and return how many changed.

        Args:
            dataset: The dataset's name.
            labels: Dicts or a table, with `label` and any of `label_id`, `is_thing`, `color`, `original_id`
                and `extra`.
            dry_run: Whether only to count.

        >>> store.update_labels("streets", [{"label": "car", "color": "#ff0000"}])
        1
        """
        with Edit(self._head, "update_labels", dry_run=dry_run) as edit:
            return update_labels(edit, dataset, labels)

    def save_table(self, name: str, rows: Any) -> None:
        """Keep a table of your own in the store, as a new version. SQL then sees it.

        Args:
            name: Its name. It replaces any table of yours that has this name.
            rows: An Arrow table, a pandas or Polars DataFrame, the result of `sql`, or a dict of columns.

        >>> store.save_table("loss", {"video_id": ["street_00"], "loss": [3.5]})
        >>> store.sql("FROM loss").fetchall()
        [('street_00', 3.5)]
        """
        self._head.move(save_table(self._head.engine, name, rows))

    def drop_table(self, name: str) -> None:
        """Remove your table `name`, as a new version.

        >>> store.save_table("loss", {"loss": [3.5]})
        >>> store.drop_table("loss")
        """
        self._head.move(drop_table(self._snapshot, name))

    def diff(self, old: int, new: int | None = None) -> pa.Table:
        """An Arrow table of the annotations that were added, removed or changed between two versions.

        Args:
            old: The earlier version.
            new: The later one. By default it is this one.

        >>> cars.limit(1).update(status="approved")
        1
        >>> store.diff(store.version - 1).select(["change", "columns"]).to_pylist()
        [{'change': 'changed', 'columns': ['status']}]
        """
        return diff(self._snapshot, old, new)

    def validate(self, deep: bool = False) -> ValidationReport:
        """Check this version, and return a `ValidationReport`. With `deep`, it also decodes every mask and
        looks for every image.

        >>> store.validate(deep=True).ok
        True
        """
        return validate(self._snapshot, deep=deep)

    def history(self) -> list[Version]:
        """A `Version` for each version up to this one, oldest first.

        >>> [version.operation for version in store.history()]
        ['create', 'ingest', 'write']
        """
        return log.history(self._snapshot.home, self.version)

    def drop(self, dataset: str) -> None:
        """Remove the dataset that `dataset` names. Earlier versions keep it until they are vacuumed.

        >>> store.drop("predictions")
        """
        self._head.move(upkeep.drop(self._snapshot, dataset))

    def restore(self, version: int) -> None:
        """Bring the earlier `version` back, as a new version.

        >>> store.drop("streets")
        >>> store.restore(store.version - 1)
        >>> cars.count()
        32
        """
        self._head.move(upkeep.restore(self._snapshot, version))

    def relocate(self, old: PathLike, new: PathLike) -> None:
        """Mend the references to images or sources that have moved from the folder or archive `old` to `new`.

        >>> import shutil
        >>> store.ingest("arrowseg-demo/streets", name="moving").samples
        12
        >>> store.relocate("arrowseg-demo/streets", shutil.move("arrowseg-demo/streets", "moved"))
        >>> store.select(dataset="moving").frames()[0].image().shape
        (400, 640, 3)
        """
        self._head.move(upkeep.relocate(self._snapshot, old, new))

    def compact(self, *, dataset: Names = None, codec: str | None = None) -> None:
        """Merge small files, as a new version. Rows keep their ids and their order.

        Args:
            dataset: Only this dataset, or these.
            codec: If given, the masks are encoded again with it.

        >>> store.compact(dataset="streets", codec="edge_delta")
        """
        entries = Filter().with_values(self._snapshot, dataset=dataset).datasets(self._snapshot)
        self._head.move(upkeep.compact(self._snapshot, entries, codec))

    def vacuum(self, *, retain: timedelta = DEFAULT_RETENTION, dry_run: bool = True) -> VacuumReport:
        """Free the files that no kept version needs, and return a `VacuumReport`.

        Args:
            retain: How long a version is kept after it was superseded.
            dry_run: Whether only to list the files. Give False to delete them.

        >>> store.vacuum().files
        ()
        """
        report, snapshot = vacuum(self._snapshot.home, retain=retain, dry_run=dry_run)
        self._head.move(snapshot or self._snapshot)
        return report

    @property
    def _snapshot(self) -> Snapshot:
        return self._head.snapshot


def _open_viewer(shown: Selection | Evaluation, *, edit: bool, suspects: Any = None) -> Viewer:
    # It needs the `notebook` extra, so it is loaded only now.
    from arrowseg.viewer.widget import Widget

    return Widget(shown, edit=edit, suspects=suspects)
