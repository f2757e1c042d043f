"""What formats keep in `extra`, as far as it holds for a chip. The user's own keys stay."""

from collections.abc import Sequence, Set
from contextlib import suppress
from typing import Any

import msgspec

from arrowseg.formats import coverage
from arrowseg.formats.coco import categories, shapes
from arrowseg.formats.kept_shapes import without_shape
from arrowseg.formats.satlas import tasks
from arrowseg.geo.grids import GRID_KEY
from arrowseg.masks.windows import PixelBox
from arrowseg.model.extras import extra_text, unpack_extra
from arrowseg.model.records import Label

# For each format, which of the keys of a sample are also true of its parts. The rest name it or measure it.
_OF_SAMPLES = {
    coverage.KEY: ("has_void",),
    categories.KEY: ("license", "date_captured", "neg_category_ids", "not_exhaustive_category_ids"),
    tasks.KEY: ("annotated", "files"),
    **dict.fromkeys((GRID_KEY, "davis", "labelme", "sa1b", "seamseg", "vidlabel"), ()),
}
# Those of a row that name it or lie in its whole frame, beside its shape. SA-1B's are under COCO's key.
_NOT_OF_ROWS = {
    categories.KEY: ("id", "point_coords", "crop_box", "keypoints", "num_keypoints", shapes.LISTED),
    "labelme": ("shapes",),
    "seamseg": ("layer",),
}


def sample_extra_in_chip(extra: str | None) -> str | None:
    document = msgspec.json.decode(extra or "{}")
    for format_ in _OF_SAMPLES.keys() & document.keys():
        kept = unpack_extra(format_, extra)
        _set(document, format_, {key: value for key, value in kept.items() if key in _OF_SAMPLES[format_]})
    return extra_text(document) if document else None


def with_absent_classes(extra: str | None, absent: Set[str], labels: Sequence[Label]) -> str | None:
    """LVIS looked all over a photo for each class that it has, so a chip without one is a negative for it."""
    lists = coverage.class_lists(extra, coverage.names_by_id(labels)) if extra and absent else None
    if lists is None or not lists.rows_are_complete:
        return extra
    ids = {label.label: label.label_id for label in labels}
    searched = lists.searched | (ids.keys() & absent) - lists.incomplete
    return coverage.with_class_lists(extra, lists._replace(searched=searched), ids)


def row_extra_in_chip(extra: str | None, box: PixelBox) -> str | None:
    """Satlas's vertices move along, since its writer needs them, and checks that they draw the mask."""
    if not extra:
        return extra
    whole, document = msgspec.json.decode(extra), msgspec.json.decode(without_shape(extra) or "{}")
    for format_, stale in _NOT_OF_ROWS.items():
        if isinstance(kept := document.get(format_), dict):
            _set(document, format_, {key: value for key, value in kept.items() if key not in stale})
    for format_, key in ((tasks.KEY, "rings"), (tasks.KEY, "points"), (categories.KEY, "keypoints")):
        with suppress(KeyError, TypeError, ValueError):  # `extra` may hold anything.
            own = whole[format_][key]
            moved = _moved_keypoints(own, box) if key == "keypoints" else {key: _moved_vertices(own, box)}
            document[format_] = document.get(format_, {}) | moved
    return extra if document == whole else extra_text(document) if document else None


def _set(document: dict[str, Any], format_: str, kept: dict[str, Any]) -> None:
    document[format_] = kept
    if not kept:
        del document[format_]


def _moved_vertices(vertices: list[Any], box: PixelBox) -> list[Any]:
    if all(isinstance(own, list) for own in vertices):
        return [_moved_vertices(own, box) for own in vertices]
    x, y = vertices
    return [x - box[0], y - box[1]]


def _moved_keypoints(numbers: list[Any], box: PixelBox) -> dict[str, Any]:
    """One outside the chip is not labelled there."""
    x0, y0, x1, y1 = box
    points = [
        (x - x0, y - y0, seen) if seen and x0 <= x < x1 and y0 <= y < y1 else (0, 0, 0)
        for x, y, seen in zip(numbers[::3], numbers[1::3], numbers[2::3], strict=True)
    ]
    count = sum(bool(seen) for _, _, seen in points)
    return {"keypoints": [number for point in points for number in point], "num_keypoints": count}
