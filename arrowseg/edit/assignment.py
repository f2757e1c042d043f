"""New values for stored rows: checked by column, and reduced to the rows that they change."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial, reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from arrowseg.diagnostics.errors import DataError, naming_the_row
from arrowseg.edit.new_masks import as_stored
from arrowseg.formats.kept_shapes import without_shape
from arrowseg.model.batches import BOX_COLUMNS, SHAPE_COLUMNS, values_of
from arrowseg.model.rules import check_column
from arrowseg.storage.changes import BatchQueue, NumberedRows
from arrowseg.storage.selections import Flags, PartSelection

KEYS = ("annotation_id", "video_id")


def changed_rows(selected: PartSelection, names: Sequence[str], given: BatchQueue) -> Iterator[NumberedRows]:
    """`given` has the columns `names` for each selected row, in stored order."""
    numbers = np.flatnonzero(selected.annotations.flags())
    columns, sizes = [*KEYS, *names], np.zeros((0, 2), np.int32)
    if not set(names).isdisjoint(SHAPE_COLUMNS):
        columns += [*SHAPE_COLUMNS, "extra"]
        sizes = np.column_stack(selected.columns("samples", ["height", "width"]).columns)
        sizes = sizes[selected.owners("annotations")[numbers]]
    for stored in selected.batches("annotations", list(dict.fromkeys(columns))):
        while stored:
            count = len(new := given.take(len(stored)))
            attempt = partial(_changes, stored, new, sizes)
            flags, values = naming_the_row(attempt, count, partial(row_name, stored))
            if values:
                yield NumberedRows(numbers[:count][flags], values)
            stored, numbers, sizes = stored[count:], numbers[count:], sizes[count:]


def row_name(rows: pa.RecordBatch | pa.Table, row: int) -> str:
    annotation_id, video_id = (rows[name][row].as_py() for name in KEYS)
    return f"The annotation {annotation_id} of the sample {video_id!r} cannot be updated."


def _changes(
    stored: pa.RecordBatch, given: pa.RecordBatch, sizes: NDArray[np.int32], span: slice
) -> tuple[Flags, pa.RecordBatch]:
    """Which rows of the span change, and their new values."""
    stored, new = stored[span], {name: given[name][span] for name in given.schema.names}
    if "mask" in new and (flags := _differs(stored["mask"], new["mask"])).any():
        shapes = as_stored(stored.filter(flags), new["mask"].filter(flags), sizes[span][flags])
        new |= {name: pc.replace_with_mask(stored[name], flags, own) for name, own in shapes.items()}
    differs = {name: _differs(stored[name], column) for name, column in new.items()}
    for name in new.keys() - SHAPE_COLUMNS:
        check_column(name, new[name].filter(differs[name]).unique().to_pylist())
    moved = _any_of(differs, BOX_COLUMNS)
    if moved.any():
        if others := set(values_of(stored["kind"].filter(moved))) - {"box"}:
            raise DataError(f"A {min(others)} row takes no box. A mask's box follows from its pixels.")
        corners = (values_of(new.get(name, stored[name]).filter(moved)) for name in BOX_COLUMNS)
        check_column("box", zip(*corners, strict=True))
    if (flags := _any_of(differs, SHAPE_COLUMNS)).any():
        extras = new.get("extra", stored["extra"])
        kept = [extra and without_shape(extra) for extra in values_of(extras.filter(flags))]
        new["extra"] = pc.replace_with_mask(extras, flags, pa.array(kept, pa.string()))
    flags = _any_of(differs, list(differs))
    return flags, pa.record_batch(new).filter(flags)


def _differs(old: pa.Array, new: pa.Array) -> Flags:
    return np.asarray(pc.coalesce(pc.not_equal(old, new), pc.xor(old.is_null(), new.is_null())))


def _any_of(differs: Mapping[str, Flags], names: Sequence[str]) -> Flags:
    return reduce(np.logical_or, (flags & (name in names) for name, flags in differs.items()))
