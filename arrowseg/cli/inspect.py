"""`info`, `sql`, `show` and `validate`."""

import codecs
import sys
from collections.abc import Iterator
from functools import partial
from typing import Any

import click

from arrowseg.cli import options, printing


@click.command()
@options.store
@options.version
@options.as_json
def info(store: str, version: int | None, as_json: bool) -> None:
    """Describe a store's datasets, splits and commonest labels."""
    description = options.open_store(store, version).info()
    if as_json:
        printing.print_json(description.to_dict())
    else:
        click.echo(description)


@click.command()
@options.store
@click.argument("query", required=False)
@click.option("--output", type=click.Choice(["table", "csv", "json"]), help="How to print.  [default: table]")
@click.option(
    "-o", "file", metavar="FILE", help="Write to a .parquet, .csv or .json file instead, on a disk or on S3."
)
@click.option("--overwrite", is_flag=True, help="Replace FILE if it exists.")
@click.option("--no-escape", is_flag=True, help="In CSV, put no ' before text that looks like a formula.")
@options.version
def sql(
    store: str,
    query: str | None,
    output: str | None,
    file: str | None,
    overwrite: bool,
    no_escape: bool,
    version: int | None,
) -> None:
    """Run DuckDB SQL over a store.

    The tables are annotations, samples, splits, assets, labels and datasets. With no QUERY, it opens a
    prompt on a terminal, and otherwise runs each statement of standard input. A QUERY of - is all of standard
    input, and gives only its last result.

    \b
    arrowseg sql roads "SELECT label, count(*) FROM annotations GROUP BY ALL"
    arrowseg sql roads "FROM annotations WHERE area < 10" -o tiny.parquet
    """
    if output and file:
        raise click.UsageError("Give --output or -o, not both: a file's suffix says how it is written.")
    from arrowseg.cli.results import run_query, run_script
    from arrowseg.query.engine import Engine
    from arrowseg.query.session import SessionEngine
    from arrowseg.storage.snapshot import open_snapshot

    snapshot = open_snapshot(store, version)
    engine = SessionEngine(snapshot) if query is None and not file else Engine(snapshot)
    run = partial(
        run_query, engine, output=output or "table", file=file, overwrite=overwrite, escape=not no_escape
    )
    if not isinstance(engine, SessionEngine):
        if query is None and sys.stdin.isatty():
            raise click.UsageError("-o needs a QUERY. At the prompt, write a file with COPY (...) TO 'FILE'.")
        run("".join(_input_lines()) if query is None or query == "-" else query)
    elif sys.stdin.isatty():
        from arrowseg.cli.prompt import run_prompt

        run_prompt(engine, run)
    else:
        run_script(_input_lines(), run)


def _input_lines() -> Iterator[str]:
    try:
        yield from codecs.iterdecode(sys.stdin.buffer, "utf-8-sig")
    except UnicodeDecodeError as error:
        raise click.UsageError(
            f"Standard input is not UTF-8 ({error.reason}). Save the SQL as UTF-8."
        ) from error


@click.command()
@options.store
@click.option("-o", "out", metavar="FILE", required=True, help="The picture to write, such as sheet.png.")
@options.selection
@options.scope
@click.option("--crops", is_flag=True, help="Draw one tile for each object instead of each frame.")
@click.option("--limit", type=click.IntRange(1), help="How many tiles, at most.")
@click.option("--compare", metavar="DATASET", help="Draw this dataset beside each tile.")
@click.option("--band", help="The band to draw on, such as b08.")
@click.option("--frame", type=int, help="The capture to draw on: 0 is the first, -1 the last.")
def show(store: str, out: str, **given: Any) -> None:
    """Draw a contact sheet of a selection.

    \b
    arrowseg show roads -o sheet.png --split val
    arrowseg show roads -o cars.png --label car --crops
    """
    options.take_selection(options.open_store(store, given.pop("version")), given).show(out, **given)
    click.echo(f"Wrote {out}")


@click.command()
@options.store
@click.option("--deep", is_flag=True, help="Also hash every file and decode every mask.")
@options.version
@options.as_json
def validate(store: str, deep: bool, version: int | None, as_json: bool) -> None:
    """Check a store. The exit status is 1 if it has a fault."""
    report = options.open_store(store, version).validate(deep=deep)
    printing.print_report(report, as_json)
    if not report.ok:
        raise SystemExit(1)
