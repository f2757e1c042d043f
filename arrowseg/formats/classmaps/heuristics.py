"""Signs that a PNG of integers is not the class map that it is being read as."""

from collections.abc import Sequence

from arrowseg.diagnostics.errors import DataError
from arrowseg.masks.labelmap import LabelMap
from arrowseg.masks.runs import Runs

# A class covers stretches of a row. A shade of a photo or of a blurred edge covers a pixel here and there.
_SPECK_PIXELS = 1.5
_FEWEST_SHADES = 8
_MOST_CLASSES_IN_A_MAP = 100
# Cityscapes and its like number an object as 1,000 times its class, plus a count.
_INSTANCE_BASE = 1000

# Fewer values than this in single pixels may be a noisy model's classes.
_FEWEST_PHOTO_SHADES = 48

PHOTOS = "most of its pixels differ from their neighbours, as in a photo. Name the folder of the class maps."
_SOFT_EDGES = (
    "it has many values in single pixels, as soft edges do after a smooth resize or JPEG. "
    "Make the maps again with nearest-neighbour sampling."
)
_INSTANCES = "its values look like the ids of objects, and not of classes."
_IF_CLASSES = "If each value is a class, name them with classes= (--classes), or give void= (--void)."


def doubt_shades(runs: Runs) -> str | None:
    """Why the values whose masks these are may be shades, and neither classes nor objects."""
    is_speckled = runs.areas <= _SPECK_PIXELS * runs.run_counts
    if is_speckled.sum() >= _FEWEST_SHADES:
        if 2 * runs.areas[is_speckled].sum() <= runs.sizes[0].prod():
            return _SOFT_EDGES
        if is_speckled.sum() >= _FEWEST_PHOTO_SHADES:
            return PHOTOS
    return None


def check_shades(runs: Runs) -> None:
    if cause := doubt_shades(runs):
        raise DataError(f"{cause} If each value is an object, give void= (--void).")


def check_values(values: Sequence[int], runs: Runs) -> None:
    classes = [value // _INSTANCE_BASE for value in values if value >= _INSTANCE_BASE]
    are_objects = len(values) > _MOST_CLASSES_IN_A_MAP or len(set(classes)) < len(classes)
    if cause := doubt_shades(runs) or (_INSTANCES if are_objects else None):
        raise DataError(f"{cause} {_IF_CLASSES}")


def check_palette(pixels: LabelMap, usual: bytes | None) -> None:
    """Compare the colours of a map's values with those in the first map's palette."""
    if usual is None or pixels.palette in (None, usual):
        return
    own = pixels.palette or b""
    for value in pixels.values():
        colour = slice(3 * value, 3 * value + 3)
        if usual[colour] not in (own[colour], b""):
            raise DataError(
                f"its palette gives the value {value} another colour than the first map's does. If colours "
                f"are the classes, give each class's colour in classes= (--classes). {_IF_CLASSES}"
            )
