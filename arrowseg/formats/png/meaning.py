"""From a class map to its rows."""

from collections.abc import Mapping
from dataclasses import dataclass

from arrowseg.diagnostics.codes import Code
from arrowseg.formats.common import classmaps
from arrowseg.formats.common.interface import ReadContext, Source
from arrowseg.formats.common.label_maps import MapFiles
from arrowseg.formats.png import doubts
from arrowseg.masks.labelmap import LabelMap
from arrowseg.model.annotations import Annotations
from arrowseg.model.records import Label

_MEND = "List the names as classes, from value 0 up. If a value means unlabelled, give it as void."


@dataclass(frozen=True)
class ClassMeaning:
    labels: Mapping[int | None, Label]
    void: int
    is_default_void: bool
    # Set when the maps hold amounts and not classes.
    raster_label: str | None
    # That of the first map.
    palette: bytes | None = None

    def __call__(self, pixels: LabelMap, files: MapFiles, context: ReadContext) -> Annotations:
        if self.raster_label:
            return classmaps.raster_row(pixels, self.raster_label)
        values = [value for value in pixels.values() if value != self.void]
        labels = [
            self.labels.get(value)
            or classmaps.unnamed_label(value, value, self.labels.values(), context, mend=_MEND)
            for value in values
        ]
        runs = pixels.split(values)
        doubts.note_palette(pixels, self.palette, files.map or "", context.notices)
        if self.is_default_void:
            doubts.note_default_void(pixels, values, runs, context.notices)
        if not self.labels.keys() >= set(values) and (cause := doubts.doubt_values(values, runs)):
            context.notices.add(Code.MANY_VALUES, cause, files.map)
        return classmaps.class_rows(runs, labels, context.codec)


def raster_label(source: Source) -> str | None:
    """Predictions for a dataset that has only rasters, all of one label, are rasters too."""
    found: set[tuple[str, str]] = set()
    for batch in source.like_rows.batches("annotations", ["kind", "label"]):
        found.update(zip(batch["kind"].to_pylist(), batch["label"].to_pylist(), strict=True))
        if len(found) > 1:
            return None
    return next((label for kind, label in found if kind == "raster"), None)
