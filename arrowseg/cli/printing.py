"""Telling what a command found or did."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

import click

from arrowseg.cli.options import open_store

if TYPE_CHECKING:
    from arrowseg.store import Store


@contextmanager
def after_commit() -> Iterator[None]:
    """The work is done, so a failure to tell of it must not make a job run it again."""
    try:
        yield
    except (OSError, UnicodeEncodeError) as error:
        sys.stdout = None  # Python's last flush would fail too.
        with suppress(OSError):
            click.echo(f"Done, but the report could not be shown: {error}", err=True)


@contextmanager
def changing(path: str) -> Iterator["Store"]:
    """Open a store, and afterwards print the version that was made."""
    store = open_store(path)
    before = store.version
    yield store
    if store.version == before:
        click.echo("There was nothing to change.")
        return
    from arrowseg.io.volumes.addresses import store_home
    from arrowseg.storage.log import read_version

    with after_commit():
        click.echo(read_version(store_home(path), store.version))


def print_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2, ensure_ascii=False))


def print_report(report: Any, as_json: bool) -> None:
    """The result on standard output, and its warnings on standard error."""
    if as_json:
        print_json(report.to_dict())
        return
    click.echo(report.summary())
    if problems := report.problems():
        click.echo(problems, err=True)
