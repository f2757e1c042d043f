"""Pieces that several format writers need."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import DTypeLike, NDArray
from PIL import Image

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.errors import DataError
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.formats.common.interface import LEFT_OUT, Rows
from arrowseg.io.images.files import band_rank
from arrowseg.io.outputs.folder import OutputFolder
from arrowseg.masks.runs import Runs
from arrowseg.model.annotations import Annotations
from arrowseg.model.names import check_relative
from arrowseg.model.overlaps import painting_order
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
    folder.write(name, png_bytes(pixels))


def png_bytes(pixels: NDArray[Any], *, palette: bytes | None = None) -> bytes:
    stream, image = io.BytesIO(), Image.fromarray(pixels)
    if palette:
        image.putpalette(palette)
    image.save(stream, format="PNG", compress_level=3)
    return stream.getvalue()


def flatten(
    sample: Sample,
    rows: Annotations,
    values: Sequence[int],
    notices: NoticeLog,
    *,
    fill: int,
    dtype: DTypeLike,
    runs: Runs | None = None,
    in_stored_order: bool = False,
) -> NDArray[Any]:
    """One value per pixel, from mask rows. Give their `runs` if they are decoded already.

    The pixels that one mask hides of another are counted. Masks that are LEFT_OUT lie under all others.
    """
    runs = rows.runs() if runs is None else runs
    turns = range(len(rows)) if in_stored_order else painting_order(rows.confidence, runs.areas).tolist()
    labels = rows.label
    own = [row for row in turns if labels[row] != LEFT_OUT]
    turns = [*(row for row in turns if labels[row] == LEFT_OUT), *own]
    if len(own) > 1:
        shown = runs.take(own)
        notices.add(
            Code.COVERED_PIXELS,
            "The format has one id per pixel, so these pixels of masks lie under other masks.",
            sample.video_id,
            count=int(shown.areas.sum() - shown.unite([len(own)]).areas[0]),
        )
    painted = [values[row] for row in turns]
    return runs.label_map(turns, painted, sample.height, sample.width, fill=fill, dtype=dtype)


def without_void(sample: Sample, dataset: Dataset, notices: NoticeLog) -> Sample:
    """For a format in which every mask is of a class."""
    rows = sample.annotations
    if not (voids := set(dataset.meaning.void_labels).intersection(rows.label)):
        return sample
    known = rows.where(label not in voids for label in rows.label)
    message = "The format has no masks of void, so these regions were left without a mask."
    notices.add(Code.VOID_LOST, message, sample.video_id, count=len(rows) - len(known))
    return replace(sample, annotations=known)


def photo(sample: Sample) -> Asset | None:
    """The one image that stands for a sample in a format of photos: its last frame, in colour if it can."""
    last = [asset for asset in sample.assets if asset.frame == sample.frame_count - 1]
    return min(last, key=lambda asset: band_rank(asset.band), default=None)


def source_names(labels: Sequence[Label]) -> dict[str, str]:
    """The name that the source gave each label. `name#<id>` is ours only if another label has the name."""
    names = {label.label for label in labels}
    bare = {label.label: label.label.removesuffix(f"#{label.label_id}") for label in labels}
    return {label: name if name in names else label for label, name in bare.items()}


def kinds_of(rows: Rows) -> set[str]:
    return {kind for batch in rows.batches("annotations", ["kind"]) for kind in batch[0].unique().to_pylist()}


def shortest(value: float) -> float:
    """The shortest decimal that gives the same float32, which is how the tables hold numbers."""
    return float(str(np.float32(value)))
