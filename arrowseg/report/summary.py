"""A report in words, as its page and its printed form both give them."""

import posixpath
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import pyarrow.compute as pc

from arrowseg.diagnostics.reports import counted
from arrowseg.report import rules
from arrowseg.report.census import OBJECT_ROLES, Census
from arrowseg.report.charts import Tables
from arrowseg.report.findings import Finding, Inspection

_NAMES_SHOWN, _LINES_SHOWN, _LONGEST_NAME = 6, 4, 60
_REASONS = {"photo": "The same photo", "place": "The same ground", "sample": "In two splits itself"}


@dataclass(frozen=True)
class Verdict:
    # "found", "clear", "unchecked" if nothing was found where not everything could be seen, or "moot" if
    # there was nothing to check.
    state: str
    text: str
    meaning: str
    details: Sequence[str] = ()


@dataclass(frozen=True)
class Summary:
    datasets: Sequence[str]
    title: str
    source: str
    # By the names of their columns. What would say nothing new is left out.
    totals: Mapping[str, int]
    verdicts: Mapping[str, Verdict]
    unchecked: Sequence[str]
    used_labels: int
    # Some of the labels that have no row.
    unused: str
    hides_rejected: bool


def summarise(inspection: Inspection, tables: Tables) -> Summary:
    census, snapshot = inspection.census, inspection.engine.snapshot
    datasets, labels = list(census.datasets), tables["label_totals"]
    unused = labels.filter(pc.equal(labels["objects"], 0))["label"]
    store = posixpath.basename(snapshot.home.address)
    chosen = "" if inspection.filter.takes_whole_datasets else f", where {inspection.filter}"
    return Summary(
        datasets,
        counted(len(datasets), "dataset") if len(datasets) > 3 else ", ".join(datasets) or "No samples",
        f"Store {store}, version {snapshot.manifest.version}{chosen}",
        _totals(tables),
        {name: verdict_of(inspection, finding) for name, finding in inspection.findings().items()},
        list(_unchecked(inspection)),
        len(labels) - len(unused),
        listed(unused.unique().to_pylist()),
        inspection.filter.hides_rejected,
    )


def as_text(summary: Summary, tables: Tables) -> str:
    totals = ", ".join(f"{count:,} {noun(name, count)}" for name, count in summary.totals.items())
    lines = [f"{summary.title}: {totals}"]
    for title, table, key, column in (
        ("splits", "splits", "split", "samples"),
        ("labels", "label_totals", "label", "objects"),
    ):
        sums = tables[table].group_by(key, use_threads=False).aggregate([(column, "sum")])
        sums = sums.sort_by([(f"{column}_sum", "descending")]).to_pylist()
        if named := [(row[key], row[f"{column}_sum"]) for row in sums if row[key] and row[f"{column}_sum"]]:
            lines.append(f"  {title:<11}{listed([f'{clipped(name)} {count:,}' for name, count in named])}")
    lines.append("Findings:")
    for name, verdict in summary.verdicts.items():
        lines.append(f"  {name:<11}{verdict.text}" + (f". {verdict.meaning}" if verdict.details else ""))
        lines += (f"{'':<13}{line}" for line in verdict.details)
    if summary.unchecked:
        lines += ["Not checked:", *(f"  {note}" for note in summary.unchecked)]
    return "\n".join(lines)


def clipped(text: str, longest: int = _LONGEST_NAME) -> str:
    """On one line, and cut in the middle, since names often differ only in their ends."""
    if len(text) > longest:
        text = f"{text[: longest // 2]}…{text[-longest // 2 + 1 :]}"
    return "".join(sign if sign.isprintable() else sign.encode("unicode_escape").decode() for sign in text)


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(clipped(name, 2 * _LONGEST_NAME) for name in names[:_NAMES_SHOWN]) + more


def noun(total: str, count: int) -> str:
    """The name of one of the `totals`, agreeing with its count."""
    return {"classes": "class"}.get(total, total.removesuffix("s")) if count == 1 else total


