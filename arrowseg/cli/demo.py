"""`demo`."""

import click


@click.command()
@click.argument("folder", metavar="[DIR]", default="arrowseg-demo")
def demo(folder: str) -> None:
    """Draw two synthetic datasets, then ingest, query, stream, show and score them."""
    from arrowseg.demo.tour import tour

    for step in tour(folder.rstrip("/") or "/"):
        click.echo(step)
