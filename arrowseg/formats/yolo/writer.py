"""Writing a dataset that Ultralytics reads as it is meant."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.errors import DataError
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.formats.classmaps.class_masks import note_renumbered
from arrowseg.formats.common.flattening import without_void
from arrowseg.formats.common.interface import (
    ExportJob,
    FinishContext,
    FormatWriter,
    Rows,
    WriteContext,
    kinds_of,
)
from arrowseg.formats.common.names import source_names
from arrowseg.formats.common.photos import check_openable, photo, photo_name, place_photo
from arrowseg.formats.coverage import is_upright
from arrowseg.formats.yolo.roles import Roles
from arrowseg.io.images.pixels import PhotoSize
from arrowseg.masks.outlines import loops, share_texts
from arrowseg.model.annotations import Annotations
from arrowseg.model.records import Sample

# Ultralytics finds only photos with these suffixes, and skips those with a shorter side.
_SUFFIXES = (".avif", ".bmp", ".dng", ".jp2", ".jpeg", ".jpg", ".mpo", ".png", ".tif", ".tiff", ".webp")
_SHORTEST_SIDE = 10
# The four corners, as positions in x0, y0, x1, y1.
_AROUND_A_BOX = [0, 1, 2, 1, 2, 3, 0, 3]


@dataclass
class _Written:
    # The folder of each split.
    folders: dict[str, str] = field(default_factory=dict)
    # How many samples lie in the folders of just these splits.
    samples: Counter[tuple[str, ...]] = field(default_factory=Counter)
    # The lowest IoU of a mask with its polygons as Ultralytics draws them, and where it was.
    worst: tuple[float, str] | None = None
    polygons: int = 0


class YoloWriter(FormatWriter[_Written]):
    holds = frozenset({"mask", "box", "splits", "images"})

    def __init__(self, job: ExportJob, rows: Rows, notices: NoticeLog, *, shapes: str | None = None) -> None:
        super().__init__(job, rows, notices)
        if shapes is None:
            shapes = "segments" if "mask" in kinds_of(rows) else "boxes"
        self.boxes = shapes == "boxes"
        self.labels = sorted(job.dataset.labels, key=lambda label: label.label_id or 0)
        self.classes = {label.label: number for number, label in enumerate(self.labels)}
        self.stuff = job.dataset.stuff()
        self.roles = Roles.of(rows)
        note_renumbered(self.labels, self.classes, notices)

    def write(self, shard: WriteContext) -> _Written:
        written = _Written()
        for sample in shard.samples():
            if slashed := [split for split in sample.splits if "/" in split]:
                raise DataError(f"The split {slashed[0]!r} cannot name a folder. Choose another format.")
            splits = self.roles.splits_to_write(sample, shard.notices)
            folders = {split: _visible(split, shard.notices) for split in splits}
            written.folders |= folders
            written.samples[splits] += 1
            name = _visible(sample.video_id, shard.notices)
            stems = [f"{folder}/{name}" for folder in folders.values()]
            text = self._text(sample, written, shard.notices)
            for stem in stems:
                shard.folder.write(f"labels/{stem}.txt", text)
            self._place_photo(shard, sample, stems)
        return written

    def finish(self, results: Sequence[_Written], output: FinishContext) -> None:
        notices = output.notices
        if worst := min((result.worst for result in results if result.worst), default=None):
            message = (
                f"Masks became polygons. As Ultralytics draws them, the worst has an IoU of {worst[0]:.4f}."
            )
            notices.add(Code.WORST_IOU, message, worst[1], count=sum(result.polygons for result in results))
        folder_of = {split: folder for result in results for split, folder in result.folders.items()}
        samples = sum((result.samples for result in results), Counter[tuple[str, ...]]())
        lines = []
        for role, splits in self.roles.listed(samples, notices).items():
            folders = [f"images/{folder_of[split]}" for split in splits]
            lines.append(f"{role}: {_yaml(folders[0] if len(folders) == 1 else folders)}")
        lines.append("names:" if self.labels else "names: {}")
        lines += [
            f"  {number}: {_yaml(name)}" for number, name in enumerate(source_names(self.labels).values())
        ]
        output.folder.write("data.yaml", "".join(f"{line}\n" for line in lines).encode())

    def _place_photo(self, shard: WriteContext, sample: Sample, stems: Sequence[str]) -> None:
        check_openable(shard, sample, most_bits=8)
        suffix = photo_name(sample).removeprefix(sample.video_id)
        is_found = suffix.lower() in _SUFFIXES
        names = [f"images/{stem}{suffix if is_found else '.png'}" for stem in stems]
        place_photo(shard, sample, *names, is_fit=lambda *seen: is_found and _is_seen_as_labelled(*seen))
        if self.job.images == "none":
            return
        if photo(sample) is None:
            message = "These samples have no photo, so Ultralytics will not see their labels."
            shard.notices.add(Code.NO_IMAGE, message, sample.video_id)
        elif min(sample.width, sample.height) < _SHORTEST_SIDE:
            message = f"Ultralytics skips photos with a side of under {_SHORTEST_SIDE} pixels."
            shard.notices.add(Code.UNFIT_IMAGES, message, sample.video_id)

    def _text(self, sample: Sample, written: _Written, notices: NoticeLog) -> bytes:
        # A crowd would be learnt as one object. Export has counted these rows as `is_crowd_lost`.
        known = without_void(sample, self.job.dataset, notices).annotations
        rows, corners = _inside_frame(
            known.where(not is_crowd for is_crowd in known.is_crowd), sample, notices
        )
        low, high = corners[:, 0], corners[:, 1]
        mask_count = sum(rows.has_mask)
        if self.boxes:
            notices.add(Code.MASKS_AS_BOXES, "Masks became boxes.", sample.video_id, count=mask_count)
            lines = _box_texts(np.stack([(low + high) / 2, high - low], axis=1), sample)
        else:
            message = "Boxes became polygons of four corners."
            notices.add(Code.BOXES_AS_POLYGONS, message, sample.video_id, count=len(rows) - mask_count)
            lines = _box_texts(corners.reshape(-1, 4)[:, _AROUND_A_BOX].reshape(-1, 4, 2), sample)
            of_masks = iter(self._polygons(sample, rows.of_kind("mask"), written))
            lines = [
                next(of_masks) if has_mask else box
                for has_mask, box in zip(rows.has_mask, lines, strict=True)
            ]
        labelled = zip(rows.label, lines, strict=True)
        return b"".join([b"%d%s\n" % (self.classes[label], text) for label, own in labelled for text in own])

    def _polygons(self, sample: Sample, rows: Annotations, written: _Written) -> list[list[bytes]]:
        """Each mask's polygons: one for an object, and one for each region of stuff."""
        if not rows:
            return []
        runs = rows.runs()
        traced = loops(runs, [label in self.stuff for label in rows.label])
        ious = runs.areas / (runs.areas + traced.strays)
        worst = (float(ious.min()), f"{sample.video_id}: {rows.label[int(ious.argmin())]}")
        written.worst, written.polygons = min(written.worst or worst, worst), written.polygons + len(rows)
        polygons = share_texts(traced.points, traced.loop_ends, sample.width, sample.height)
        return [polygons[start:end] for start, end in pairwise([0, *traced.mask_ends.tolist()])]


