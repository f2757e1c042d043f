"""The table of formats, and finding which one a path is in."""

import inspect
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from arrowseg.diagnostics.errors import DataError, UsageError, unknown_name
from arrowseg.formats import geoparquet, parquet, png, satlas, seamseg, vidlabel, yolo
from arrowseg.formats.coco import instances, panoptic, results
from arrowseg.formats.common.interface import Format, Reader
from arrowseg.formats.common.reading import is_folder, list_folder

# Detection takes the first that matches, so a format with a loose test comes late.
FORMATS: tuple[Format, ...] = (
    seamseg.FORMAT,
    vidlabel.FORMAT,
    satlas.FORMAT,
    panoptic.FORMAT,
    instances.FORMAT,
    results.FORMAT,
    yolo.FORMAT,
    parquet.FORMAT,
    geoparquet.FORMAT,
    png.FORMAT,
)

_FOLDERS_SEARCHED = 200


def find_format(name: str) -> Format:
    for format_ in FORMATS:
        if format_.name == name:
            return format_
    raise unknown_name("format", name, (format_.name for format_ in FORMATS))


def find_reader(path: Path, name: str | None) -> tuple[str, Reader]:
    """The name and the reader of the format that the user named, or else of the one that `path` is in."""
    if not path.exists():
        raise DataError(f"{path} does not exist. Check the path.")
    readers = {format_.name: format_.reader for format_ in FORMATS if format_.reader}
    if name is not None:
        if find_format(name).reader is None:
            raise UsageError(f"{name} can be written but not read. The sources are {', '.join(readers)}.")
        return name, readers[name]
    for name, reader in readers.items():
        if reader.detect(path):
            return name, reader
    looked_for = "".join(f"\n  {name}: {reader.looks_for}" for name, reader in readers.items())
    raise DataError(
        f"{path} is in no format that arrowseg knows. Looked for:{looked_for}\n{_hint(path, readers)}"
    )


def _hint(path: Path, readers: Mapping[str, Reader]) -> str:
    if (path / "_log").is_dir():
        return "It is a store. On the command line the store comes first, and then the sources."
    folders = [path]
    for folder in folders:
        for name, reader in readers.items():
            if reader.detect(folder):
                return f"{folder} looks like {name}. Did you mean that folder?"
        below = [Path(entry) for entry in list_folder(folder) if is_folder(entry)]
        folders += below[: _FOLDERS_SEARCHED - len(folders)]
    for name, reader in readers.items():
        if reader.detect(path.parent):
            return f"{path.parent} looks like {name}. Did you mean that folder?"
    return "Check the path, or name the format with format= (--format)."


def given_options(name: str, function: Callable[..., Any], options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that are not None, once it is known that the format takes them."""
    parameters = inspect.signature(function).parameters.values()
    known = [parameter.name for parameter in parameters if parameter.kind is parameter.KEYWORD_ONLY]
    given = {option: value for option, value in options.items() if value is not None}
    for option in given.keys() - set(known):
        raise unknown_name(f"{name} option", option, known)
    return given
