"""A frame's rows as the painter takes them, and the picture that a notebook shows of a frame."""

import io
import math
from typing import Any

from msgspec.structs import replace
from numpy.typing import NDArray

from arrowseg.masks.codecs import DEFAULT_CODEC
from arrowseg.masks.raster import decode_raster, encode_raster
from arrowseg.masks.runs import Runs
from arrowseg.masks.windows import Window
from arrowseg.model.annotations import DEFAULTS, Annotation
from arrowseg.model.palette import label_rgb
from arrowseg.model.tables import KINDS, REJECTED
from arrowseg.paint.overlay import Painter
from arrowseg.read.frame_index import PartIndex

_LARGEST, _SMALLEST = 640, 256


def drawn_rows(index: PartIndex, records: NDArray[Any]) -> list[Annotation]:
    blobs = iter(index.blobs(records[records["blob"]["length"] >= 0]))
    columns = (
        records[name].tolist() for name in ("kind", "label", "area", "box", "confidence", "is_rejected")
    )
    return [
        Annotation(
            KINDS[kind],
            index.reader.names[label],
            next(blobs) if KINDS[kind] in ("mask", "raster") else None,
            area,
            box=None if math.isnan(box[0]) else tuple(box),
            confidence=None if math.isnan(confidence) else confidence,
            status=REJECTED if is_rejected else DEFAULTS["status"],
        )
        for kind, label, area, box, confidence, is_rejected in zip(*columns, strict=True)
    ]


def frame_png(index: PartIndex, records: NDArray[Any], image: NDArray[Any] | None, window: Window) -> bytes:
    """`image` is already what `window` shows of the frame."""
    height, width = len(window.rows), len(window.columns)
    rows = drawn_rows(index, records)
    for place, box in enumerate(window.of_boxes(records["box"]).tolist()):
        row, blob = rows[place], rows[place].mask
        if blob and row.kind == "raster":
            blob = encode_raster(window.of_pixels(decode_raster(blob)))
        elif blob:
            [blob] = Runs.decode_patch([blob], window, *window.extent()[1::2]).encode(DEFAULT_CODEC)
        rows[place] = replace(row, mask=blob, box=None if math.isnan(box[0]) else tuple(box))
    side, labels = min(max(width, height, _SMALLEST), _LARGEST), index.reader.dataset.labels
    colors = {label.label: label_rgb(label) for label in labels}
    Painter(image, (0, 0, width, height), (side, side)).paint(rows, labels, colors).save(
        png := io.BytesIO(), "PNG"
    )
    return png.getvalue()
