"""Reading one example folder: its label files, its captures and its place on the map."""

import functools
from dataclasses import dataclass

from arrowseg.diagnostics.errors import DataError
from arrowseg.formats.common.interface import Item, ReadContext
from arrowseg.formats.common.reading import note_unknown, read_label_map
from arrowseg.formats.satlas.captures import frame_size, read_captures
from arrowseg.formats.satlas.layout import LABEL_FILES
from arrowseg.formats.satlas.markers import read_markers
from arrowseg.formats.satlas.pixels import pixel_rows, task_label
from arrowseg.formats.satlas.tasks import KEY, Task
from arrowseg.formats.satlas.tiles import locate
from arrowseg.formats.satlas.vectors import read_vectors
from arrowseg.io.volumes.location import Location
from arrowseg.model.annotations import Annotations
from arrowseg.model.extras import pack_extra
from arrowseg.model.records import Sample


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
            rows.append(pixel_rows(self.task, pixels, context))
        elif context.like:
            width, height = context.like.width, context.like.height
        else:
            width, height = frame_size([self.root / a.path for a in assets if a.band == "tci"])
        if "gt.json" in files:
            rows.append(read_vectors(files["gt.json"], height, width, context.codec))
        if "gt.txt" in files:
            rows.append(
                read_markers(
                    files["gt.txt"], self.task, functools.partial(task_label, self.task, context=context)
                )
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
        if context.like:
            return sample  # Its name, which is all that gives a place, is that of the other.
        return locate(sample, task=self.task.name, centred="gt.txt" in (files or [self.usual_file]))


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
