"""What the page asks for. `page/types.js` describes the same messages, and the answers."""

from typing import Annotated, Literal, NamedTuple

import msgspec
from msgspec import Meta, Struct

MOST_ITEMS = 500
LARGEST_PHOTO = 4096

Count = Annotated[int, Meta(ge=0, lt=2**31)]
# As text, since JavaScript's numbers would round it.
AnnotationId = Annotated[str, Meta(pattern=r"^-?[0-9]{1,19}$")]
Status = Literal["unreviewed", "approved", "rejected"]
RowSet = Literal["", "predictions", "tp", "fp", "fn"]
FACETS = ("dataset", "split", "label", "status")


class Query(Struct, frozen=True):
    """What the person has filtered, and in what order."""

    # In a comparison, which of its rows. Empty is the truth.
    rows: RowSet = ""
    dataset: tuple[str, ...] = ()
    split: tuple[str, ...] = ()
    label: tuple[str, ...] = ()
    status: tuple[Status, ...] = ()
    where: str = ""
    order: str = ""


class GridItem(Struct, frozen=True):
    """A tile of the grid: a frame of a sample, or with `row` the crop around one annotation."""

    dataset: str
    sample: str
    frame: Count = 0
    row: AnnotationId | None = None


class Screen(Struct):
    query: Query = Query()
    picked: tuple[GridItem, ...] = ()


class Items(Struct):
    query: Query = Query()
    crops: bool = False
    start: Annotated[int, Meta(ge=0)] = 0
    count: Annotated[int, Meta(ge=1, le=MOST_ITEMS)] = 100


class Thumbnail(Struct):
    query: Query
    item: GridItem
    width: Annotated[int, Meta(ge=16, le=1024)]
    height: Annotated[int, Meta(ge=16, le=1024)]


class Inspection(Struct):
    query: Query
    item: GridItem


class Photo(Struct):
    """Every `step`th pixel of a window of one band."""

    query: Query
    item: GridItem
    band: str
    window: tuple[Count, Count, Count, Count]
    step: Annotated[int, Meta(ge=1)] = 1


class Mend(Struct):
    query: Query
    picked: tuple[GridItem, ...]
    action: Literal["approve", "reject", "relabel", "delete", "split"]
    # The version that the person was looking at.
    version: int
    # The new label, or the split.
    name: str = ""


class Undo(Struct):
    version: int


class Nothing(Struct):
    pass


class Reply(NamedTuple):
    content: bytes
    media_type: str = "application/json"
    status: int = 200


def json_reply(value: object, status: int = 200) -> Reply:
    """Bytes become base64, dates ISO text, and NaN null."""
    return Reply(msgspec.json.encode(value), status=status)
