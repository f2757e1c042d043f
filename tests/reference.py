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
    for name in ("Store", "Selection", "Frames", "Frame", "Mask", "Writer", "Evaluation", "Report")
]
OTHERS = [getattr(arrowseg, name) for name in arrowseg.__all__ if name != "masks"]
ERRORS = [class_ for class_ in OTHERS if issubclass(class_, Exception)]
REPORTS = [class_ for class_ in OTHERS if class_ not in (*CLASSES, *ERRORS)]
SELECTION = click.command()(options.selection(lambda: None)).params
# The manual explains each of these once, and not at every call or command that takes it.
COMMON_ARGUMENTS = {"workers", "executor", "progress", "dry_run", "keep_empty", "unlabelled", "tables"}
COMMON_FLAGS = {"--json", "--version", "--workers", "--scheduler", "--keep-empty", "--unlabelled"}
COMMON = [own for own in main.commands["export"].params if own.opts[0] in COMMON_FLAGS]
FORMAT_FLAGS = {
    name: {option.flag for option in users_of_options(formats)}
    for name, formats in (("ingest", READINGS), ("export", WRITINGS))
}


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


def prose(member, without=frozenset()):
    """A docstring as Markdown, less its example and the arguments that are `without`."""
    text, _, arguments = inspect.getdoc(member).partition(">>>")[0].partition("Args:\n")
    listed = re.findall(r"^    ([\w, ]+): (.*(?:\n        .*)*)", arguments, re.MULTILINE)
    bullets = [
        f"- `{names.replace(', ', '`, `')}`: {one_line(words)}"
        for names, words in listed
        if not set(names.split(", ")) <= without
    ]
    return "\n\n".join(filter(None, [text.strip(), "\n".join(bullets)]))


def one_line(text):
    return " ".join(text.split())


def entry(name, member):
    call = signature(member) if callable(member) else ""
    return f"**`{name}{call}`**\\\n{prose(member, COMMON_ARGUMENTS)}"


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

    return "".join(f"- **`{c.__name__}`** ({fields(c)}). {one_line(c.__doc__)}\n" for c in REPORTS)


def errors():
    def bases(class_):
        return ", ".join(f"`{base.__name__}`" for base in class_.__bases__)

    return "".join(f"- **`{c.__name__}`** ({bases(c)}). {one_line(c.__doc__)}\n" for c in ERRORS)


def option_list(parameters):
    context = click.Context(main)
    records = (own.get_help_record(context) for own in parameters if isinstance(own, click.Option))
    return "".join(
        f"- `{flag.replace('INTEGER RANGE', 'N')}`: {one_line(words)}\n" for flag, words in records
    )


def commands():
    sections = []
    for name, command in main.commands.items():
        usage = " ".join(command.collect_usage_pieces(click.Context(command))[1:])
        own = [
            parameter for parameter in command.params if parameter.opts[0] not in FORMAT_FLAGS.get(name, ())
        ]
        others = [f"`{parameter.opts[0]}`" for parameter in own if parameter.opts[0] in COMMON_FLAGS]
        if len(own) < len(command.params):
            others.append(f"[each format's options]({name}.md)")
        own = [parameter for parameter in own if parameter.opts[0] not in COMMON_FLAGS]
        shared = {parameter.name for parameter in SELECTION}
        if shared <= {parameter.name for parameter in own}:
            own = [parameter for parameter in own if parameter.name not in shared]
            others.append("[a selection](#choosing-rows)")
        about = inspect.cleandoc(command.help).partition("\b")[0].strip()
        takes = f"- Also {', '.join(others)}.\n" if others else ""
        sections.append(f"## {name} {usage}\n\n{about}\n\n{option_list(own)}{takes}".strip())
    return "\n\n".join(sections) + "\n"
