"""The colour of a label."""

import colorsys
import hashlib

from arrowseg.records import Label


def label_rgb(label: Label) -> tuple[int, int, int]:
    """The dataset's own colour, or else one that depends on the name alone."""
    if label.color:
        red, green, blue = bytes.fromhex(label.color[1:])
        return red, green, blue
    hue, saturation, value = hashlib.blake2b(label.label.encode(), digest_size=3).digest()
    shares = colorsys.hsv_to_rgb(hue / 256, 0.55 + 0.4 * saturation / 255, 0.75 + 0.25 * value / 255)
    red, green, blue = (round(255 * share) for share in shares)
    return red, green, blue
