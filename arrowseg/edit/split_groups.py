"""The groups that an SQL expression puts samples in, or else the names of their photos."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from arrowseg.diagnostics.errors import UsageError, check_type
from arrowseg.diagnostics.reports import counted
from arrowseg.leaks.finding import with_samples
from arrowseg.leaks.samples import Numbers, Samples
from arrowseg.query.condition_columns import resolved
from arrowseg.query.engine import Engine
from arrowseg.query.filter_sql import run_filter
from arrowseg.query.filters import Filter
from arrowseg.storage.selections import Flags

_KEYS = ["dataset", "video_id"]
# Roboflow names each augmented copy of a photo after it, and makes at most this many. More are namesakes.
_COPY_NAME, _MOST_COPIES = r"(?P<photo>[^/]+)\.rf\.[0-9A-Za-z]{20,}[^/]*$", 50


def group_pairs(
    engine: Engine, filter_: Filter, group: str, samples: Samples, counts: Flags, moves: Flags
) -> tuple[Numbers, Numbers]:
    """Each sample that `counts`, and the first in its group. One that stays may have no group, or several.

    The expression sees what a condition sees, and the filter's tables.
    """
    check_type("group", group, str, "SQL text, such as \"split_part(video_id, '_', 1)\"")
    ids = samples.ids.filter(counts)
    found = _values(engine, Filter(tables=filter_.tables), group, samples, ids)
    rows = ids.append_column("number", [np.flatnonzero(counts)]).join(found, _KEYS).sort_by("number")
    rows = rows.filter(moves[rows["number"].to_numpy()] | rows["value"].is_valid().to_numpy())
    numbers, values = rows["number"].to_numpy(), rows["value"]
    if len(twice := np.flatnonzero((np.diff(numbers) == 0) & moves[numbers[1:]])):
        first, second = sorted(map(repr, values[twice[0] : twice[0] + 2].to_pylist()))
        raise UsageError(
            f"group {group!r} is both {first} and {second} in {samples.name(numbers[twice[0]])}. "
            "A sample moves whole, so give SQL that has one value for it, such as a part of video_id."
        )
    if values.null_count:
        example = samples.name(numbers[pc.index(values.is_null(), True).as_py()])
        raise UsageError(
            f"group {group!r} is NULL for {counted(values.null_count, 'sample')}, such as {example}. "
            "To make each of those a group of its own, use coalesce(..., video_id) on the sample's columns."
        )
    return numbers, _firsts(numbers, values)


def copy_pairs(samples: Samples, counts: Flags) -> tuple[Numbers, Numbers]:
    """Each sample that `counts` and is named as an augmented copy, and the first copy of that photo.

    Copies are flipped, turned and cropped, so their pixels do not tell.
    """
    found = [pa.table({"number": pa.array([], pa.int64()), "photo": pa.array([], pa.string())})]
    for part, span in samples.spans():
        for table, column in (("samples", "video_id"), ("assets", "path")):
            owners = np.arange(part.samples.size) if table == "samples" else part.owners(table)
            photos = pc.struct_field(pc.extract_regex(part.columns(table, [column])[0], _COPY_NAME), "photo")
            own = pa.table({"number": span.start + owners.astype(np.int64), "photo": photos})
            found.append(own.filter(counts[span][owners]).drop_null())
    named = pa.concat_tables(found).group_by(["number", "photo"], use_threads=False).aggregate([])
    numbers = named["number"].to_numpy()
    firsts = _firsts(numbers, named["photo"])
    are_copies = np.bincount(firsts)[firsts] <= _MOST_COPIES
    return numbers[are_copies], firsts[are_copies]


def _firsts(numbers: Numbers, values: pa.ChunkedArray) -> Numbers:
    codes = pc.index_in(values, values.unique()).to_numpy()
    return np.asarray(numbers[np.unique(codes, return_index=True)[1][codes]])


def _values(engine: Engine, base: Filter, group: str, samples: Samples, ids: pa.Table) -> pa.Table:
    """Each sample's distinct values, as text."""
    try:
        base.with_condition(group, None)
        [as_condition] = resolved(engine, base.with_condition(f"({group}\n) IS NULL", None)).conditions
        table = "samples" if as_condition.chooses_samples else "annotations"
        chosen = with_samples(base, ids)
        if as_condition.chooses_samples:
            chosen = resolved(engine, chosen)
        else:
            chosen = chosen.with_condition("status <> 'rejected'", None)
        files = [file for part in samples.parts if (file := part.part.file(table))]
        if not files:
            raise UsageError("It is not about samples alone, and they have no rows.")
        with engine.errors():
            select = f"DISTINCT dataset, video_id, ({group}\n)::VARCHAR AS value"
            found = run_filter(engine, chosen, table, files, select).to_arrow_table()
    except UsageError as error:
        hint = "Give SQL that has one value for each sample, as a condition on samples does."
        raise UsageError(f"group cannot be {group!r}. {hint}\n{error}") from error
    if found.num_columns != len(_KEYS) + 1:
        raise UsageError(f"group {group!r} is several columns. To group by them all, give (a, b).")
    return found.cast(pa.schema(dict.fromkeys(found.column_names, pa.string())))
