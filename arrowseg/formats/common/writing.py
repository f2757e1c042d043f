"""Pieces that several format writers need."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray
from PIL import Image

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.errors import DataError
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.formats.common.interface import Rows
from arrowseg.io.images import band_rank
from arrowseg.io.output_folder import OutputFolder
from arrowseg.masks.runs import Runs
from arrowseg.model.extras import unpack_extra
from arrowseg.model.names import check_relative
from arrowseg.model.records import Asset, Dataset, Label, Sample


def check_listable(name: str, *, what: str) -> str:
    """Return an id or a split that names a file and is also listed in one, if both will spell it alike."""
    if {"", "."}.intersection(check_relative(name, what=what).split("/")):
        raise DataError(
            f"the {what} {name!r} has an empty step or a '.', which a file's path would lose. "
            "Leave it out, or choose another format."
        )
    return name


def write_png(folder: OutputFolder, name: str, pixels: NDArray[Any]) -> None:
    """Save uint8 or uint16 grey, or uint8 colour."""
    with folder.create(name) as stream:
        Image.fromarray(pixels).save(stream, format="PNG", compress_level=3)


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


def stuff_labels(dataset: Dataset) -> frozenset[str]:
    """The labels of regions, as against objects: those marked so, and a class map's that are not marked."""
    task_type = unpack_extra("satlas", dataset.extra).get("type")
    of_class_maps = dataset.format in ("png", "geotiff") or task_type in ("segment", "bin_segment")
    return frozenset(
        label.label
        for label in dataset.labels
        if label.is_thing is False or (label.is_thing is None and of_class_maps)
    )


def kinds_of(rows: Rows) -> set[str]:
    return {kind for batch in rows.batches("annotations", ["kind"]) for kind in batch[0].unique().to_pylist()}


def shortest(value: float) -> float:
    """The shortest decimal that gives the same float32, which is how the tables hold numbers."""
    return float(str(np.float32(value)))
