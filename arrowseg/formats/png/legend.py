"""What the values of a folder's maps mean, by `classes.json` or otherwise."""

from typing import Annotated, NamedTuple

from msgspec import Meta, Struct

from arrowseg.diagnostics.errors import DataError, UsageError
from arrowseg.formats.common import classmaps
from arrowseg.formats.common.class_lists import Classes, ClassList, read_classes
from arrowseg.formats.common.interface import Source
from arrowseg.formats.common.reading import distinct_labels, read_json
from arrowseg.model.records import Label

CLASSES, IMAGES, SPLITS = "classes.json", "images", "splits"

_VOID_MEND = " If it is a class, give void=255 (--void 255)."

_Value = Annotated[int, Meta(ge=0, lt=2**32)]


class LegendClass(Struct, omit_defaults=True):
    id: _Value
    name: Annotated[str, Meta(min_length=1)]
    is_thing: bool | None = None
    color: Annotated[str, Meta(pattern=r"^#[0-9a-f]{6}\Z")] | None = None
    original_id: Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)] | None = None


class Legend(Struct):
    void: _Value
    classes: list[LegendClass]


def check_void(void: int | None) -> int | None:
    if void is not None and (isinstance(void, bool | float) or void not in classmaps.PNG_VALUES):
        raise UsageError(f"void is {void!r}. Give a pixel value from 0 to {classmaps.PNG_VALUES[-1]}.")
    return None if void is None else int(void)


class Naming(NamedTuple):
    # The void value may have a label here, for the sake of its colour.
    listed: ClassList
    void: int
    # Whether nothing but the default says which value is void.
    is_default_void: bool

    @property
    def labels(self) -> list[Label]:
        return distinct_labels(label for label in self.listed.labels if label.label_id != self.void)


def choose_naming(source: Source, classes: Classes | None, void: int | None) -> Naming:
    """The labels and the void value: from the options, else `classes.json`, else the dataset of `like`."""
    file = source.path / CLASSES
    listed = ClassList(list(source.like.labels) if source.like else [], has_ids=True)
    stated_void = source.like.void_id if source.like else None
    if file.exists() and file != classes and (classes is None or void is None):
        legend = read_json(file, Legend)
        labels = [Label(c.name, c.id, c.is_thing, c.color, c.original_id) for c in legend.classes]
        listed, stated_void = ClassList(labels, has_ids=True), legend.void
        if len({label.label_id for label in labels}) < len(labels):
            raise DataError(f"{file}: two classes have the same id. Give each its own.")
    if classes is not None:
        listed = read_classes(classes)
        if stated_void is None and (listed.has_ids or listed.by_colour()):
            stated_void = _void_of(listed.labels)
        names = {label.label_id: label.label for label in listed.labels}
        if void is None and (stated_void or 0) in names:
            classmaps.note_void_class(
                names[stated_void or 0], stated_void or 0, source.notices, mend=_VOID_MEND
            )
    is_default = void is None and stated_void is None and classes is None
    return Naming(listed, (stated_void or 0) if void is None else void, is_default)


def _void_of(labels: list[Label]) -> int:
    """The last class that is named like void, so `ignore` goes before `background`. Else a free value."""
    named = [label.label_id or 0 for label in labels if classmaps.is_background(label.label)]
    taken = {label.label_id for label in labels}
    return (
        max(named)
        if named
        else next(value for value in (0, 255, 65535, *range(len(labels))) if value not in taken)
    )