def _totals(tables: Tables) -> dict[str, int]:
    names = ("samples", "unlabelled", "frames", "negatives", "objects")
    totals = {name: pc.sum(tables["datasets"][name], min_count=0).as_py() for name in names}
    if totals["frames"] == totals["samples"] - totals["unlabelled"]:
        del totals["frames"]
    if not totals["unlabelled"]:
        del totals["unlabelled"]
    labels = tables["label_totals"].to_pylist()
    classes = {row["label"] for row in labels if row["objects"] and row["role"] in OBJECT_ROLES}
    return totals | {"classes": len(classes)}


def verdict_of(inspection: Inspection, finding: Finding) -> Verdict:
    if finding.count:
        details, text = list(_details(inspection.census, finding)), counted(finding.count, finding.unit)
        if len(details) > _LINES_SHOWN:
            details[_LINES_SHOWN - 1 :] = [f"And {len(details) - _LINES_SHOWN + 1:,} more such splits."]
        if finding.name == "rare":
            text += f", {counted(len(finding.cases['class'].unique()), 'label')}"
        return Verdict("found", text, finding.meaning, details)
    if lack := _lack(inspection, finding.name):
        return Verdict("moot", lack, finding.meaning)
    if finding.name == "leaks":
        leaks = inspection.leaks
        if leaks.unchecked.no_photo or leaks.unchecked.unreadable:
            return Verdict("unchecked", "not all checked", finding.meaning)
    if finding.name in ("specks", "fragments"):
        judged, too_few = rules.judged_classes(inspection.census)
        if too_few and not judged:
            return Verdict("unchecked", "too few masks", finding.meaning)
    return Verdict("clear", "none", finding.meaning)


def _lack(inspection: Inspection, name: str) -> str:
    """What a check needs and the selection does not have, if anything."""
    census = inspection.census
    if name == "leaks":
        return "" if inspection.leaks.has_rivals else "no splits to compare"
    if name == "rare":
        if len(census.members["split"].unique()) < 2:
            return "no splits to compare"
        return "" if len(census.rows) else "no rows"
    has_masks, has_boxes = (pc.any(census.rows[kind]).as_py() for kind in ("is_mask", "is_box"))
    if name == "duplicates":
        return "" if has_masks or has_boxes else "no masks or boxes"
    return "" if has_masks else "no masks"


def _details(census: Census, finding: Finding) -> Iterator[str]:
    if finding.name == "leaks":
        reasons = finding.cases["reason"].value_counts().to_pylist()
        yield from (f"{_REASONS[own['values']]}: {counted(own['counts'], 'sample')}." for own in reasons)
    elif finding.name == "rare":
        lacks, lacked = rules.lacking_splits(census), defaultdict(list)
        classes = census.classes.take(lacks["class"]).to_pylist()
        for own, splits in zip(classes, lacks["splits"].to_pylist(), strict=True):
            for split in splits:
                lacked[f"{split} of {own['dataset']}" if len(census.datasets) > 1 else split].append(
                    own["label"]
                )
        for split, labels in sorted(lacked.items(), key=lambda pair: (-len(pair[1]), pair[0])):
            yield f"Not in {clipped(split)}: {listed(labels)}."
    else:
        query = (
            "SELECT label, count(*) FROM cases JOIN classes USING (class) GROUP BY label ORDER BY 2 DESC, 1"
        )
        labels, counts = census.sql(query, cases=finding.cases).to_pydict().values()
        by_label = listed(
            [f"{clipped(label)} {count:,}" for label, count in zip(labels, counts, strict=True)]
        )
        yield f"In {counted(len(finding.cases['sample'].unique()), 'sample')}: {by_label}."


def _unchecked(inspection: Inspection) -> Iterator[str]:
    photos = inspection.leaks.unchecked
    if photos.no_photo:
        yield f"Leaks by photo were not checked for {counted(photos.no_photo, 'sample')} with no photo."
    if photos.unreadable:
        samples = counted(photos.unreadable, "sample")
        example = f" For example: {photos.errors[0]}" if photos.errors else ""
        yield f"Leaks by photo were not checked for {samples} with a missing or unreadable photo.{example}"
    if labels := rules.judged_classes(inspection.census)[1]:
        yield (
            f"Specks and fragments were not checked for {counted(labels, 'label')} with fewer than "
            f"{rules.FEWEST_MASKS} masks."
        )
