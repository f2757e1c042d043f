"""Signs that a PNG of integers is not the class map that it is being read as."""

from collections.abc import Sequence

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.masks.labelmap import LabelMap
from arrowseg.masks.runs import Runs

# A class covers stretches of a row. A shade of a photo or of a blurred edge covers a pixel here and there.
_SPECK_PIXELS = 1.5
_FEWEST_SHADES = 8
_MOST_CLASSES_IN_A_MAP = 100
# Cityscapes and its like number an object as 1,000 times its class, plus a count.
_INSTANCE_BASE = 1000

PHOTOS = "Most pixels of these maps differ from their neighbours, as in a photo. Name the class maps' folder."
_SOFT_EDGES = (
    "These maps have many values in single pixels, as soft edges do after a smooth resize or JPEG. Each "
    "became a class. Make the maps again with nearest-neighbour sampling."
)
_INSTANCES = "These maps have values that look like instance ids, and each became a class."


def doubt_values(values: Sequence[int], runs: Runs) -> str | None:
    """Why these values, whose masks are `runs`, may not be classes."""
    if len(values) >= _FEWEST_SHADES:
        is_speckled = runs.areas <= _SPECK_PIXELS * runs.run_counts
        if is_speckled.sum() >= _FEWEST_SHADES:
            return PHOTOS if 2 * runs.areas[is_speckled].sum() > runs.sizes[0].prod() else _SOFT_EDGES
    classes = [value // _INSTANCE_BASE for value in values if value >= _INSTANCE_BASE]
    if len(values) > _MOST_CLASSES_IN_A_MAP or len(set(classes)) < len(classes):
        return _INSTANCES
    return None


def note_palette(pixels: LabelMap, usual: bytes | None, name: str, notices: NoticeLog) -> None:
    """Compare the colours of a map's values with those in the first map's palette."""
    if usual is None or pixels.palette in (None, usual):
        return
    own = pixels.palette or b""
    colours = [slice(3 * value, 3 * value + 3) for value in pixels.values()]
    if any(usual[colour] not in (own[colour], b"") for colour in colours):
        message = (
            "The palettes of these maps give a value another colour than the first map's does. Values were "
            "read, and not colours. If the colours are the classes, save all maps with one palette."
        )
        notices.add(Code.PALETTES_DIFFER, message, name)


def note_default_void(pixels: LabelMap, values: Sequence[int], runs: Runs, notices: NoticeLog) -> None:
    message = (
        "Value 0 is void by default, so {share} of the pixels made no rows. If 0 is a class, give void=255 "
        "(--void 255). To agree, give void=0."
    )
    whole = pixels.width * pixels.height
    notices.add_share(Code.DEFAULT_VOID, message, count=whole - int(runs.areas.sum()), whole=whole)
    if 255 in values and len(values) > 1:
        message = (
            "These maps have 255 beside other classes, which most datasets use for void. It became a class, "
            "and 0 made no rows. Most likely you want void=255 (--void 255)."
        )
        notices.add(Code.LIKELY_VOID, message)
