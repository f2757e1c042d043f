"""What is declared of the values of a folder's maps: by options, by `classes.json` or by another dataset."""

from typing import Annotated, NamedTuple

from msgspec import UNSET, Meta, Struct, UnsetType

from arrowseg.diagnostics.errors import DataError, UsageError
from arrowseg.formats.classmaps import class_masks
from arrowseg.formats.classmaps.class_lists import Classes, ClassList, read_classes
from arrowseg.formats.common.interface import Source
from arrowseg.formats.common.reading import read_json
from arrowseg.formats.coverage import first_id
from arrowseg.io.volumes.location import Location
from arrowseg.model.records import Dataset, Label

CLASSES, IMAGES, SPLITS = "classes.json", "images", "splits"
# ADE20K's list starts at 1, and its 0 is void.
ADE20K_CLASSES = "objectInfo150.txt"
# The label of void pixels, in a dataset that was made without any.
NODATA_LABEL = "no_data"

_Value = Annotated[int, Meta(ge=0, lt=2**32)]


class LegendClass(Struct, omit_defaults=True):
    id: _Value
    name: Annotated[str, Meta(min_length=1)]
    is_thing: bool | None = None
    color: Annotated[str, Meta(pattern=r"^#[0-9a-f]{6}\Z")] | None = None
    original_id: Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)] | None = None


class Legend(Struct, kw_only=True):
    void: _Value | None = None
    background: _Value | None = None
    # Set where void was the masks of this label, on a background that had none.
    void_label: Annotated[str, Meta(min_length=1)] | UnsetType = UNSET
    classes: list[LegendClass]


def check_void(void: int | None) -> int | None:
    if void is not None and (isinstance(void, bool | float) or void not in class_masks.PNG_VALUES):
        raise UsageError(f"void is {void!r}. Give a pixel value from 0 to {class_masks.PNG_VALUES[-1]}.")
    return None if void is None else int(void)


class Declared(NamedTuple):
    # It may name the void and the background too.
    listed: ClassList
    void: int | None
    background: int | None
    # The dataset that the maps are appended to or are like. What is not declared is as it is there.
    follows: Dataset | None
    is_appended: bool
    # Whether the user or a legend has said how to read the values, so that none needs a second look.
    is_settled: bool
    # False if the classes are those of the dataset that is followed, or if there are none.
    has_own_list: bool
    # The dataset's own list, if the user did not name it.
    found: Location | None
    # Whether the format's own rule is that a dataset has void, also where no pixel is.
    always_has_void: bool = False
    # Whether the maps are for a benchmark that takes its labels' `original_id`.
    may_have_original_ids: bool = False
    # Set where the void makes rows, of this label, and the background makes none.
    void_label: Label | None = None


def read_declared(
    source: Source,
    name: str,
    classes: Classes | None,
    void: int | None,
    found: Location | None = None,
    inside: Legend | None = None,
) -> Declared:
    """The options win over the source's own list, `found`, which wins over the dataset that is followed.

    A legend `inside` the maps stands for a `classes.json` that is not there.
    """
    follows = source.follows(name)
    file = found if found and found.name.lower() == CLASSES else source.path / CLASSES
    is_appended = follows is not None and (source.like is None or follows.name != source.like.name)
    listed, background, void_label = None, None, None
    legend = None
    if classes is None or void is None:
        legend = read_json(file, Legend) if is_legend(file) else inside
    if legend is not None:
        labels = [Label(c.name, c.id, c.is_thing, c.color, c.original_id) for c in legend.classes]
        if len({label.label_id for label in labels}) < len(labels):
            raise DataError(f"{file}: two classes have the same id. Give each its own.")
        listed, background, found = ClassList(labels, has_ids=True), legend.background, None
        if void is None and not (follows and is_appended and follows.void_id != background):
            void_label = _void_label(legend, source.like)
        void = legend.void if void is None else void
    is_settled = void is not None or background is not None
    own = found if classes is None else classes
    if own is not None and (listed is None or own != file):
        listed = read_classes(own)
    if void is None and isinstance(own, Location) and own.name.lower() == ADE20K_CLASSES.lower():
        void = 0
    if follows and is_appended and listed is None:
        _check_ids_are_the_first(follows, source.path)
    return Declared(
        listed or ClassList(list(follows.labels) if follows else [], has_ids=True),
        void,
        background,
        follows,
        is_appended=is_appended,
        is_settled=is_settled,
        has_own_list=listed is not None,
        found=found if classes is None else None,
        void_label=void_label,
    )


def _void_label(legend: Legend, like: Dataset | None) -> Label | None:
    """Of a void and a background, one must make rows. In a dataset that has no void, it is the void."""
    if legend.void is None or legend.background is None or (like and like.meaning.has_void):
        return None
    name = NODATA_LABEL if like else legend.void_label
    return Label(name, legend.void) if name else None


def _check_ids_are_the_first(dataset: Dataset, path: Location) -> None:
    for label in dataset.labels:
        if first_id(label) != label.label_id:
            raise DataError(
                f"{path} lists no classes, and in {dataset.name!r} the id of {label.label!r} has changed "
                f"from {first_id(label)} to {label.label_id}. If the maps have the new ids, give those as "
                "classes= (--classes). If not, first give the labels their old ids with update_labels."
            )


def is_legend(file: Location) -> bool:
    """Whether it is as an export writes it. A file of that name may also be any other list of classes."""
    document = read_json(file) if file.is_file() else None
    return (
        isinstance(document, dict) and "classes" in document and bool({"void", "background"} & set(document))
    )
