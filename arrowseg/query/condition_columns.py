"""What each condition of a filter is about: rows or samples, and whether it names `status`.

DuckDB's binder tells. A condition is tried on empty tables that lack some columns, and fails if it needs one.
"""

from dataclasses import replace
from functools import partial

import duckdb
import pyarrow as pa

from arrowseg.model.tables import ANNOTATIONS, SAMPLES
from arrowseg.query.engine import Engine
from arrowseg.query.filter_sql import JOINED_ROWS, SAMPLES_ALONE
from arrowseg.query.filters import Condition, Filter
from arrowseg.query.references import takes_whole_rows
from arrowseg.query.tables import OWN_PREFIX

_SAMPLES, _ROWS = f"{OWN_PREFIX}no_samples", f"{OWN_PREFIX}no_rows"
_NUMBERS = pa.schema([("file_index", pa.int64()), ("file_row_number", pa.int64())])
_EMPTY = {
    _SAMPLES: SAMPLES.empty_table(),
    _ROWS: pa.schema([field for field in (*ANNOTATIONS, *_NUMBERS) if field.name != "status"]).empty_table(),
}

_NO_COLUMN = "SELECT 1"
_CLASS_COLUMNS = "SELECT 1 FROM (SELECT '' AS dataset, '' AS label) AS annotations"
_SAMPLE_COLUMNS = f"SELECT 1 FROM {SAMPLES_ALONE.format(rows=_SAMPLES, more='')} AS annotations"
# A subquery's `annotations` lacks it too.
_NO_STATUS = (
    f"WITH annotations AS (FROM {_ROWS}) SELECT 1 FROM {JOINED_ROWS.format(rows=_ROWS)} AS annotations"
)
_FRAMELESS = f"(SELECT * EXCLUDE (start_frame, end_frame), '' AS status FROM {_ROWS})"
_NO_FRAMES = f"SELECT 1 FROM {JOINED_ROWS.format(rows=_FRAMELESS)} AS annotations"


def resolved(engine: Engine, filter_: Filter) -> Filter:
    source = filter_.source and replace(filter_.source, among=resolved(engine, filter_.source.among))
    conditions = tuple(_resolved(engine, filter_, condition) for condition in filter_.conditions)
    return replace(filter_, source=source, conditions=conditions)


def chooses_classes(engine: Engine, filter_: Filter) -> bool:
    """Whether it goes by labels and datasets alone, and so takes all of a class's rows or none."""
    if filter_.source or filter_.boxes or filter_.circles or filter_.keywords - {"dataset", "label"}:
        return False
    with engine.errors():
        return all(
            _binds(engine, engine.cursor(filter_.tables), own, _CLASS_COLUMNS) for own in filter_.conditions
        )


def names_frames(engine: Engine, filter_: Filter) -> bool:
    """Whether a condition goes by the frame that a row is on."""
    with engine.errors():
        cursor = engine.cursor({**filter_.tables, **_EMPTY})
        if not all(_binds(engine, cursor, own, _NO_FRAMES) for own in filter_.conditions):
            return True
    return filter_.source is not None and names_frames(engine, filter_.source.among)


def _binds(engine: Engine, cursor: duckdb.DuckDBPyConnection, condition: Condition, select: str) -> bool:
    try:
        engine.run(cursor, f"{select} WHERE ({condition.text}\n) LIMIT 0", condition.params)
    except duckdb.Error:  # Any other fault comes again when the filter runs.
        return False
    return True


def _resolved(engine: Engine, filter_: Filter, condition: Condition) -> Condition:
    with engine.errors():
        cursor = engine.cursor({**filter_.tables, **_EMPTY})
        binds = partial(_binds, engine, cursor, condition)
        if binds(_SAMPLE_COLUMNS) and not takes_whole_rows(cursor, condition.text):
            return Condition(condition.text, condition.params, chooses_samples=not binds(_NO_COLUMN))
        names_status = "status" in condition.text.lower() and not binds(_NO_STATUS)
    return Condition(condition.text, condition.params, names_status=names_status)
