"""The colour of a label."""

import colorsys
import hashlib
from collections.abc import Iterable

from arrowseg.model.records import Label

# Land cover is read by its colours, as on any map, and Satlas has no palette of its own.
_FAMILIAR = {
    "water": "#2f7fe0",
    "developed": "#e0453a",
    "tree": "#1f8a3b",
    "shrub": "#f0a030",
    "grass": "#a5d84a",
    "crop": "#f2dc5a",
    "bare": "#b49a82",
    "snow": "#eef3f8",
    "wetland": "#1fb0b0",
    "mangroves": "#00cf75",
    "moss": "#c7b5e8",
}


def shared_colors(labels: Iterable[Label]) -> dict[str, tuple[int, int, int]]:
    """One colour for each name. Where datasets disagree, the first that has a colour for it decides."""
    deciding: dict[str, Label] = {}
    for label in labels:
        if label.label not in deciding or not deciding[label.label].color:
            deciding[label.label] = label
    return {name: label_rgb(label) for name, label in deciding.items()}


def label_rgb(label: Label) -> tuple[int, int, int]:
    """The dataset's own colour, or else one that depends on the name alone."""
    if color := label.color or _FAMILIAR.get(label.label):
        red, green, blue = bytes.fromhex(color[1:])
        return red, green, blue
    hue, saturation, value = hashlib.blake2b(label.label.encode(), digest_size=3).digest()
    shares = colorsys.hsv_to_rgb(hue / 256, 0.55 + 0.4 * saturation / 255, 0.75 + 0.25 * value / 255)
    red, green, blue = (round(255 * share) for share in shares)
    return red, green, blue
