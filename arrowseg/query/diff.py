"""The annotations that differ between two versions. Files that both versions have are not read."""

from collections.abc import Sequence

import pyarrow as pa
from msgspec.structs import replace

from arrowseg.model.tables import ANNOTATIONS
from arrowseg.query.engine import Engine
from arrowseg.query.tables import OWN_PREFIX
from arrowseg.query.views import scan
from arrowseg.storage import log
from arrowseg.storage.manifest import File
from arrowseg.storage.snapshot import Snapshot

SCHEMA = pa.schema(
    [
        ("change", pa.string()),
        ("dataset", pa.string()),
        ("video_id", pa.string()),
        ("annotation_id", pa.int64()),
        ("label", pa.string()),
        ("columns", pa.list_(pa.string())),
    ]
)

_KEYS = ("dataset", "video_id", "annotation_id")
# A codec is only how the pixels are kept.
_COMPARED = [name for name in ANNOTATIONS.names if name not in (*_KEYS, "mask_codec")]
_DOUBTFUL = f"{OWN_PREFIX}doubtful"

_SIDE = f"""(
    SELECT * REPLACE (
        CASE WHEN kind = 'mask' AND annotation_id IN (FROM {_DOUBTFUL})
        THEN md5_number(mask_to_rle(mask)::VARCHAR) ELSE md5_number(mask) END AS mask
    ) FROM {{}}
)"""
_DIFFERING = ", ".join(f"if(a.{name} IS DISTINCT FROM b.{name}, '{name}', NULL)" for name in _COMPARED)
_QUERY = f"""
FROM (
    SELECT
        CASE WHEN a.kind IS NULL THEN 'added' WHEN b.kind IS NULL THEN 'removed' ELSE 'changed' END AS change,
        dataset, video_id, annotation_id, coalesce(b.label, a.label) AS label,
        if(change = 'changed', list_filter([{_DIFFERING}], lambda name: name IS NOT NULL), []) AS "columns"
    FROM {_SIDE} a FULL JOIN {_SIDE} b USING ({", ".join(_KEYS)})
)
WHERE change != 'changed' OR len("columns") > 0
"""
# Other bytes with the same area may be the same pixels, as after a change of codec.
_IN_DOUBT = (
    f"""SELECT annotation_id FROM {OWN_PREFIX}found WHERE 'mask' IN "columns" AND 'area' NOT IN "columns" """
)


def diff(snapshot: Snapshot, old: int, new: int | None) -> pa.Table:
    # An engine for a version with no data has the SQL functions, and opens no file for its views.
    engine = Engine(Snapshot(snapshot.home, replace(snapshot.manifest, datasets=(), tables=())))
    before = log.read_kept(snapshot.home, old)
    after = snapshot.manifest if new is None else log.read_kept(snapshot.home, new)
    found = [SCHEMA.empty_table()]
    for name in dict.fromkeys(entry.name for entry in (*before.datasets, *after.datasets)):
        first, second = (
            entry.files("annotations") if (entry := own.find(name)) else [] for own in (before, after)
        )
        both = set(first) & set(second)
        first, second = ([file for file in files if file not in both] for files in (first, second))
        if first or second:
            found.append(_compare(engine, first, second))
    return pa.concat_tables(found).sort_by([(key, "ascending") for key in _KEYS])


def _compare(engine: Engine, first: Sequence[File], second: Sequence[File]) -> pa.Table:
    # With one side empty, no mask is compared, and none is read.
    engine.check([*first, *second], with_blobs=bool(first and second))
    home = engine.snapshot.home
    if not (first and second):
        columns = f"'{'removed' if first else 'added'}', {', '.join(_KEYS)}, label, []::VARCHAR[]"
        return _rows(engine, f"SELECT {columns} FROM {scan(home, first or second)}", {})
    query = _QUERY.format(scan(home, first), scan(home, second))
    found = _rows(engine, query, {_DOUBTFUL: SCHEMA.empty_table().select(["annotation_id"])})
    doubtful = engine.cursor({f"{OWN_PREFIX}found": found}).sql(_IN_DOUBT).to_arrow_table()
    return _rows(engine, query, {_DOUBTFUL: doubtful}) if len(doubtful) else found


def _rows(engine: Engine, query: str, tables: dict[str, pa.Table]) -> pa.Table:
    with engine.errors():
        return engine.cursor(tables).sql(query).to_arrow_table().rename_columns(SCHEMA.names).cast(SCHEMA)
