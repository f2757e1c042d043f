"""`info`, `sql`, `show` and `validate`."""

import sys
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
@click.argument("query")
@click.option("--output", type=click.Choice(["table", "csv", "json"]), help="How to print.  [default: table]")
@click.option(
    "-o", "file", metavar="FILE", help="Write to a .parquet, .csv or .json file instead, on a disk or on S3."
)
@click.option("--overwrite", is_flag=True, help="Replace FILE if it exists.")
@click.option("--no-escape", is_flag=True, help="In CSV, put no ' before text that looks like a formula.")
@options.version
def sql(
    store: str,
    query: str,
    output: str | None,
    file: str | None,
    overwrite: bool,
    no_escape: bool,
    version: int | None,
) -> None:
    """Run DuckDB SQL over a store.

    The tables are annotations, samples, splits, assets, labels and datasets. A QUERY of - is read from
    standard input.

    \b
    arrowseg sql roads "SELECT label, count(*) FROM annotations GROUP BY ALL"
    arrowseg sql roads "FROM annotations WHERE area < 10" -o tiny.parquet
    """
    if output and file:
        raise click.UsageError("Give --output or -o, not both: a file's suffix says how it is written.")
    from arrowseg.cli.results import run_query
    from arrowseg.query.engine import Engine
    from arrowseg.storage.snapshot import open_snapshot

    engine, text = Engine(open_snapshot(store, version)), sys.stdin.read() if query == "-" else query
    run_query(engine, text, output or "table", file, overwrite=overwrite, escape=not no_escape)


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
