"""The option `classes`: a list of names, a dict of colours, or a text, CSV or JSON file of either."""

import csv
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any, NamedTuple

from arrowseg.diagnostics.errors import DataError, UsageError
from arrowseg.formats.common.reading import blame, read_json, read_lines, read_yaml
from arrowseg.io.volumes.location import Location
from arrowseg.model.meaning import is_background_name, is_void_name
from arrowseg.model.records import Label

Classes = Sequence[str] | Mapping[str, Any] | Location

# Headers that nobody would take for a class, and then those that may be one.
_PLAIN_HEADERS = ("classname", "labelname", "categoryname", "classnames", "names", "classes", "labels")
_NAME_COLUMNS = ("name", *_PLAIN_HEADERS, "class", "label", "category")
_ID_COLUMNS = (
    *("pixelvalue", "value", "id", "idx", "index", "classid", "labelid", "categoryid", "classindex"),
    *("code", "pixel", "trainid", "label", "class"),
)
_COLOUR_COLUMNS = ("color", "colour", "rgb", "hex", "rgbvalues")
_CHANNEL_COLUMNS = (("r", "g", "b"), ("red", "green", "blue"))
_THING_COLUMNS = ("isthing", "hasinstances", "instances")
_TRUTHS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_DELIMITERS = ("\t", ";", ",")
_HEADER_ROWS = 10
# LabelMe lists this first and numbers it -1, which its maps hold as 255.
_LABELME_VOID = ("__ignore__", 255)
_HEX = re.compile("#?([0-9a-f]{6})", re.IGNORECASE)
_RGB = r"(?P<colour>\d{1,3}[\s,]+\d{1,3}[\s,]+\d{1,3})"
_NAME, _ID, _GAP = r"(?P<name>(?=.*[^\W\d]).+?)", r"(?P<id>\d+)", r"[\s,;:]+"
# The forms of a line in a list with no header. All its lines must have the same one.
_LINES = [
    re.compile(form)
    for form in (
        # CVAT's, which ends in the class's parts and actions.
        rf"(?P<name>[^:]+?)\s*:\s*{_RGB}?\s*:[^:]*:[^:]*",
        rf"{_ID}{_GAP}{_RGB}{_GAP}{_NAME}",
        rf"{_RGB}{_GAP}{_NAME}",
        rf"{_ID}{_GAP}{_NAME}{_GAP}{_RGB}",
        rf"{_NAME}{_GAP}{_RGB}:*",
        rf"{_ID}\.?[\s,;:=]+{_NAME}",
        rf"{_NAME}\s*[\t,;:=]\s*{_ID}",
    )
]
_SPACED_ID = re.compile(rf"{_NAME} +{_ID}")
_LONGEST_LINE = 4000
_FORMS = (
    "List one name on each line from value 0, or give a table with the columns name and id, and perhaps r, "
    "g and b."
)


class ClassList(NamedTuple):
    labels: list[Label]
    # False where the values are only the classes' positions.
    has_ids: bool

    def by_value(self) -> dict[int, Label]:
        return {label.label_id or 0: label for label in self.labels}

    def by_colour(self) -> dict[int, list[Label]]:
        """The classes that have each colour, as `LabelMap.from_colour_png` numbers those."""
        owners = defaultdict(list)
        for label in self.labels:
            if label.color:
                owners[colour_value(label.color)].append(label)
        return dict(owners)

    def values_by_colour(self) -> dict[int, int]:
        """Less the colours that two classes share, unless both are void or both background."""
        owners = self.by_colour().items()
        return {colour: own[0].label_id or 0 for colour, own in owners if len(set(map(_kind, own))) == 1}

    def names(self) -> list[str]:
        """A name for each value from 0."""
        named = {label.label_id or 0: label.label for label in self.labels}
        return [named.get(value, f"class_{value}") for value in range(max(named) + 1)]


def _kind(label: Label) -> str:
    return "void" if is_void_name(label.label) else "bg" if is_background_name(label.label) else label.label


def colour_value(colour: str) -> int:
    return int.from_bytes(bytes.fromhex(colour[1:]), "little")


def read_classes(classes: object) -> ClassList:
    if isinstance(classes, Location):
        readers: dict[str, Callable[[Location], Any]] = {
            ".json": read_json,
            ".yaml": read_yaml,
            ".yml": read_yaml,
        }
        suffix = classes.suffix.lower()
        read = readers.get(suffix)
        content = read(classes) if read else read_lines(classes)
        with blame(classes):
            is_table = suffix in (".csv", ".tsv")
            return _class_list(_from_value(content) if read else _from_lines(content, is_table=is_table))
    try:
        if isinstance(classes, Iterable) and not isinstance(classes, str | Mapping):
            classes = list(classes)
        return _class_list(_from_value(classes))
    except DataError as error:
        raise UsageError(f"classes is {classes!r}: {error}") from error


