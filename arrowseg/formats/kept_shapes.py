"""What formats keep in a row's `extra` about its shape, when that shape is new."""

from collections.abc import Sequence

import msgspec

from arrowseg.formats.coco import categories, rotation, shapes
from arrowseg.formats.satlas import tasks
from arrowseg.masks.runs import Runs
from arrowseg.model.annotations import Box
from arrowseg.model.extras import extra_text, unpack_extra

_SHAPE_KEYS = {
    categories.KEY: (*shapes.SHAPE_KEYS, shapes.CHECKSUM, rotation.TURNED_BY),
    tasks.KEY: ("rings", "points", "box"),
}


def without_shape(extra: str | None) -> str | None:
    """Without a source's own polygons, box and area, which describe the row as it was."""
    kept = {format_: _without(unpack_extra(format_, extra), keys) for format_, keys in _SHAPE_KEYS.items()}
    changed = {format_: own for format_, own in kept.items() if own != unpack_extra(format_, extra)}
    if not changed:
        return extra
    document = msgspec.json.decode(extra or "{}") | changed
    document = _without(document, [format_ for format_, own in changed.items() if not own])
    return extra_text(document) if document else None


def fitted_to_shape(extra: str | None, mask: bytes | None, box: Box | None) -> str | None:
    """For a row that may have been copied from another, and then given a new mask or box."""
    stated = unpack_extra(categories.KEY, extra).get(shapes.CHECKSUM)
    if stated is None or not (mask or box):
        return extra
    shape = shapes.box_shape(box) if box and not mask else shapes.mask_shapes(Runs.decode([mask or b""]))[0]
    return extra if stated == shapes.checksum(shape) else without_shape(extra)


def with_predicted_box(extra: str | None, mask: bytes, box: Box) -> str:
    """A mask's columns hold its tight box, so a model's own goes where that of a COCO result does."""
    [shape], (x0, y0, x1, y1) = shapes.mask_shapes(Runs.decode([mask])), box
    entry = unpack_extra(categories.KEY, extra) | {"bbox": [x0, y0, x1 - x0, y1 - y0]}
    kept = entry | {shapes.CHECKSUM: shapes.checksum(shape)}
    return extra_text(msgspec.json.decode(extra or "{}") | {categories.KEY: kept})


def _without(values: dict[str, object], keys: Sequence[str]) -> dict[str, object]:
    return {key: value for key, value in values.items() if key not in keys}
