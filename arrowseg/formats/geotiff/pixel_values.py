"""The nodata and the colours of exported class maps, whether there is one for each sample or one of all."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from arrowseg.formats.classmaps.numbering import Numbering
from arrowseg.formats.common.interface import LEFT_OUT
from arrowseg.formats.geotiff.headers import check_void
from arrowseg.geo.grids import GRID_KEY
from arrowseg.model.extras import unpack_extra
from arrowseg.model.palette import label_rgb
from arrowseg.model.records import Dataset, Sample

VALUES = range(2**31)


def choose_void(dataset: Dataset, given: int | None) -> tuple[int | None, int | None]:
    """The value to paint for void and the one to write, if the user or the source has said."""
    nodata = check_void(given)
    if nodata is None and dataset.meaning.has_void:
        nodata = unpack_extra(GRID_KEY, dataset.extra).get("void")
    if nodata is None or nodata >= 0:
        return nodata, nodata
    # A negative void is painted as a value that no class has, and then replaced.
    highest = max([dataset.void_id, *(label.label_id or 0 for label in dataset.labels)])
    return min(highest + 1, VALUES[-1]), nodata


def with_nodata(pixels: NDArray[Any], numbering: Numbering, nodata: int | None) -> NDArray[Any]:
    if nodata is None:
        return pixels
    if nodata >= 0:
        return pixels.astype(np.promote_types(pixels.dtype, np.min_scalar_type(nodata)), copy=False)
    highest = max(numbering.values.values(), default=0)
    signed = pixels.astype(np.int16 if max(highest, -nodata - 1) < 2**15 else np.int32)
    signed[pixels == numbering.legend.void] = nodata
    return signed


def has_colours(dataset: Dataset) -> bool:
    return bool(_kept_colours(dataset)) or any(label.color for label in dataset.labels)


def colour_table(dataset: Dataset, numbering: Numbering) -> dict[int, tuple[int, ...]]:
    """The source's own table, with each label's colour at the value that the label now has."""
    values, own = numbering.values, _kept_colours(dataset)
    table = dict(own)
    if (blank := numbering.fill(Sample("", 1, 1))) != dataset.void_id and dataset.void_id in own:
        table[blank] = own[dataset.void_id]
    if values.get(LEFT_OUT, blank) != blank:
        table[values[LEFT_OUT]] = (0, 0, 0)
    for label in dataset.labels:
        if label.label in values and label.label not in dataset.meaning.void_labels:
            by_id = None if label.color else own.get(label.label_id or 0)
            table[values[label.label]] = by_id or label_rgb(label)
    return table


def _kept_colours(dataset: Dataset) -> dict[int, tuple[int, ...]]:
    kept = unpack_extra(GRID_KEY, dataset.extra).get("colours", [])
    return {value: tuple(bytes.fromhex(colour[1:])) for value, colour in enumerate(kept)}
