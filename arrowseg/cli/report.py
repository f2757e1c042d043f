"""`report`."""

from typing import Any

import click

from arrowseg.cli import clusters, options, printing


@click.command()
@options.store
@click.option("-o", "out", metavar="FILE", help="The page to write, such as report.html.")
@options.selection
@options.row_limit
@options.version
@options.workers
@options.as_json
def report(store: str, out: str | None, as_json: bool, **given: Any) -> None:
    """Chart a selection, and find what may be wrong with it.

    \b
    arrowseg report roads --dataset cityscapes -o report.html
    """
    from arrowseg.report.result import page_output
    from arrowseg.selection import head_of

    chosen = options.take_selection(options.open_store(store, given.pop("version")), given)
    if out is not None:  # A path that will not do is refused before the long work.
        page_output(head_of(chosen).engine, out)
    with clusters.cluster(given.pop("scheduler"), given.pop("workers")) as where:
        result = chosen.report(**where)
    if out is not None:
        result.save(out)
    if as_json:
        printing.print_json(result.to_dict())
    else:
        click.echo(result if out is None else f"{result}\nWrote {out}")
