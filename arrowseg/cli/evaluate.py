"""`evaluate`."""

from typing import Any

import click

from arrowseg.cli import clusters, options, printing
from arrowseg.diagnostics.reports import counted


@click.command()
@options.store
@click.argument("predictions")
@click.option("--truth", required=True, metavar="DATASET", help="The dataset to score against.")
@options.metric
@click.option("--split", multiple=True, help="Only the samples of this split of the truth.")
@click.option("--shape", type=click.Choice(["mask", "box"]), help="What ap and lvis compare.")
@click.option(
    "--uncovered",
    type=click.Choice(["void", "background"]),
    help="For iou and pq: what a pixel with no truth is.",
)
@click.option(
    "--distance",
    type=float,
    help="For points: a hit is nearer than this many pixels.  [default: 20, or the truth's own]",
)
@click.option(
    "--suspects",
    metavar="FILE",
    help="Write the likely faults in the truth to a .parquet, .csv or .json file.",
)
@click.option("--overwrite", is_flag=True, help="Replace that file if it exists.")
@options.version
@options.workers
@options.as_json
def evaluate(
    store: str,
    predictions: str,
    truth: str,
    split: tuple[str, ...],
    suspects: str | None,
    overwrite: bool,
    as_json: bool,
    **given: Any,
) -> None:
    """Score the dataset PREDICTIONS against the truth.

    \b
    arrowseg evaluate roads my-model --truth cityscapes --split val
    """
    from arrowseg.cli.results import table_writer
    from arrowseg.selection import bound_filter

    opened = options.open_store(store, given.pop("version"))
    chosen = opened.select(dataset=truth, split=split or None)
    write = table_writer(bound_filter(chosen).engine, suspects, overwrite=overwrite) if suspects else None
    with clusters.cluster(given.pop("scheduler"), given.pop("workers")) as where:
        result = opened.evaluate(predictions, chosen, **where, **given)
    if write:
        write(result.suspects)
        click.echo(f"Wrote {counted(len(result.suspects), 'suspect')} to {suspects}.", err=True)
    if as_json:
        printing.print_json(result.to_dict())
        return
    scores, heading, warnings = str(result).partition("\nWarnings:\n")
    click.echo(scores)
    if warnings:
        click.echo(heading.lstrip() + warnings, err=True)
