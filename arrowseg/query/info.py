"""A store's datasets, counted."""

from collections import defaultdict
from dataclasses import asdict

from arrowseg.diagnostics.reports import DatasetInfo, StoreInfo
from arrowseg.query.engine import Engine
from arrowseg.storage.snapshot import describe


def store_info(engine: Engine) -> StoreInfo:
    snapshot = engine.snapshot
    splits = _counts(engine, "splits", "split")
    kinds, labels = (_counts(engine, "annotations", column) for column in ("kind", "label"))
    datasets = tuple(
        DatasetInfo(
            **asdict(describe(e, e.parts)),
            by_split=splits[e.name],
            by_kind=kinds[e.name],
            by_label=labels[e.name],
        )
        for e in snapshot.manifest.datasets
    )
    tables = {entry.name: entry.file.rows for entry in snapshot.manifest.tables}
    return StoreInfo(snapshot.home.address, snapshot.manifest.version, datasets, tables)


def _counts(engine: Engine, table: str, column: str) -> dict[str, dict[str, int]]:
    counts: dict[str, dict[str, int]] = defaultdict(dict)
    query = f"SELECT dataset, {column}, count(*) AS n FROM {table} GROUP BY ALL ORDER BY n DESC, {column}"
    engine.check(engine.snapshot.manifest.files(table))
    with engine.errors():
        for dataset, name, count in engine.sql(query).fetchall():
            counts[dataset][name] = count
    return counts
