"""Two `extra`s that hold each other: theirs under our `vidlabel` key, and ours under their `arrowseg` key."""

from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec import Raw

from arrowseg.model.extras import check_nesting

KEY = "vidlabel"
_OURS = "arrowseg"

_top_level = msgspec.json.Decoder(dict[str, Raw]).decode


def from_vidlabel(theirs: str | None) -> tuple[str | None, dict[str, Any]]:
    """A row's `extra` as we store it, and the columns that an earlier export put inside it."""
    if theirs is None:
        return None, {}
    check_nesting(msgspec.json.decode(theirs))
    keys = _top_level(theirs)
    if _OURS not in keys:
        return f'{{"{KEY}":{theirs}}}', {}
    ours = msgspec.json.decode(keys.pop(_OURS), type=dict[str, Any])
    return joined(ours.pop("extra", None), keys), ours


def to_vidlabel(stored: str | None, columns: Mapping[str, Any]) -> str | None:
    """The inverse of `from_vidlabel`. With nothing of ours to add, their text comes back to the letter."""
    others = _top_level(stored) if stored else {}
    theirs = others.pop(KEY) if bytes(others.get(KEY, b"")).startswith(b"{") else None
    ours = present({**columns, "extra": others})
    if not ours:
        return None if theirs is None else bytes(theirs).decode()
    return msgspec.json.encode({**(_top_level(theirs) if theirs else {}), _OURS: ours}).decode()


def from_document(document: dict[str, Any]) -> tuple[str | None, dict[str, Any]]:
    """For a JSON document: what is left of it as our `extra`, and the columns in its own `extra`."""
    check_nesting(document)
    inner = document.get("extra")
    ours = msgspec.convert(inner.pop(_OURS, {}) if isinstance(inner, dict) else {}, dict[str, Any])
    return joined(ours.pop("extra", None), present(document)), ours


def to_document(stored: str | None, columns: Mapping[str, Any], *, own: bool) -> dict[str, Any]:
    """The inverse of `from_document`. Only a dataset that came from vidlabel has its keys to put back."""
    others = msgspec.json.decode(stored) if stored else {}
    document: dict[str, Any] = others.pop(KEY) if own and isinstance(others.get(KEY), dict) else {}
    ours = present({**columns, "extra": others})
    return {**document, "extra": {**(document.get("extra") or {}), **({_OURS: ours} if ours else {})}}


def joined(others: object, theirs: Mapping[str, Any]) -> str | None:
    document = {**msgspec.convert(others or {}, dict[str, Any]), **({KEY: theirs} if theirs else {})}
    return msgspec.json.encode(document).decode() if document else None


def present(values: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value not in (None, {}, [], ())}
