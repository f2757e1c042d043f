"""From a map's file to its values: those that it stores, or those of the classes that have its colours."""

from collections.abc import Mapping

from arrowseg.diagnostics.errors import DataError
from arrowseg.masks.labelmap import LabelMap
from arrowseg.masks.png import Png


def decode_values(colours: Mapping[int, int], data: bytes, *, by_palette: bool, lenient: bool) -> LabelMap:
    """With `lenient`, a palette or grey map whose colours are not all known gives what it stores."""
    png = Png.parse(data)
    if not colours or (not png.is_colour and not (png.palette and by_palette)):
        return LabelMap.from_png(data)
    found = LabelMap.from_colour_png(data)
    unknown = [colour for colour in found.values() if colour not in colours]
    is_grey = all(len(set(colour.to_bytes(3))) == 1 for colour in found.values())
    if lenient and ((unknown and (is_grey or png.palette)) or (found.values() == [0] and not by_palette)):
        return LabelMap.from_png(data)
    if unknown:
        raise DataError(
            f"it has the colour {tuple(unknown[0].to_bytes(3, 'little'))}, which no class has. "
            "Add it to the classes (classes=, --classes), or make the map again without smoothing."
        )
    return found.renumber(colours)
