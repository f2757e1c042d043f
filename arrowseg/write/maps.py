"""A model's class map or panoptic map, as rows."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from msgspec.structs import replace

from arrowseg.diagnostics.errors import DataError, UsageError
from arrowseg.masks.labelmap import LabelMap
from arrowseg.masks.runs import Runs
from arrowseg.model.annotations import Annotations
from arrowseg.model.records import Sample
from arrowseg.model.values import to_annotation, to_array
from arrowseg.write.labels import WrittenLabels

_OWN_COLUMNS = ("mask", "box", "kind", "area", "x0", "y0", "x1", "y1")


class GivenMap(NamedTuple):
    pixels: LabelMap
    # Each value that is present, in order, and what stands for it in `pixels`.
    values: dict[int, int]

    def split(self, values: list[int]) -> Runs:
        return self.pixels.split([self.values[value] for value in values])


def read_map(array: Any, sample: Sample, what: str) -> GivenMap:
    pixels = to_array(array)
    if pixels.ndim != 2 or pixels.dtype.kind not in "biu":
        raise UsageError(
            f"{what} is {pixels.dtype} of shape {pixels.shape}. Give a 2-D array of whole numbers, such as "
            "the argmax of the scores."
        )
    if pixels.shape != (sample.height, sample.width):
        raise DataError(f"{what} has the shape {pixels.shape}, not {sample.height, sample.width}. Resize it.")
    return GivenMap(*LabelMap.from_signed_array(pixels))


def class_rows(given: GivenMap, labels: WrittenLabels, codec: str, what: str) -> Annotations:
    values = [value for value in given.values if value not in labels.blanks()]
    names = [
        labels.name_of(value, what, " If it means no class, give it as void= to write.") for value in values
    ]
    return Annotations.of_masks(
        given.split(values), codec, names, segment_id=values, origin=["other"] * len(values)
    )


def panoptic_rows(
    given: GivenMap, segments: Mapping[Any, Any], sample: Sample, labels: WrittenLabels, codec: str, what: str
) -> Annotations:
    """A value that `segments` lacks makes no row if it is void, 0 or negative."""
    listed = {key.tolist() if hasattr(key, "tolist") else key: entry for key, entry in segments.items()}
    if unknown := [
        value for value in given.values if value > 0 and value not in listed and value not in labels.blanks()
    ]:
        raise DataError(f"{what} has the value {unknown[0]}, which `segments` lacks. Add it there.")
    values, rows = [value for value in listed if value in given.values], []
    for value in values:
        columns = dict(listed[value]) if isinstance(listed[value], Mapping) else {"label": listed[value]}
        own = f"{what}, segment {value},"
        if taken := [name for name in _OWN_COLUMNS if name in columns]:
            raise UsageError(f"{own} has {taken[0]!r}, which comes from the map. Leave it out.")
        columns = {"segment_id": value, **columns, "label": labels.name_of(columns.get("label"), own)}
        row = to_annotation(columns, sample, codec, own)
        if row.end_frame not in (None, row.start_frame):
            raise DataError(f"{own} has an end_frame, but only a marker may span frames. Leave it out.")
        rows.append(replace(row, kind="mask"))
    runs = given.split(values)
    return Annotations.of_rows(rows).replace(mask=runs.encode(codec), area=runs.areas.tolist())
