"""The report's findings, as lists to browse or review."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from arrowseg.diagnostics.reports import counted
from arrowseg.parallel.shards import Runner
from arrowseg.query.calls import Call
from arrowseg.report.findings import Inspection
from arrowseg.report.summary import verdict_of
from arrowseg.selection import Selection, bound_filter, head_of
from arrowseg.viewer.calls import Python
from arrowseg.viewer.viewed import Comparison, Plain
from arrowseg.viewer.worklist import Case, Tile, Worklist

_LEAKS = {"photo": "has the same photo as", "place": "shows the same ground as"}


def finding_lists(viewed: Plain | Comparison) -> dict[str, Worklist]:
    """Of all that is viewed, or in a comparison of the truth."""
    chosen, python = bound_filter(selection := viewed.selection("")), viewed.python("").then(Call("report"))
    report = f"{python.opening}\nreport = {python.start}{''.join(map(str, python.calls))}"
    inspection, lists = Inspection(chosen.engine, chosen.filter, Runner(progress=False)), {}
    for name, found in inspection.findings().items():
        verdict = verdict_of(inspection, found)
        filter_, of_samples = found.filter, found.unit == "sample"
        if of_samples:  # Those that leak into each other then lie side by side.
            filter_ = replace(filter_, order=tuple(found.cases["video_id"].unique().to_pylist()) or None)
        lists[f"findings:{name}"] = Worklist(
            name.capitalize(),
            found.meaning,
            found.count,
            Selection(head_of(selection), filter_),
            Python(report, f"report.findings[{name!r}]"),
            chosen.engine.snapshot.manifest.version,
            of_samples,
            partial(_leak_cases if of_samples else _row_cases, found.cases),
            doubt=verdict.text if verdict.state == "unchecked" else "",
        )
    return lists


def _row_cases(found: pa.Table, tiles: Sequence[Tile]) -> list[Case | None]:
    """Only a finding that measures something has more to say than its name."""
    ids = pa.array([int(tile["row"]) for tile in tiles], pa.int64())
    rows = found.take(pc.index_in(ids, found["annotation_id"].combine_chunks())).to_pylist()
    return [_measured(row, tile) if "usual" in row else None for row, tile in zip(rows, tiles, strict=True)]


def _measured(row: dict[str, Any], tile: Tile) -> Case:
    size = counted(row["pieces"], "piece") if "pieces" in row else counted(row["area"], "pixel")
    return {"title": size, "text": f"This {tile['label']} has {size}, where {row['usual']:,} is usual."}


def _leak_cases(found: pa.Table, tiles: Sequence[Tile]) -> list[Case | None]:
    named = found.filter(
        pc.is_in(found["video_id"], pa.array([tile["sample"] for tile in tiles], pa.string()))
    )
    cases = {(row["dataset"], row["video_id"]): _leak(row) for row in named.to_pylist()}
    return [cases.get((tile["dataset"], tile["sample"])) for tile in tiles]


def _leak(row: dict[str, Any]) -> Case:
    own, other = (" and ".join(row[name]) for name in ("splits", "other_splits"))
    text = f"This sample is in {own}"
    if row["reason"] in _LEAKS:
        partner = f"{row['other_video_id']} of {row['other_dataset']}"
        text += f", and {_LEAKS[row['reason']]} {partner}, which is in {other}"
    return {"title": f"leak {row['group'] + 1:,}, in {own}", "text": f"{text}."}
