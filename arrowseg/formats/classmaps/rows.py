"""From a class map to its rows."""

from dataclasses import dataclass

from arrowseg.formats.classmaps import class_masks, heuristics
from arrowseg.formats.classmaps.legend import NODATA_LABEL
from arrowseg.formats.classmaps.map_reader import MapFiles
from arrowseg.formats.classmaps.values import NODATA, ValueKey
from arrowseg.formats.common.interface import ReadContext, Source
from arrowseg.masks.labelmap import LabelMap
from arrowseg.model.annotations import Annotations
from arrowseg.model.records import Label

_MEND = "List the names as classes, from value 0 up. If a value means unlabelled, give it as void."


@dataclass(frozen=True)
class ClassRows:
    key: ValueKey
    # Whether the user has said how to read the values. If not, some that cannot be classes are refused.
    is_settled: bool
    # Set when the maps hold amounts and not classes.
    raster_label: str | None
    # That of the first map, if the others must have the same.
    palette: bytes | None = None

    def __call__(
        self, pixels: LabelMap, files: MapFiles, context: ReadContext, nodata: int | None = None
    ) -> Annotations:
        """`nodata` is the value that is void in this map, if its file has one of its own."""
        if self.raster_label:
            return class_masks.raster_row(pixels, self.raster_label)
        key, stored = self.key, pixels.values()
        context.values.update(value for value in stored if value != nodata)
        heuristics.check_palette(pixels, self.palette)
        if key.stands_for is not None:
            pixels = key.translate(pixels)
            nodata = None if nodata is None else key.blank
        present = stored if key.stands_for is None else pixels.values()
        blank = nodata if nodata is not None and key.meaning.has_void else key.blank
        values = [value for value in present if value not in (blank, nodata)]
        runs = pixels.split(values)
        if not self.is_settled and not key.labels.keys() >= set(values):
            heuristics.check_values(values, runs)
        if nodata is not None:
            context.values.add(NODATA)

        rows = class_masks.class_rows(runs, [self._label(value, context) for value in values], context.codec)
        if nodata is None or nodata == blank or nodata not in present:
            return rows
        own = key.labels.get(nodata)
        name = own.label if own and own.label in key.meaning.void_labels else NODATA_LABEL
        return Annotations.concatenate(
            [rows, Annotations.of_masks(pixels.split([nodata]), context.codec, [name])]
        )

    def _label(self, value: int, context: ReadContext) -> Label:
        labels = self.key.labels
        return labels.get(value) or class_masks.unnamed_label(
            value, value, labels.values(), context, mend=_MEND
        )


def raster_label(source: Source) -> str | None:
    """Predictions for a dataset that has only rasters, all of one label, are rasters too."""
    found: set[tuple[str, str]] = set()
    for batch in source.like_rows.batches("annotations", ["kind", "label"]):
        found.update(zip(batch["kind"].to_pylist(), batch["label"].to_pylist(), strict=True))
        if len(found) > 1:
            return None
    return next((label for kind, label in found if kind == "raster"), None)
