"""A few cases of a finding, as thumbnails with captions."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from PIL import Image

from arrowseg.diagnostics.reports import counted
from arrowseg.model.palette import shared_colors
from arrowseg.paint.overlay import Painter
from arrowseg.render.sheet import photo_of
from arrowseg.render.views import View, around, choose_views
from arrowseg.report import rules
from arrowseg.report.census import Census
from arrowseg.report.charts import short
from arrowseg.report.findings import Finding, Inspection
from arrowseg.storage.selections import PartSelection, RowSet

_SHOWN = 6
# Twice the size on the page, for dense screens.
_CELL = (256, 256)
# A speck is shown with this many pixels to each side, to tell what it lies on.
_SURROUNDINGS = 16


@dataclass(frozen=True)
class Example:
    # None if there is neither a photo nor a mask to draw.
    picture: Image.Image | None
    title: str
    detail: str
    where: str


def examples(inspection: Inspection, finding: Finding) -> list[Example]:
    if finding.name == "leaks":
        return list(_of_leaks(inspection.census, inspection.leaks.examples()))
    return list(_of_rows(inspection.census, finding))


def _of_rows(census: Census, finding: Finding) -> Iterator[Example]:
    cases = _varied(finding.cases)
    lacks = rules.lacking_splits(census).to_pylist() if finding.name == "rare" else []
    splits = {own["class"]: own["splits"] for own in lacks}
    for case in cases.to_pylist():
        selected = census.alone(case["sample"])
        is_case = pc.equal(selected.columns("annotations", ["annotation_id"])[0], case["annotation_id"])
        view = _first_view(census, replace(selected, annotations=RowSet.of(is_case.to_numpy())))
        [row] = view.rows
        if row.box is not None and row.kind != "raster":
            reach = _SURROUNDINGS if finding.name == "specks" else 0
            x0, y0, x1, y1 = row.box
            window = around(
                (x0 - reach, y0 - reach, x1 + reach, y1 + reach), view.sample.width, view.sample.height
            )
            view = replace(view, window=window, is_crop=True)
        detail = f"not in {', '.join(splits[case['class']])}" if splits else _detail(case, row.area or 0)
        yield Example(_picture(view), row.label, detail, _where(census, view))


def _varied(cases: pa.Table) -> pa.Table:
    """The first cases, but one of each class, and then one of each sample, before a second of any."""
    firsts = [np.sort(np.unique(cases[key], return_index=True)[1])[:_SHOWN] for key in ("class", "sample")]
    places = dict.fromkeys(np.concatenate([*firsts, np.arange(min(len(cases), _SHOWN))]).tolist())
    return cases.take(sorted(list(places)[:_SHOWN]))


def _detail(case: Mapping[str, Any], area: int) -> str:
    size = counted(case["pieces"], "piece") if "pieces" in case else f"{area:,} px"
    return f"{size}, usually {short(case['usual'])}" if "usual" in case else size


def _of_leaks(census: Census, pairs: pa.Table) -> Iterator[Example]:
    """The same photo is shown bare, since its two sets of labels may differ."""
    for number, pair in enumerate(pairs[: _SHOWN // 2].to_pylist(), 1):
        for side in ("",) if pair["reason"] == "sample" else ("", "other_"):
            is_own = [pc.field(name) == pair[side + name] for name in ("dataset", "video_id")]
            sample = census.samples.filter(is_own[0] & is_own[1])["sample"][0].as_py()
            view = _first_view(census, census.alone(sample))
            if pair["reason"] == "photo":
                view = replace(view, frame=pair[f"{side}frame"], rows=[])
            detail = "one sample" if pair["reason"] == "sample" else f"{pair['reason']} {number}"
            yield Example(_picture(view), ", ".join(pair[f"{side}splits"]), detail, _where(census, view))


def _first_view(census: Census, selected: PartSelection) -> View:
    return choose_views(census.engine.snapshot, [selected], None, crops=False, limit=1)[0]


def _picture(view: View) -> Image.Image | None:
    photo = photo_of(view, view.image(None, None))
    if photo is None and not any(row.box and row.mask for row in view.rows):
        return None
    labels, painter = view.dataset.labels, Painter(photo, view.window, _CELL, is_crop=view.is_crop)
    return painter.paint(view.rows, labels, shared_colors(labels))


def _where(census: Census, view: View) -> str:
    dataset = f"{view.dataset.name}/" if len(census.datasets) > 1 else ""
    frame = f", frame {view.frame}" if view.dataset.meaning.videos else ""
    return f"{dataset}{view.sample.video_id}{frame}"
