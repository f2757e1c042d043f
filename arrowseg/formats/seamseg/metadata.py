"""`metadata.bin`: its maps, its categories, and its unknown values as JSON for `extra`."""

import base64
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import msgspec
import umsgpack
from msgspec import Meta, Raw

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.errors import DataError
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.formats.common.names import source_names
from arrowseg.formats.common.reading import distinct_labels
from arrowseg.model.palette import label_rgb
from arrowseg.model.records import Label

NAME = "seamseg"
FILE = "metadata.bin"
VOID = 255

# Our own keys in `extra`. All others are the source's.
PACKED = "$msgpack"
ABSENT = "$absent"
CATEGORY_COUNT = "$categories"

# A source may leave these out, or have values that the labels table cannot hold.
OPTIONAL = ("num_thing", "palette", "original_ids")

_MAP = msgspec.msgpack.Decoder(dict[Any, Raw])
_Channel = Annotated[int, Meta(ge=0, le=255)]
_Int64 = Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)]


def fields(data: bytes | Raw) -> dict[Any, Raw]:
    """A map's values, undecoded. Walking them proves their lengths, so none can claim memory later."""
    return {text(key): value for key, value in _MAP.decode(data).items()}


def text(value: Any) -> Any:
    """Python 2 wrote its strings as binary."""
    return value.decode() if type(value) is bytes else value


def take(values: dict[Any, Raw], key: str, type_: Any = Any) -> Any:
    """Remove a required value from a map, and decode it."""
    if key not in values:
        raise DataError(f"it has no {key!r}. Add that key.")
    try:
        return msgspec.msgpack.decode(values.pop(key), type=type_)
    except msgspec.ValidationError as error:
        raise DataError(f"its {key!r} is wrong: {error}. Correct that value.") from error


def to_json(values: Mapping[Any, Raw]) -> dict[str, Any]:
    """Values that JSON holds exactly stay readable. The rest go, as base64 msgpack, under one key."""
    kept: dict[str, Any] = {}
    packed = {}
    for key, raw in values.items():
        try:
            value = msgspec.msgpack.decode(raw)
            exact = msgspec.json.decode(msgspec.json.encode(value)) == value
        except (TypeError, ValueError):
            exact = False
        if exact and type(key) is str and not key.startswith("$"):
            kept[key] = value
        else:
            packed[key] = raw
    if packed:
        kept[PACKED] = base64.b64encode(msgspec.msgpack.encode(packed)).decode()
    return kept


def from_json(kept: Mapping[str, Any]) -> dict[Any, Any]:
    """The inverse of `to_json`, as values for u-msgpack to write."""
    values: dict[Any, Any] = {key: value for key, value in kept.items() if not key.startswith("$")}
    if PACKED in kept:
        try:
            # A timestamp stays an extension, because a datetime would drop its nanoseconds.
            options: Any = {"allow_invalid_utf8": True, "ext_handlers": {-1: lambda extension: extension}}
            values.update(umsgpack.unpackb(base64.b64decode(kept[PACKED]), **options))
        except (TypeError, ValueError, RecursionError, umsgpack.UnpackException):
            values[PACKED] = kept[PACKED]
    return values


def describe(labels: Sequence[Label]) -> dict[str, Any]:
    """The `meta` map for labels in category order."""
    stuff = sum(label.is_thing is False for label in labels)
    return {
        "categories": list(source_names(labels).values()),
        "num_stuff": stuff,
        "num_thing": len(labels) - stuff,
        "palette": [list(label_rgb(label)) for label in labels],
        "original_ids": [x.label_id if x.original_id is None else x.original_id for x in labels],
    }


def read_meta(data: Raw, notices: NoticeLog) -> tuple[list[Label], dict[str, Any]]:
    """The labels, and whatever else of the `meta` map `describe` would not give back."""
    meta = fields(data)
    names = [text(name) for name in take(meta, "categories", list)]
    if not all(type(name) is str and name for name in names):
        raise DataError("its 'categories' are not all names. Give each category a name.")
    stuff = take(meta, "num_stuff", Annotated[int, Meta(ge=0, le=len(names))])
    given = {key: msgspec.msgpack.decode(meta[key]) for key in OPTIONAL if key in meta}
    labels = distinct_labels(
        Label(
            name,
            number,
            is_thing=number >= stuff,
            color=_color(_entry(given.get("palette"), number, tuple[_Channel, _Channel, _Channel])),
            original_id=_entry(given.get("original_ids"), number, _Int64),
        )
        for number, name in enumerate(names)
    )
    regular = describe(labels)
    for key, value in given.items():
        if value == regular[key]:
            del meta[key]
        else:
            message = "These keys of metadata.bin do not fit its categories, and were kept in `extra`."
            notices.add(Code.IRREGULAR_METADATA, message, key)
    kept = to_json(meta)
    if absent := [key for key in OPTIONAL if key not in given]:
        kept[ABSENT] = absent
    if absent or any(key in meta for key in OPTIONAL):
        kept[CATEGORY_COUNT] = len(labels)
    return labels, kept


def write_meta(labels: Sequence[Label], kept: Mapping[str, Any]) -> dict[Any, Any]:
    """The inverse of `read_meta`. The source's irregular lists only fit the source's own categories."""
    regular, unknown = describe(labels), from_json(kept)
    if kept.get(CATEGORY_COUNT) == len(labels):
        absent = kept[ABSENT] if type(kept.get(ABSENT)) is list else []
        regular = {k: v for k, v in regular.items() if k not in OPTIONAL or k not in [*absent, *unknown]}
    return regular | {key: value for key, value in unknown.items() if key not in regular}


def _entry(values: Any, index: int, type_: Any) -> Any:
    try:
        return msgspec.convert(values[index], type_)
    except (TypeError, LookupError, msgspec.ValidationError):
        return None


def _color(rgb: tuple[int, int, int] | None) -> str | None:
    return None if rgb is None else f"#{bytes(rgb).hex()}"
