"""The `extra` column: a JSON object with one top-level key per format."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from arrowseg.diagnostics.errors import DataError
from arrowseg.diagnostics.limits import MAX_NESTING


def pack_extra(key: str, values: Mapping[str, Any]) -> str | None:
    """The text `{key: values}`, or None when there is nothing to keep."""
    return extra_text({key: values}) if values else None


def pack_extras(key: str, rows: Sequence[Mapping[str, Any]]) -> list[str | None]:
    """`pack_extra` of each, which is quicker for many."""
    lines = msgspec.json.Encoder().encode_lines([{key: values} for values in rows]).decode()
    texts = lines.split("\n")[:-1]
    if lines.count("[") + lines.count("{") > 2 * len(rows):
        check_nesting([dict(values) for values in rows])
    return [text if values else None for text, values in zip(texts, rows, strict=True)]


def unpack_extra(key: str, text: str | None) -> dict[str, Any]:
    """What `pack_extra` kept under `key`, or an empty dict."""
    values = msgspec.json.decode(text).get(key) if text else None
    return values if isinstance(values, dict) else {}


def extra_text(document: Mapping[str, Any]) -> str:
    text = msgspec.json.encode(document)
    # This counts the brackets twice as quickly as `count` does.
    if len(text) - len(text.replace(b"[", b"").replace(b"{", b"")) > MAX_NESTING:
        check_nesting(document)
    return text.decode()


def check_nesting(value: object) -> None:
    level: list[Any] = [value]
    for _ in range(MAX_NESTING + 1):
        containers = [v.values() if type(v) is dict else v for v in level if type(v) in (dict, list, tuple)]
        if not containers:
            return
        level = [child for container in containers for child in container]
    raise DataError(f"a value is nested more than {MAX_NESTING} levels deep. Flatten it or remove it.")
