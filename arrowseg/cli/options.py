"""Arguments and options that several commands share, and the store and selection that they name."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from arrowseg.selection import Selection
    from arrowseg.store import Store

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def together(*decorators: Decorator) -> Decorator:
    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


store = click.argument("store")
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON, for a job to parse.")
version = click.option("--version", type=int, help="Read this version instead of the newest.")
metric = click.option(
    "--metric",
    type=click.Choice(["ap", "lvis", "pq", "iou", "points", "mae", "jf"]),
    help="By default, the truth's kind of data chooses.",
)
codec = click.Choice(["bitpack_zstd", "edge_delta"])


def _numbers(context: click.Context, parameter: click.Parameter, text: str | None) -> list[float] | None:
    try:
        return None if text is None else [float(number) for number in text.split(",")]
    except ValueError:
        raise click.BadParameter("give numbers with commas between them") from None


selection = together(
    click.option("--where", metavar="SQL", help="A condition on a row, its sample and its label."),
    click.option("--dataset", multiple=True, help="Only this dataset. Repeat any of these to give several."),
    click.option("--split", multiple=True, help="Only the samples of this split."),
    click.option("--label", multiple=True, help="Only the rows with this label."),
    click.option("--kind", multiple=True, help="Only the rows of this kind: mask, box, marker or raster."),
    click.option(
        "--status", multiple=True, help="Only the rows with this status: unreviewed, approved or rejected."
    ),
    click.option("--video-id", multiple=True, help="Only this sample."),
    click.option("--annotation-id", type=int, multiple=True, help="Only the row with this id."),
    click.option(
        "--bbox",
        metavar="W,S,E,N",
        callback=_numbers,
        help="Only the samples that touch this box, in degrees.",
    ),
    click.option(
        "--near",
        metavar="LON,LAT,METRES",
        callback=_numbers,
        help="Only the rows with a pixel this near to a place.",
    ),
    click.option(
        "--sample", metavar="N", type=float, help="Draw this many samples at random, or a fraction under 1."
    ),
    click.option("--seed", type=int, default=0, help="Another seed gives --sample another draw."),
    click.option("--order-by", metavar="SQL", help='The order of the rows, such as "area DESC".'),
)
row_limit = click.option(
    "--limit", "row_limit", type=click.IntRange(0), help="Only the first rows, in the order."
)
keep_empty = click.option("--keep-empty", is_flag=True, help="Keep the samples that have no matching row.")
# For a command that only reads.
scope = together(
    keep_empty,
    click.option("--unlabelled", is_flag=True, help="Keep the samples that nobody labelled."),
    version,
)

workers = together(
    click.option("--workers", type=click.IntRange(1), help="How many processes.  [default: one a core]"),
    click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster, as tcp://host:8786."),
)


def open_store(path: str, version: int | None = None) -> Store:
    from arrowseg.store import Store

    return Store.open(path, version)


def take_selection(store: Store, options: dict[str, Any]) -> Selection:
    """The selection that the options describe. They are removed from `options`."""
    keys = ("dataset", "split", "label", "kind", "status", "video_id", "annotation_id", "bbox", "near")
    names = {key: options.pop(key) or None for key in keys}
    chosen = store.select(options.pop("where"), **names)
    size, seed, order, limit = (options.pop(key, None) for key in ("sample", "seed", "order_by", "row_limit"))
    if size is not None:
        draw = {"n": int(size)} if size.is_integer() else {"fraction": size}
        chosen = chosen.sample(**draw, seed=seed)
    if order is not None:
        chosen = chosen.order_by(order)
    return chosen if limit is None else chosen.limit(limit)
