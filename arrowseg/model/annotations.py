"""One sample's annotations as columns: what readers give and writers take.

A column goes to the kernel, to the rules and to Arrow in one call, so nothing has to run once for each row.
Columns are plain lists, since making an Arrow array costs more than a typical image's rows do.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, compress
from typing import Any, Generic, TypeVar

from msgspec import Struct
from numpy.typing import ArrayLike

from arrowseg.masks.runs import Runs

Box = tuple[float, float, float, float]

_Value = TypeVar("_Value")


class Annotation(Struct, frozen=True, gc=False):
    """One row, for the code that is given rows one at a time. Its defaults are those of every column.

    When it is stored, a missing id, its codec, a mask's box and a box's area are worked out, a missing
    `start_frame` becomes the sample's last frame, and a missing `end_frame` the start frame.
    """

    kind: str = "mask"
    label: str = ""
    mask: bytes | None = None
    area: int | None = None
    segment_id: int | None = None
    is_crowd: bool = False
    box: Box | None = None
    start_frame: int | None = None
    end_frame: int | None = None
    track_id: int | None = None
    view_id: str | None = None
    origin: str = "imported"
    tool: str | None = None
    tool_version: str | None = None
    author: str | None = None
    confidence: float | None = None
    status: str = "unreviewed"
    extra: str | None = None
    annotation_id: int | None = None
    mask_codec: str | None = None

    @property
    def has_mask(self) -> bool:
        return self.mask is not None


DEFAULTS: dict[str, Any] = dict(
    zip(Annotation.__struct_fields__, Annotation.__struct_defaults__, strict=True)
)

# A column that only a chip's rows have, and that is never stored: each one's area before it was cut.
WHOLE_AREA = "whole_area"


class _Column(Generic[_Value]):
    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, annotations: Annotations, owner: type) -> Sequence[_Value]:
        return annotations.column(self._name)


class Annotations:
    """Give each column as a keyword, with one value for each row. One that is left out has its default."""

    __slots__ = ("_count", "given")

    kind = _Column[str]()
    label = _Column[str]()
    mask = _Column[bytes | None]()
    area = _Column[int | None]()
    segment_id = _Column[int | None]()
    is_crowd = _Column[bool]()
    box = _Column[Box | None]()
    start_frame = _Column[int | None]()
    end_frame = _Column[int | None]()
    track_id = _Column[int | None]()
    view_id = _Column[str | None]()
    origin = _Column[str]()
    tool = _Column[str | None]()
    tool_version = _Column[str | None]()
    author = _Column[str | None]()
    confidence = _Column[float | None]()
    status = _Column[str]()
    extra = _Column[str | None]()
    annotation_id = _Column[int | None]()
    mask_codec = _Column[str | None]()

    def __init__(self, label: Sequence[str] = (), **columns: Sequence[Any]) -> None:
        self._count = len(label)
        self.given: dict[str, Sequence[Any]] = {"label": label, **columns}
        for name, values in columns.items():
            if (name not in DEFAULTS and name != WHOLE_AREA) or len(values) != self._count:
                raise TypeError(f"{name} must be a column of annotations, with {self._count} values")

    @classmethod
    def of_masks(cls, runs: Runs, codec: str, label: Sequence[str], **columns: Sequence[Any]) -> Annotations:
        """A mask row for each of the runs."""
        return cls(label, mask=runs.encode(codec), area=runs.areas.tolist(), **columns)

    @classmethod
    def of_rows(cls, rows: Sequence[Annotation]) -> Annotations:
        return cls(**{name: [getattr(row, name) for row in rows] for name in DEFAULTS})

    @classmethod
    def concatenate(cls, parts: Sequence[Annotations]) -> Annotations:
        parts = [part for part in parts if part]
        if len(parts) == 1:
            return parts[0]
        names = {name for part in parts for name in part.given}
        return cls(**{name: list(chain.from_iterable(part.column(name) for part in parts)) for name in names})

    def __len__(self) -> int:
        return self._count

    def column(self, name: str) -> Sequence[Any]:
        return self.given[name] if name in self.given else [DEFAULTS[name]] * self._count

    @property
    def has_mask(self) -> list[bool]:
        return [blob is not None for blob in self.mask]

    def runs(self) -> Runs:
        """The masks of the rows that have one, decoded together."""
        return Runs.decode([blob for blob in self.mask if blob is not None])

    def whole_areas(self, runs: Runs) -> ArrayLike:
        """What settles the overlaps of these masks, so that a chip shows what its frame does."""
        return self.given.get(WHOLE_AREA, runs.areas)

    def rows(self) -> Iterator[Annotation]:
        return map(Annotation, *map(self.column, DEFAULTS))

    def replace(self, **columns: Sequence[Any]) -> Annotations:
        return Annotations(**self.given | columns)

    def span(self, start: int, stop: int) -> Annotations:
        part = Annotations.__new__(Annotations)  # Its columns need no check.
        part.given = {name: values[start:stop] for name, values in self.given.items()}
        part._count = len(part.given["label"])
        return part

    def take(self, positions: Sequence[int]) -> Annotations:
        return Annotations(**{name: [values[at] for at in positions] for name, values in self.given.items()})

    def where(self, flags: Iterable[object]) -> Annotations:
        positions = list(compress(range(self._count), flags))
        return self if len(positions) == self._count else self.take(positions)

    def of_kind(self, *kinds: str) -> Annotations:
        return self.where(map(kinds.__contains__, self.kind))


NO_ANNOTATIONS = Annotations()
