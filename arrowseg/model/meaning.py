"""What a dataset's labels mean. Every operation reads it here, and never from the name of a format."""

import re
from enum import StrEnum

from msgspec import Struct

_VOID_NAMES = ("void", "ignore", "invalid", "unknown", "unlabelled", "unlabeled", "nodata")
_BACKGROUND_NAMES = ("background", "bg", "none")
_UNNAMED = re.compile("class_[0-9]+")


class Task(StrEnum):
    """What was labelled, and so how it is scored."""

    # Objects, which may overlap.
    INSTANCES = "instances"
    # Objects, where each sample answers for only some of the classes.
    FEDERATED = "federated"
    # Objects that count by their centres.
    POINTS = "points"
    # Objects and stuff, with one segment for each pixel.
    PANOPTIC = "panoptic"
    # One class for each pixel.
    SEMANTIC = "semantic"
    # Any number of classes for each pixel.
    LAYERS = "layers"


class Meaning(Struct, frozen=True, omit_defaults=True):
    """It is decided when a dataset is made. Appends keep it, and edits only carry it to new names."""

    # With none, it follows from which labels are stuff.
    task: Task | None = None
    # Whether a label whose `is_thing` is null is stuff.
    stuff_by_default: bool = False
    # Whether a pixel with no mask is void, which is unknown. If not it is background, known to be no class.
    has_void: bool = False
    # The name of the background. It is among the labels only if it may have rows.
    background: str | None = None
    # Whether that name was made up, as class_0 is. Such a background is no class of a score.
    background_is_unnamed: bool = False
    # Labels whose masks are void too.
    void_labels: tuple[str, ...] = ()
    # Classes whose pixels no score counts.
    unscored_labels: tuple[str, ...] = ()
    # How many pixels from its truth a point may lie, where the benchmark says.
    hit_distance: int | None = None
    # Whether each frame is labelled by itself, unlike the captures of a tile.
    videos: bool = False
    # Shared by datasets that were made from one another, in which class_7 is therefore one class.
    family: str = ""


PANOPTIC_MAPS = Meaning(Task.PANOPTIC, has_void=True)


def is_void_name(name: str) -> bool:
    return _bare(name) in _VOID_NAMES


def is_background_name(name: str) -> bool:
    return _bare(name) in _BACKGROUND_NAMES


def made_up_name(value: int) -> str:
    """For a class that nobody named."""
    return f"class_{value}"


def is_made_up(name: str) -> bool:
    return bool(_UNNAMED.fullmatch(name))


def _bare(name: str) -> str:
    return name.replace("_", "").replace(" ", "").lower()
