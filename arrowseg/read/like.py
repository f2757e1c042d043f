"""`like=`: a new dataset takes over another's samples, splits, labels and images, and lies on them."""

from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np
import pyarrow.compute as pc
from numpy.typing import ArrayLike

from arrowseg.diagnostics.errors import DataError
from arrowseg.formats.kept_shapes import without_shape
from arrowseg.geo.alignment import UNTURNED, Footprint, Turn
from arrowseg.masks.raster import decode_raster, encode_raster
from arrowseg.masks.runs import Runs
from arrowseg.model.annotations import Annotations
from arrowseg.model.meaning import Task
from arrowseg.model.records import Dataset, Sample, with_root_ids
from arrowseg.read.frame_rows import framed_records
from arrowseg.storage.additions import Addition
from arrowseg.storage.labels import merge_labels
from arrowseg.storage.selections import PartSelection, RowSet
from arrowseg.storage.snapshot import Snapshot

_GRID_AND_CAPTURES = attrgetter(
    "width", "height", "west", "south", "east", "north", "frame_count", "assets", "extra"
)


def like_dataset(dataset: Dataset, like: Dataset) -> Dataset:
    labels = tuple(merge_labels(dataset.name, like.labels, dataset.labels))
    own = dataset.meaning
    # A model of classes is not one of objects, whatever its truth is.
    is_other_task = own.task is not None and Task.SEMANTIC in (own.task, like.meaning.task)
    voids = tuple(dict.fromkeys([*like.meaning.void_labels, *own.void_labels]))
    meaning = msgspec.structs.replace(
        like.meaning, task=own.task if is_other_task else like.meaning.task, void_labels=voids
    )
    return msgspec.structs.replace(dataset, roots=like.roots, labels=labels, meaning=meaning)


def like_selections(
    base: Snapshot, like: str, addition: Addition, *, partial: bool = False
) -> list[PartSelection]:
    """The samples of the dataset `like`, without its annotations."""
    selections = []
    existing = addition.existing_ids().combine_chunks()
    for part in base.manifest.dataset(like).parts:
        no_rows = RowSet.of(np.zeros(part.rows("annotations"), bool))
        selected = PartSelection(
            base.home, like, part, RowSet.everything(part.samples.rows), no_rows, keeps_frames=True
        )
        if len(existing) and not partial:
            ids = selected.columns("samples", ["video_id"])[0]
            if shared := ids.filter(pc.is_in(ids, existing))[:1].to_pylist():
                raise DataError(
                    f"The dataset {addition.dataset.name!r} already has the sample {shared[0]!r} of "
                    f"{like!r}. like= takes over every sample at once: to add some at a time, use "
                    "store.write with "
                    "partial=True."
                )
        selections.append(selected)
    return selections


def like_samples(selected: PartSelection, root_ids: Sequence[int]) -> Iterator[tuple[Sample, list[int]]]:
    """Each with the frames that are labelled in the dataset that it comes from."""
    return ((with_root_ids(sample, root_ids), frames) for sample, frames in framed_records(selected))


def lined_up(sample: Sample, like: Sample, codec: str) -> Sample:
    """A source's sample with its rows on the grid and the captures of `like`, where both name theirs."""
    if _GRID_AND_CAPTURES(sample) == _GRID_AND_CAPTURES(like):
        return sample
    ours, theirs = Footprint.of(sample), Footprint.of(like)
    turn = ours.turn_onto(theirs) if ours and theirs else UNTURNED
    if turn is None:
        raise DataError(
            f"the sample {sample.video_id!r} lies {ours}, but {theirs} in the dataset that like= names. "
            "Check its name, or warp it onto that grid, as `gdalwarp -r near` does."
        )
    width, height = turn.of_size(sample.width, sample.height)
    if (width, height) != (like.width, like.height):
        raise DataError(
            f"the sample {sample.video_id!r} is {width} x {height}, but "
            f"{like.width} x {like.height} in the dataset that like= names. Resize its labels."
        )
    rows = sample.annotations if turn == UNTURNED else _turned(sample, turn, codec)
    rows = _on_captures(rows, sample, like)
    return msgspec.structs.replace(sample, width=width, height=height, annotations=rows)


def _turned(sample: Sample, turn: Turn, codec: str) -> Annotations:
    rows, size = sample.annotations, (sample.width, sample.height)
    width, height = turn.of_size(*size)

    def of_box(box: ArrayLike) -> list[Any]:
        return list(np.sort(turn.of_points(np.reshape(box, (2, 2)), *size), axis=0).ravel().tolist())

    def of_blob(kind: str, blob: bytes) -> bytes:
        if kind == "raster":
            return encode_raster(turn.of_pixels(decode_raster(blob)))
        runs = Runs.decode([blob])
        x0, y0, _, _ = of_box(runs.boxes[0])
        return Runs.from_crop(turn.of_pixels(runs.crop(0)), y0, x0, height, width).encode(codec)[0]

    return rows.replace(
        mask=[blob and of_blob(kind, blob) for kind, blob in zip(rows.kind, rows.mask, strict=True)],
        mask_codec=[None] * len(rows),
        box=[
            tuple(of_box(box)) if box and not blob else None
            for box, blob in zip(rows.box, rows.mask, strict=True)
        ],
        extra=list(map(without_shape, rows.extra)),
    )


def _on_captures(rows: Annotations, sample: Sample, like: Sample) -> Annotations:
    """Each source numbers its own captures, so a row follows the name of its capture, and not its number."""
    names = {asset.frame: asset.capture for asset in sample.assets if asset.capture}
    frames = {asset.capture: asset.frame for asset in like.assets if asset.capture}
    if not names or not frames:
        return rows

    def moved(frame: int | None) -> int | None:
        if frame is None or frame not in names:
            return frame
        if names[frame] not in frames:
            raise DataError(
                f"the sample {sample.video_id!r} is labelled on the capture {names[frame]!r}, which the "
                "dataset that like= names lacks. Ingest it without like=."
            )
        return frames[names[frame]]

    return rows.replace(
        **{name: list(map(moved, rows.column(name))) for name in ("start_frame", "end_frame")}
    )
