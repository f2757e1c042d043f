"""`classes.json`, which names the values of a folder's maps, and the names of the folder's other parts."""

from typing import Annotated

from msgspec import Meta, Struct

from arrowseg.diagnostics.errors import UsageError
from arrowseg.formats.common import classmaps

CLASSES, IMAGES, SPLITS = "classes.json", "images", "splits"

_Value = Annotated[int, Meta(ge=0, lt=len(classmaps.PNG_VALUES))]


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
