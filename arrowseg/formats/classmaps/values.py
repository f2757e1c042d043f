"""Which value of a dataset's maps is void and which is background. It is decided once, for all of them."""

from collections.abc import Callable, Collection, Iterator, Mapping, Set
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import msgspec

from arrowseg.diagnostics.errors import DataError
from arrowseg.formats.classmaps.legend import NODATA_LABEL, Declared
from arrowseg.formats.classmaps.like_numbering import like_numbering
from arrowseg.formats.common.interface import DatasetPlan, Review, Stamped
from arrowseg.formats.common.reading import distinct_labels
from arrowseg.masks.labelmap import LabelMap
from arrowseg.model.class_ids import free_fill
from arrowseg.model.meaning import Meaning, Task, is_background_name, is_void_name, made_up_name
from arrowseg.model.records import Label

# Among the values that were seen, this stands for a file's nodata.
NODATA = -1
WHITE = 255
# COCO-Stuff's last index.
_HIGHEST_USUAL_INDEX = 181
# Greys that are meant to be told apart by eye are not all darker than the first, nor nearer than the second.
_DARK, _NEAR = 64, 16
# Blue, red, magenta, green, cyan and yellow, as a conversion to grey rounds them down or up.
_GREYS_OF_COLOURS = {29, 76, 105, 149, 150, 178, 179, 225, 226}


@dataclass(frozen=True)
class ValueKey(Stamped):
    """What becomes of each value: a class, named or not, background or void."""

    # The one value that makes no row.
    blank: int
    # The other values that have names.
    labels: Mapping[int, Label]
    meaning: Meaning
    # Set where the maps do not hold the labels' ids. A value that it lacks then stands for `blank`.
    stands_for: Mapping[int, int] | None = None

    def for_stamp(self) -> object:
        named = {
            value: own
            for value, own in self.labels.items()
            if (own.label, own.label_id) != (made_up_name(value), value)
        }
        return self.blank, named, msgspec.structs.replace(self.meaning, family=""), self.stands_for

    def translate(self, pixels: LabelMap) -> LabelMap:
        if self.stands_for is None:
            return pixels
        return pixels.renumber({value: self.stands_for.get(value, self.blank) for value in pixels.values()})

    def describe(self, value: int) -> str:
        meaning = self.meaning
        value = value if self.stands_for is None else self.stands_for.get(value, self.blank)
        if value == self.blank:
            return "void" if meaning.has_void else "background"
        name = self.labels[value].label if value in self.labels else made_up_name(value)
        if name in meaning.void_labels:
            return "void"
        return "background" if name == meaning.background else f"the class {name!r}"


def with_review(
    declared: Declared,
    build: Callable[[ValueKey], DatasetPlan[Any]],
    key: ValueKey,
    seen: Set[int] = frozenset(),
) -> DatasetPlan[Any]:
    """The plan that `build` makes of a key, which is put right once the values of the maps are known."""
    plan = build(key)

    def review(values: Set[int], is_whole: bool) -> Review:
        new = decide(declared, values, str(plan.name) if is_whole else None)
        before, after = ((own.blank, own.meaning.has_void, own.stands_for) for own in (key, new))
        return Review(with_review(declared, build, new, values), before != after)

    return replace(
        plan,
        labels=plan.labels or list(key.labels.values()),
        void_id=key.blank,
        meaning=key.meaning,
        review=review,
        notes=[*plan.notes, *_notes(declared, key, seen)],
    )


def _notes(declared: Declared, key: ValueKey, seen: Set[int]) -> Iterator[str]:
    if declared.found:
        yield f"Took the classes from {declared.found.name}. To change that, give classes= (--classes)."
    told = [value for value in (0, WHITE) if value in seen]
    if key.stands_for is not None:
        told = sorted(seen - {NODATA})
    if readings := [f"{value} as {key.describe(value)}" for value in told]:
        listed = " and ".join(filter(None, [", ".join(readings[:-1]), readings[-1]]))
        yield f"Read {listed}. To change that, give void= (--void), or names in classes= (--classes)."


