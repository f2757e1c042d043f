"""How an evaluation shows itself in a notebook: its table, its classes, and curves or a confusion matrix."""

from collections import Counter
from collections.abc import Mapping, Sequence
from html import escape

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from arrowseg.diagnostics.notices import Notice
from arrowseg.render.notebook import plain_block, table_html

_ROWS_SHOWN, _CURVES_SHOWN, _CLASSES_IN_MATRIX = 100, 8, 20
_COLOURS = ("#3b7dd8", "#e8833a", "#3aa76d", "#d6455d", "#9467bd", "#8c6d4f", "#d667b8", "#2aa7b8")
_LEFT, _TOP, _SIDE = 44, 10, 280


def scores_html(
    title: str,
    table: str,
    warnings: Sequence[Notice],
    labels: pa.Table,
    curves: Mapping[str, NDArray[np.float64]],
    confusion: pa.Table,
) -> str:
    notes = "".join(f"<li>{escape(str(notice))}</li>" for notice in warnings)
    rows = [list(row.values()) for row in labels[:_ROWS_SHOWN].to_pylist()]
    more = (
        f"<p>and {len(labels) - _ROWS_SHOWN:,} more in <code>labels</code></p>"
        if len(labels) > _ROWS_SHOWN
        else ""
    )
    picture = _curves(curves, labels) if curves else _matrix(confusion)
    return plain_block(
        f"<p><b>{escape(title)}</b></p><pre>{escape(table)}</pre><ul>{notes}</ul>"
        '<div style="display:flex;flex-wrap:wrap;gap:24px;align-items:flex-start">'
        f'<div style="max-height:360px;overflow:auto">{table_html(labels.column_names, rows)}{more}</div>'
        f"{picture}</div>"
    )


def _curves(curves: Mapping[str, NDArray[np.float64]], labels: pa.Table) -> str:
    """The mean of all the classes, and the commonest of them."""
    truths = {row["label"]: row["tp"] + row["fn"] for row in labels.to_pylist()}
    commonest = sorted(curves, key=lambda name: -truths[name])[:_CURVES_SHOWN]
    lines = [("all classes", np.mean(list(curves.values()), axis=0), "currentColor", 3.0)]
    lines += [(name, curves[name], colour, 1.5) for name, colour in zip(commonest, _COLOURS, strict=False)]
    parts = []
    for share in (0, 0.25, 0.5, 0.75, 1):
        x, y = _LEFT + share * _SIDE, _TOP + (1 - share) * _SIDE
        parts.append(
            f'<path d="M{_LEFT} {y}h{_SIDE}M{x} {_TOP}v{_SIDE}" stroke="currentColor" opacity="0.15"/>'
        )
        parts.append(f'<text x="{_LEFT - 5}" y="{y + 4}" text-anchor="end">{share}</text>')
        parts.append(f'<text x="{x}" y="{_TOP + _SIDE + 15}" text-anchor="middle">{share}</text>')
    for number, (name, curve, colour, width) in enumerate(lines):
        places = zip(np.linspace(_LEFT, _LEFT + _SIDE, len(curve)), _TOP + (1 - curve) * _SIDE, strict=True)
        points, y = " ".join(f"{x:.1f},{y:.1f}" for x, y in places), _TOP + 8 + 18 * number
        parts.append(f'<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="{width}"/>')
        parts.append(f'<path d="M{_LEFT + _SIDE + 14} {y}h16" stroke="{colour}" stroke-width="{width}"/>')
        parts.append(f'<text x="{_LEFT + _SIDE + 36}" y="{y + 4}">{escape(name[:22])}</text>')
    for place, title in (
        (f'x="{_LEFT + _SIDE / 2}" y="{_TOP + _SIDE + 32}"', "recall, at IoU 0.5"),
        (f'transform="translate(10 {_TOP + _SIDE / 2}) rotate(-90)"', "precision"),
    ):
        parts.append(f'<text {place} text-anchor="middle">{title}</text>')
    return (
        '<svg width="500" height="330" font-size="11" fill="currentColor" role="img" '
        f'aria-label="Precision over recall">{"".join(parts)}</svg>'
    )


def _matrix(confusion: pa.Table) -> str:
    """Each row is a truth, and shows in percent what it was taken for."""
    cells = {(row["truth"], row["prediction"]): row["count"] for row in confusion.to_pylist()}
    totals: Counter[str | None] = Counter()
    uses: Counter[str | None] = Counter()
    for (truth, prediction), count in cells.items():
        totals[truth] += count
        uses.update({truth: count, prediction: count})
    if not cells:
        return ""
    names = [*[name for name, _ in uses.most_common() if name is not None][:_CLASSES_IN_MATRIX], None]
    titles = {name: "<i>nothing</i>" if name is None else escape(name) for name in names}

    def cell(truth: str | None, prediction: str | None) -> str:
        count = cells.get((truth, prediction), 0)
        share = count / totals[truth]
        style = f"text-align:center;padding:3px 5px;background:rgba(59,125,216,{0.8 * share**0.5:.2f})"
        return f'<td title="{count:,}" style="{style}">{f"{100 * share:.0f}" if count else ""}</td>'

    head = "".join(
        f'<th style="writing-mode:vertical-rl;text-align:right;padding:3px">{title}</th>'
        for title in titles.values()
    )
    body = "".join(
        f'<tr><th style="text-align:right;padding:3px 6px">{titles[truth]}</th>'
        f"{''.join(cell(truth, name) for name in names)}</tr>"
        for truth in names
        if totals[truth]
    )
    caption = "<caption>What each truth was taken for, in percent</caption>"
    return f"<table>{caption}<tr><th></th>{head}</tr>{body}</table>"
