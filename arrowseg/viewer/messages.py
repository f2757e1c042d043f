"""What the page asks for. `page/types.js` describes the same messages, and the answers."""

import re
from collections.abc import Iterable
from typing import Annotated, Literal, NamedTuple

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import force_setattr

MOST_ITEMS = 500
LARGEST_PHOTO = 4096

Count = Annotated[int, Meta(ge=0, lt=2**31)]
# As text, since JavaScript's numbers would round it.
AnnotationId = Annotated[str, Meta(pattern=r"^-?[0-9]{1,19}$")]
Action = Literal["approve", "reject", "relabel", "delete", "split"]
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

    def __post_init__(self) -> None:
        """People paste a whole clause."""
        for name, keyword in (("where", "where"), ("order", r"order\s+by")):
            bare = re.sub(rf"(?i)^\s*{keyword}\b", "", getattr(self, name)).strip().rstrip("; \n")
            force_setattr(self, name, bare)


class GridItem(Struct, frozen=True):
    """A tile of the grid: a frame of a sample, or with `row` the crop around one annotation."""

    dataset: str
    sample: str
    frame: Count = 0
    row: AnnotationId | None = None

    def __post_init__(self) -> None:
        _check_ids([self.row or "0"])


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


class Reach(Struct):
    """Asks which rows an action on many would change. With no `picked`, they are the screen's."""

    query: Query
    picked: tuple[GridItem, ...]
    action: Action


class Decision(Struct):
    action: Action
    rows: tuple[AnnotationId, ...] = ()
    # Only for a split.
    samples: tuple[GridItem, ...] = ()
    # The new label, or the split.
    name: str = ""

    def __post_init__(self) -> None:
        _check_ids(self.rows)


class Save(Struct):
    """One commit: any number of approvals and rejections in their order, or one other decision."""

    decisions: tuple[Decision, ...] = ()

    def __post_init__(self) -> None:
        if len(self.decisions) > 1 and {own.action for own in self.decisions} - {"approve", "reject"}:
            raise ValueError("Only approvals and rejections are saved together")


class Undo(Save, kw_only=True):
    """Takes back the edit that made `version`, but for those of its decisions that are given again."""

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


def _check_ids(ids: Iterable[str]) -> None:
    if not all(-(2**63) <= int(id_) < 2**63 for id_ in ids):
        raise ValueError("An annotation_id has at most 64 bits")
