"""The manual's reference pages, made from the docstrings and the commands themselves."""

import dataclasses
import inspect
import re
from functools import cached_property

import click

import arrowseg
from arrowseg import masks
from arrowseg.cli import main, options
from arrowseg.formats.catalog import READINGS, WRITINGS, users_of_options

CLASSES = [
    getattr(arrowseg, name)
    for name in ("Store", "Selection", "Frames", "Frame", "Mask", "Writer", "Evaluation")
]
OTHERS = [getattr(arrowseg, name) for name in arrowseg.__all__ if name != "masks"]
ERRORS = [class_ for class_ in OTHERS if issubclass(class_, Exception)]
REPORTS = [class_ for class_ in OTHERS if class_ not in (*CLASSES, *ERRORS)]
SELECTION = click.command()(options.selection(lambda: None)).params
FORMAT_FLAGS = {option.flag for formats in (READINGS, WRITINGS) for option in users_of_options(formats)}


def members(class_):
    """Its own public methods and properties, by name."""
    kinds = (classmethod, property, cached_property, type(members))
    return {
        name: getattr(class_, name)
        for name, member in vars(class_).items()
        if isinstance(member, kinds) and not name.startswith("_")
    }


def public_calls():
    found = {f"{class_.__name__}.{name}": own for class_ in CLASSES for name, own in members(class_).items()}
    found |= {f"masks.{name}": getattr(masks, name) for name in masks.__all__}
    return {name: member for name, member in found.items() if callable(member)}


def signature(function):
    given = [own for own in inspect.signature(function).parameters.values() if own.name != "self"]
    return inspect.Signature([own.replace(annotation=own.empty) for own in given])


def prose(member):
    """A docstring as Markdown, without its example."""
    text, _, arguments = inspect.getdoc(member).partition(">>>")[0].partition("Args:\n")
    listed = re.findall(r"^    ([\w, ]+): (.*(?:\n        .*)*)", arguments, re.MULTILINE)
    bullets = [f"- `{names.replace(', ', '`, `')}`: {one_line(words)}" for names, words in listed]
    return "\n\n".join(filter(None, [text.strip(), "\n".join(bullets)]))


def one_line(text):
    return " ".join(text.split())


def entry(name, member):
    call = signature(member) if callable(member) else ""
    return f"**`{name}{call}`**\\\n{prose(member)}"


def classes():
    sections = []
    for class_ in CLASSES:
        sections += [f"## {class_.__name__}", prose(class_)]
        sections += [entry(name, member) for name, member in members(class_).items()]
    return "\n\n".join(sections) + "\n"


def mask_functions():
    functions = {name: getattr(masks, name) for name in masks.__all__}
    own = [entry(name, found) for name, found in functions.items() if found.__module__.endswith("convert")]
    return "\n\n".join(own) + "\n"


def reports():
    def fields(class_):
        return ", ".join(f"`{field.name}`" for field in dataclasses.fields(class_))

    return [
        ("class", "fields", "meaning"),
        *((f"`{c.__name__}`", fields(c), one_line(c.__doc__)) for c in REPORTS),
    ]


def errors():
    def bases(class_):
        return ", ".join(f"`{base.__name__}`" for base in class_.__bases__)

    return [
        ("error", "is also", "meaning"),
        *((f"`{c.__name__}`", bases(c), one_line(c.__doc__)) for c in ERRORS),
    ]


def option_list(parameters):
    context = click.Context(main)
    records = (own.get_help_record(context) for own in parameters if isinstance(own, click.Option))
    return "".join(f"- `{flag}`: {one_line(words)}\n" for flag, words in records)


def commands():
    sections = []
    for name, command in main.commands.items():
        usage = " ".join(command.collect_usage_pieces(click.Context(command))[1:])
        own = [parameter for parameter in command.params if parameter.opts[0] not in FORMAT_FLAGS]
        notes = [inspect.cleandoc(command.help).partition("\b")[0].strip()]
        if len(own) < len(command.params):
            notes.append(f"It also takes the [options of each format]({name}.md).")
        shared = {parameter.name for parameter in SELECTION}
        if shared <= {parameter.name for parameter in own}:
            own = [parameter for parameter in own if parameter.name not in shared]
            notes.append("It takes the options that [choose rows](#choosing-rows).")
        sections.append(
            "\n\n".join([f"## {name}", f"`arrowseg {name} {usage}`", *notes, option_list(own)]).strip()
        )
    return "\n\n".join(sections) + "\n"
