"""`edit`, `copy` and `diff`."""

import json
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from arrowseg.cli import clusters, options, printing

if TYPE_CHECKING:
    from arrowseg.store import Store

# Their values are taken as typed. Those of the other columns are JSON.
_TEXT_COLUMNS = ("status", "origin", "author", "label")
_SPLIT_ACTIONS = ("add_to_split", "remove_from_split", "move_to_split", "assign_splits")
_ROWS_SHOWN = 20


@click.command()
@options.store
@options.selection
@options.row_limit
@click.option(
    "--set", "values", metavar="COLUMN=VALUE", multiple=True, help="Set a column. No value clears it."
)
@click.option("--set-sql", metavar="COLUMN=SQL", multiple=True, help="Set a column to each row's own result.")
@click.option(
    "--from",
    "file",
    metavar="FILE",
    help="Set the columns that a Parquet or CSV file has for each annotation_id.",
)
@click.option(
    "--relabel", metavar="NEW|OLD=NEW", multiple=True, help="Give the rows a label, or rename some."
)
@click.option("--delete", is_flag=True, help="Delete the rows. If only samples are chosen, delete those too.")
@click.option("--add-to-split", metavar="SPLIT", help="Put the samples into this split.")
@click.option("--remove-from-split", metavar="SPLIT", help="Take the samples out of this split.")
@click.option("--move-to-split", metavar="SPLIT", help="Put the samples into this split, and no other.")
@click.option(
    "--assign-splits",
    metavar="SPLIT=SHARE,...",
    help="Share the samples out among splits, by class and with no leak. It takes --seed.",
)
@click.option("--group", metavar="SQL", help="With --assign-splits, samples with one value stay together.")
@options.workers
@click.option("--dry-run", is_flag=True, help="Only say how much would change.")
def edit(store: str, dry_run: bool, **given: Any) -> None:
    """Change a selection, as one commit.

    \b
    arrowseg edit roads --where "area < 10" --set status=rejected --dry-run
    arrowseg edit roads --set-sql "mask=mask_fill_holes(mask)" --set author=tidy
    arrowseg edit roads --from reviewed.csv
    arrowseg edit roads --relabel sedan=car --relabel van=car
    arrowseg edit roads --split train --sample 0.1 --add-to-split holdout
    arrowseg edit roads --assign-splits train=0.8,val=0.2 --group "split_part(video_id, '_', 1)"
    """
    values, texts = _columns(given.pop("values")), _pairs(given.pop("set_sql"), "--set-sql")
    actions = {key: given.pop(key) for key in ("file", "relabel", "delete", *_SPLIT_ACTIONS)}
    group, scheduler, workers = (given.pop(key) for key in ("group", "scheduler", "workers"))
    actions["set"] = values or texts
    chosen = [(action, value) for action, value in actions.items() if value]
    if len(chosen) != 1:
        raise click.UsageError(
            "Give one of --set (or --set-sql), --from, --relabel, --delete, --add-to-split, "
            "--remove-from-split, --move-to-split and --assign-splits."
        )
    [(action, value)] = chosen
    if action != "assign_splits" and (group, scheduler, workers) != (None, None, None):
        raise click.UsageError("--group, --workers and --scheduler go with --assign-splits.")
    if action == "file" and any(own not in (None, ()) for key, own in given.items() if key != "seed"):
        raise click.UsageError("The file of --from names its own rows. Leave out the options that select.")
    from arrowseg.diagnostics.reports import Deleted, counted

    def apply(opened: "Store") -> int:
        if action == "file":
            from arrowseg.cli.table_files import open_table

            with open_table(value) as rows:
                return opened.update(rows, dry_run=dry_run)
        seed, selection = given["seed"], options.take_selection(opened, given)
        if action == "assign_splits":
            shares = _shares(value)
            with clusters.cluster(scheduler, workers) as where:
                return selection.assign_splits(shares, group=group, seed=seed, dry_run=dry_run, **where)
        if action == "set":
            return selection.update(texts, dry_run=dry_run, **values)
        if action == "delete":
            return selection.delete(dry_run=dry_run)
        if action == "relabel":
            is_one_name = len(value) == 1 and "=" not in value[0]
            return selection.relabel(value[0] if is_one_name else _pairs(value, "--relabel"), dry_run=dry_run)
        return int(getattr(selection, action)(value, dry_run=dry_run))

    if dry_run:
        count = apply(options.open_store(store))
        amount = counted(count, "sample" if action in _SPLIT_ACTIONS else "annotation")
        if isinstance(count, Deleted):
            amount = count.describe()
        click.echo(f"Would {'delete' if action == 'delete' else 'change'} {amount}.")
        return
    with printing.changing(store) as opened:
        apply(opened)


