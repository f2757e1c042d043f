"""Reading one example folder: its label files, its captures and its place on the map."""

import functools
from dataclasses import dataclass

import numpy as np

from arrowseg.diagnostics.errors import DataError
from arrowseg.formats.common.classmaps import class_rows, raster_row, unnamed_label
from arrowseg.formats.common.interface import Item, ReadContext
from arrowseg.formats.common.reading import note_unknown, read_label_map
from arrowseg.formats.satlas.captures import frame_size, read_captures
from arrowseg.formats.satlas.layout import LABEL_FILES
from arrowseg.formats.satlas.markers import read_markers
from arrowseg.formats.satlas.tasks import KEY, Task, class_label, first_id
from arrowseg.formats.satlas.tiles import locate
from arrowseg.formats.satlas.vectors import read_vectors
from arrowseg.io.location import Location
from arrowseg.masks.labelmap import LabelMap
from arrowseg.model.annotations import Annotations
from arrowseg.model.extras import pack_extra
from arrowseg.model.records import Label, Sample


@dataclass(frozen=True)
class ExampleReader:
    root: Location
    # The task's folder, which is within the root.
    folder: Location
    task: Task
    usual_file: str

    def __call__(self, item: Item[tuple[str, ...]], context: ReadContext) -> Sample:
        example = self.folder / item.video_id
        files = _label_files(example, context)
        assets = read_captures(self.root, example.relative_to(self.root), context.notices)
        rows = []
        if "gt.png" in files:
            pixels = read_label_map(files["gt.png"])
            width, height = pixels.width, pixels.height
            rows.append(self._pixel_rows(pixels, context))
        elif context.like:
            width, height = context.like.width, context.like.height
        else:
            width, height = frame_size([self.root / a.path for a in assets if a.band == "tci"])
        if "gt.json" in files:
            rows.append(read_vectors(files["gt.json"], height, width, context.codec))
        if "gt.txt" in files:
            rows.append(
                read_markers(files["gt.txt"], self.task, functools.partial(self._label, context=context))
            )
        usual = files.keys() <= {self.usual_file}
        sample = Sample(
            item.video_id,
            width,
            height,
            frame_count=assets[-1].frame + 1 if assets else 1,
            labelled=bool(files),
            extra=None if usual else pack_extra(KEY, {"files": sorted(files)}),
            splits=item.payload,
            assets=assets,
            annotations=Annotations.concatenate(rows),
        )
        return locate(sample, task=self.task.name, centred="gt.txt" in (files or [self.usual_file]))

    def _pixel_rows(self, pixels: LabelMap, context: ReadContext) -> Annotations:
        if self.task.type == "regress":
            return raster_row(pixels, self.task.name)
        numbers = [int(value) for value in pixels.values() if value]
        if self.task.type == "bin_segment":
            present = int(np.bitwise_or.reduce([0, *numbers]))
            numbers = [bit for bit in range(present.bit_length()) if present >> bit & 1]
            runs = pixels.split_bits(numbers)
        else:
            runs = pixels.split(numbers)
        return class_rows(runs, [self._label(number, context) for number in numbers], context.codec)

    def _label(self, number: int, context: ReadContext) -> Label:
        if label := class_label(self.task, number):
            if number not in self.task.classes:
                context.labels[label.label] = label
            return label
        mend = (
            f"To declare the task {self.task.name!r}, give its task_type (segment, bin_segment or regress) "
            "and classes, or a Satlas training config as config."
        )
        label_id = None if self.task.type == "regress" else number + first_id(self.task.type)
        return unnamed_label(number, label_id, self.task.classes.values(), context, mend=mend)


def _label_files(example: Location, context: ReadContext) -> dict[str, Location]:
    files: dict[str, Location] = {}
    for entry in example.entries():
        name, place = entry.name.lower(), example / entry.name
        if name in ("gt.jpg", "gt.jpeg") and not (example / "gt.png").exists():
            raise DataError(f"{place}: JPEG changes pixel values. Save the original labels as gt.png.")
        if name in files:
            raise DataError(f"{example} has both {files[name].name} and {entry.name}. Remove one.")
        if name in LABEL_FILES:
            files[name] = place
        elif entry.name != "images" or not entry.is_folder:
            note_unknown(context.notices, place)
    return files
