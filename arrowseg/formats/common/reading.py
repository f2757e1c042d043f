"""Reading a source's folders and files, with errors that name the file."""

import codecs
import re
from collections.abc import Iterable
from typing import Any

import msgspec

from arrowseg.diagnostics.blame import blame as blame
from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.errors import DataError
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.io.volumes.location import Location
from arrowseg.masks.labelmap import LabelMap
from arrowseg.model.records import Label

# In order of preference, where one image has several.
IMAGE_SUFFIXES = (
    ".png",
    ".jpg",
    ".jpeg",
    ".tif",
    ".tiff",
    ".webp",
    ".bmp",
    ".avif",
    ".jp2",
    ".mpo",
    ".heic",
    ".heif",
    ".dng",
    ".jfif",
    ".ppm",
    ".pgm",
)

_TEXT_OR_NOT_FINITE = re.compile(rb'("(?:[^"\\]++|\\.)*+"?)|NaN|-?Infinity', re.DOTALL)


def note_unknown(notices: NoticeLog, file: Location | str) -> None:
    notices.add(Code.UNKNOWN_FILE, "Files that the format does not use were left out.", file)


def read_text(file: Location) -> str:
    with blame(file):
        return _utf8(file.read()).decode()


def read_lines(file: Location) -> list[str]:
    """The lines of a text file that are not blank, stripped."""
    lines = read_text(file).replace("\r", "\n").split("\n")
    return [stripped for line in lines if (stripped := line.strip())]


def read_yaml(file: Location) -> Any:
    """Every value is text, so a class that is named `no` or `1.10` keeps its name."""
    import yaml

    text = read_text(file)
    with blame(file):
        try:
            return yaml.load(text, yaml.BaseLoader)
        except yaml.YAMLError as error:
            raise DataError(f"it is not valid YAML: {' '.join(str(error).split())}. Correct it.") from error


def read_json(file: Location, type_: Any = Any, *, notices: NoticeLog | None = None) -> Any:
    """A JSON file, checked against a type. Parts typed `msgspec.Raw` are left for a shard to parse.

    Python writes NaN and Infinity, which are not JSON. Given `notices`, they are counted and read as null.
    """
    with blame(file):
        data = _utf8(file.read())
        try:
            return _decode(data, type_)
        except msgspec.DecodeError:
            if notices is None or (b"NaN" not in data and b"Infinity" not in data):
                raise
        count = 0

        def nulled(match: re.Match[bytes]) -> bytes:
            nonlocal count
            count += match[1] is None
            return match[1] or b"null"

        data = _TEXT_OR_NOT_FINITE.sub(nulled, data)
        notices.add(
            Code.NOT_A_NUMBER, "NaN and Infinity are not JSON, and were read as null.", file, count=count
        )
        return _decode(data, type_)


def _decode(data: bytes, type_: Any) -> Any:
    try:
        return msgspec.json.decode(data, type=type_)
    except msgspec.DecodeError as error:
        if place := re.search(r"\(byte (\d+)\)$", str(error)):
            line, near = data.count(b"\n", 0, int(place[1])) + 1, data[int(place[1]) :][:20]
            error.args = (f"{error}, on line {line} at {near.decode(errors='replace')!r}",)
        raise


def read_label_map(file: Location) -> LabelMap:
    with blame(file):
        return LabelMap.from_png(file.read())


def distinct_labels(labels: Iterable[Label]) -> list[Label]:
    """The labels, with each repeat of a name renamed `name#<label_id>`."""
    by_name: dict[str, Label] = {}
    for label in labels:
        name = label.label
        while name in by_name:
            name = f"{name}#{label.label_id}"
        by_name[name] = msgspec.structs.replace(label, label=name)
    return list(by_name.values())


def _utf8(data: bytes) -> bytes:
    # UTF-16 without a mark is valid UTF-8 full of NULs, which would otherwise be misread as ids.
    if b"\0" in data[:64]:
        raise DataError("it is not UTF-8 text (it looks like UTF-16). Save it as UTF-8.")
    return data.removeprefix(codecs.BOM_UTF8)
