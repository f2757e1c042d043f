"""Where somebody looked: the frames and classes that a sample answers for, as its `extra` lists them.

A source's own lists stay under its format's key, where users and its writer find them. Ours are under `KEY`.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct

from arrowseg.model.extras import extra_text, unpack_extra
from arrowseg.model.meaning import Meaning
from arrowseg.model.records import Label

KEY = "arrowseg"


class _Ours(Struct):
    # All the frames that were labelled, or else some on which no row starts.
    labelled_frames: list[int] | None = None
    empty_frames: list[int] = []
    # Set where a pixel with no mask means another thing than in the rest of the dataset.
    has_void: bool | None = None
    # Set where the labels lie on the photo as its EXIF turns it.
    upright: bool = False


class _Davis(Struct):
    labelled_frames: list[int] | None = None


class _Satlas(Struct):
    annotated: list[str] | None = None


class _Lvis(Struct):
    neg_category_ids: list[int] | None = None
    not_exhaustive_category_ids: list[int] | None = None


class _Extra(Struct):
    arrowseg: _Ours = msgspec.field(default_factory=_Ours)
    davis: _Davis = msgspec.field(default_factory=_Davis)
    satlas: _Satlas = msgspec.field(default_factory=_Satlas)
    coco: _Lvis = msgspec.field(default_factory=_Lvis)


_decode = msgspec.json.Decoder(_Extra).decode
_NOTHING = _Extra()


def _read(extra: str | None) -> _Extra:
    try:
        return _decode(extra) if extra else _NOTHING
    except msgspec.ValidationError:  # `extra` is the user's too, and may hold anything.
        return _NOTHING


def _with(extra: str | None, key: str, **values: Any) -> str | None:
    """A value of None is removed."""
    before = unpack_extra(key, extra)
    after = {
        name: value for name, value in (before | values).items() if name not in values or value is not None
    }
    if after == before:
        return extra
    document = msgspec.json.decode(extra or "{}") | {key: after}
    if not after:
        del document[key]
    return extra_text(document) if document else None


def _mentioning(extras: pa.Array, pattern: str) -> list[int]:
    """The places of the texts that are worth parsing."""
    # Not pyarrow's indices_nonzero, which in version 23 crashes on a column with no chunks.
    mentions = pc.match_substring_regex(extras, pattern).fill_null(False)
    return list(np.flatnonzero(mentions.to_numpy(zero_copy_only=False)).tolist())


class FrameList(NamedTuple):
    """Frames that were labelled, beside those on which a row starts."""

    frames: Sequence[int]
    # Whether there are no others. If not, the whole video counts as labelled.
    is_complete: bool


def frame_list(extra: str | None) -> FrameList:
    found = _read(extra)
    for listed in (found.davis.labelled_frames, found.arrowseg.labelled_frames):
        if listed is not None:
            return FrameList(listed, is_complete=True)
    return FrameList(found.arrowseg.empty_frames, is_complete=False)


def frame_lists(extras: pa.Array) -> dict[int, FrameList]:
    """Those of a column, by row."""
    return {row: frame_list(extras[row].as_py()) for row in _mentioning(extras, '_frames"')}


def with_frames(
    extra: str | None,
    labelled: Collection[int],
    with_rows: Collection[int],
    last: int | None,
    *,
    is_complete: bool = False,
) -> str | None:
    """The `extra` of a sample whose labelled frames are these. A list that was complete stays so.

    `last` is the sample's last frame, if these are all the frames that it has rows on.
    """
    frames = sorted({*labelled, *with_rows})
    if _read(extra).davis.labelled_frames is not None:
        return _with(extra, "davis", labelled_frames=frames)
    if is_complete or frame_list(extra).is_complete:
        return _with(extra, KEY, labelled_frames=frames, empty_frames=None)
    # A sample that lists nothing and has no rows is labelled on its last frame.
    empty = [] if frames == [last] else sorted(set(labelled).difference(with_rows))
    return _with(extra, KEY, empty_frames=empty or None)


def is_upright(extra: str | None) -> bool:
    return _read(extra).arrowseg.upright


def upright_rows(extras: pa.Array) -> set[int]:
    return {row for row in _mentioning(extras, '"upright"') if is_upright(extras[row].as_py())}


def with_upright(extra: str | None, *, is_turned: bool) -> str | None:
    """The `extra` of a sample that was labelled on the upright photo, which its shape need not show."""
    return _with(extra, KEY, upright=is_turned or None)


def own_void(extra: str | None) -> bool | None:
    """Whether a pixel with no mask is void, for a sample that does not follow its dataset in that."""
    return _read(extra).arrowseg.has_void if extra and '"has_void"' in extra else None


def own_voids(extras: pa.Array) -> dict[int, bool]:
    """Those of a column, by row."""
    found = {row: own_void(extras[row].as_py()) for row in _mentioning(extras, '"has_void"')}
    return {row: has_void for row, has_void in found.items() if has_void is not None}


def with_void(extra: str | None, has_void: bool, *, in_dataset: bool) -> str | None:
    """The `extra` of a sample that has void or has none, in a dataset that may differ."""
    return _with(extra, KEY, has_void=None if has_void == in_dataset else has_void)


def moved_between(extra: str | None, old: Meaning, new: Meaning) -> str | None:
    """The `extra` with which a pixel with no mask means in a new dataset what it did in the old."""
    if old.has_void == new.has_void:
        return extra
    own = own_void(extra)
    return with_void(extra, old.has_void if own is None else own, in_dataset=new.has_void)


def wholly_searched(extra: str | None) -> str | None:
    """The `extra` of a sample that answers for every class, and has void only if its dataset has."""
    extra = _with(_with(extra, KEY, has_void=None), "satlas", annotated=None)
    return _with(extra, "coco", neg_category_ids=None, not_exhaustive_category_ids=None)


class ClassLists(NamedTuple):
    """For a sample that was searched for only some of the classes."""

    # Every object of these has a row, so one with no row is absent.
    searched: frozenset[str]
    # These may have objects with no row.
    incomplete: frozenset[str]
    # Whether any other class that has a row is complete, as in LVIS.
    rows_are_complete: bool

    def is_complete(self, label: str, *, has_rows: bool) -> bool:
        if label in self.incomplete:
            return False
        return label in self.searched or (has_rows and self.rows_are_complete)


def names_by_id(labels: Sequence[Label]) -> dict[int | None, str]:
    return {label.label_id: label.label for label in labels}


def class_lists(extra: str | None, names: Mapping[int | None, str]) -> ClassLists | None:
    """None if the sample answers for every class. `names` has the dataset's labels by id."""
    found = _read(extra)
    if found.satlas.annotated is not None:
        return ClassLists(frozenset(found.satlas.annotated), frozenset(), rows_are_complete=False)
    if found.coco.neg_category_ids is None or found.coco.not_exhaustive_category_ids is None:
        return None
    absent, incomplete = (
        frozenset(names[id_] for id_ in ids if id_ in names)
        for ids in (found.coco.neg_category_ids, found.coco.not_exhaustive_category_ids)
    )
    return ClassLists(absent, incomplete, rows_are_complete=True)


