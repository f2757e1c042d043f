"""Objects that tools write in a wrong form which still has just one meaning."""

from typing import Any

_BOX_KEYS = (("x", "y", "width", "height"), ("x", "y", "w", "h"), ("left", "top", "width", "height"))


def repair_flags(entry: dict[str, Any], *keys: str) -> None:
    """A table of floats writes a flag as 0.0 or 1.0."""
    for key in keys:
        if type(entry.get(key)) is float and entry[key] in (0, 1):
            entry[key] = int(entry[key])


def repair_object(entry: dict[str, Any]) -> str | None:
    """Put an entry's shape in COCO's own form. If it was in another, return what that was."""
    wrong_form = None
    if type(box := entry.get("bbox")) is dict:
        for keys in _BOX_KEYS:
            if box.keys() == set(keys):
                entry["bbox"], wrong_form = [box[key] for key in keys], "a bbox as an object"
    shape: Any = entry.get("segmentation")
    if type(shape) is list and shape:
        first = shape[0]
        if type(first) is dict and len(shape) == 1:
            shape, wrong_form = first, "an RLE in a list"
        elif type(first) in (int, float):
            shape, wrong_form = [shape], "a polygon without its outer list"
        elif _is_points(shape):
            shape, wrong_form = [_flat(shape)], "a polygon as pairs"
        elif type(first) is list and first and type(first[0]) is list and all(map(_is_points, shape)):
            shape, wrong_form = list(map(_flat, shape)), "a polygon as pairs"
    counts = shape.get("counts") if type(shape) is dict else None
    # A quote is none of the signs of an RLE.
    if type(counts) is str and counts.startswith("b'") and counts.endswith("'"):
        shape["counts"], wrong_form = (
            counts[2:-1].replace("\\\\", "\\"),
            "RLE counts as printed bytes, b'...'",
        )
    if shape is not None:
        entry["segmentation"] = shape
    return wrong_form


def _is_points(points: Any) -> bool:
    is_long = type(points) is list and len(points) >= 3
    return is_long and all(type(point) is list and len(point) == 2 for point in points)


def _flat(points: list[list[Any]]) -> list[Any]:
    return [number for point in points for number in point]
