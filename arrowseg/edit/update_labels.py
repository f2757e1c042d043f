"""Changing what a dataset's table of labels says of each."""

from collections.abc import Iterable, Mapping
from typing import Any

from msgspec.structs import asdict, replace

from arrowseg.diagnostics.errors import DataError, UsageError, check_names, check_type
from arrowseg.diagnostics.reports import counted
from arrowseg.edit.commit import Edit
from arrowseg.formats.coverage import all_class_lists, first_id, names_by_id, with_class_lists, with_first_id
from arrowseg.model.meaning import Task
from arrowseg.model.records import Dataset, Label
from arrowseg.model.values import to_label
from arrowseg.query.tables import as_table, is_table
from arrowseg.storage.changes import Changes, new_extras
from arrowseg.storage.labels import merge_labels
from arrowseg.storage.selections import SelectedParts


def update_labels(edit: Edit, name: str, given: Any) -> int:
    base = edit.engine.snapshot
    before = base.dataset(name)
    labels, seen = {label.label: label for label in before.labels}, set()
    for row in _rows(given):
        if row.pop("dataset", name) != name:
            raise DataError(
                f"The label {row['label']!r} is given for another dataset than {name!r}. Leave it out."
            )
        check_names(f"label of {name!r} named", [row["label"]], labels)
        if row["label"] in seen:
            raise DataError(f"The label {row['label']!r} is given twice. Give it once.")
        seen.add(row["label"])
        labels[row["label"]] = _changed(before, labels[row["label"]], row)
    after = replace(before, labels=tuple(merge_labels(name, [], labels.values())))
    count = sum(old != new for old, new in zip(before.labels, after.labels, strict=True))
    if count:
        edit.labels[name] = after
    if (names := names_by_id(before.labels)) != names_by_id(after.labels):
        # A sample may list classes by their ids.
        ids = {label.label: label.label_id for label in after.labels}
        for whole in SelectedParts.everything(base.home, base.manifest.dataset(name)).selections:
            old = whole.columns("samples", ["extra"])[0]
            lists = all_class_lists(old, names)
            new = {row: with_class_lists(old[row].as_py(), own, ids) for row, own in lists.items()}
            extras = {row: extra for row, extra in new.items() if extra != old[row].as_py()}
            edit.change(whole, samples=Changes([new_extras(extras)]))
    edit.commit(f"changed {counted(count, 'label')}")
    return count


def _rows(given: Any) -> list[dict[str, Any]]:
    if isinstance(given, Mapping) and isinstance(given.get("label"), str):
        given = [given]
    if isinstance(given, Mapping) or is_table(given):
        given = as_table(given, "labels").to_pylist()
    check_type("labels", given, Iterable, "a list of dicts, or a table")
    rows = list(given)
    if not all(isinstance(row, Mapping) and isinstance(row.get("label"), str) for row in rows):
        raise UsageError("Each of the labels is a dict or a row, with `label` and the columns to set.")
    return list(map(dict, rows))


def _changed(dataset: Dataset, old: Label, row: dict[str, Any]) -> Label:
    # pandas keeps whole numbers as floats where some are null.
    whole = {
        key: int(own)
        for key, own in row.items()
        if isinstance(own, float) and own % 1 == 0 and abs(own) < 2**53
    }
    new = to_label(asdict(old) | row | whole)
    if new.label_id is None:
        raise DataError(f"The label {old.label!r} needs a label_id. Give one, or leave that column out.")
    is_void = dataset.meaning.has_void and old.label not in dataset.meaning.void_labels
    if is_void and old.label_id != new.label_id == dataset.void_id:
        raise DataError(
            f"The label {old.label!r} cannot have the id {new.label_id}, which is void. Give another."
        )
    return with_first_id(new, first_id(old)) if dataset.meaning.task == Task.SEMANTIC else new
