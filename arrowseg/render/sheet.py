"""A contact sheet: tiles with captions, above a legend."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageOps

from arrowseg import masks
from arrowseg.diagnostics.errors import DataError, MissingExtraError, UsageError
from arrowseg.formats.coverage import is_upright
from arrowseg.io.images.files import ImageRoots
from arrowseg.io.images.pixels import decode_image
from arrowseg.io.images.windows import ImageCache, WindowedImage
from arrowseg.io.volumes.addresses import PathLike, plain_location
from arrowseg.model.palette import shared_colors
from arrowseg.model.placements import placement_of
from arrowseg.model.records import Asset
from arrowseg.paint.overlay import Painter, area_to_read
from arrowseg.paint.style import FAINT_INK, INK, PAPER, Color, fitted, font, scale_colors
from arrowseg.render.views import View, check_image_choice

_WIDTH, _MARGIN, _GAP, _CAPTION, _LINE, _TEXT = 1350, 14, 10, 36, 22, 12
_LEGEND_LABELS = 100
_SCALE_WIDTH = 160
_IMAGE_FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".webp": "WEBP"}


def draw_sheet(
    views: Sequence[View], *, band: str | None = None, frame: int | None = None, not_drawn: str = ""
) -> Image.Image:
    check_image_choice(views, band, frame)
    colors, ranges = _colors(views), _raster_ranges(views)
    cells = _cells(views)
    width = max([360, *(x + w for x, _, w, _ in cells)])
    height = max((y + h + _CAPTION + _GAP for _, y, _, h in cells), default=0)
    legend = _legend(views, colors, ranges, width, not_drawn)
    sheet = Image.new("RGB", (width, height + legend.height), PAPER)
    pen = ImageDraw.Draw(sheet)
    cache = ImageCache()
    for view, (x, y, w, h) in zip(views, cells, strict=True):
        asset = view.image(band, frame)
        image = photo_of(view, asset, cache)
        painter = Painter(image, view.window, (w, h), is_crop=view.is_crop)
        tile = painter.paint(view.rows, view.dataset.labels, colors, ranges)
        sheet.paste(tile, (x, y + h - tile.height))
        title, details = _caption(view, asset, has_image=image is not None)
        pen.text((x, y + h + 4), fitted(title, _TEXT, w), INK, font(_TEXT))
        pen.text((x, y + h + 20), fitted(details, _TEXT - 1, w), FAINT_INK, font(_TEXT - 1))
    sheet.paste(legend, (0, height))
    return ImageOps.expand(sheet, _MARGIN, PAPER)


def image_format(out: PathLike) -> str:
    """Pillow's name for the format that a file's suffix asks for."""
    suffix = plain_location(out).suffix.lower()
    if suffix not in _IMAGE_FORMATS:
        raise UsageError(f"Cannot tell how to write {out}. End its name with .png, .jpg or .webp.")
    return _IMAGE_FORMATS[suffix]


def _cells(views: Sequence[View]) -> list[tuple[int, int, int, int]]:
    """The x, y, width and height of each tile. The tiles of a row share a height that fills the width."""
    crops = any(view.is_crop for view in views)
    in_pairs = any(view.is_compared for view in views)
    columns = 8 if crops else 3 if len(views) in (5, 6, 9) and not in_pairs else 4
    cells, y, tallest = [], 0, 160 if crops else 480
    for first in range(0, len(views), columns):
        row = views[first : first + columns]
        shapes = [1 if crops else min(max(v.sample.width / v.sample.height, 0.6), 3) for v in row]
        # A last row that is short does not grow past the one before it.
        height = min(int((_WIDTH - _GAP * (len(row) - 1)) / sum(shapes)), tallest)
        x = 0
        for shape in shapes:
            cells.append((x, y, round(height * shape), height))
            x += round(height * shape) + _GAP
        y += height + _CAPTION + _GAP
        tallest = height if len(views) < first + 2 * columns else tallest
    return cells


def _colors(views: Sequence[View]) -> dict[str, Color]:
    datasets = dict.fromkeys(view.dataset for view in views)
    return shared_colors(label for dataset in datasets for label in dataset.labels)


def _raster_ranges(views: Sequence[View]) -> dict[str, tuple[int, int]]:
    ranges: dict[str, tuple[int, int]] = {}
    for row in (row for view in views for row in view.rows):
        if row.kind == "raster" and row.mask:
            values = masks.decode(row.mask)
            ends = (int(values.min()), int(values.max()), *ranges.get(row.label, ()))
            ranges[row.label] = (min(ends), max(ends))
    return ranges


def photo_of(view: View, asset: Asset | None, cache: ImageCache | None = None) -> NDArray[Any] | None:
    """As `Painter` takes it. None if there is none, or if it cannot be read."""
    if asset is None:
        return None
    roots, upright = ImageRoots(view.dataset.roots), is_upright(view.sample.extra)
    width, height = size = view.sample.width, view.sample.height
    box = area_to_read(view.window, *size)
    try:
        if box == (0, 0, *size) and not placement_of(asset.path):
            return decode_image(
                roots.read(asset), width=width, height=height, name=asset.path, upright=upright
            )
        locate, key = partial(roots.file, asset), (view.dataset.roots, asset)
        return WindowedImage(locate, asset.path, *size, upright, cache or ImageCache(), key, key).pixels(box)
    except (DataError, MissingExtraError):
        return None  # The caption says so.


def _caption(view: View, asset: Asset | None, *, has_image: bool) -> tuple[str, str]:
    sample = view.sample
    details = [sample.video_id if view.is_crop else view.dataset.name]
    if asset and not has_image:
        details.append("image missing or unreadable")
    elif asset and asset.band != "rgb" and not view.is_crop:
        details += filter(None, [asset.capture, asset.band])
    elif sample.frame_count > 1 and not view.is_crop:
        details.append(f"frame {view.frame}")
    if not view.rows:
        details.append("no annotations" if sample.labelled else "not labelled")
    if not view.is_crop:
        return sample.video_id, ", ".join(details)
    if view.is_compared:
        return ", ".join(dict.fromkeys(row.label for row in view.rows)) or "nothing", view.dataset.name
    [row] = view.rows
    score = "" if row.confidence is None else f" {row.confidence:.2f}"
    return f"{row.label}{score}", ", ".join([*details, f"{row.area:,} px"])


def _legend(
    views: Sequence[View],
    colors: Mapping[str, Color],
    ranges: Mapping[str, tuple[int, int]],
    width: int,
    not_drawn: str,
) -> Image.Image:
    counts = Counter(row.label for view in views for row in view.rows if row.kind != "raster")
    shown = sorted(name for name, _ in counts.most_common(_LEGEND_LABELS))
    entries: list[list[str | Image.Image]] = [[Image.new("RGB", (12, 12), colors[n]), n] for n in shown]
    if len(counts) > len(shown):
        entries.append([f"and {len(counts) - len(shown)} more"])
    bar = Image.fromarray(scale_colors(np.tile(np.linspace(0, 1, _SCALE_WIDTH), (12, 1))))
    entries += [[name, f"{low:,}", bar, f"{high:,}"] for name, (low, high) in ranges.items()]
    if not views:
        entries.append(["The selection has nothing to draw."])
    if not_drawn:
        entries.append([not_drawn])
    legend = Image.new("RGB", (width, _LINE * len(entries)), PAPER)
    pen, x, y = ImageDraw.Draw(legend), 0, 0
    for entry in entries:
        parts = [fitted(part, _TEXT, 260) if isinstance(part, str) else part for part in entry]
        widths = [5 + (round(font(_TEXT).getlength(p)) if isinstance(p, str) else p.width) for p in parts]
        if x and x + sum(widths) > width:
            x, y = 0, y + _LINE
        for part, advance in zip(parts, widths, strict=True):
            if isinstance(part, str):
                pen.text((x, y + 10), part, INK, font(_TEXT), anchor="lm")
            else:
                legend.paste(part, (x, y + 4))
            x += advance
        x += 12
    return legend.crop((0, 0, width, min(y + _LINE, legend.height)))
