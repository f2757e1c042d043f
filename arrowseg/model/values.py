"""Users' dicts and arrays, as records."""

from collections.abc import Mapping
from typing import Any, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from arrowseg.diagnostics.errors import DataError, UsageError, check_names
from arrowseg.masks.codecs import headers
from arrowseg.masks.raster import encode_raster
from arrowseg.masks.runs import Runs
from arrowseg.model.annotations import Annotation
from arrowseg.model.batches import BOX_COLUMNS
from arrowseg.model.extras import extra_text
from arrowseg.model.records import Asset, Label, Sample
from arrowseg.model.rules import box_area, check_label, header_fault, measure, refusal, row_fault, tight_blob

_Record = TypeVar("_Record", Annotation, Asset, Label, Sample)

_ROW_KEYS = {*Annotation.__struct_fields__, *BOX_COLUMNS, "video_id", "dataset"}


def to_record(type_: type[_Record], values: Mapping[str, Any], what: str) -> _Record:
    """A record whose fields have been checked against their types."""
    plain = {key: _plain(value) for key, value in values.items() if value is not None}
    try:
        if isinstance(plain.get("extra"), Mapping):
            plain["extra"] = extra_text(msgspec.to_builtins(plain["extra"], enc_hook=_builtin))
        if type(plain.get("is_crowd")) is int and plain["is_crowd"] in (0, 1):
            plain["is_crowd"] = bool(plain["is_crowd"])
        record = msgspec.convert(plain, type_)
        msgspec.msgpack.encode(record)  # Refuses text that is not Unicode, and numbers past 64 bits.
    except (ValueError, TypeError, OverflowError, RecursionError) as error:
        raise DataError(f"{what} cannot be stored: {error}.") from error
    return record


def to_label(value: str | Mapping[str, Any]) -> Label:
    values = dict(value) if isinstance(value, Mapping) else {"label": value}
    if "label" not in values and "name" in values:
        values["label"] = values.pop("name")
    check_names("label attribute", values, Label.__struct_fields__)
    if isinstance(values.get("color"), str):
        values["color"] = values["color"].lower()
    label = to_record(Label, values, f"The label {values.get('label')!r}")
    check_label(label)
    return label


def to_annotation(given: Mapping[str, Any], sample: Sample, codec: str, what: str) -> Annotation:
    """A row that keeps every rule. A box or an area that is given with a mask must agree with it."""
    check_names("annotation key", given, _ROW_KEYS)
    values = {"origin": "other"} | {key: value for key, value in given.items() if value is not None}
    # A row that is copied from a table gets a new dataset and id.
    values.pop("dataset", None)
    values.pop("annotation_id", None)
    if values.pop("video_id", sample.video_id) != sample.video_id:
        raise DataError(f"{what} names another sample, {given['video_id']!r}. Add it to that one.")
    corners = [values.pop(name, None) for name in BOX_COLUMNS]
    if corners != [None] * 4:
        if "box" in values:
            raise DataError(f"{what} has both a box and corners. Give one of them.")
        values["box"] = corners
    values.setdefault("kind", "mask" if "mask" in values else "box" if "box" in values else "marker")
    if "mask" in values:
        try:
            values["mask"] = to_blob(values["mask"], values["kind"], codec)
        except (DataError, UsageError) as error:
            raise DataError(f"{what}: {error}") from error
    row = to_record(Annotation, values, what)
    if code := row_fault(row, sample):
        raise refusal(what, code)
    return _measured(row, sample, what)


def to_array(given: Any) -> NDArray[Any]:
    """A 2-D array from NumPy's or a CPU tensor, without the leading axes of length one that models add."""
    try:
        pixels = np.asarray(given.detach() if hasattr(given, "detach") else given)
    except (TypeError, ValueError, RuntimeError) as error:
        raise UsageError(f"This is no NumPy array or CPU tensor: {error}") from error
    while pixels.ndim > 2 and len(pixels) == 1:
        pixels = pixels[0]
    return pixels


def to_blob(mask: Any, kind: str, codec: str) -> bytes:
    if isinstance(mask, bytes | bytearray | memoryview):
        return bytes(mask)
    if isinstance(mask, Mapping) and kind != "raster":
        return Runs.from_rle([mask]).encode(codec)[0]
    pixels = to_array(mask)
    if kind == "raster":
        return encode_raster(pixels)
    if pixels.dtype.kind in "iu" and (pixels[pixels != 0] != pixels.max(initial=0)).any():
        raise UsageError("This mask has several values. Give one class at a time, as in `classes == 3`.")
    return Runs.from_arrays([pixels]).encode(codec)[0]


def _measured(row: Annotation, sample: Sample, what: str) -> Annotation:
    if row.mask is None:
        if row.mask_codec is not None or row.area not in (None, box_area(row.box)):
            raise refusal(what, "bad_codec" if row.mask_codec else "wrong_area")
        return row
    try:
        [header] = headers([row.mask]).each()
        code = header_fault(row, sample, header)
        box, area = (None, None) if code else measure([row.mask])[0]
    except DataError as error:
        raise DataError(f"{refusal(what, 'bad_blob')} {error}") from error
    if code == "wrong_frame_size":
        sizes = f"Its shape is {header.height, header.width}, not {sample.height, sample.width}."
        raise DataError(f"{refusal(what, code)} {sizes}")
    if code or row.box not in (None, box) or row.area not in (None, area):
        raise refusal(what, code or ("wrong_area" if row.box in (None, box) else "wrong_box"))
    return msgspec.structs.replace(row, mask=tight_blob(row.mask, box), area=area)


def _plain(value: Any) -> Any:
    """NumPy and torch numbers, and arrays of them, as Python's own."""
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value.tolist() if hasattr(value, "tolist") else value


def _builtin(value: Any) -> Any:
    if not hasattr(value, "tolist"):
        raise TypeError(f"extra holds a {type(value).__name__}, which is not JSON")
    return value.tolist()
