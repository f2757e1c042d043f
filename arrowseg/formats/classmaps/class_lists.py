"""The option `classes`: a list of names, a dict of colours, or a text, CSV or JSON file of either."""

import csv
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from arrowseg.diagnostics.errors import DataError, UsageError
from arrowseg.formats.common.reading import blame, read_json, read_lines, read_yaml
from arrowseg.io.volumes.location import Location
from arrowseg.model.records import Label

Classes = Sequence[str] | Mapping[str, Any] | Location

_NAME_COLUMNS = ("name", "classname", "labelname", "class", "label", "category", "classes")
_ID_COLUMNS = ("pixelvalue", "value", "id", "idx", "index", "classid", "labelid", "code")
_COLOUR_COLUMNS = ("color", "colour", "rgb", "hex")
_CHANNEL_COLUMNS = (("r", "g", "b"), ("red", "green", "blue"))
_DELIMITERS = ("\t", ";", ",")
_HEADER_ROWS = 10
_RGB = r"(?P<colour>\d{1,3}[\s,]+\d{1,3}[\s,]+\d{1,3})"
# The forms of a line in a list with no header. All its lines must have the same one.
_LINES = [
    re.compile(form)
    for form in (
        # CVAT's, which ends in the class's parts and actions.
        rf"(?P<name>[^:]+?)\s*:\s*{_RGB}?\s*:[^:]*:[^:]*",
        rf"{_RGB}[\s,;]+(?P<name>\D.*)",
        rf"(?P<name>\D.*?)[\s,;:]+{_RGB}:*",
        r"(?P<id>\d+)\s*[\s,;:]\s*(?P<name>\D.*)",
        r"(?P<name>\D.*?)\s*[\t,;:]\s*(?P<id>\d+)",
    )
]
_FORMS = (
    "List one name on each line from value 0, or give a table with the columns name and id, and perhaps r, "
    "g and b."
)


class ClassList(NamedTuple):
    labels: list[Label]
    # False where the values are only the classes' positions.
    has_ids: bool

    def values_by_colour(self) -> dict[int, int]:
        """The values by their colours, as `LabelMap.from_colour_png` numbers those."""
        return {colour_value(own.color): own.label_id or 0 for own in reversed(self.labels) if own.color}

    def names(self) -> list[str]:
        """A name for each value from 0."""
        named = {label.label_id or 0: label.label for label in self.labels}
        return [named.get(value, f"class_{value}") for value in range(max(named) + 1)]


def colour_value(colour: str) -> int:
    return int.from_bytes(bytes.fromhex(colour[1:]), "little")


def read_classes(classes: object) -> ClassList:
    if isinstance(classes, Location):
        readers: dict[str, Callable[[Location], Any]] = {
            ".json": read_json,
            ".yaml": read_yaml,
            ".yml": read_yaml,
        }
        read = readers.get(classes.suffix.lower())
        content = read(classes) if read else read_lines(classes)
        with blame(classes):
            return class_list(_from_value(content) if read else _from_lines(content))
    try:
        if isinstance(classes, Iterable) and not isinstance(classes, str | Mapping):
            classes = list(classes)
        return class_list(_from_value(classes))
    except DataError as error:
        raise UsageError(f"classes is {classes!r}: {error}") from error


class ClassEntry(NamedTuple):
    name: object
    id: object = None
    colour: object = None


def _from_value(value: Any) -> list[ClassEntry]:
    if isinstance(value, Mapping):
        for key in ("classes", "labels", "categories", "names", "id2label"):
            if isinstance(value.get(key), list | Mapping):
                return _from_value(value[key])
        return [_from_pair(key, item) for key, item in value.items()]
    if not isinstance(value, list):
        raise DataError("it is no list of classes. Give names, such as ['background', 'road'].")
    return [_from_columns(item) if isinstance(item, Mapping) else ClassEntry(item) for item in value]


def _from_pair(key: object, item: Any) -> ClassEntry:
    if isinstance(item, Mapping):
        return _from_columns({"id" if str(key).isdecimal() else "name": key, **item})
    if isinstance(item, str) and str(key).isdecimal():
        return ClassEntry(item, id=key)
    return ClassEntry(key, id=item) if isinstance(item, int) else ClassEntry(key, colour=item)


