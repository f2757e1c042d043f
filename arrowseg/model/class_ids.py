"""The user's own numbers for classes, as `frames` and `write` take them."""

from collections.abc import Collection, Mapping
from itertools import count
from numbers import Integral
from typing import Any

from arrowseg.diagnostics.errors import UsageError
from arrowseg.model.meaning import Meaning


def to_class_ids(classes: Any) -> dict[str, int]:
    ids = classes
    if isinstance(classes, list | tuple):
        ids = {name: number for number, name in enumerate(classes)}
    if not isinstance(ids, Mapping) or not all(
        isinstance(name, str) and isinstance(id_, Integral) and 0 <= int(id_) < 2**63
        for name, id_ in ids.items()
    ):
        raise UsageError(
            f"classes is {classes!r}. Give a dict from labels to ids from 0, or a list of labels."
        )
    return {name: int(id_) for name, id_ in ids.items()}


def fill_of(ids: Mapping[str, int], meaning: Meaning) -> int:
    """The value of a pixel with none of these classes: the background's, or else 0 if that is free."""
    if not meaning.has_void and meaning.background and meaning.background in ids:
        return ids[meaning.background]
    return free_fill(ids.values()) if 0 in ids.values() else 0


def free_fill(ids: Collection[int | None]) -> int:
    """255, or else the highest number of a wider type that is no label's id."""
    return next(fill for bits in (8, 16, 32, 64) if (fill := 2**bits - 1) not in ids)


def background_beside_void(ids: Mapping[str, int | None], meaning: Meaning, void: int) -> int:
    """The value of background in a dataset with void. A merge may bring samples that have it with no mask."""
    own, taken = ids.get(meaning.background or ""), {void, *ids.values()}
    return next(value for value in count() if value not in taken) if own is None else own
