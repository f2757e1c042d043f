"""Predictions whose values are not the ids of their truth's labels, but a benchmark's or the user's own."""

from collections.abc import Set
from itertools import count
from typing import NamedTuple

from msgspec.structs import replace

from arrowseg.diagnostics.errors import DataError
from arrowseg.formats.classmaps.legend import Declared
from arrowseg.model.meaning import is_background_name, is_void_name
from arrowseg.model.records import Dataset, Label

_USUAL_VOID = 255
_SAY = "Name the class of each value with classes= (--classes)."


class LikeNumbering(NamedTuple):
    # The truth's, and any that only the predictions have.
    labels: list[Label]
    # The label's id for each value. Any other value makes no row.
    stands_for: dict[int, int]


def like_numbering(declared: Declared, seen: Set[int], whole_of: str | None) -> LikeNumbering | None:
    """None if the values are the labels' ids."""
    truth = declared.follows
    if truth is None or declared.is_appended:
        return None
    if declared.has_own_list:
        return _by_names(declared, truth, seen, whole_of)
    if declared.background is not None:
        return None
    return _by_original_ids(declared, truth, seen - {declared.void, truth.void_id, _USUAL_VOID}, whole_of)


def _by_names(
    declared: Declared, truth: Dataset, seen: Set[int], whole_of: str | None
) -> LikeNumbering | None:
    ids = {label.label: label.label_id or 0 for label in truth.labels}
    own = declared.listed.by_value()
    if all(ids.get(label.label, value) == value for value, label in own.items()):
        return None
    taken = {truth.void_id, *ids.values()}
    free = (number for number in count(max(ids.values()) + 1) if number not in taken)
    is_blank = is_void_name if truth.meaning.has_void else is_background_name
    labels = list(truth.labels)
    for label in own.values():
        if label.label not in ids and not is_blank(label.label):
            labels.append(replace(label, label_id=ids.setdefault(label.label, next(free))))
    stands_for = {value: ids[label.label] for value, label in own.items() if label.label in ids}
    stands_for.pop(declared.void if declared.void is not None else -1, None)
    if (background := truth.meaning.background) in ids:
        stands_for.setdefault(declared.background or 0, ids[background or ""])
    unnamed = sorted(seen - own.keys() - {0, _USUAL_VOID, declared.void, declared.background})
    if unnamed and whole_of is not None:
        raise DataError(
            f"The maps of {whole_of!r} number the classes otherwise than {truth.name!r} does, and their "
            f"value {unnamed[0]} has no name. {_SAY}"
        )
    return LikeNumbering(labels, stands_for)


def _by_original_ids(
    declared: Declared, truth: Dataset, seen: Set[int], whole_of: str | None
) -> LikeNumbering | None:
    ids = {label.label_id: label.label for label in truth.labels}
    originals = {own.original_id: own.label_id or 0 for own in truth.labels if own.original_id is not None}
    unscored = [id_ for id_, name in ids.items() if name in truth.meaning.unscored_labels]
    if not originals:
        return None
    if all(originals.get(value, -1) == value for value in seen):
        # A model may count just the scored classes from 0, and then seems to predict the others.
        is_unsure = not seen.isdisjoint(unscored) and max(seen) < len(ids) - len(unscored)
    elif seen <= ids.keys():
        is_unsure = declared.may_have_original_ids and seen <= originals.keys() and not declared.is_settled
    elif seen <= originals.keys() or (declared.may_have_original_ids and max(seen) <= max(originals)):
        return LikeNumbering(list(truth.labels), originals)
    else:
        is_unsure = not declared.is_settled and not originals.keys().isdisjoint(seen - ids.keys())
    if is_unsure and whole_of is not None:
        raise DataError(
            f"The maps of {whole_of!r} have the values {', '.join(map(str, sorted(seen)[:12]))}, and "
            f"{truth.name!r} has two ways to number its classes, which these do not tell apart. {_SAY}"
        )
    return None
