"""Arguments and options that several commands share."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

import click

from arrowseg.diagnostics.errors import ArrowsegError, import_extra
from arrowseg.formats.catalog import Option, Reading, Takes, Writing, users_of_options

if TYPE_CHECKING:
    from arrowseg.selection import Selection
    from arrowseg.store import Store

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

_CLUSTER_WAIT_SECONDS = 30


def _together(*decorators: Decorator) -> Decorator:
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
    type=click.Choice(["ap", "lvis", "pq", "iou", "points", "mae"]),
    help="By default, the truth's kind of data chooses.",
)
codec = click.Choice(["bitpack_zstd", "edge_delta"])


def _numbers(context: click.Context, parameter: click.Parameter, text: str | None) -> list[float] | None:
    try:
        return None if text is None else [float(number) for number in text.split(",")]
    except ValueError:
        raise click.BadParameter("give numbers with commas between them") from None


selection = _together(
    click.option("--where", metavar="SQL", help="A condition on a row, its sample and its label."),
    click.option("--dataset", multiple=True, help="Only this dataset. Repeat any of these to give several."),
    click.option("--split", multiple=True, help="Only the samples of this split."),
    click.option("--label", multiple=True, help="Only the rows with this label."),
    click.option("--kind", multiple=True, help="Only the rows of this kind: mask, box, marker or raster."),
    click.option(
        "--status", multiple=True, help="Only the rows with this status: unreviewed, approved or rejected."
    ),
    click.option("--video-id", multiple=True, help="Only this sample."),
    click.option(
        "--bbox",
        metavar="W,S,E,N",
        callback=_numbers,
        help="Only the samples that touch this box, in degrees.",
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
scope = _together(
    keep_empty,
    click.option("--unlabelled", is_flag=True, help="Keep the samples that nobody labelled."),
    version,
)

workers = _together(
    click.option("--workers", type=click.IntRange(1), help="How many processes.  [default: one a core]"),
    click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster, as tcp://host:8786."),
)


def of_formats(formats: dict[str, Reading] | dict[str, Writing]) -> Decorator:
    """A flag for each option that these formats take."""
    return _together(*(_flag(option, users) for option, users in users_of_options(formats).items()))


def _flag(option: Option, formats: list[str]) -> Decorator:
    settings = {"type": click.Choice(option.choices)} if option.choices else _FLAG_SETTINGS[option.takes]
    return click.option(option.flag, help=f"{option.help} ({', '.join(formats)}).", **settings)


def _names(context: click.Context, parameter: click.Parameter, text: str | None) -> list[str] | None:
    return [name.strip() for name in text.split(",")] if text else None


def _names_or_file(
    context: click.Context, parameter: click.Parameter, text: str | None
) -> list[str] | str | None:
    return (
        text
        if text and text.lower().endswith((".txt", ".csv", ".tsv", ".json", ".yaml", ".yml"))
        else _names(context, parameter, text)
    )


def _paths(context: click.Context, parameter: click.Parameter, paths: tuple[str, ...]) -> list[str] | None:
    return list(paths) or None


_FLAG_SETTINGS: dict[Takes, dict[str, Any]] = {
    Takes.SWITCH: {"is_flag": True, "default": None},
    Takes.TEXT: {},
    Takes.WHOLE_NUMBER: {"type": int},
    Takes.NAMES: {"metavar": "A,B,...", "callback": _names},
    Takes.NAMES_OR_FILE: {"metavar": "A,B,...|FILE", "callback": _names_or_file},
    Takes.FILE: {"metavar": "FILE"},
    Takes.FOLDER: {"metavar": "DIR"},
    Takes.PATHS: {"metavar": "PATH", "multiple": True, "callback": _paths},
}


def open_store(path: str, version: int | None = None) -> Store:
    from arrowseg.store import Store

    return Store.open(path, version)


def take_selection(store: Store, options: dict[str, Any]) -> Selection:
    """The selection that the options describe. They are removed from `options`."""
    names = {
        key: options.pop(key) or None
        for key in ("dataset", "split", "label", "kind", "status", "video_id", "bbox")
    }
    chosen = store.select(options.pop("where"), **names)
    size, seed, order, limit = (options.pop(key, None) for key in ("sample", "seed", "order_by", "row_limit"))
    if size is not None:
        chosen = (
            chosen.sample(int(size), seed=seed)
            if size.is_integer()
            else chosen.sample(fraction=size, seed=seed)
        )
    if order is not None:
        chosen = chosen.order_by(order)
    return chosen if limit is None else chosen.limit(limit)


@contextmanager
def cluster(address: str | None, workers: int | None) -> Iterator[dict[str, Any]]:
    """The `workers` and `executor` arguments for a local run, or for the Dask cluster at `address`."""
    if address is None:
        yield {"workers": workers}
        return
    distributed = import_extra("distributed", extra="dask", purpose="--scheduler")
    try:
        client = distributed.Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ArrowsegError(
            f"Cannot reach a Dask scheduler at {address}: {error}. Check the address."
        ) from error
    with client:
        try:
            client.wait_for_workers(1, timeout=_CLUSTER_WAIT_SECONDS)
        except TimeoutError as error:
            raise ArrowsegError(
                f"The cluster at {address} has no workers. Start some with `dask worker`."
            ) from error
        try:
            yield {
                "workers": workers or sum(client.nthreads().values()),
                "executor": client.get_executor(pure=False),
            }
        except distributed.KilledWorker as error:
            raise ArrowsegError(f"Workers kept dying, perhaps for lack of memory: {error}") from error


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
def changing(path: str) -> Iterator[Store]:
    """Open a store, and afterwards print the version that was made."""
    store = open_store(path)
    before = store.version
    yield store
    if store.version == before:
        click.echo("There was nothing to change.")
        return
    from arrowseg.io.volumes.stores import backend_for
    from arrowseg.storage.log import read_version

    with after_commit():
        click.echo(read_version(backend_for(path), store.version))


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