def decide(declared: Declared, seen: Set[int], whole_of: str | None = None) -> ValueKey:
    """`whole_of` names the dataset if `seen` has all its values. Only then is doubt an error."""
    if (table := like_numbering(declared, seen - {NODATA}, whole_of)) is not None:
        labels = {label.label_id or 0: label for label in table.labels}
        assert declared.follows is not None
        meaning = msgspec.structs.replace(declared.follows.meaning, task=Task.SEMANTIC)
        labels.pop(declared.follows.void_id, None)
        return ValueKey(declared.follows.void_id, labels, meaning, table.stands_for)
    named, stands_for = declared.listed.by_value(), None
    if whole_of is not None:
        _check_start(declared, named, seen)
    if pair := _two_tones(declared, named, seen, whole_of):
        value, label = pair
        stands_for = {0: 0, value: label.label_id or 0}
        named[label.label_id or 0] = label
        seen = {stands_for.get(own, own) for own in seen}
    if declared.void_label:
        named[declared.void_label.label_id or 0] = declared.void_label
    follows = declared.follows
    white_is_void = _is_white_void(declared, named, seen, whole_of)
    if follows and declared.void is None and declared.background is None and _can_follow(declared, named):
        blank, meaning = follows.void_id, follows.meaning
        voids = list(meaning.void_labels)
    else:
        blank, meaning = _first_reading(declared, named, seen, white_is_void)
        voids = []

    labels = {label.label_id or 0: label for label in distinct_labels(named[v] for v in named if v != blank)}
    voids += [label.label for value, label in labels.items() if _is_void(named[value])]
    if declared.void_label:
        voids.append(declared.void_label.label)
    if white_is_void and blank != WHITE:
        voids.append(made_up_name(WHITE))
    if NODATA in seen and not meaning.has_void:
        voids.append(NODATA_LABEL)
    meaning = msgspec.structs.replace(meaning, task=Task.SEMANTIC, void_labels=tuple(dict.fromkeys(voids)))
    return ValueKey(blank, labels, meaning, stands_for)


def _check_start(declared: Declared, named: Mapping[int, Label], seen: Set[int]) -> None:
    """A list that lies beside the maps may name only the objects, as a detector's does."""
    if not declared.found or declared.listed.has_ids or any(map(_is_background, named.values())):
        return
    if 0 not in named or _is_void(named[0]):
        return
    indices = seen - {NODATA, WHITE, declared.void}
    is_one_white = len(named) == 1 and seen - {NODATA} == {0, WHITE}
    if max(indices, default=0) == len(named) or is_one_white:
        raise DataError(
            f"{declared.found} gives the value 0 to {named[0].label!r}, and has no name for "
            f"{WHITE if is_one_white else len(named)}. If 0 is background, put a line `background` first. "
            "If the list is right, name it with classes= (--classes)."
        )


def _two_tones(
    declared: Declared, named: Mapping[int, Label], seen: Set[int], whole_of: str | None
) -> tuple[int, Label] | None:
    """Maps of one class beside background hold it as 1 or as white. This gives the value, and that class."""
    others, follows = seen - {NODATA, 0}, declared.follows
    if others not in ({1}, {WHITE}) or (value := max(others)) in (*named, declared.void, declared.background):
        return None
    classes = [label for own, label in named.items() if own and not _is_void(label)]
    if value == 1:
        is_white = [label.label_id for label in classes] == [WHITE]
        return (value, classes[0]) if is_white and follows and not declared.has_own_list else None
    if follows and declared.is_appended:
        known = [label for label in follows.labels if label.original_id == WHITE]
        return (value, known[0]) if known and len(classes) == 1 else None
    if [label.label_id for label in classes] == [1]:
        if follows:
            # Where the truth has no background, its 255 is void.
            has_background = follows.meaning.background or not follows.meaning.has_void
            return (value, classes[0]) if has_background else None
        return value, msgspec.structs.replace(classes[0], original_id=classes[0].original_id or WHITE)
    is_unsure = len(classes) > 1 and (0 not in named or _is_background(named[0])) and not declared.is_settled
    if is_unsure and not follows and whole_of is not None:
        raise DataError(
            f"The maps of {whole_of!r} are black and white, but the classes name {len(classes)} objects. "
            "Give classes= (--classes) with only background and the white class, or void=255 (--void 255)."
        )
    return None


def _is_void(label: Label) -> bool:
    return is_void_name(label.label) and not label.is_thing


