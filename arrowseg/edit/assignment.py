"""New values for stored rows: checked by column, and reduced to the rows that they change."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial, reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from arrowseg.diagnostics.errors import DataError, naming_the_row
from arrowseg.edit.commit import Edit
from arrowseg.edit.label_moves import follow_labels
from arrowseg.edit.new_masks import as_stored
from arrowseg.formats.kept_shapes import without_shape
from arrowseg.model.batches import BOX_COLUMNS, SHAPE_COLUMNS, values_of
from arrowseg.model.rules import ROW_KEYS, check_column, row_name
from arrowseg.model.tables import ANNOTATIONS
from arrowseg.parallel.progress import Bar
from arrowseg.storage.changes import BatchQueue, Changes, NumberedRows, reshaped
from arrowseg.storage.selections import Flags, PartSelection

_PLAIN = ("label", "status", "is_crowd", "confidence", "track_id", "origin", "author", "extra")
SETTABLE = (*_PLAIN, "mask", *BOX_COLUMNS)

_Columns = dict[str, pa.Array]


def assign(
    edit: Edit, selections: Sequence[PartSelection], names: Sequence[str], values: Iterable[pa.RecordBatch]
) -> tuple[int, list[str]]:
    """Returns how many rows change, and in which of `names`.

    `values` has those columns for each selected row, in stored order.
    """
    given, count, changed, relabelled = BatchQueue(values), 0, set[str](), dict[str, None]()

    def noted(selected: PartSelection) -> Iterator[NumberedRows]:
        nonlocal count
        for seen, rows in _changed_rows(selected, names, given):
            bar.update(seen)
            count += len(rows.numbers)
            changed.update(rows.values.schema.names)
            if "label" in rows.values.schema.names:
                relabelled[selected.dataset] = None
            yield rows

    with Bar.of_rows("update", sum(selected.annotations.count for selected in selections)) as bar:
        for selected in selections:
            edit.change(selected, annotations=Changes([noted(selected)]))
    if relabelled and not edit.dry_run:
        follow_labels(
            edit, list(relabelled), lambda own: edit.changed(own).columns("annotations", ["label"])[0]
        )
    return count, [name for name in names if name in changed and name in SETTABLE]


def _changed_rows(
    selected: PartSelection, names: Sequence[str], given: BatchQueue
) -> Iterator[tuple[int, NumberedRows]]:
    """For each stretch of the selected rows: its length, and those of it that change."""
    numbers = np.flatnonzero(selected.annotations.flags())
    columns, sizes = [*ROW_KEYS, *names], np.zeros((0, 2), np.int32)
    if not set(names).isdisjoint(SHAPE_COLUMNS):
        columns += [*SHAPE_COLUMNS, "extra"]
        sizes = np.column_stack(selected.columns("samples", ["height", "width"]).columns)
        sizes = sizes[selected.owners("annotations")[numbers]]
    for stored in selected.batches("annotations", list(dict.fromkeys(columns))):
        while stored:
            count = len(new := given.take(len(stored)))
            attempt = partial(_changes, stored, new, sizes)
            flags, values = naming_the_row(attempt, count, partial(row_name, stored))
            yield count, NumberedRows(numbers[:count][flags], values)
            stored, numbers, sizes = stored[count:], numbers[count:], sizes[count:]


def _changes(
    stored: pa.RecordBatch, given: pa.RecordBatch, sizes: NDArray[np.int32], span: slice
) -> tuple[Flags, pa.RecordBatch]:
    """Which rows of the span change, and their values in the columns that do."""
    stored, given = stored[span], given[span]
    differs = {name: _differs(stored[name], given[name]) for name in given.schema.names}
    differs = {name: flags for name, flags in differs.items() if flags.any()}
    new = {name: given[name] for name in _PLAIN if name in differs}
    for name, column in new.items():
        values = column.filter(differs[name])
        if values.null_count and not ANNOTATIONS.field(name).nullable:
            raise DataError(f"Its {name} cannot be NULL. Give it a value.")
        check_column(name, values.unique().to_pylist())
    if not differs.keys().isdisjoint(SHAPE_COLUMNS):
        new |= _new_shapes(stored, given, differs, sizes[span])
    _check_others(
        stored, given, {name: differs[name] for name in differs if name not in (*_PLAIN, "mask")}, new
    )

    changes = {name: _differs(stored[name], column) for name, column in new.items()}
    if (flags := _any_of(changes, SHAPE_COLUMNS, len(stored))).any():
        extras = new.get("extra", stored["extra"])
        kept = [extra and without_shape(extra) for extra in values_of(extras.filter(flags))]
        new["extra"] = pc.replace_with_mask(extras, flags, pa.array(kept, pa.string()))
        changes["extra"] = _differs(stored["extra"], new["extra"])
    flags = _any_of(changes, list(changes), len(stored))
    # A new mask's area is passed on, which saves decoding it again.
    names = [name for name in new if changes["mask" if name == "area" else name].any()]
    return flags, pa.record_batch({name: new[name].filter(flags) for name in names})


def _new_shapes(
    stored: pa.RecordBatch, given: pa.RecordBatch, differs: Mapping[str, Flags], sizes: NDArray[np.int32]
) -> _Columns:
    """The masks with their areas, and the corners of the rows that stay boxes."""
    new = {}
    if (flags := differs.get("mask")) is not None:
        shapes = as_stored(stored.filter(flags), given["mask"].filter(flags), sizes[flags])
        new = {name: pc.replace_with_mask(stored[name], flags, own) for name, own in shapes.items()}
    is_box = np.asarray(pc.and_(pc.equal(stored["kind"], "box"), new.get("mask", stored["mask"]).is_null()))
    if (moved := is_box & _any_of(differs, BOX_COLUMNS, len(stored))).any():
        new |= {name: pc.if_else(moved, given[name], stored[name]) for name in BOX_COLUMNS if name in differs}
        corners = (values_of(new.get(name, stored[name]).filter(moved)) for name in BOX_COLUMNS)
        check_column("box", zip(*corners, strict=True))
    return new


def _check_others(
    stored: pa.RecordBatch, given: pa.RecordBatch, differs: Mapping[str, Flags], new: _Columns
) -> None:
    """A value that cannot be set must be the one that the row has, or the one that it gets."""
    result = {} if differs.keys().isdisjoint(SHAPE_COLUMNS) else reshaped(stored, new)
    for name, flags in differs.items():
        for row in np.flatnonzero(flags & _differs(result.get(name, stored[name]), given[name])):
            values = f"{given[name][row].as_py()!r}, as it is {stored[name][row].as_py()!r}"
            reason = "A mask's box follows from its pixels, and only a box row has its own. " * (
                name in BOX_COLUMNS
            )
            raise DataError(f"Its {name} cannot be set to {values}. {reason}Leave that column out.")


def _differs(old: pa.Array, new: pa.Array) -> Flags:
    return np.asarray(pc.coalesce(pc.not_equal(old, new), pc.xor(old.is_null(), new.is_null())))


def _any_of(differs: Mapping[str, Flags], names: Sequence[str], count: int) -> Flags:
    return reduce(np.logical_or, (differs[name] for name in names if name in differs), np.zeros(count, bool))
