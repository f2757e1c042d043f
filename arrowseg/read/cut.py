"""What a chip has of its frame already, so that it need not be read again."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from numpy.typing import NDArray

from arrowseg.masks.planes import Planes
from arrowseg.masks.runs import Runs

# The band, the frame and the mode of a call of `Frame.image`.
ImageRequest = tuple[str | None, int | None, str | None]


@dataclass
class Cut:
    # At the chip's size, and the place of each of the chip's mask rows among them.
    masks: Runs | Planes
    places: list[int]
    # What its frame's chips were asked for, which they share, and the images that were read ahead for it.
    asked: set[ImageRequest]
    images: dict[ImageRequest, NDArray[Any]] = field(default_factory=dict)

    @cached_property
    def runs(self) -> Runs:
        return self.masks.runs() if isinstance(self.masks, Planes) else self.masks
