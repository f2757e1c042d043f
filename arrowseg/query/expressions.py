"""SQL expressions, worked out for each selected row. They see what a condition sees."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from arrowseg.diagnostics.errors import UsageError, check_type, naming_the_row
from arrowseg.model.given_columns import typed_batch
from arrowseg.model.rules import ROW_KEYS, row_name
from arrowseg.query.engine import Engine
from arrowseg.query.filter_sql import run_filter
from arrowseg.query.filters import Condition, Filter
from arrowseg.query.references import filter_blobs_read
from arrowseg.query.tables import OWN_PREFIX
from arrowseg.storage.manifest import File
from arrowseg.storage.selections import PartSelection

# One query's results are held whole. They are of one file, and of enough row groups to use several cores.
_QUERY_ROWS = 1 << 15
_CHOSEN = f"{OWN_PREFIX}chosen"


class Expressions:
    """`texts` has the SQL of each column. It may use the filter's tables and its named parameters."""

    def __init__(self, engine: Engine, filter_: Filter, texts: Mapping[str, str]) -> None:
        self._engine = engine
        self._names = list(texts)
        self._texts = list(texts.values())
        self._tables = filter_.tables
        params = filter_.params if isinstance(filter_.params, Mapping) else ()
        own = Filter(conditions=(Condition("true", params),))
        for name, text in texts.items():
            check_type(f"The expression for {name}", text, str, f"SQL text, or a value as {name}=")
            own = own.with_condition(text, None)
        self._params = Filter(conditions=own.conditions[1:]).params
        if files := engine.snapshot.manifest.files("annotations")[:1]:
            for name, condition in zip(texts, own.conditions[1:], strict=True):
                self._check(name, condition, files)

    def _check(self, name: str, given: Condition, files: list[File]) -> None:
        """As a condition it can be no aggregate or window, which would see only one file's rows."""
        condition = replace(given, text=f"({given.text}\n) IS NULL")
        try:
            with self._engine.errors():
                as_filter = Filter(conditions=(condition,), tables=self._tables)
                run_filter(self._engine, as_filter, "annotations", files, "1", "LIMIT 0").fetchall()
        except UsageError as error:
            hint = "It must give one value for each row, as a condition does. Text needs 'quotes'."
            raise UsageError(f"{name} cannot be set to {given.text!r}. {hint}\n{error}") from error

    def values(self, selected: PartSelection) -> Iterator[pa.RecordBatch]:
        """For the selected rows in stored order, with the types that the columns have."""
        numbers, file = np.flatnonzero(selected.annotations.flags()), selected.part.annotations
        assert file is not None
        with self._engine.errors():
            reads = filter_blobs_read(self._engine.cursor(self._tables), "annotations", self._texts)
        self._engine.check([file], with_blobs="annotations" in reads)
        for own in np.split(numbers, range(_QUERY_ROWS, len(numbers), _QUERY_ROWS)):
            yield from naming_the_row(partial(self._run, file, own), len(own), partial(_name, selected, own))

    def _run(self, file: File, numbers: NDArray[np.int64], span: slice) -> list[pa.RecordBatch]:
        numbers = numbers[span]
        # The range lets DuckDB pass over the other row groups.
        text = f"file_row_number BETWEEN {numbers[0]} AND {numbers[-1]}"
        if numbers[-1] - numbers[0] >= len(numbers):
            text += f" AND file_row_number IN (FROM {_CHOSEN})"
        tables = {**self._tables, _CHOSEN: pa.table({"number": numbers})}
        rows = Filter(conditions=(Condition(text, self._params),), tables=tables)
        select = ", ".join(["file_row_number", *(f"({text}\n)" for text in self._texts)])
        with self._engine.errors():
            found = run_filter(self._engine, rows, "annotations", [file], select).to_arrow_table()
        if found.shape != (len(numbers), 1 + len(self._names)):
            raise UsageError(
                "Each expression must give one value for each row. Name one column, not several."
            )
        values, order = found.remove_column(0).rename_columns(self._names), found[0].to_numpy()
        if (order != numbers).any():
            values = values.take(np.argsort(order))
        return list(map(typed_batch, values.to_batches()))


def _name(selected: PartSelection, numbers: NDArray[np.int64], row: int) -> str:
    return row_name(selected.columns("annotations", ROW_KEYS), numbers[row])
