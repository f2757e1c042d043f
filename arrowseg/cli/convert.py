"""`ingest` and `export`."""

from pathlib import Path
from typing import Any

import click

from arrowseg.cli import options

SOURCES = "seamseg, satlas, coco, coco-results, coco-panoptic, vidlabel, png"
TARGETS = f"{SOURCES}, yolo, parquet, geoparquet"


@click.command()
@options.store
@click.argument("sources", metavar="SOURCE...", nargs=-1, required=True)
@click.option("--format", help=f"One of {SOURCES}.  [default: detected]")
@click.option("--name", help="The dataset's name.  [default: the folder's, or each Satlas task's]")
@click.option("--append", is_flag=True, help="Add samples to a dataset that exists.")
@click.option("--replace", is_flag=True, help="Replace a dataset that exists.")
@click.option(
    "--like", metavar="DATASET", help="Take over this dataset's samples, splits, labels and images."
)
@click.option("--embed", is_flag=True, help="Copy the images into the store, instead of referring to them.")
@click.option("--codec", type=options.codec, default="bitpack_zstd", show_default=True, help="For masks.")
@click.option(
    "--on-error",
    type=click.Choice(["stop", "skip"]),
    default="stop",
    show_default=True,
    help="At a bad sample, commit nothing, or list it and commit the rest.",
)
@click.option("--splits", metavar="PATH", multiple=True, help="Split files kept elsewhere (satlas, png).")
@click.option("--config", metavar="FILE", help="A training config that declares tasks (satlas).")
@click.option("--task-type", metavar="TYPE", help="segment, bin_segment or regress (satlas).")
@click.option(
    "--classes", metavar="A,B,...", help="The names of the classes, from value or bit 0 (satlas, png)."
)
@click.option("--void", type=int, help="The pixel value that means no class (png).")
@click.option("--images", metavar="DIR", help="The folder of the photos (png and the COCO formats).")
@options.workers
@options.as_json
def ingest(
    store: str, sources: tuple[str, ...], append: bool, replace: bool, as_json: bool, **given: Any
) -> None:
    """Read folders of annotations into a store, as one commit.

    The store is created if it does not exist.

    \b
    arrowseg ingest roads data/cityscapes
    arrowseg ingest roads results.json --like cityscapes --name my-model
    """
    if append and replace:
        raise click.UsageError("Give --append or --replace, not both.")
    from arrowseg.formats.detection import find_reader
    from arrowseg.store import Store

    for source in sources:
        find_reader(Path(source).expanduser().absolute(), given["format"])  # A typo must not leave a store.
    given["splits"] = list(given["splits"]) or None
    given["classes"] = given["classes"] and [name.strip() for name in given["classes"].split(",")]
    mode = "append" if append else "replace" if replace else "create"
    with options.cluster(given.pop("scheduler"), given.pop("workers")) as where:
        report = Store.create(store, exist_ok=True).ingest(sources, mode=mode, **where, **given)
    options.print_report(report, as_json)


@click.command()
@options.store
@click.argument("out")
@click.option("--format", required=True, help=f"One of {TARGETS}.")
@options.selection
@click.option(
    "--images",
    type=click.Choice(["copy", "link", "none"]),
    default="copy",
    show_default=True,
    help="What to do with the images.",
)
@click.option("--overwrite", is_flag=True, help="Replace OUT if it exists.")
@click.option(
    "--shapes", type=click.Choice(["segments", "boxes"]), help="What to write for each object (yolo)."
)
@click.option("--void", type=int, help="The pixel value for no class (png).")
@options.workers
@options.as_json
def export(store: str, out: str, as_json: bool, **given: Any) -> None:
    """Write a selection in another format.

    Whatever the format cannot hold is counted in the report.

    \b
    arrowseg export roads cars --format coco --label car --where "area > 1000"
    arrowseg export roads val.json --format coco --split val
    """
    selection = options.take_selection(store, given)
    with options.cluster(given.pop("scheduler"), given.pop("workers")) as where:
        report = selection.export(out, **where, **given)
    options.print_report(report, as_json)
