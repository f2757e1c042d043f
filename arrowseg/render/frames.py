"""How a `Frame` draws itself in a notebook."""

import io
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from arrowseg.diagnostics.errors import DataError, MissingExtraError
from arrowseg.masks.codecs import DEFAULT_CODEC
from arrowseg.masks.raster import encode_raster
from arrowseg.masks.runs import Runs
from arrowseg.model.annotations import DEFAULTS, Annotation
from arrowseg.model.palette import label_rgb
from arrowseg.model.records import Dataset, Sample
from arrowseg.model.tables import REJECTED
from arrowseg.read.frame import Frame
from arrowseg.render.overlay import draw_tile
from arrowseg.render.views import View

_LARGEST, _SMALLEST = 640, 256


def frame_picture(
    frame: Frame,
    dataset: Dataset,
    runs: Runs,
    planes: Sequence[int],
    rejected: Sequence[bool],
    rasters: Sequence[str],
) -> bytes:
    """`planes` has the place of each of the frame's objects among the runs, or -1."""
    rows = [Annotation("marker", label) for label in frame.markers]
    columns = (frame.labels, planes, frame.boxes.tolist(), frame.areas.tolist(), frame.confidences.tolist())
    statuses = [REJECTED if flag else DEFAULTS["status"] for flag in rejected]
    for label, plane, box, area, confidence, status in zip(*columns, statuses, strict=True):
        if not np.isnan(box[0]):
            blob = None if plane < 0 else runs.take([plane]).encode(DEFAULT_CODEC)[0]
            score = None if np.isnan(confidence) else confidence
            rows.append(
                Annotation(
                    "mask" if blob else "box",
                    label,
                    blob,
                    area,
                    box=tuple(box),
                    confidence=score,
                    status=status,
                )
            )
    ranges = {}
    for label in (name for name in rasters if rasters.count(name) == 1):
        values = frame.raster(label)
        rows.append(Annotation("raster", label, encode_raster(values)))
        ranges[label] = (int(values.min()), int(values.max()))
    image: Any = None
    with suppress(DataError, MissingExtraError):
        image = frame.image()
    sample = Sample(frame.video_id, frame.width, frame.height)
    view = View(dataset, sample, frame.frame, rows, (0, 0, frame.width, frame.height), False)
    side = min(max(frame.width, frame.height, _SMALLEST), _LARGEST)
    colors = {label.label: label_rgb(label) for label in dataset.labels}
    draw_tile(view, image, (side, side), colors, ranges).save(picture := io.BytesIO(), "PNG")
    return picture.getvalue()