@click.command()
@options.store
@click.argument("name")
@options.selection
@options.row_limit
@options.keep_empty
@click.option("--rename", metavar="OLD=NEW", multiple=True, help="Give a class another name.")
@click.option("--drop", metavar="LABEL", multiple=True, help="Leave a class out.")
@click.option(
    "--join/--no-join",
    default=None,
    help="Make samples with one id into one.  [default: if they have one photo and share no label]",
)
def copy(
    store: str,
    name: str,
    rename: Sequence[str],
    drop: Sequence[str],
    keep_empty: bool,
    join: bool | None,
    **given: Any,
) -> None:
    """Make the dataset NAME from a selection of one or several.

    \b
    arrowseg copy roads all --dataset day --dataset night --rename sedan=car --drop bird
    """
    classes: dict[str, str | None] = {**_pairs(rename, "--rename"), **dict.fromkeys(drop)}
    with printing.changing(store) as opened:
        options.take_selection(opened, given).copy_to(name, classes=classes, keep_empty=keep_empty, join=join)


@click.command()
@options.store
@click.argument("old", type=int)
@click.argument("new", type=int, required=False)
@options.as_json
def diff(store: str, old: int, new: int | None, as_json: bool) -> None:
    """List the annotations that differ between two versions. NEW is by default the newest."""
    opened = options.open_store(store)
    rows = opened.diff(old, new)
    if as_json:
        printing.print_json(rows.to_pylist())
        return
    first, last = sorted([old, opened.version if new is None else new])
    for version in opened.history()[first + 1 : last + 1]:
        click.echo(version)
    counts = Counter(
        {found["values"]: found["counts"] for found in rows["change"].value_counts().to_pylist()}
    )
    click.echo(
        "Annotations: "
        f"{', '.join(f'{counts[change]:,} {change}' for change in ('added', 'removed', 'changed'))}."
    )
    for row in rows[:_ROWS_SHOWN].to_pylist():
        columns = f": {', '.join(row['columns'])}" if row["columns"] else ""
        place = f"{row['dataset']}/{row['video_id']}"
        click.echo(f"  {row['change']:<8} {place} {row['annotation_id']} {row['label']}{columns}")
    if len(rows) > _ROWS_SHOWN:
        click.echo(f"  ... and {len(rows) - _ROWS_SHOWN:,} more, which --json lists")


def _pairs(texts: Sequence[str], flag: str) -> dict[str, str]:
    pairs = {}
    for text in texts:
        key, sign, value = text.partition("=")
        if not sign or key in pairs:
            raise click.BadParameter(f"{text!r} has no =, or its name comes twice", param_hint=flag)
        pairs[key] = value
    return pairs


def _shares(text: str) -> dict[str, float]:
    pairs = _pairs(text.split(","), "--assign-splits")
    try:
        return {name.strip(): float(share) for name, share in pairs.items()}
    except ValueError:
        raise click.BadParameter("give shares as train=0.8,val=0.2", param_hint="--assign-splits") from None


def _columns(texts: Sequence[str]) -> dict[str, Any]:
    columns: dict[str, Any] = {}
    for name, text in _pairs(texts, "--set").items():
        if name == "dry_run":
            raise click.BadParameter("dry_run is no column", param_hint="--set")
        if not text or name in _TEXT_COLUMNS:
            columns[name] = text or None
            continue
        written = {"box": f"[{text.strip('[]')}]", "is_crowd": text.lower()}.get(name, text)
        try:
            columns[name] = json.loads(written)
        except ValueError:
            columns[name] = text  # The update then says what the column takes.
    return columns
