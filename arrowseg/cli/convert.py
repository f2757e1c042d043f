"""`ingest` and `export`."""

from contextlib import ExitStack
from typing import Any

import click

from arrowseg.cli import clusters, format_flags, options, printing
from arrowseg.formats.catalog import READINGS, WRITINGS


@click.command()
@options.store
@click.argument("sources", metavar="SOURCE...", nargs=-1, required=True)
@click.option("--format", help=f"One of {', '.join(READINGS)}.  [default: detected]")
@click.option("--name", help="The dataset's name.  [default: the folder's, or each Satlas task's]")
@click.option("--append", is_flag=True, help="Add samples to a dataset that exists.")
@click.option("--replace", is_flag=True, help="Replace a dataset that exists.")
@click.option("--sync", is_flag=True, help="Take in what the source has changed, and keep your edits.")
@click.option("--prefer", type=click.Choice(["store", "source"]), help="With --sync, settle every conflict.")
@click.option("--prune", is_flag=True, help="With --sync, delete the samples that the source no longer has.")
@click.option("--dry-run", is_flag=True, help="Read and report, but commit nothing.")
@click.option(
    "--like", metavar="DATASET", help="Take over this dataset's samples, splits, labels and images."
)
@click.option(
    "--embed/--no-embed",
    default=None,
    help="Copy the images into the store, instead of referring to them.  [default: those in a .tar.gz]",
)
@click.option(
    "--codec", type=options.codec, default="bitpack_zstd", show_default=True, help="How masks are encoded."
)
@click.option(
    "--on-error",
    type=click.Choice(["stop", "skip"]),
    default="stop",
    show_default=True,
    help="At a bad sample, commit nothing, or list it and commit the rest.",
)
@format_flags.of_formats(READINGS)
@options.workers
@options.as_json
def ingest(store: str, sources: tuple[str, ...], as_json: bool, **given: Any) -> None:
    """Read annotations into a store, as one commit.

    A SOURCE is a folder, a file, a .zip, a .tar or a .tar.gz, on a disk or at an s3:// URL. The store is
    created if it does not exist.

    \b
    arrowseg ingest roads data/cityscapes
    arrowseg ingest roads data/cityscapes --sync
    arrowseg ingest roads results.json --like cityscapes --name my-model
    """
    modes = [mode for mode in ("append", "replace", "sync") if given.pop(mode)] or ["create"]
    if len(modes) > 1:
        raise click.UsageError(f"Give --{modes[0]} or --{modes[1]}, not both.")
    if modes != ["sync"] and (given["prefer"] or given["prune"]):
        raise click.UsageError("--prefer and --prune need --sync.")
    from arrowseg.ingest.plan import check_source
    from arrowseg.io.volumes.addresses import store_home
    from arrowseg.store import Store

    for source in sources:
        check_source(source, given["format"], given)  # A typo must not leave a store.
    with ExitStack() as stack:
        if given["dry_run"] and not (store_home(store) / "_log").exists():
            from arrowseg.io.temporary import temporary_folder

            store = stack.enter_context(temporary_folder())
        where = stack.enter_context(clusters.cluster(given.pop("scheduler"), given.pop("workers")))
        report = Store.create(store, exist_ok=True).ingest(sources, mode=modes[0], **where, **given)
    with printing.after_commit():
        printing.print_report(report, as_json)


@click.command()
@options.store
@click.argument("out")
@click.option("--format", required=True, help=f"One of {', '.join(WRITINGS)}.")
@options.selection
@options.row_limit
@options.scope
@click.option(
    "--images",
    type=click.Choice(["copy", "link", "none"]),
    default="copy",
    show_default=True,
    help="What to do with the images.",
)
@click.option("--chips", type=int, metavar="PIXELS", help="Cut each frame into squares with this side.")
@click.option("--overlap", type=int, default=0, metavar="PIXELS", help="How much neighbouring chips share.")
@click.option("--overwrite", is_flag=True, help="Replace OUT if it exists.")
@format_flags.of_formats(WRITINGS)
@options.workers
@options.as_json
def export(store: str, out: str, as_json: bool, **given: Any) -> None:
    """Write a selection in another format.

    OUT is a path or an s3:// URL. Whatever the format cannot hold is counted in the report.

    \b
    arrowseg export roads cars --format coco --label car --where "area > 1000"
    arrowseg export roads val.json --format coco --split val
    """
    selection = options.take_selection(options.open_store(store, given.pop("version")), given)
    with clusters.cluster(given.pop("scheduler"), given.pop("workers")) as where:
        report = selection.export(out, **where, **given)
    with printing.after_commit():
        printing.print_report(report, as_json)
