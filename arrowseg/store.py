"""`Store`: the front of the library."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from concurrent.futures import Executor
from contextlib import AbstractContextManager
from datetime import timedelta
from typing import TYPE_CHECKING, Any

import duckdb
import pyarrow as pa

from arrowseg.diagnostics.errors import StoreError
from arrowseg.diagnostics.reports import IngestReport, StoreInfo, VacuumReport, ValidationReport, Version
from arrowseg.edit.tables import drop_table, save_table
from arrowseg.evaluate.plan import ScoreRequest
from arrowseg.evaluation import Evaluation, Scoring
from arrowseg.ingest.plan import IngestRequest, ingest
from arrowseg.ingest.write import WriteRequest, write
from arrowseg.ingest.writer import Writer
from arrowseg.io.addresses import PathLike, several_paths
from arrowseg.io.stores import backend_for
from arrowseg.parallel.shards import Runner
from arrowseg.query.diff import diff
from arrowseg.query.engine import Head
from arrowseg.query.filters import Filter, Names
from arrowseg.query.info import store_info
from arrowseg.query.params import Params
from arrowseg.query.tables import Tables
from arrowseg.render.notebook import THUMBNAILS, store_html
from arrowseg.selection import Selection, as_selection
from arrowseg.storage import log, upkeep
from arrowseg.storage.snapshot import Snapshot, open_snapshot
from arrowseg.storage.transaction import refresh_current
from arrowseg.storage.vacuum import DEFAULT_RETENTION, vacuum
from arrowseg.validate.plan import validate

if TYPE_CHECKING:
    from arrowseg.viewer.widget import Viewer


class Store:
    """A folder or an S3 prefix of Parquet files, with a log of versions.

    Get one from `create` or `open`. It stays on one version until it writes or is refreshed.
    """

    def __init__(self, path: PathLike, *, version: int | None = None) -> None:
        self._head = Head(open_snapshot(path, version))

    @classmethod
    def create(cls, path: PathLike, *, exist_ok: bool = False) -> Store:
        """Make a store in a new or empty folder. With `exist_ok`, a store that is there is opened."""
        backend = backend_for(path)
        if log.start(backend):
            refresh_current(backend)
        elif not exist_ok:
            raise StoreError(f"{backend.location} is already a store. Use Store.open, or pass exist_ok=True.")
        return cls(path)

    @classmethod
    def open(cls, path: PathLike, version: int | None = None) -> Store:
        """Open a store at its newest version, or at an earlier one that is still kept."""
        return cls(path, version=version)

    def __repr__(self) -> str:
        return f"<Store {self.path} at version {self.version}>"

    def _repr_html_(self) -> str:
        return store_html(self.info(), self.select().show(limit=THUMBNAILS))

    @property
    def path(self) -> str:
        return self._snapshot.backend.location

    @property
    def version(self) -> int:
        return self._snapshot.manifest.version

    def info(self) -> StoreInfo:
        """Each dataset's size, and its counts by split, kind and label."""
        return store_info(self._head.engine)

    def refresh(self) -> None:
        """Move on to the newest version."""
        self._head.refresh()

    def ingest(
        self,
        source: PathLike | Iterable[PathLike],
        format: str | None = None,
        *,
        name: str | None = None,
        mode: str = "create",
        like: str | None = None,
        embed: bool = False,
        codec: str = "bitpack_zstd",
        on_error: str = "stop",
        workers: int | None = None,
        executor: Executor | None = None,
        progress: bool | None = None,
        **options: Any,
    ) -> IngestReport:
        """Read one source or several, as one commit.

        `mode` is "create", "append" or "replace". `like` names a dataset whose samples, splits, labels and
        images the new one takes over. `embed` copies images into the store. With `on_error="skip"`, a
        sample that cannot be read is listed in the report. `options` are the format's own.
        """
        sources = several_paths(source)
        request = IngestRequest(sources, format, name, mode, like, embed, codec, on_error, options)
        snapshot, report = ingest(self._snapshot, request, Runner(workers, executor, progress))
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
    ) -> AbstractContextManager[Writer]:
        """Write a dataset in a `with` block: one commit when it ends, and none after an exception.

        `images` is the folder that `add_sample(image=...)` is relative to.
        """
        return write(
            self._snapshot, WriteRequest(name, mode, like, codec, images, partial, void), self._head.move
        )

    def sql(
        self, query: str, params: Params | None = None, *, tables: Tables | None = None
    ) -> duckdb.DuckDBPyRelation:
        """Run DuckDB SQL over `annotations`, `samples`, `splits`, `assets`, `labels` and `datasets`."""
        return self._head.engine.sql(query, params, tables)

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
        bbox: Sequence[float] | None = None,
        tables: Tables | None = None,
    ) -> Selection:
        """Choose annotations. `where` is a SQL condition on their columns, and `params` fills its `?`s.

        Each keyword takes one value or a list. `dataset`, `split` and `video_id` choose samples;
        `where`, `label` and `kind` choose rows.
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
            bbox=bbox,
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
        """Score predictions against the truth. It writes nothing."""
        truth = as_selection(self._head, truth, "truth")
        predictions = as_selection(self._head, predictions, "predictions")
        request = ScoreRequest(metric, shape, uncovered, distance)
        return Evaluation(Scoring.run(predictions, truth, request, Runner(workers, executor, progress)))

    def view(self, *, edit: bool = False) -> Viewer:
        """Show the store in a notebook."""
        return self.select().view(edit=edit)

    def save_table(self, name: str, rows: Any) -> None:
        """Keep a table of your own in the store, in place of any of that name."""
        self._head.move(save_table(self._head.engine, name, rows))

    def drop_table(self, name: str) -> None:
        """Remove a table of your own."""
        self._head.move(drop_table(self._snapshot, name))

    def diff(self, old: int, new: int | None = None) -> pa.Table:
        """The annotations that were added, removed or changed between two versions."""
        return diff(self._snapshot, old, new)

    def validate(self, deep: bool = False) -> ValidationReport:
        """Check this version. `deep` also hashes every file and decodes every mask."""
        return validate(self._snapshot, deep=deep)

    def history(self) -> list[Version]:
        """Every version up to this one, oldest first."""
        return log.history(self._snapshot.backend, self.version)

    def drop(self, dataset: str) -> None:
        """Remove a dataset. Earlier versions keep it until they are vacuumed."""
        self._head.move(upkeep.drop(self._snapshot, dataset))

    def restore(self, version: int) -> None:
        """Bring an earlier version back, as a new version."""
        self._head.move(upkeep.restore(self._snapshot, version))

    def relocate(self, old: PathLike, new: PathLike) -> None:
        """Mend the references to images that have moved from the folder `old` to `new`."""
        self._head.move(upkeep.relocate(self._snapshot, old, new))

    def compact(self, *, dataset: Names = None, codec: str | None = None) -> None:
        """Merge small files, and encode the masks again if `codec` is given. Rows keep ids and order."""
        entries = Filter().with_values(self._snapshot, dataset=dataset).datasets(self._snapshot)
        self._head.move(upkeep.compact(self._snapshot, entries, codec))

    def vacuum(self, *, retain: timedelta = DEFAULT_RETENTION, dry_run: bool = True) -> VacuumReport:
        """Free the files that no kept version needs. It only reports them unless `dry_run=False`.

        A version is kept for `retain` after it was superseded.
        """
        report, snapshot = vacuum(self._snapshot.backend, retain=retain, dry_run=dry_run)
        self._head.move(snapshot or self._snapshot)
        return report

    @property
    def _snapshot(self) -> Snapshot:
        return self._head.snapshot