def all_class_lists(extras: pa.Array, names: Mapping[int | None, str]) -> dict[int, ClassLists]:
    """Those of a column, by row."""
    rows = _mentioning(extras, '"(annotated|neg_category_ids)"')
    return {row: lists for row in rows if (lists := class_lists(extras[row].as_py(), names))}


def with_class_lists(extra: str | None, lists: ClassLists, ids: Mapping[str, int | None]) -> str | None:
    """The `extra` of a sample that has lists, with these in their place. What stays keeps its order."""

    def ordered(before: Sequence[Any] | None, after: set[Any]) -> list[Any]:
        return [*(item for item in before or () if item in after), *sorted(after.difference(before or ()))]

    found = _read(extra)
    if not lists.rows_are_complete:
        return _with(extra, "satlas", annotated=ordered(found.satlas.annotated, set(lists.searched)))
    absent, incomplete = ({ids[name] for name in names} for names in (lists.searched, lists.incomplete))
    return _with(
        extra,
        "coco",
        neg_category_ids=ordered(found.coco.neg_category_ids, absent),
        not_exhaustive_category_ids=ordered(found.coco.not_exhaustive_category_ids, incomplete),
    )


# How common LVIS says that a class is, from rare to frequent.
FREQUENCIES = ("r", "c", "f")


def frequency(label: Label) -> str | None:
    found = unpack_extra("coco", label.extra).get("frequency")
    return found if found in FREQUENCIES else None


def merged_label_extra(labels: Sequence[Label]) -> str | None:
    """The `extra` of one class that is made of these. It is at least as common as each."""
    if len({label.extra for label in labels}) == 1:
        return labels[0].extra
    known = filter(None, map(frequency, labels))
    return _with(None, "coco", frequency=max(known, key=FREQUENCIES.index, default=None))


def first_id(label: Label) -> int | None:
    """The id that a class of a class map had in its source."""
    found: int | None = unpack_extra(KEY, label.extra).get("first_id", label.label_id)
    return found


def with_first_id(label: Label, id_: int | None) -> Label:
    extra = _with(label.extra, KEY, first_id=None if id_ == label.label_id else id_)
    return msgspec.structs.replace(label, extra=extra)
