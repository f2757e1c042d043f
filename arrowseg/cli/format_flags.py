"""The flags for the options of formats, made from the catalog."""

from typing import Any

import click

from arrowseg.cli.options import Decorator, together
from arrowseg.formats.catalog import Option, Reading, Takes, Writing, users_of_options


def of_formats(formats: dict[str, Reading] | dict[str, Writing]) -> Decorator:
    """A flag for each option that these formats take."""
    return together(*(_flag(option, users) for option, users in users_of_options(formats).items()))


def _flag(option: Option, formats: list[str]) -> Decorator:
    settings = {"type": click.Choice(option.choices)} if option.choices else _FLAG_SETTINGS[option.takes]
    return click.option(option.flag, help=f"{option.help} ({', '.join(formats)}).", **settings)


def _names(text: str) -> list[str] | None:
    return [name.strip() for name in text.split(",")] if text else None


def _names_or_file(text: str) -> list[str] | str | None:
    return text if text.lower().endswith((".txt", ".csv", ".tsv", ".json", ".yaml", ".yml")) else _names(text)


_FLAG_SETTINGS: dict[Takes, dict[str, Any]] = {
    Takes.SWITCH: {"is_flag": True, "default": None},
    Takes.TEXT: {},
    Takes.WHOLE_NUMBER: {"type": int},
    Takes.NAMES: {"metavar": "A,B,...", "type": _names},
    Takes.NAMES_OR_FILE: {"metavar": "A,B,...|FILE", "type": _names_or_file},
    Takes.FILE: {"metavar": "FILE"},
    Takes.FOLDER: {"metavar": "PATH"},
    Takes.PATHS: {"metavar": "PATH", "multiple": True, "callback": lambda _, __, paths: [*paths] or None},
}
