"""How a store and a selection show themselves in a notebook."""

import base64
import io
from collections.abc import Iterable, Sequence
from html import escape

from PIL import Image

from arrowseg.diagnostics.reports import StoreInfo, counted, megabytes

THUMBNAILS = 4
_NAMES_SHOWN = 6


def store_html(info: StoreInfo, sheet: Image.Image) -> str:
    header = ("dataset", "format", "samples", "annotations", "size", "splits", "commonest labels")
    rows = [
        (d.name, d.format, d.samples, d.annotations, megabytes(d.bytes), _some(d.by_split), _some(d.by_label))
        for d in info.datasets
    ]
    return _card(f"Store {info.path}", f"version {info.version}", header, rows, sheet)


def selection_html(description: str, counts: Sequence[tuple[str, str, int]], sheet: Image.Image) -> str:
    """`counts` has the annotations of each dataset and label, commonest first."""
    total = counted(sum(count for _, _, count in counts), "annotation")
    rest = len(counts) - 2 * _NAMES_SHOWN
    rows = [*counts[: 2 * _NAMES_SHOWN], *([("", f"and {rest:,} more", "")] if rest > 0 else [])]
    return _card(f"Selection of {total}", description, ("dataset", "label", "annotations"), rows, sheet)


def _some(names: Iterable[str]) -> str:
    listed = list(names)
    return ", ".join(listed[:_NAMES_SHOWN]) + (", ..." if len(listed) > _NAMES_SHOWN else "")


def _card(
    title: str, subtitle: str, header: Sequence[str], rows: Sequence[Sequence[object]], sheet: Image.Image
) -> str:
    picture = io.BytesIO()
    sheet.save(picture, "JPEG", quality=88)
    return plain_block(
        f"<p><b>{escape(title)}</b> &middot; {escape(subtitle)}</p>{table_html(header, rows)}"
        '<img alt="The first frames with their annotations" style="max-width:100%" '
        f'src="data:image/jpeg;base64,{base64.b64encode(picture.getvalue()).decode()}">'
    )


def plain_block(html: str) -> str:
    """The classes keep MathJax from reading a label with two dollar signs as a formula."""
    return f'<div class="tex2jax_ignore mathjax_ignore">{html}</div>'


def table_html(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    lines = [
        f"<tr>{''.join(_cell(tag, value) for value in row)}</tr>"
        for tag, some in (("th", [header]), ("td", rows))
        for row in some
    ]
    return f"<table>{''.join(lines)}</table>"


def _cell(tag: str, value: object) -> str:
    if type(value) in (int, float):
        return f'<{tag} style="text-align:right">{value:{"," if type(value) is int else ".3f"}}</{tag}>'
    return f'<{tag} style="text-align:left">{"" if value is None else escape(str(value))}</{tag}>'
