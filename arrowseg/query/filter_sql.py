"""A filter as a DuckDB query over some data files."""

from collections.abc import Sequence

import duckdb
import pyarrow as pa

from arrowseg.geo.grids import Bounds
from arrowseg.query.engine import Engine
from arrowseg.query.filters import Filter
from arrowseg.query.references import filter_blobs_read
from arrowseg.query.tables import OWN_PREFIX
from arrowseg.query.views import scan
from arrowseg.storage.manifest import File

# Each row with the columns of its sample and its label. Those are also there whole, for `samples.extra`.
JOINED_ROWS = """(
    SELECT a.*, a.file_index, a.file_row_number, s.* EXCLUDE (dataset, video_id, extra),
        l.* EXCLUDE (dataset, label, extra), s AS samples, l AS labels
    FROM {rows} AS a
    JOIN samples s ON s.dataset = a.dataset AND s.video_id = a.video_id
    JOIN labels l ON l.dataset = a.dataset AND l.label = a.label
)"""
# Each sample with just the columns that its rows have of it.
SAMPLES_ALONE = "(SELECT s.* EXCLUDE (extra), s AS samples{more} FROM {rows} AS s)"


def run_filter(
    engine: Engine, filter_: Filter, table: str, files: Sequence[File], select: str, tail: str = ""
) -> duckdb.DuckDBPyRelation:
    """`SELECT select FROM` the rows of these files that pass the filter, and then `tail`.

    It leaves the filter's `source` and `order` to the caller. Call it inside `engine.errors()`.
    """
    filter_ = filter_.on(table)
    conditions = [condition.text for condition in filter_.conditions]
    cursor = engine.cursor(filter_.tables)
    # The views of the other tables check themselves.
    engine.check(files, with_blobs=table in filter_blobs_read(cursor, table, conditions, tail))
    clauses = ["true"]
    for number, (keyword, names) in enumerate(filter_.values):
        # The names reach DuckDB as data, never as SQL.
        cursor.register(chosen := f"{OWN_PREFIX}{number}", pa.table({"name": pa.array(names, pa.string())}))
        clause = f"{keyword} IN (FROM {chosen})"
        clauses.append(_sample_has("splits", clause) if keyword == "split" else clause)
    for box in filter_.boxes:
        clauses.append(_touches(box) if table == "samples" else _sample_has("samples", _touches(box)))
    clauses += [f"({condition}\n)" for condition in conditions]
    rest = "AS annotations WHERE\n" + "\nAND ".join(clauses) + f"\n{tail}"
    rows = scan(engine.snapshot.home, files)
    if table == "samples":
        rows = SAMPLES_ALONE.format(rows=rows, more=", s.file_index, s.file_row_number")
    try:
        return engine.run(cursor, f"SELECT {select} FROM {rows} {rest}", filter_.params)
    except duckdb.BinderException:
        if table != "annotations":
            raise
    # The joins are paid for only by SQL that has a name which `annotations` lacks.
    return engine.run(cursor, f"SELECT {select} FROM {JOINED_ROWS.format(rows=rows)} {rest}", filter_.params)


def _sample_has(other: str, clause: str) -> str:
    is_own = "o.dataset = annotations.dataset AND o.video_id = annotations.video_id"
    return f"EXISTS (FROM {other} o WHERE {clause} AND {is_own})"


def _touches(box: Bounds) -> str:
    west, south, east, north = (f"'{side!r}'::DOUBLE" for side in box)
    turns = (f"(west + {turn} <= {east} AND east + {turn} >= {west})" for turn in (0, 360, -360))
    return f"(south <= {north} AND north >= {south} AND ({' OR '.join(turns)}))"
