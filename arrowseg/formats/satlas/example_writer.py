"""Writing one example folder: its label files and its captures."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.errors import DataError
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.formats.classmaps.class_masks import class_map, class_masks
from arrowseg.formats.common.interface import WriteContext
from arrowseg.formats.common.photos import look_at, plain_pixels
from arrowseg.formats.common.pngs import write_png
from arrowseg.formats.coverage import own_void
from arrowseg.formats.satlas.captures import frame_size
from arrowseg.formats.satlas.layout import LABEL_FILES
from arrowseg.formats.satlas.markers import index_line, plain_line
from arrowseg.formats.satlas.tasks import KEY, TYPES, Task
from arrowseg.formats.satlas.tiles import locate
from arrowseg.formats.satlas.vectors import task_type_of, vector_entries
from arrowseg.geo.grids import Bounds
from arrowseg.io.volumes.location import Location
from arrowseg.masks.raster import decode_raster
from arrowseg.model.annotations import Annotations
from arrowseg.model.extras import unpack_extra
from arrowseg.model.names import check_relative
from arrowseg.model.records import Asset, Sample

_SUFFIXES = {".png": ".png", ".jpg": ".jpg", ".jpeg": ".jpg"}
_RGBA_CHANNELS = 4


class Written(Struct, frozen=True, array_like=True):
    """What the files that span examples need to know of one."""

    name: str
    splits: Sequence[str]
    size: tuple[int, int]
    # The labels that its files give by number, so that only the task's classes can name them.
    numbered: Sequence[str] = ()
    # Whether its gt.txt is a value that would pass for a class index.
    whole_number: bool = False


def folder_name(name: str, notices: NoticeLog) -> str:
    """Users' text as a single step of a path."""
    if "/" in check_relative(name):
        notices.add(Code.RENAMED, "Satlas has no subfolders here, so each '/' in a name became '%2F'.", name)
    return name.replace("/", "%2F")


@dataclass(frozen=True)
class ExampleWriter:
    folder: str
    task: Task
    usual_file: str
    # The label of the rasters and values that were read, which is the name that their task had then.
    value_label: str
    # Whether a config will list the classes.
    declared: bool
    # The value of a pixel with no mask, in a sample that was merged into a dataset where 0 is void.
    background: int
    has_chips: bool

    @functools.cached_property
    def _numbers(self) -> dict[str, int]:
        return {label.label: number for number, label in self.task.classes.items()}

    def write(self, shard: WriteContext) -> list[Written]:
        return [self._write(sample, shard) for sample in shard.samples()]

    def _write(self, sample: Sample, shard: WriteContext) -> Written:
        notices = shard.notices
        name = folder_name(sample.video_id, notices)
        folder = f"{self.folder}/{name}"
        images = _place_images(sample, folder, shard)
        size_known = _gives_size(
            [shard.folder.location(image) for image, band in images if band == "tci"], sample
        )
        entries, pixel_rows, markers = self._sort_rows(sample, notices)
        self._note_unread(sample, entries, len(pixel_rows), len(markers), notices)
        files = self._files(sample) if sample.labelled else set()
        files |= {
            n for n, rows in (("gt.json", entries), ("gt.png", pixel_rows), ("gt.txt", markers)) if rows
        }
        if files and not size_known and self.task.type != "regress":
            # A blank class map makes no rows, and is the only other place for the frame's size.
            files.add("gt.png")
        if "gt.png" not in files and not size_known:
            notices.add(
                Code.FRAME_SIZE, "Nothing in these examples gives their frame's size.", sample.video_id
            )
        self._check_place(sample, name, files, notices)
        numbered: list[str] = []
        line = None
        if "gt.json" in files:
            shard.folder.write(f"{folder}/gt.json", msgspec.json.encode(entries))
        if "gt.png" in files:
            write_png(shard.folder, f"{folder}/gt.png", self._pixels(sample, pixel_rows, notices))
            if self.task.type != "regress":
                numbered += pixel_rows.of_kind("mask").label
        if "gt.txt" in files:
            text = line = plain_line(markers, task=self.value_label)
            if text is None:
                text = index_line(markers, self._numbers, declared=self.declared)
                numbered += markers.label
            elif markers and text != markers.label[0]:
                self._check_label(markers.label[0], notices)
            shard.folder.write(f"{folder}/gt.txt", f"{text}\n".encode())
        if not files and not images:
            shard.folder.make_folder(folder)
        whole_number = line is not None and line.isascii() and line.isdecimal()
        return Written(
            name, sample.splits, (sample.width, sample.height), sorted(set(numbered)), whole_number
        )

    def _sort_rows(
        self, sample: Sample, notices: NoticeLog
    ) -> tuple[list[list[Any]], Annotations, Annotations]:
        """The entries of gt.json, the rows for gt.png and those for gt.txt."""
        rows, entries = sample.annotations, vector_entries(sample, notices)
        if TYPES[self.task.type] == "gt.png" and "gt.json" not in self._files(sample):
            entries = [
                None if kind == "mask" else entry for kind, entry in zip(rows.kind, entries, strict=True)
            ]
        others = rows.where(entry is None for entry in entries)
        return (
            [entry for entry in entries if entry],
            others.of_kind("mask", "raster"),
            others.of_kind("marker"),
        )

    def _note_unread(
        self, sample: Sample, entries: Sequence[list[Any]], painted: int, markers: int, notices: NoticeLog
    ) -> None:
        """Satlas's loader opens one file of an example, and takes one form of entry from a gt.json."""
        counts = {"gt.png": painted, "gt.txt": markers, "gt.json": len(entries)}
        del counts[TYPES[self.task.type]]
        if TYPES[self.task.type] == "gt.json" and self.declared:
            counts["gt.json"] = sum(task_type_of(entry) != self.task.type for entry in entries)
        message = (
            f"Satlas's loader for the type {self.task.type} passes over these rows, or stops at them. "
            "Export each kind of row as a dataset of its own."
        )
        notices.add(Code.UNREAD_ROWS, message, sample.video_id, count=sum(counts.values()))

    def _files(self, sample: Sample) -> set[str]:
        kept = unpack_extra(KEY, sample.extra).get("files")
        return {name for name in LABEL_FILES if isinstance(kept, list) and name in kept} or {self.usual_file}

    def _pixels(self, sample: Sample, rows: Annotations, notices: NoticeLog) -> NDArray[Any]:
        regress = self.task.type == "regress"
        held = rows.of_kind("raster" if regress else "mask")
        if regress and held:
            held = held.take([-1])
        notices.add(
            Code.ONE_PNG,
            "An example's gt.png holds either masks or one raster, so these rows were left out.",
            sample.video_id,
            count=len(rows) - len(held),
        )
        if regress and held and held.mask[0]:
            self._check_label(held.label[0], notices)
            return decode_raster(held.mask[0])
        if regress:
            notices.add(
                Code.BLANK_RASTER, "Labelled samples without a raster got one of zeros.", sample.video_id
            )
        if self.task.type != "bin_segment":
            # Satlas's own script paints its shapes in the order of their file.
            is_own = all((tool or "").startswith(KEY) for tool in held.tool)
            fill = self.background if own_void(sample.extra) is False else 0
            return class_map(sample, held, self._numbers, notices, fill=fill, in_stored_order=is_own)
        runs, bits = class_masks(sample, held, self._numbers, notices)
        field = np.zeros((sample.height, sample.width), np.min_scalar_type(1 << max(bits, default=0)))
        for row, bit in enumerate(bits):
            field[runs.array(row)] |= 1 << bit
        return field

    def _check_label(self, label: str, notices: NoticeLog) -> None:
        if label != self.task.name:
            notices.add(Code.TASK_LABEL, "Satlas labels a raster or a value with its task's name.", label)

    def _check_place(self, sample: Sample, name: str, files: set[str], notices: NoticeLog) -> None:
        centred = "gt.txt" in (files or [self.usual_file])
        read = locate(Sample(name, sample.width, sample.height), task=self.task.name, centred=centred)
        if any(getattr(read, side) != getattr(sample, side) for side in Bounds._fields):
            if self.has_chips and read.west is not None:
                raise DataError(
                    f"Satlas would take the chip {name!r} for the tile {read.tile_x}_{read.tile_y}, which "
                    "lies elsewhere. Export these chips in another format."
                )
            notices.add(
                Code.GEOREFERENCE_LOST,
                "Satlas takes the georeference from a folder's name, and these names do not give theirs.",
                sample.video_id,
            )


