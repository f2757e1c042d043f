"""COCO's `categories` as labels, and back."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from arrowseg.diagnostics.errors import DataError
from arrowseg.formats.coco.repairs import repair_flags
from arrowseg.formats.common.names import source_names
from arrowseg.formats.common.reading import blame, distinct_labels
from arrowseg.io.volumes.location import Location
from arrowseg.model.extras import pack_extra, unpack_extra
from arrowseg.model.palette import label_rgb
from arrowseg.model.records import Label

KEY = "coco"


class _Category(Struct):
    id: Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)]
    name: Annotated[str, Meta(min_length=1)]
    isthing: bool | None = None


def read_categories(
    files: Iterable[tuple[Location, list[dict[str, Any]]]], in_use: Sequence[Label]
) -> list[Label]:
    """The categories of all of a source's files, which must agree on what each id means."""
    labels: dict[int, Label] = {}
    for file, entries in files:
        for position, entry in enumerate(entries):
            with blame(f"{file}, categories[{position}]"):
                repair_flags(entry, "isthing")
                category = msgspec.convert(entry, _Category, strict=False)
                first = labels.setdefault(category.id, _label(category, entry, file))
                if first.label != category.name:
                    raise DataError(
                        f"id {category.id} is {category.name!r} here, but {first.label!r} earlier. "
                        "Give each category its own id, or ingest each file as its own dataset."
                    )
    # Roboflow's first category stands for the whole project, has no objects, and may have a class's name.
    by_right_to_name = sorted(
        labels.values(), key=lambda label: unpack_extra(KEY, label.extra).get("supercategory") == "none"
    )
    names = {label.label_id: label.label for label in distinct_labels(by_right_to_name)}
    bare = source_names(in_use)
    for label in in_use:
        if label.label_id in labels and labels[label.label_id].label == bare[label.label]:
            names[label.label_id] = label.label
    return [replace(label, label=names[number]) for number, label in labels.items()]


def category_label(names: Mapping[int, str], category_id: int) -> str:
    if category_id not in names:
        raise DataError(f"its category_id {category_id} is not among the categories. Add it, or correct it.")
    return names[category_id]


def label_names(labels: Sequence[Label]) -> dict[int, str]:
    return {label.label_id: label.label for label in labels if label.label_id is not None}


def describe_category(label: Label, name: str, *, panoptic: bool) -> dict[str, Any]:
    kept = unpack_extra(KEY, label.extra)
    category = kept | {"id": label.label_id, "name": name}
    if panoptic or label.is_thing is False or "isthing" in kept:
        category["isthing"] = int(label.is_thing is not False)
    if label.color or (panoptic and "color" not in kept):
        category["color"] = list(label_rgb(label))
    return category


def _label(category: _Category, entry: dict[str, Any], file: Location) -> Label:
    color = _color(entry.get("color"))
    held = ("id", "name", "color") if color else ("id", "name")
    is_thing = not file.name.startswith("stuff_") if category.isthing is None else category.isthing
    extra = pack_extra(KEY, {key: value for key, value in entry.items() if key not in held})
    return Label(category.name, category.id, is_thing, color, extra=extra)


def _color(value: Any) -> str | None:
    rgb = type(value) is list and len(value) == 3 and all(type(v) is int and 0 <= v < 256 for v in value)
    return f"#{bytes(value).hex()}" if rgb else None
