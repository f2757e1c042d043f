"""`view`."""

import signal
from contextlib import suppress
from typing import Any

import click

from arrowseg.cli import options


@click.command()
@options.store
@options.selection
@options.row_limit
@click.option("--predictions", metavar="DATASET", help="Score this dataset, and show it and its suspects.")
@click.option("--truth", metavar="DATASET", help="The dataset to score against. The selection narrows it.")
@options.metric
@click.option("--edit", is_flag=True, help="Allow decisions on rows, splits, suspects and conflicts.")
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="By default, any that is free.")
@click.option("--no-browser", is_flag=True, help="Only print the address.")
def view(
    store: str,
    predictions: str | None,
    truth: str | None,
    metric: str | None,
    edit: bool,
    port: int,
    no_browser: bool,
    **given: Any,
) -> None:
    """Look at a store in the browser. The first line that it prints is the address.

    \b
    arrowseg view roads --split val
    arrowseg view roads --predictions my-model --truth cityscapes --edit
    """
    if (predictions is None) != (truth is None) or (metric and truth is None):
        raise click.UsageError("To compare, give both --predictions and --truth.")
    if truth is not None:
        if set(given["dataset"]) - {truth}:
            raise click.UsageError("--truth names the dataset already. Leave out --dataset.")
        given["dataset"] = (truth,)
    from arrowseg.viewer.server import serve
    from arrowseg.viewer.session import Session

    opened = options.open_store(store)
    chosen = options.take_selection(opened, given)
    shown = chosen if predictions is None else opened.evaluate(predictions, chosen, metric)
    session = Session(shown, edit=edit)
    session.check()

    def announce(url: str) -> None:
        click.echo(url)
        click.echo("Press Ctrl-C to stop.", err=True)

    # Either signal is the usual way to stop, and lets it clean up.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        serve(session, port, announce, open_browser=not no_browser)
