"""YOLO: a text file of boxes or polygons for each image, and `data.yaml`."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.errors import DataError
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.formats.common.classmaps import note_renumbered
from arrowseg.formats.common.interface import (
    ExportJob,
    FinishContext,
    FormatWriter,
    SelectedRows,
    WriteContext,
)
from arrowseg.formats.common.outlines import bridged_outline, rasterise
from arrowseg.formats.common.photos import photo_name, place_photo
from arrowseg.formats.common.writing import source_names
from arrowseg.masks import decode_crop
from arrowseg.model.records import Annotation, Sample

_ROLES = ("train", "val", "test")
_NO_SPLIT = "unsplit"


@dataclass
class _Written:
    splits: dict[str, None]
    # The lowest IoU of a polygon with its mask, and where it was.
    worst: tuple[float, str] | None = None
    polygons: int = 0


class YoloWriter(FormatWriter[_Written]):
    holds = frozenset({"mask", "box", "splits", "images"})

    def __init__(
        self, job: ExportJob, rows: SelectedRows, notices: NoticeLog, *, shapes: str | None = None
    ) -> None:
        super().__init__(job, rows, notices)
        if shapes is None:
            kinds = (batch[0].unique().to_pylist() for batch in rows.batches("annotations", ["kind"]))
            shapes = "segments" if any("mask" in some for some in kinds) else "boxes"
        self.boxes = shapes == "boxes"
        self.labels = sorted(job.dataset.labels, key=lambda label: label.label_id or 0)
        self.classes = {label.label: number for number, label in enumerate(self.labels)}
        note_renumbered(self.labels, self.classes, notices)

    def write(self, shard: WriteContext) -> _Written:
        written = _Written({})
        for sample in shard.samples():
            text = "".join(self._line(row, sample, written, shard.notices) for row in sample.annotations)
            splits = sample.splits or [_NO_SPLIT]
            written.splits |= dict.fromkeys(splits)
            for split in splits:
                if "/" in split:
                    raise DataError(f"The split {split!r} cannot name a folder. Choose another format.")
                shard.folder.write(f"labels/{split}/{sample.video_id}.txt", text.encode())
            place_photo(shard, sample, *(f"images/{split}/{photo_name(sample)}" for split in splits))
        return written

    def finish(self, results: Sequence[_Written], output: FinishContext) -> None:
        notices = output.notices
        if worst := min((result.worst for result in results if result.worst), default=None):
            message = f"Masks became polygons. Rasterised again, the worst has an IoU of {worst[0]:.4f}."
            notices.add(Code.WORST_IOU, message, worst[1], count=sum(result.polygons for result in results))
        splits = list(dict.fromkeys(split for result in results for split in result.splits))
        lines = []
        for role in _ROLES:
            # A split such as trainval holds training images, so it must never be used to evaluate.
            chosen = [s for s in splits if next((r for r in _ROLES if r in s.lower()), None) == role]
            chosen = [role] if role in chosen else chosen
            if not chosen and role != "test":
                chosen = splits
                message = f"YOLO needs a {role} split. There is none, so data.yaml lists every split for it."
                notices.add(Code.MISSING_SPLIT, message, count=bool(splits))
            if chosen or role != "test":
                folders = [f"images/{split}" for split in chosen]
                lines.append(f"{role}: {_yaml(folders[0] if len(folders) == 1 else folders)}")
        lines.append("names:" if self.labels else "names: {}")
        lines += [
            f"  {number}: {_yaml(name)}" for number, name in enumerate(source_names(self.labels).values())
        ]
        output.folder.write("data.yaml", "".join(f"{line}\n" for line in lines).encode())

    def _line(self, row: Annotation, sample: Sample, written: _Written, notices: NoticeLog) -> str:
        size = np.array([sample.width, sample.height])
        corners = np.reshape(row.box or (0, 0, 0, 0), (2, 2)).astype(np.float64)
        low, high = corners.clip(0, size)
        if (low >= high).any():
            notices.add(Code.EMPTY_SHAPES, "Shapes with no area in the frame were left out.", sample.video_id)
            return ""
        if (corners != (low, high)).any():
            notices.add(Code.CLIPPED_BOXES, "Boxes were clipped to the frame.", sample.video_id)
        points: NDArray[np.float64]
        if self.boxes:
            notices.add(
                Code.MASKS_AS_BOXES, "Masks became boxes.", sample.video_id, count=row.mask is not None
            )
            points = np.array([(low + high) / 2, high - low])
        elif row.mask is None:
            notices.add(Code.BOXES_AS_POLYGONS, "Boxes became polygons of four corners.", sample.video_id)
            points = np.array([low, (high[0], low[1]), high, (low[0], high[1])])
        else:
            points = bridged_outline(decode_crop(row.mask)[0]) + low
        # Enough digits to name any pixel's corner, however large the frame.
        shares = np.round(points / size, max(6, len(str(size.max())) + 2))
        if row.mask is not None and not self.boxes:
            crop = decode_crop(row.mask)[0]
            again = rasterise(shares * size - low, *crop.shape)
            found = (float((again & crop).sum() / (again | crop).sum()), f"{sample.video_id}: {row.label}")
            written.worst, written.polygons = min(written.worst or found, found), written.polygons + 1
        numbers = (f"{share:.12f}".rstrip("0").rstrip(".") for share in shares.ravel().tolist())
        return f"{self.classes[row.label]} {' '.join(numbers)}\n"


def _yaml(value: object) -> str:
    """JSON is YAML, once what YAML takes for control characters is escaped."""
    text = json.dumps(value, ensure_ascii=False)
    return "".join(sign if sign.isprintable() else f"\\U{ord(sign):08x}" for sign in text)
