"""A report as HTML that runs no script and loads nothing. Whatever a template prints is escaped."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from arrowseg.diagnostics.release import VERSION
from arrowseg.diagnostics.reports import counted
from arrowseg.model.palette import label_rgb
from arrowseg.paint.style import scale_colors
from arrowseg.report import charts
from arrowseg.report.examples import Example, examples
from arrowseg.report.findings import Inspection
from arrowseg.report.snippets import Snippet, snippet
from arrowseg.report.summary import Summary, clipped, noun
from arrowseg.report.tile_map import tile_map

if TYPE_CHECKING:
    import jinja2


@dataclass(frozen=True)
class _Card:
    name: str
    examples: Sequence[Example]
    python: Snippet


def render(inspection: Inspection, tables: charts.Tables, summary: Summary, *, is_whole_page: bool) -> str:
    """If it is not a whole page, it is for a notebook's cell."""
    census, splits = inspection.census, charts.named_splits(tables)
    labels = {(name, label.label): label for name, own in census.datasets.items() for label in own.labels}
    others = set(tables["splits"]["split"].to_pylist()).difference(splits)
    sizes = charts.frame_sizes(tables)
    cards = [
        _Card(name, examples(inspection, found), snippet(name, inspection, tables))
        for name, found in inspection.findings().items()
        if found.count
    ]
    template = _templates().get_template("page.html" if is_whole_page else "report.html")
    return template.render(
        summary=summary,
        tables=tables,
        cards=cards,
        splits=splits,
        other_splits=("no split" if others == {None} else "other") if others else "",
        classes=(classes := charts.class_rows(tables, splits)),
        has_things=any(row.role == "thing" for row in classes),
        color=lambda key: label_rgb(labels[key]),
        class_balance=charts.class_balance(tables),
        object_sizes=charts.object_sizes(tables),
        objects_per_frame=charts.objects_per_frame(tables),
        heat_maps=charts.heat_maps(tables),
        heat_scale=Image.fromarray(scale_colors(np.linspace(0, 1, 32)[None])),
        together=charts.together(tables),
        frame_sizes=sizes,
        frame_shape=_frame_shape(sizes.commonest[0]) if sizes else 1,
        map=tile_map(tables["tiles"], splits),
        sample_columns=[name for name in summary.totals if name != "classes"],
        noun=noun,
        release=VERSION,
    )


def _frame_shape(size: charts.FrameSize) -> float:
    return min(max(size.width / max(size.height, 1), 0.6), 2.5)


@cache
def _templates() -> "jinja2.Environment":
    import jinja2  # Imported late, since every selection imports this module.

    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("arrowseg.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    templates.filters |= {
        "clipped": clipped,
        "counted": counted,
        "number": "{:,}".format,
        "css": lambda number: f"{round(number, 2):g}",
        "percent": lambda share: "<0.1%" if 0 < share < 0.001 else f"{share:.1%}",
        "png": partial(_data_url, "png"),
        "jpeg": partial(_data_url, "jpeg", quality=82),
    }
    return templates


def _data_url(format_: str, picture: Image.Image, **options: Any) -> str:
    picture.save(content := io.BytesIO(), format_, **options)
    return f"data:image/{format_};base64,{base64.b64encode(content.getvalue()).decode()}"
