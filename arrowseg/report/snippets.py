"""The Python that gives a finding, shows it, and would mend it."""

from typing import NamedTuple

from arrowseg.leaks.rivals import uses
from arrowseg.query.calls import calls_of_filter, open_store, python_of
from arrowseg.report.charts import Tables
from arrowseg.report.findings import Inspection

# Code that is longer than this is a list of ids, which nobody would read.
_LONGEST = 2000
# Pieces are judged by the largest, and not by the whole, which would empty a mask of many like ones.
_WITHOUT_CRUMBS = "mask_remove_small(mask, list_max([mask_area(p) FOR p IN mask_components(mask)]) // 20)"


class Snippet(NamedTuple):
    # It makes `selection`.
    opening: str
    finding: str
    # A comment, so that running it all changes nothing.
    mend: str


def snippet(name: str, inspection: Inspection, tables: Tables) -> Snippet:
    calls = calls_of_filter(inspection.filter)
    spelled = "" if calls is None else python_of("store.select()", calls)
    if 0 < len(spelled) <= _LONGEST:
        opening = f"{open_store(inspection.engine.snapshot.home.address)}\n{spelled}".replace("\n\n", "\n")
    else:
        opening = "# `selection` is the one whose report() this is."
    shown = {"leaks": "show(unlabelled=True)", "empty": "show()"}.get(name, "show(crops=True)")
    mend = _mend(name, inspection, tables)
    return Snippet(
        opening,
        f'{name} = selection.report().findings["{name}"]\n{name}.{shown}',
        f"# A mend: {mend}" if 0 < len(mend) <= _LONGEST else "",
    )


def _mend(name: str, inspection: Inspection, tables: Tables) -> str:
    if name == "leaks":
        return _move_to_training(inspection, tables)
    if name == "rare":
        return _split_again(inspection, tables)
    if name == "fragments":
        return f'fragments.update({{"mask": "{_WITHOUT_CRUMBS}"}})'
    return f'{name}.update(status="rejected")'


def _move_to_training(inspection: Inspection, tables: Tables) -> str:
    """Copies do no harm there. Where no split is named for training, the largest is taken for it."""
    leaking = set(inspection.leaks.samples["dataset"].to_pylist())
    splits = [own for own in tables["splits"].to_pylist() if own["split"] and own["dataset"] in leaking]
    best = max(splits, key=lambda own: (uses(own["split"]) == {"train"}, own["samples"]))
    return f"leaks.move_to_split({best['split']!r})"


def _split_again(inspection: Inspection, tables: Tables) -> str:
    """In the shares that the splits have now. That is sound only if they share out one whole dataset."""
    census, splits = inspection.census, tables["splits"].to_pylist()
    is_whole = len(census.datasets) == 1 and inspection.filter.takes_whole_datasets
    is_shared_out = sum(own["samples"] for own in splits) == len(census.samples)
    if not (is_whole and is_shared_out) or any(own["split"] is None or own["unlabelled"] for own in splits):
        return ""
    shares = {own["split"]: max(round(own["samples"] / len(census.samples), 2), 0.01) for own in splits}
    largest = max(shares, key=shares.__getitem__)
    shares[largest] = round(shares[largest] + 1 - sum(shares.values()), 2)
    return f"selection.assign_splits({shares!r})" if shares[largest] > 0 else ""
