"""From a column's values to labels, and what those mean."""

from collections.abc import Collection, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

from msgspec.structs import replace

from arrowseg.diagnostics.errors import DataError, UsageError
from arrowseg.formats.vector.discovery import Found, listed
from arrowseg.model.meaning import Meaning, Task, is_background_name, is_void_name, made_up_name
from arrowseg.model.records import Dataset, Label

# The label of a feature that has none. Somebody drew it, so it is no background, but its class is unknown.
NO_LABEL = "unlabelled"
# The column that our own GeoParquet has.
_USUAL_COLUMN = "label"
_MOST_TOLD = 8


class Labelling(NamedTuple):
    # For each feature.
    names: list[str]
    # Those that the dataset which is followed does not have.
    labels: list[Label]
    # The places of the features that have no value.
    nameless: list[int]
    notes: list[str]


def label_features(
    found: Found, column: str | None, named: Sequence[Label], follows: Dataset | None, like: Dataset | None
) -> Labelling:
    """`named` are the user's names for numbers. They win over those of the dataset that is followed."""
    values, notes = _values(found, column)
    known = follows.labels if follows else ()
    by_number = {label.label_id: label for label in (*_blank_of(like), *known, *named)}
    labels: dict[str, Label] = {}
    by_value, numbers = {}, {}
    for key in dict.fromkeys(zip(map(type, values), values, strict=True)):
        value = _plain(key[1], column)
        if isinstance(value, int):
            label = numbers[value] = by_number.get(value) or Label(made_up_name(value), value)
        else:
            label = Label(value or NO_LABEL)
        by_value[key] = labels.setdefault(label.label, label).label
    if told := [f"{n} as {own.label!r}" for n, own in sorted(numbers.items())[:_MOST_TOLD] if not named]:
        more = ", and so on" if len(numbers) > _MOST_TOLD else ""
        notes.append(f"Read {', '.join(told)}{more}. To change that, give names in classes= (--classes).")

    names, taken = {label.label for label in known}, {label.label_id for label in known}
    new = [
        label
        if label.label_id not in taken and label not in _blank_of(like)
        else replace(label, label_id=None)
        for label in ({own.label: own for own in named} | dict(sorted(labels.items()))).values()
        if label.label not in names
    ]
    blank = {key for key in by_value if _plain(key[1], column) is None}
    keys = list(zip(map(type, values), values, strict=True))
    nameless = [place for place, key in enumerate(keys) if key in blank] if blank else []
    if len(nameless) == len(values):
        raise DataError(f"its column {column!r} is empty. Give another as label_column= (--label-column).")
    return Labelling(list(map(by_value.__getitem__, keys)), new, nameless, notes)


def meaning_of(names: Collection[str], like: Dataset | None) -> tuple[Meaning, int]:
    """And the value of a pixel with no mask. Features are objects on a background, whatever `like` is."""
    theirs = like.meaning if like else Meaning()
    ids = {label.label: label.label_id for label in like.labels} if like else {}
    background = theirs.background or min(filter(is_background_name, names), default=None)
    meaning = replace(
        theirs,
        task=Task.INSTANCES,
        stuff_by_default=False,
        has_void=False,
        background=background,
        void_labels=tuple(dict.fromkeys([*theirs.void_labels, *sorted(filter(is_void_name, names))])),
    )
    fill = ids.get(theirs.background or "")
    return meaning, (like.void_id if like else 0) if fill is None else fill


def _values(found: Found, column: str | None) -> tuple[list[Any], list[str]]:
    properties = found.layer.properties
    names = properties.names()
    mend = f"one of {listed(names)} as label_column= (--label-column)"
    if column is None and _USUAL_COLUMN not in names:
        note = f"Every feature has the label {found.name!r}. To change that, give {mend}."
        return [found.name] * len(found.layer.ids), [note] if names else []
    if column is not None and column not in names:
        mend = f"Give {mend}" if names else "It has none, so leave out label_column= (--label-column)"
        raise UsageError(f"{found.file} has no column {column!r}. {mend}.")
    values = properties.column(column or _USUAL_COLUMN)
    if not {list, dict, bytes}.isdisjoint(map(type, values)):
        raise DataError(
            f"its column {column or _USUAL_COLUMN!r} holds neither names nor numbers. Give {mend}."
        )
    # NaN is not equal to itself, so each would be a value of its own.
    return [value if value == value else None for value in values], []


def _plain(value: Any, column: str | None) -> int | str | None:
    """A class's number, its name, or None."""
    if value is None or isinstance(value, bool):
        return None if value is None else str(value).lower()
    if not isinstance(value, int | float | Decimal):
        return str(value).strip() or None
    if not -(2**63) < value < 2**63 or value % 1:
        raise DataError(
            f"its column {column or _USUAL_COLUMN!r} has {value}, which is an amount and no class. "
            "Give a column of names or whole numbers as label_column= (--label-column)."
        )
    return number if (number := int(value)) >= 0 else str(number)


def _blank_of(like: Dataset | None) -> list[Label]:
    """What the value stands for that makes no row in the class maps which the features are like."""
    if like is None or like.meaning.task is not Task.SEMANTIC or not like.labels:
        return []
    return [
        Label(NO_LABEL if like.meaning.has_void else like.meaning.background or "background", like.void_id)
    ]