def _from_columns(row: Mapping[Any, Any]) -> ClassEntry:
    values = {_column_name(key): value for key, value in row.items()}
    name, id_, colour = (
        next((values[column] for column in columns if column in values), None)
        for columns in (_NAME_COLUMNS, _ID_COLUMNS, _COLOUR_COLUMNS)
    )
    for channels in _CHANNEL_COLUMNS:
        if values.keys() >= set(channels):
            colour = [values[channel] for channel in channels]
    return ClassEntry(name, id_, colour)


def _column_name(text: object) -> str:
    return re.sub(r"[^a-z]", "", str(text).lower())


def _from_lines(lines: list[str]) -> list[ClassEntry]:
    lines = [line for line in lines if not line.startswith("#")]
    for delimiter in _DELIMITERS:
        rows = [
            [cell.strip() for cell in row]
            for row in csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        ]
        for number, header in enumerate(rows[:_HEADER_ROWS]):
            if _is_header(header):
                return [_from_row(header, row) for row in rows[number + 1 :] if any(row) and row != header]
    for form in _LINES:
        if all(found := [form.fullmatch(line) for line in lines]):
            parts = [match.groupdict() for match in found if match]
            return [ClassEntry(part["name"].strip('"'), part.get("id"), part.get("colour")) for part in parts]
    for line in lines:
        if re.search(r"\t|[,;:]\s*\d|^\d+\s*[,;:]|;", line):
            raise DataError(f"its line {line!r} is no plain name, and its lines have no one form. {_FORMS}")
    return [ClassEntry(line) for line in lines]


def _is_header(row: Sequence[str]) -> bool:
    columns = set(map(_column_name, row))
    has_values = not columns.isdisjoint((*_ID_COLUMNS, *_COLOUR_COLUMNS, "r", "red"))
    return has_values and not columns.isdisjoint(_NAME_COLUMNS)


def _from_row(header: Sequence[str], row: Sequence[str]) -> ClassEntry:
    if any(row[len(header) :]) or any(header[len(row) :]):
        raise DataError(
            f"its row {row} does not have the columns {header}. Put a name that has a comma in quotes."
        )
    return _from_columns(dict(zip(header, row, strict=False)))


def class_list(entries: Sequence[ClassEntry]) -> ClassList:
    labels = []
    for position, (name, id_, colour) in enumerate(entries):
        if not isinstance(name, str) or not name:
            raise DataError(f"class {position} has no name. Give names, such as ['background', 'road'].")
        value = position if id_ is None else _whole(id_, name, below=2**32)
        labels.append(Label(name, value, color=None if colour in (None, "") else _colour(colour, name)))
    if not labels:
        raise DataError(f"it lists no class. {_FORMS}")
    if len({label.label_id for label in labels}) < len(labels):
        raise DataError("two classes have the same id. Give each its own.")
    return ClassList(labels, any(entry.id is not None for entry in entries))


def _whole(value: object, name: str, *, below: int) -> int:
    # A spreadsheet may write 3 as 3.0.
    if (match := re.fullmatch(r"([0-9]{1,10})(\.0+)?", str(value).strip())) and int(match[1]) < below:
        return int(match[1])
    raise DataError(
        f"the class {name!r} has {value!r} where a whole number from 0 to {below - 1} belongs. Correct it."
    )


def _colour(value: Any, name: str) -> str:
    if isinstance(value, str) and (match := re.fullmatch(r"#?([0-9a-f]{6})", value.lower())):
        return f"#{match[1]}"
    channels = re.findall(r"[^\s,()\[\]]+", value) if isinstance(value, str) else value
    if not isinstance(channels, Iterable) or len(channels := list(channels)) != 3:
        raise DataError(
            f"the class {name!r} has the colour {value!r}. Give it as red, green and blue, or #rrggbb."
        )
    return f"#{bytes(_whole(channel, name, below=256) for channel in channels).hex()}"