def _inside_frame(
    rows: Annotations, sample: Sample, notices: NoticeLog
) -> tuple[Annotations, NDArray[np.float64]]:
    """The rows that have area in the frame, and the two corners of each there."""
    corners = np.array([box or (0, 0, 0, 0) for box in rows.box], np.float64).reshape(-1, 2, 2)
    clipped = corners.clip(0, (sample.width, sample.height))
    has_area = (clipped[:, 0] < clipped[:, 1]).all(axis=1)
    was_clipped = has_area & (corners != clipped).any(axis=(1, 2))
    message = "Shapes with no area in the frame were left out."
    notices.add(Code.EMPTY_SHAPES, message, sample.video_id, count=int((~has_area).sum()))
    notices.add(
        Code.CLIPPED_BOXES, "Boxes were clipped to the frame.", sample.video_id, count=int(was_clipped.sum())
    )
    return rows.where(np.ravel(has_area)), clipped[has_area]


def _box_texts(points: NDArray[np.float64], sample: Sample) -> list[list[bytes]]:
    """`points` is (boxes, points of each, 2)."""
    ends = np.arange(1, len(points) + 1) * points.shape[1]
    return [[text] for text in share_texts(points, ends, sample.width, sample.height)]


def _visible(name: str, notices: NoticeLog) -> str:
    """Ultralytics skips dot files, and finds a photo's labels by changing the last `images` in its path."""
    steps = [f"_{step}" if step.startswith(".") or step == "images" else step for step in name.split("/")]
    changed = "/".join(steps)
    message = "Ultralytics would not find names that start with '.' or are 'images', so these got a '_'."
    notices.add(Code.RENAMED, message, name, count=changed != name)
    return changed


def _is_seen_as_labelled(header: PhotoSize, sample: Sample) -> bool:
    """Ultralytics turns a photo as its EXIF asks. Labels are shares, so they fit it at any scale."""

    def fits(width: int, height: int) -> bool:
        slack = max(width, height, sample.width, sample.height)
        return abs(height * sample.width - width * sample.height) <= slack

    return fits(*header.upright) and (
        is_upright(sample.extra) or not (header.is_turned and fits(*header.stored))
    )


def _yaml(value: object) -> str:
    """JSON is YAML, once what YAML takes for control characters is escaped."""
    text = json.dumps(value, ensure_ascii=False)
    return "".join(sign if sign.isprintable() else f"\\U{ord(sign):08x}" for sign in text)
