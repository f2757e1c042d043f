"""From a column's values to labels, and what those mean."""

from collections.abc import Collection, Mapping, Sequence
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
    if column is None and _USUAL_COLUMN in found.layer.properties.names():
        column = _USUAL_COLUMN
    values, notes = _values(found, column)
    plain = {value: _plain(value, column) for value in dict.fromkeys(values)}
    if set(plain.values()) == {None}:
        raise DataError(f"its column {column!r} is empty. Give another as label_column= (--label-column).")
    known, blank = follows.labels if follows else (), _blank_of(like)
    by_number = {label.label_id: label for label in (*blank, *known, *named)}
    numbers = {
        own: by_number.get(own) or Label(made_up_name(own), own) for own in plain.values() if type(own) is int
    }
    labels = {
        value: numbers[own] if isinstance(own, int) else Label(own or NO_LABEL)
        for value, own in plain.items()
    }
    if numbers and not named:
        notes.append(_note_of(numbers))
    # A number that stands for no class is no label's id.
    used = sorted({Label(own.label) if own in blank else own for own in labels.values()}, key=_order)
    return Labelling(
        [labels[value].label for value in values],
        _not_among([*named, *used], known),
        [place for place, value in enumerate(values) if plain[value] is None],
        notes,
    )


def _order(label: Label) -> tuple[str, bool]:
    return label.label, label.label_id is None


def _not_among(labels: Sequence[Label], known: Sequence[Label]) -> list[Label]:
    """The first of each name that is new. One whose id is taken is left to be given another."""
    found, taken = {label.label: label for label in known}, {label.label_id for label in known}
    for label in labels:
        found.setdefault(label.label, replace(label, label_id=None) if label.label_id in taken else label)
    return list(found.values())[len(known) :]


def _note_of(numbers: Mapping[int, Label]) -> str:
    told = [f"{number} as {numbers[number].label!r}" for number in sorted(numbers)[:_MOST_TOLD]]
    more = ", and so on" if len(numbers) > _MOST_TOLD else ""
    return f"Read {', '.join(told)}{more}. To change that, give names in classes= (--classes)."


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
    """For each feature, as keys of a dict. With them come the report's notes."""
    properties = found.layer.properties
    names = properties.names()
    mend = f"one of {listed(names)} as label_column= (--label-column)"
    if column is None:
        note = f"Every feature has the label {found.name!r}. To change that, give {mend}."
        return [found.name] * len(found.layer.ids), [note] if names else []
    if column not in names:
        mend = f"Give {mend}" if names else "It has none, so leave out label_column= (--label-column)"
        raise UsageError(f"{found.file} has no column {column!r}. {mend}.")
    values = properties.column(column)
    types = set(map(type, values))
    if types & {list, dict, bytes}:
        raise DataError(f"its column {column!r} holds neither names nor numbers. Give {mend}.")
    if types & {bool, float}:
        # True would be the key 1, and each NaN a key of its own.
        values = [str(own).lower() if type(own) is bool else own if own == own else None for own in values]
    return values, []


def _plain(value: Any, column: str | None) -> int | str | None:
    """A class's number, its name, or None."""
    if value is None:
        return None
    if not isinstance(value, int | float | Decimal):
        return str(value).strip() or None
    if not -(2**63) < value < 2**63 or value % 1:
        raise DataError(
            f"its column {column!r} has {value}, which is an amount and no class. "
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