class _Entry(NamedTuple):
    name: object
    id: object = None
    colour: object = None
    is_thing: object = None


def _from_value(value: Any) -> list[_Entry]:
    if isinstance(value, Mapping):
        for key in ("label_map", "classes", "labels", "categories", "names", "id2label"):
            if isinstance(value.get(key), list | Mapping) and value[key]:
                entries = _from_value(value[key])
                # Datumaro keeps the colours beside the names.
                colours = value.get("segmentation_colors")
                if isinstance(colours, list) and len(colours) == len(entries):
                    return [_Entry(own.name, own.id, rgb) for own, rgb in zip(entries, colours, strict=True)]
                return entries
        return [_from_pair(key, item) for key, item in value.items()]
    if not isinstance(value, list):
        raise DataError("it is no list of classes. Give names, such as ['background', 'road'].")
    return [_from_columns(item) if isinstance(item, Mapping) else _Entry(item) for item in value]


def _from_pair(key: object, item: Any) -> _Entry:
    if isinstance(item, Mapping):
        return _from_columns({"id" if str(key).isdecimal() else "name": key, **item})
    if isinstance(item, str | None) and str(key).isdecimal():
        return _Entry(item, id=key)
    if isinstance(key, tuple) or (str(key).startswith("#") and _HEX.fullmatch(str(key))):
        return _Entry(item, colour=key)
    is_id = isinstance(item, Integral | float) or (str(item).isdecimal() and not _HEX.fullmatch(str(item)))
    return _Entry(key, id=item) if is_id else _Entry(key, colour=item)


def _from_columns(row: Mapping[Any, Any]) -> _Entry:
    values = {_column_name(key): value for key, value in row.items()}
    # A column such as `class` holds the name, unless another does. Then it holds the id, if it is a number.
    name = next((values.pop(column) for column in _NAME_COLUMNS if column in values), None)
    values = {
        key: value for key, value in values.items() if key not in _NAME_COLUMNS or str(value).isdecimal()
    }
    id_, colour, is_thing = (
        next((values[column] for column in columns if column in values), None)
        for columns in (_ID_COLUMNS, _COLOUR_COLUMNS, _THING_COLUMNS)
    )
    for channels in _CHANNEL_COLUMNS:
        if values.keys() >= set(channels):
            colour = [values[channel] for channel in channels]
    return _Entry(name, id_, colour, is_thing)


def _column_name(text: object) -> str:
    return re.sub(r"[^a-z]", "", str(text).lower())


def _from_lines(lines: list[str], *, is_table: bool) -> list[_Entry]:
    lines = [line for line in lines if not line.startswith("#") and line.strip(",;")]
    if not lines:
        return []
    if max(map(len, lines)) > _LONGEST_LINE:
        raise DataError(f"it has a line of more than {_LONGEST_LINE:,} characters. {_FORMS}")
    if (entries := _from_table(lines)) is not None:
        return entries
    if len(lines) == 1 and not re.search(r"[,;:\t]\s*\d|^\d", lines[0]):
        lines = [name.strip() for name in re.split("[,;\t]", lines[0].strip(",;"))]
    for form in (*_LINES, _SPACED_ID):
        if all(found := [form.fullmatch(line.replace('"', "").strip(",;")) for line in lines]):
            parts = [match.groupdict() for match in found if match]
            entries = [_Entry(part["name"], part.get("id"), part.get("colour")) for part in parts]
            # A number after a space may be part of the name, as in `grade 1` and `grade 2`.
            if form is not _SPACED_ID or len({entry.name for entry in entries}) == len(entries) > 1:
                return entries
    names = [_plain_name(line, is_table=is_table) for line in lines]
    return [_Entry(name) for name in _below_header(names, is_table=is_table)]


def _from_table(lines: list[str]) -> list[_Entry] | None:
    """None if no line is the header of several columns."""
    for delimiter in (*_DELIMITERS, " "):
        reader = csv.reader((f"{line}\n" for line in lines), delimiter=delimiter, skipinitialspace=True)
        try:
            rows = [[cell.strip() for cell in row] for row in reader]
        except csv.Error as error:
            raise DataError(f"{error}. Close its quotes.") from error
        for number, header in enumerate(rows[: 1 if delimiter == " " else _HEADER_ROWS]):
            body = [row for row in rows[number + 1 :] if any(row) and row != header]
            # Beside the names, a column that we do not know may hold remarks, but not numbers.
            has_remarks = delimiter != " " and not any(cell.isdecimal() for row in body for cell in row)
            if _is_header(header, has_remarks=has_remarks):
                # pandas writes its index under a blank header.
                named = [header[0] or "code", *header[1:]] if any(row[0] for row in body) else header
                return [_from_row(named, row) for row in body]
    return None


