"""What the page asks for. `page/types.js` describes the same messages, and the answers."""

import re
import uuid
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
Action = Literal["approve", "reject", "relabel", "delete", "split", "move", "accept", "keep"]
SuspectKind = Literal["missing", "label", "outline", "spurious"]
Status = Literal["unreviewed", "approved", "rejected"]
# Lists come in these groups. A list is named as its group, or with more after a colon.
Group = Literal["conflicts", "suspects", "findings"]
RowSet = Annotated[str, Meta(pattern=r"^(|predictions|tp|fp|fn|conflicts|suspects|(suspects|findings):\w+)$")]
FACETS = ("dataset", "split", "label", "status")


class Query(Struct, frozen=True):
    """What the person has filtered, and in what order."""

    # A list, or one side or outcome of a comparison. Empty is all that is viewed, or the truth.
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
    # The key of a conflict that has no stored row.
    conflict: str | None = None

    def __post_init__(self) -> None:
        _check_ids([self.row or "0"])


class Request(Struct, kw_only=True):
    # Each page that is open makes up a name for itself.
    page: str = ""


class Lists(Request):
    group: Group


class Screen(Request):
    query: Query = Query()
    picked: tuple[GridItem, ...] = ()


class Items(Request):
    query: Query = Query()
    crops: bool = False
    start: Annotated[int, Meta(ge=0)] = 0
    count: Annotated[int, Meta(ge=1, le=MOST_ITEMS)] = 100


class Thumbnail(Request):
    query: Query
    item: GridItem
    width: Annotated[int, Meta(ge=16, le=1024)]
    height: Annotated[int, Meta(ge=16, le=1024)]


class Inspection(Request):
    query: Query
    item: GridItem


class Photo(Request):
    """Every `step`th pixel of a window of one band."""

    query: Query
    item: GridItem
    band: str
    window: tuple[Count, Count, Count, Count]
    step: Annotated[int, Meta(ge=1)] = 1


class Reach(Request):
    """Asks which rows an action on many would change. With no `picked`, they are the screen's."""

    query: Query
    picked: tuple[GridItem, ...]
    action: Action


class Suspect(Struct, frozen=True):
    kind: SuspectKind
    # The truth's.
    dataset: str
    sample: str
    frame: Count
    truth: AnnotationId | None
    prediction: AnnotationId | None
    label: str | None

    def __post_init__(self) -> None:
        _check_ids([self.truth or "0", self.prediction or "0"])


class Decision(Struct):
    action: Action
    rows: tuple[AnnotationId, ...] = ()
    # Only for a split.
    samples: tuple[GridItem, ...] = ()
    # The new label, or the split.
    name: str = ""
    # What is accepted, or kept as it is.
    suspect: Suspect | None = None
    # The keys of the conflicts that it settles, even if it changes no row.
    settles: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        _check_ids(self.rows)

    @property
    def is_alone(self) -> bool:
        return self.action in ("delete", "split", "move")


class Save(Request):
    """One commit: any number of decisions, of which the later win, or one that is saved alone."""

    decisions: tuple[Decision, ...] = ()
    # The same each time that this batch is sent.
    id: str = msgspec.field(default_factory=lambda: uuid.uuid4().hex)
    # The version that the person saw. With none, the decisions go over whatever others have done since.
    seen: Count | None = None
    # First take back the edit that made this version. The decisions are then those of it that stay.
    undoes: Count | None = None

    def __post_init__(self) -> None:
        if len(self.decisions) > 1 and any(decision.is_alone for decision in self.decisions):
            raise ValueError("A deletion or a change of split is saved alone")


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