def _place_images(sample: Sample, folder: str, shard: WriteContext) -> list[tuple[str, str]]:
    """The name and band of each image that was placed, in frame order."""
    placed = []
    for asset in sorted(sample.assets, key=lambda asset: asset.frame):
        capture = asset.capture or f"image_{asset.frame:06}"
        band = "tci" if asset.band == "rgb" and not asset.capture else asset.band
        stem, suffix = f"{folder}/images/{capture}/{band}", PurePosixPath(asset.path).suffix
        if asset.capture is None:
            suffix = _SUFFIXES.get(suffix.lower(), suffix)
            if _convert_photo(sample, asset, stem, suffix, shard):
                placed.append((f"{stem}.png", band))
                continue
        if shard.place_image(asset, stem + suffix):
            placed.append((stem + suffix, band))
    return placed


def _convert_photo(sample: Sample, asset: Asset, stem: str, suffix: str, shard: WriteContext) -> bool:
    """Write a photo as an RGB PNG, if Satlas's loader would skip its file or misread it."""
    header = look_at(shard, asset)
    is_opened = suffix in _SUFFIXES.values()
    if not header or (is_opened and header.is_rgb and header.stored == (sample.width, sample.height)):
        return False
    pixels = np.atleast_3d(plain_pixels(shard, sample, asset))
    if pixels.dtype != np.uint8 or pixels.shape[2] > _RGBA_CHANNELS:
        message = "Satlas opens only 8-bit RGB images. These are deeper or have more bands, and were copied."
        shard.notices.add(Code.UNFIT_IMAGES, message, sample.video_id)
        return False
    message = "Satlas opens only upright RGB .png and .jpg files, so these photos became RGB PNGs."
    shard.notices.add(Code.CONVERTED_IMAGES, message, sample.video_id)
    write_png(shard.folder, f"{stem}.png", pixels[..., [0, 1, 2] if pixels.shape[2] >= 3 else [0, 0, 0]])
    return True


def _gives_size(colour_images: Sequence[Location], sample: Sample) -> bool:
    try:
        return frame_size(colour_images) == (sample.width, sample.height)
    except DataError:
        return False
