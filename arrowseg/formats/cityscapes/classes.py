"""Cityscapes's classes. A test holds this table to that of the `cityscapesscripts` package."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from arrowseg.model.records import Label

VOID = 255
UNSCORED_MESSAGE = (
    "Segments of classes that are not scored became void. all_classes=True (--all-classes) keeps them."
)


class CityClass(NamedTuple):
    name: str
    # None for a class that the benchmark does not score.
    train_id: int | None
    has_instances: bool
    color: str


# A class's position is its id.
CLASSES = (
    CityClass("unlabeled", None, False, "#000000"),
    CityClass("ego vehicle", None, False, "#000000"),
    CityClass("rectification border", None, False, "#000000"),
    CityClass("out of roi", None, False, "#000000"),
    CityClass("static", None, False, "#000000"),
    CityClass("dynamic", None, False, "#6f4a00"),
    CityClass("ground", None, False, "#510051"),
    CityClass("road", 0, False, "#804080"),
    CityClass("sidewalk", 1, False, "#f423e8"),
    CityClass("parking", None, False, "#faaaa0"),
    CityClass("rail track", None, False, "#e6968c"),
    CityClass("building", 2, False, "#464646"),
    CityClass("wall", 3, False, "#66669c"),
    CityClass("fence", 4, False, "#be9999"),
    CityClass("guard rail", None, False, "#b4a5b4"),
    CityClass("bridge", None, False, "#966464"),
    CityClass("tunnel", None, False, "#96785a"),
    CityClass("pole", 5, False, "#999999"),
    CityClass("polegroup", None, False, "#999999"),
    CityClass("traffic light", 6, False, "#faaa1e"),
    CityClass("traffic sign", 7, False, "#dcdc00"),
    CityClass("vegetation", 8, False, "#6b8e23"),
    CityClass("terrain", 9, False, "#98fb98"),
    CityClass("sky", 10, False, "#4682b4"),
    CityClass("person", 11, True, "#dc143c"),
    CityClass("rider", 12, True, "#ff0000"),
    CityClass("car", 13, True, "#00008e"),
    CityClass("truck", 14, True, "#000046"),
    CityClass("bus", 15, True, "#003c64"),
    CityClass("caravan", None, True, "#00005a"),
    CityClass("trailer", None, True, "#00006e"),
    CityClass("train", 16, True, "#005064"),
    CityClass("motorcycle", 17, True, "#0000e6"),
    CityClass("bicycle", 18, True, "#770b20"),
)

SCORED = {own.train_id: own for own in CLASSES if own.train_id is not None}


def labels(*, all_classes: bool) -> list[Label]:
    return [
        Label(own.name, id_ if all_classes else own.train_id, own.has_instances, own.color, id_)
        for id_, own in enumerate(CLASSES)
        if all_classes or own.train_id is not None
    ]


def are_cityscapes(listed: Iterable[Label]) -> bool:
    """Whether a list only repeats these classes: all of them by id, or the scored ones by train id."""
    names = {own.label_id: _letters(own.label) for own in listed}
    return any(
        all(names.get(value) == _letters(own.name) for value, own in table.items())
        and len(names) <= len(table) + 1
        for table in (dict(enumerate(CLASSES)), SCORED)
    )


def _letters(name: str) -> str:
    return re.sub("[^a-z]", "", name.lower())
