"""The public interface as plain data: each name, with its arguments, fields or flags."""

import dataclasses
import inspect

import click

import arrowseg
from arrowseg.cli import main


def arguments(function):
    """Each as "position name=default", where a keyword-only one has the position *."""
    return [
        f"{'*' if given.kind is given.KEYWORD_ONLY else position} {given.replace(annotation=given.empty)}"
        for position, given in enumerate(inspect.signature(function).parameters.values())
    ]


def flags(command):
    for position, parameter in enumerate(command.params):
        info = parameter.to_info_dict()
        if isinstance(parameter, click.Argument):
            yield f"{position} {parameter.name} nargs={info['nargs']}"
        else:
            settings = {key: info[key] for key in ("is_flag", "multiple", "required")}
            default = info["default"] if isinstance(info["default"], str | int) else None
            yield from (
                f"{name} {[key for key in settings if settings[key]]} {default}" for name in info["opts"]
            )
            yield from (f"{info['opts'][0]} {choice}" for choice in info["type"].get("choices", ()))


def interface(report_classes=()):
    found = {f"arrowseg {name}": list(flags(command)) for name, command in main.commands.items()}
    found |= {f"masks.{name}": arguments(getattr(arrowseg.masks, name)) for name in arrowseg.masks.__all__}
    classes = [getattr(arrowseg, name) for name in arrowseg.__all__ if name != "masks"]
    for class_ in (*classes, *report_classes):
        members = [name for name in dir(class_) if not name.startswith("_")]
        if issubclass(class_, Exception):
            members = [base.__name__ for base in class_.__mro__]
        elif dataclasses.is_dataclass(class_):
            members += [field.name for field in dataclasses.fields(class_)]
        found[class_.__name__] = sorted(set(members))
        for name in members:
            if inspect.isfunction(member := getattr(class_, name, None)) or inspect.ismethod(member):
                found[f"{class_.__name__}.{name}"] = arguments(member)
    return found
