"""The commands for versions and upkeep."""

from __future__ import annotations

import math
from datetime import timedelta
from typing import TYPE_CHECKING

import click

from arrowseg.cli import options, printing

if TYPE_CHECKING:
    pass


@click.command()
@options.store
@options.as_json
def history(store: str, as_json: bool) -> None:
    """List the versions, and what each did."""
    versions = options.open_store(store).history()
    if as_json:
        printing.print_json([version.to_dict() for version in versions])
    else:
        click.echo("\n".join(map(str, versions)))


@click.command()
@options.store
@click.argument("version", type=int)
def restore(store: str, version: int) -> None:
    """Bring an earlier version back, as a new version."""
    with printing.changing(store) as opened:
        opened.restore(version)


@click.command()
@options.store
@click.argument("dataset")
def drop(store: str, dataset: str) -> None:
    """Remove a dataset. Earlier versions keep it until a vacuum."""
    with printing.changing(store) as opened:
        opened.drop(dataset)


@click.command()
@options.store
@click.option("--dataset", multiple=True, help="Only this dataset.")
@click.option("--codec", type=options.codec, help="Encode the masks again with this codec.")
def compact(store: str, dataset: tuple[str, ...], codec: str | None) -> None:
    """Merge small files, and change the codec if asked."""
    with printing.changing(store) as opened:
        opened.compact(dataset=dataset or None, codec=codec)


@click.command()
@options.store
@click.option(
    "--retain-days",
    type=click.FloatRange(0, 36500),
    default=7,
    show_default=True,
    help="Spare what was written or superseded in this many days.",
)
@click.option("--yes", is_flag=True, help="Delete. Without it, only say what would be deleted.")
@options.as_json
def vacuum(store: str, retain_days: float, yes: bool, as_json: bool) -> None:
    """Free the files that no kept version needs."""
    if math.isnan(retain_days):
        raise click.BadParameter("give a number", param_hint="--retain-days")
    report = options.open_store(store).vacuum(retain=timedelta(days=retain_days), dry_run=not yes)
    if as_json:
        printing.print_json(report.to_dict())
    else:
        click.echo(f"{report} To go on, add --yes." if report.files and not yes else report)


@click.command()
@options.store
@click.argument("old")
@click.argument("new")
def relocate(store: str, old: str, new: str) -> None:
    """Mend the references to images or sources that moved from OLD to NEW."""
    with printing.changing(store) as opened:
        opened.relocate(old, new)