def _is_background(label: Label) -> bool:
    return is_background_name(label.label) and not label.is_thing


def _can_follow(declared: Declared, named: Mapping[int, Label]) -> bool:
    """False if the maps' own classes have the value that makes no row in the dataset that they follow."""
    assert declared.follows is not None
    follows, own = declared.follows, named.get(declared.follows.void_id)
    if own is None or own in follows.labels or _is_void(own) or _is_background(own):
        return True
    if declared.is_appended:
        raise DataError(
            f"The value {follows.void_id} makes no row in the dataset {follows.name!r}, but the classes name "
            f"it {own.label!r}. Ingest the whole dataset again with mode='replace' (--replace)."
        )
    return False


def _first_reading(
    declared: Declared, named: Mapping[int, Label], seen: Set[int], white_is_void: bool
) -> tuple[int, Meaning]:
    """The value that makes no row, and what the maps mean."""
    unused = free_fill({*named, *seen})
    void = declared.void
    if void is None and declared.always_has_void:
        void = WHITE if white_is_void or (WHITE in named and _is_void(named[WHITE])) else unused
    elif void is None:
        voids = [value for value, label in named.items() if _is_void(label)]
        void = max(voids, default=WHITE if white_is_void else unused if NODATA in seen else None)

    background = declared.background
    if background is None:
        backgrounds = [value for value, label in named.items() if _is_background(label) and value != void]
        # Where 255 is void, the classes are indices, which start at 0.
        zero_is_class = 0 in named or void == 0 or white_is_void or (void == WHITE and WHITE not in named)
        background = min(backgrounds, default=None if zero_is_class else 0)

    name = named[background].label if background is not None and background in named else None
    if (void is None or declared.void_label) and background is not None:
        return background, Meaning(stuff_by_default=True, background=name)
    is_unnamed = background is not None and name is None
    meaning = Meaning(
        stuff_by_default=True,
        has_void=True,
        background=made_up_name(background) if background is not None and is_unnamed else name,
        background_is_unnamed=is_unnamed,
    )
    return unused if void is None else void, meaning


def _is_white_void(
    declared: Declared, named: Mapping[int, Label], seen: Set[int], whole_of: str | None
) -> bool:
    """Whether the maps have an unnamed 255 beside class indices."""
    if WHITE not in seen or declared.is_settled:
        return False
    if WHITE in named:
        return False
    others = seen - {NODATA, 0, WHITE}
    # Black and white may stand for a list of two classes, but not for a longer one.
    if declared.is_appended or (len(named) > 2 and not declared.follows):
        others |= named.keys() - {0}
    if not others or max(others) > WHITE:
        return False
    return (others <= named.keys() and not _are_greys(others)) or are_indices(others, whole_of)


def are_indices(others: Set[int], whole_of: str | None) -> bool:
    """Whether these values between 0 and 255 are indices, beside which 255 is void, and not greys."""
    if _are_greys(others):
        return False
    if _are_close(others):
        return True
    if whole_of is not None:
        listed = ", ".join(map(str, sorted({*others, WHITE})[:12]))
        raise DataError(
            f"The maps of {whole_of!r} have the values {listed}, which may be class indices or shades of "
            "grey, so 255 may be void or a class. If it is void, give void=255 (--void 255). If it is a "
            "class, name it in classes= (--classes), or give the value that is void as void=."
        )
    return False


def _are_greys(values: Collection[int]) -> bool:
    """Whether they are spread evenly from black towards white, or are what pure colours become."""
    shades = sorted(values)
    step = shades[-1] / len(shades)
    is_even = all(abs(shade - step * place) <= 2 for place, shade in enumerate(shades, 1))
    reaches_white = (
        step >= _NEAR / 2 and WHITE - shades[-1] <= 1.5 * step and (len(shades) > 1 or step <= 128)
    )
    return (is_even and reaches_white) or (len(shades) > 1 and _GREYS_OF_COLOURS.issuperset(shades))


def _are_close(values: Collection[int]) -> bool:
    indices = sorted(values)
    close = sum(second - first < _NEAR for first, second in pairwise([0, *indices]))
    if indices[-1] <= _HIGHEST_USUAL_INDEX:
        return indices[-1] < _DARK or close > 0
    return close >= _NEAR
