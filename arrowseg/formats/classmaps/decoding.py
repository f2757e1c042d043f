"""From a map's file to its values: those that it stores, or those of the classes that have its colours."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from arrowseg.diagnostics.errors import DataError
from arrowseg.formats.classmaps.class_lists import colour_value
from arrowseg.formats.classmaps.legend import Declared
from arrowseg.io.images.pixels import png_rgba
from arrowseg.masks.labelmap import LabelMap
from arrowseg.masks.png import Png
from arrowseg.model.meaning import is_background_name, is_void_name
from arrowseg.model.records import Label

_BLACK, _WHITE, _GREY_STEP = 0, 255, 0x010101
# Beside the 2^24 colours, this stands for a transparent pixel.
_CLEAR = 2**24
# Where a PNG has its colour type, those of grey and palette, and the bit for alpha.
_KIND_AT, _ONE_CHANNEL, _HAS_ALPHA = 25, (b"\0", b"\3"), 4
_MOST_OPACITIES = 8


def voc_colour(index: int) -> str:
    """VOC deals an index's bits out to red, green and blue in turn, from each channel's top bit down."""
    channels = (
        sum((index >> (3 * step + channel) & 1) << (7 - step) for step in range(3)) for channel in range(3)
    )
    return f"#{bytes(channels).hex()}"


VOC_INDICES = {colour_value(voc_colour(index)): index for index in range(256)}


@dataclass(frozen=True)
class MapDecoder:
    # The classes that have each colour.
    owners: Mapping[int, list[Label]] = field(default_factory=dict)
    # The value of each of those colours that leaves no doubt.
    values: Mapping[int, int] = field(default_factory=dict)
    # The values that the format gives to other colours.
    usual: Mapping[int, int] = field(default_factory=dict)
    # Whether the classes are known by their colours alone, so that a palette's indices may be any.
    by_colour: bool = False
    # Whether the user or the dataset gave both values and colours, which a palette may contradict.
    checks_palette: bool = False
    # The value of a transparent pixel, and whether the user has said so.
    clear: int | None = 0
    clear_is_void: bool = False

    @classmethod
    def of(cls, declared: Declared, usual: Mapping[int, int] | None = None) -> "MapDecoder":
        listed, follows, usual = declared.listed, declared.follows, dict(usual or {})
        owners, named = listed.by_colour(), listed.by_value()
        blanks = [value for value, own in named.items() if is_background_name(own.label)]
        blanks += [value for value, own in named.items() if is_void_name(own.label)]
        if follows and not declared.has_own_list:
            blanks.append(follows.void_id)
            usual = {_BLACK: follows.void_id, **usual} if owners else usual
        clear = [declared.void, declared.background, *blanks, None if 0 in named else 0]
        return cls(
            owners,
            listed.values_by_colour(),
            usual,
            by_colour=bool(owners) and not listed.has_ids,
            checks_palette=bool(owners) and listed.has_ids and declared.has_own_list,
            clear=next((value for value in clear if value is not None), None),
            clear_is_void=declared.void is not None,
        )

    def __call__(self, data: bytes) -> LabelMap:
        if not (self.by_colour or self.checks_palette) and data[_KIND_AT : _KIND_AT + 1] in _ONE_CHANNEL:
            return LabelMap.from_png(data)
        png = Png.parse(data)
        may_be_clear = png.color_type & _HAS_ALPHA or (png.palette and self.by_colour and b"tRNS" in data)
        if may_be_clear and png.depth <= 8:
            png.scanlines()  # Pillow would fill in missing rows without a word.
            if (found := self._with_transparency(png_rgba(data))) is not None:
                return found
        if png.is_colour and png.depth == 8:
            colours = LabelMap.from_colour_png(data)
            return colours.renumber(self.values_of(colours.values()))
        stored = LabelMap.from_png(data)
        if png.palette:
            return self._from_palette(stored, png.palette)
        if self.by_colour and png.depth <= 8 and all(map(_is_grey, self.owners)):
            step = _GREY_STEP * (_WHITE // (2**png.depth - 1))
            values = self.values_of([level * step for level in stored.values()])
            return stored.renumber({level: values[level * step] for level in stored.values()})
        return stored

    def values_of(self, colours: list[int]) -> dict[int, int]:
        """The value of each colour of one map. Greys that are not the classes' colours are values already."""
        unknown = [colour for colour in colours if colour not in self.owners and colour not in self.usual]
        is_index = bool(unknown) or (colours == [_BLACK] and not self.by_colour)
        # Where white is a class, a map that has it beside an unknown grey is not one of indices.
        has_white_class = self.by_colour and _WHITE * _GREY_STEP in self.owners.keys() & colours
        if is_index and not has_white_class and all(map(_is_grey, colours)):
            return {colour: colour // _GREY_STEP for colour in colours}
        if unknown and not self.owners and not self.usual:
            raise DataError(
                "it is a true-colour image, where one value for each pixel is expected. If colours are the "
                "classes, give each class's colour in classes= (--classes)."
            )
        if unknown:
            raise DataError(
                f"it has the colour {_rgb(unknown[0])}, which no class has. "
                "Add it to the classes (classes=, --classes), or make the map again without smoothing."
            )
        return {colour: self._value(colour) for colour in colours}

    def _value(self, colour: int) -> int:
        if colour not in self.owners:
            return self.usual[colour]
        if colour not in self.values:
            names = " and ".join(repr(own.label) for own in self.owners[colour])
            raise DataError(
                f"it has the colour {_rgb(colour)}, which {names} share. Export it again with a colour for "
                "each, or keep one of them in classes= (--classes)."
            )
        return self.values[colour]

    def _from_palette(self, stored: LabelMap, palette: bytes) -> LabelMap:
        colours = {at: int.from_bytes(palette[3 * at : 3 * at + 3], "little") for at in stored.values()}
        # An index tells apart two classes of one colour.
        moved = {
            at: own for at, own in colours.items() if all(c.label_id != at for c in self.owners.get(own, ()))
        }
        is_ramp = all(own == at * _GREY_STEP and own not in self.owners for at, own in moved.items())
        if is_ramp or not any(palette):
            return stored
        # Where the format has colours of its own, a palette need not be made from the classes.
        if self.usual and any(own not in self.owners and own not in self.usual for own in moved.values()):
            is_voc = all(VOC_INDICES.get(own) == at for at, own in colours.items())
            if is_voc or self.owners.keys().isdisjoint(moved.values()):
                return stored
        if self.by_colour:
            return stored.renumber({at: at for at in colours} | self._moved(moved))
        if self.owners.keys() >= set(colours.values()) and not all(map(_is_grey, moved.values())):
            at, colour = next(iter(moved.items()))
            raise DataError(
                f"its palette gives the value {at} the colour of {self.owners[colour][0].label!r}, which has "
                "another value. Give classes= (--classes) with either the values or the colours."
            )
        return stored

    def _moved(self, colours: Mapping[int, int]) -> dict[int, int]:
        values = self.values_of(sorted(set(colours.values())))
        return {at: values[colour] for at, colour in colours.items()}

    def _with_transparency(self, rgba: NDArray[Any]) -> LabelMap | None:
        """None if the colours say everything. A transparent pixel is one where nothing was drawn."""
        alpha = rgba[..., 3]
        if alpha.min() == _WHITE:
            return None
        if np.count_nonzero(np.bincount(alpha.ravel())) > _MOST_OPACITIES:
            raise DataError(
                "its transparency has many levels, as soft edges do. Make each pixel opaque or transparent."
            )
        colours, is_clear = rgba.view("<u4")[..., 0] & (_CLEAR - 1), alpha == 0
        # Some programs leave the alpha of a whole picture at 0.
        if not is_clear.any() or (is_clear.all() and np.ptp(colours)):
            return None
        found = LabelMap.from_array(np.where(is_clear, _CLEAR, colours))
        values = self.values_of(found.values()[:-1])
        # Where opaque pixels are background too, the transparent ones may be something else.
        hidden = np.unique(colours[is_clear]).tolist()
        is_plain = len(set(values.values())) > 1 and all(values.get(own) == self.clear for own in hidden)
        if self.clear is None or (self.clear in values.values() and not is_plain and not self.clear_is_void):
            raise DataError(
                "its transparent pixels may be void, background or a class. If they are void, give a value "
                "that no class has as void= (--void). If not, save the map without transparency."
            )
        return found.renumber(values | {_CLEAR: self.clear})


def _is_grey(colour: int) -> bool:
    return colour % _GREY_STEP == 0


def _rgb(colour: int) -> tuple[int, ...]:
    return tuple(colour.to_bytes(3, "little"))