def _plain_name(line: str, *, is_table: bool) -> str:
    name = line.strip(",;").strip()
    if len(name) > 1 and name[0] == name[-1] == '"' and '"' not in name[1:-1]:
        return name[1:-1].strip()
    if re.search(r"\t|[,;:]\s*\"?\d|^\d+\s*[,;:]|;|^0\s|^\"", name) or (is_table and "," in name):
        raise DataError(f"its line {line!r} is no plain name, and its lines have no one form. {_FORMS}")
    return name


def _below_header(names: list[str], *, is_table: bool) -> list[str]:
    """The names of a list of one column, without any header and the lines above that."""
    columns = ["" if re.search(r"\d", name) else _column_name(name) for name in names[:_HEADER_ROWS]]
    for number, column in enumerate(columns):
        is_first = number == 0 and column in _NAME_COLUMNS
        is_over_background = any(map(_is_no_class, names[number + 1 : number + 2]))
        if (column in _NAME_COLUMNS and is_over_background) or (is_first and is_table):
            return names[number + 1 :]
        if number == 0 and column in ("pixelvalue", "classid", "labelid", "id"):
            raise DataError(f"it has no column of names. {_FORMS}")
        if column in _PLAIN_HEADERS and is_first:
            return names[1:]
        if is_first or (is_table and column in ("name", *_PLAIN_HEADERS)):
            raise DataError(
                f"its line {names[number]!r} may be a header or a class. Remove it and any lines above it, "
                "or start each line with its class's value."
            )
    return names


def _is_no_class(name: str) -> bool:
    return is_background_name(name) or is_void_name(name)


def _is_header(row: Sequence[str], *, has_remarks: bool) -> bool:
    columns = {_column_name(cell) for cell in row if cell and not re.search(r"\d", cell)}
    name = next((column for column in _NAME_COLUMNS if column in columns), None)
    if name is None or len(row) < 2:
        return False
    known = (*_ID_COLUMNS, *_COLOUR_COLUMNS, *_THING_COLUMNS, "r", "red")
    has_others = has_remarks and len(columns) > 1 and name in ("name", *_PLAIN_HEADERS)
    return has_others or not row[0] or not (columns - {name}).isdisjoint(known)


def _from_row(header: Sequence[str], row: Sequence[str]) -> _Entry:
    if any(row[len(header) :]) or any(header[len(row) :]):
        raise DataError(
            f"its row {row} does not have the columns {header}. Put a name that has a comma in quotes."
        )
    return _from_columns(dict(zip(header, row, strict=False)))


def _class_list(entries: Sequence[_Entry]) -> ClassList:
    has_ids = any(entry.id is not None for entry in entries)
    if entries and entries[0].name == _LABELME_VOID[0] and entries[0].id is None:
        entries = [*entries[1:], _Entry(*_LABELME_VOID, entries[0].colour)]
    labels = []
    for position, (name, id_, colour, is_thing) in enumerate(entries):
        if not isinstance(name, str) or not name:
            raise DataError(f"class {position} has no name. Give names, such as ['background', 'road'].")
        value = position if id_ is None else _whole(id_, name, below=2**32)
        labels.append(Label(name, value, _truth(is_thing, name), _colour(colour, name)))
    if not labels:
        raise DataError(f"it lists no class. {_FORMS}")
    if len({label.label_id for label in labels}) < len(labels):
        raise DataError("two classes have the same id. Give each its own.")
    return ClassList(labels, has_ids)


def _truth(value: object, name: str) -> bool | None:
    if value is None or value == "":
        return None
    if (text := str(value).lower().removesuffix(".0")) not in _TRUTHS:
        raise DataError(f"the class {name!r} has {value!r} for is_thing. Give true or false.")
    return _TRUTHS[text]


def _whole(value: object, name: str, *, below: int) -> int:
    # A spreadsheet may write 3 as 3.0.
    if (match := re.fullmatch(r"([0-9]{1,10})(\.0+)?", str(value).strip())) and int(match[1]) < below:
        return int(match[1])
    raise DataError(
        f"the class {name!r} has {value!r} where a whole number from 0 to {below - 1} belongs. Correct it."
    )


def _colour(value: Any, name: str) -> str | None:
    if value is None or (isinstance(value, str) and not value):
        return None
    if isinstance(value, str) and (match := _HEX.fullmatch(value)):
        return f"#{match[1].lower()}"
    channels = re.findall(r"[^\s,()\[\]]+", value) if isinstance(value, str) else value
    if not isinstance(channels, Iterable) or len(channels := list(channels)) != 3:
        raise DataError(
            f"the class {name!r} has the colour {value!r}. Give it as red, green and blue, or #rrggbb."
        )
    return f"#{bytes(_whole(channel, name, below=256) for channel in channels).hex()}"
