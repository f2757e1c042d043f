"""From a format's name to its code, and from the user's options to those that the code takes."""

import importlib
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from arrowseg.diagnostics.errors import UsageError, unknown_name
from arrowseg.formats.catalog import FORMATS, READINGS, WRITINGS, Option, Takes
from arrowseg.formats.common.interface import DatasetPlan, FormatWriter
from arrowseg.io.volumes.addresses import Locator, several_paths
from arrowseg.io.volumes.location import Location


@dataclass(frozen=True)
class Reader:
    name: str
    detect: Callable[[Location], bool]
    plan: Callable[..., Sequence[DatasetPlan[Any]]]
    doubt: Callable[[Location], str | None]
    # A looser test, for a source that no format detects, given the user's options.
    detect_with: Callable[[Location, Mapping[str, Any]], bool]


def load_reader(name: str) -> Reader:
    _check_name(name, READINGS, f"can be written but not read. The sources are {', '.join(READINGS)}.")
    reading = READINGS[name]
    module = importlib.import_module(f"arrowseg.formats.{reading.module}")
    return Reader(
        name,
        module.detect,
        module.plan,
        getattr(module, "doubt", lambda path: None),
        getattr(module, "detect_with", lambda path, options: False),
    )


def load_writer(name: str) -> type[FormatWriter[Any]]:
    _check_name(name, WRITINGS, f"can be read but not written. Export to one of {', '.join(WRITINGS)}.")
    writing = WRITINGS[name]
    module = importlib.import_module(f"arrowseg.formats.{writing.module}")
    writer: type[FormatWriter[Any]] = getattr(module, writing.writer)
    return writer


def _check_name(name: str, usable: Iterable[str], otherwise: str) -> None:
    """Only a format that can do the job is ever suggested."""
    if name not in list(usable):
        if any(format_.name == name for format_ in FORMATS):
            raise UsageError(f"{name} {otherwise}")
        raise unknown_name("format", name, usable)


def read_options(name: str, options: Mapping[str, Any], locator: Locator) -> dict[str, Any]:
    given = _given(name, READINGS[name].options, options)
    return {option.name: _located(option, value, locator) for option, value in given.items()}


def named_places(options: Mapping[str, Any]) -> list[Location]:
    """The files and folders among what `read_options` gave."""
    values = (item for value in options.values() for item in (value if isinstance(value, list) else [value]))
    return [value for value in values if isinstance(value, Location)]


def write_options(name: str, options: Mapping[str, Any]) -> dict[str, Any]:
    return {option.name: value for option, value in _given(name, WRITINGS[name].options, options).items()}


def _given(name: str, declared: Iterable[Option], options: Mapping[str, Any]) -> dict[Option, Any]:
    """The options that are not None, once it is known that the format takes them."""
    known = {option.name: option for option in declared}
    given = {}
    for keyword, value in options.items():
        if value is None:
            continue
        if keyword not in known:
            raise unknown_name(f"{name} option", keyword, known)
        if known[keyword].choices and value not in known[keyword].choices:
            raise unknown_name(keyword, value, known[keyword].choices)
        given[known[keyword]] = value
    return given


def _located(option: Option, value: Any, locator: Locator) -> Any:
    if option.takes is Takes.PATHS:
        return [_existing(option, path, locator) for path in several_paths(value)]
    names_a_file = option.takes is Takes.NAMES_OR_FILE and isinstance(value, str | os.PathLike)
    if names_a_file or option.takes in (Takes.FILE, Takes.FOLDER):
        return _existing(option, value, locator)
    return value


def _existing(option: Option, path: Any, locator: Locator) -> Location:
    place = locator.source(path)
    if option.takes is Takes.FOLDER and not place.is_folder():
        raise UsageError(f"The option `{option.name}` is {place}, which is not a folder. Correct the path.")
    if not place.exists():
        mend = (
            "Give a list of names, or a file." if option.takes is Takes.NAMES_OR_FILE else "Correct the path."
        )
        raise UsageError(f"The option `{option.name}` is {place}, which does not exist. {mend}")
    return place
