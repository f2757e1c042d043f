"""Giving selected rows new values: one for all, or each row's own from SQL."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, repeat
from typing import Any

import numpy as np
import pyarrow as pa

from arrowseg.diagnostics.errors import DataError, UsageError, check_names, check_type
from arrowseg.diagnostics.reports import counted
from arrowseg.edit.assignment import SETTABLE, assign
from arrowseg.edit.commit import Edit
from arrowseg.masks.codecs import DEFAULT_CODEC
from arrowseg.model.annotations import Annotation
from arrowseg.model.batches import BOX_COLUMNS
from arrowseg.model.given_columns import stored_names
from arrowseg.model.rules import check_column
from arrowseg.model.values import to_blob, to_record
from arrowseg.query.expressions import Expressions
from arrowseg.query.filter_rows import select_parts
from arrowseg.query.filters import Filter
from arrowseg.storage.files import GROUP_BYTES, GROUP_ROWS, projected
from arrowseg.storage.selections import PartSelection

_KEYWORDS = [*(name for name in SETTABLE if name not in ("label", *BOX_COLUMNS)), "box"]
_NEVER_NULL = ("status", "is_crowd", "origin", "mask", "box")
_NEVER_TEXT = ("mask", "confidence")


def update(edit: Edit, filter_: Filter, texts: Mapping[str, str] | None, given: Mapping[str, Any]) -> int:
    """`texts` has SQL expressions, and `given` values."""
    check_type("The update", texts, Mapping | None, "a dict of SQL expressions, or a table to Store.update")
    texts = texts or {}
    _check_columns(texts, given)
    names = stored_names([*texts, *given])
    expressions = Expressions(edit.engine, filter_, texts) if texts else None
    selections = [own for own in select_parts(edit.engine, filter_) if own.annotations.count]
    same = _repeated(given, selections) if given else None
    if expressions:
        values: Iterator[pa.RecordBatch] = chain.from_iterable(map(expressions.values, selections))
        values = _beside(values, same) if same else values
    else:
        values = repeat(same)
    count, _ = assign(edit, selections, names, values)
    summary = f"set {', '.join([*texts, *given])} of {counted(count, 'annotation')}"
    edit.commit(f"{summary} to {given['status']}" if names == list(given) == ["status"] else summary)
    return count


def _check_columns(texts: Mapping[str, str], given: Mapping[str, Any]) -> None:
    if "label" in given:
        raise UsageError("One label for all the rows is given with relabel.")
    if not given and not texts:
        raise UsageError(f"There is nothing to set. Give some of {', '.join(_KEYWORDS)}.")
    check_names("column to update", given, _KEYWORDS)
    check_names("column to update", texts, [*SETTABLE, "box"])
    if empty := [name for name in _NEVER_NULL if name in given and given[name] is None]:
        raise DataError(f"{empty[0]} cannot be None. Give it a value.")
    for name in _NEVER_TEXT:
        if isinstance(text := given.get(name), str):
            ways = f"update({ {name: text} }), or with --set-sql"
            raise DataError(f"{name} cannot be the text {text!r}. If that is SQL, give it as {ways}.")
    if {"mask", "box"} <= {*texts, *given}:
        raise UsageError("A new mask brings its own box. Give a mask or a box.")


def _repeated(given: Mapping[str, Any], selections: Sequence[PartSelection]) -> pa.RecordBatch:
    """Python's values with the types of their columns, in as many rows as are needed and fit a row group."""
    values = dict(given)
    if "mask" in values and selections:
        kind = next(selections[0].batches("annotations", ["kind"]))[0][0].as_py()
        values["mask"] = to_blob(values["mask"], kind, DEFAULT_CODEC)
    elif "mask" in values:
        values["mask"] = None
    record = to_record(Annotation, values, "The update")
    values = {name: getattr(record, name) for name in values}
    for name, value in values.items():
        check_column(name, [value])
    values |= dict(zip(BOX_COLUMNS, values.pop("box", ()), strict=False))
    row = pa.RecordBatch.from_pylist([values], projected("annotations", list(values)))
    most = min(
        sum(own.annotations.count for own in selections), GROUP_ROWS, GROUP_BYTES // (row.nbytes + 1) + 1
    )
    return row.take(np.zeros(most, np.int64))


def _beside(batches: Iterator[pa.RecordBatch], same: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        for start in range(0, len(batch), len(same)):
            own = batch[start : start + len(same)]
            yield pa.record_batch(
                own.columns + same[: len(own)].columns, own.schema.names + same.schema.names
            )
