"""Pieces that several format writers need."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray
from PIL import Image

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.errors import DataError
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.formats.common.reading import is_clutter
from arrowseg.io.images import band_rank
from arrowseg.masks.runs import Runs
from arrowseg.model.names import check_relative
from arrowseg.model.records import Annotation, Asset, Label, Sample


def new_file(folder: Path, name: str) -> Path:
    """The path for a file whose name holds users' text, with its folders made. It never overwrites."""
    if any(map(is_clutter, name.split("/"))):
        raise DataError(f"{name} would be taken for a desktop's clutter, and ignored. Choose another format.")
    file = folder / check_relative(name, what="file name")
    file.parent.mkdir(parents=True, exist_ok=True)
    file.touch(exist_ok=False)
    return file


def write_png(file: Path, pixels: NDArray[Any]) -> None:
    """Save uint8 or uint16 grey, or uint8 colour."""
    Image.fromarray(pixels).save(file, format="PNG", compress_level=3)


def decode_masks(rows: Sequence[Annotation]) -> Runs:
    return Runs.decode([row.mask for row in rows if row.mask is not None])


def flatten(
    sample: Sample, runs: Runs, values: Sequence[int], notices: NoticeLog, *, fill: int, dtype: DTypeLike
) -> NDArray[Any]:
    """One value per pixel. Later masks win, and the pixels that they cover are counted."""
    pixels = runs.label_map(range(len(runs)), values, sample.height, sample.width, fill=fill, dtype=dtype)
    painted = sum(area for area, value in zip(runs.areas.tolist(), values, strict=True) if value != fill)
    notices.add(
        Code.COVERED_PIXELS,
        "The format has one id per pixel, so later masks cover these pixels of earlier ones.",
        sample.video_id,
        count=painted - int(np.count_nonzero(pixels != fill)),
    )
    return pixels


def photo(sample: Sample) -> Asset | None:
    """The one image that stands for a sample in a format of photos: its last frame, in colour if it can."""
    last = [asset for asset in sample.assets if asset.frame == sample.frame_count - 1]
    return min(last, key=lambda asset: band_rank(asset.band), default=None)


def source_names(labels: Sequence[Label]) -> dict[str, str]:
    """The name that the source gave each label. `name#<id>` is ours only if another label has the name."""
    names = {label.label for label in labels}
    bare = {label.label: label.label.removesuffix(f"#{label.label_id}") for label in labels}
    return {label: name if name in names else label for label, name in bare.items()}


def shortest(value: float) -> float:
    """The shortest decimal that gives the same float32, which is how the tables hold numbers."""
    return float(str(np.float32(value)))
