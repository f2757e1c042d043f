"""What the truth's kind of data chooses, where the user has not."""

from collections.abc import Collection

from arrowseg.diagnostics.errors import UsageError
from arrowseg.formats.coco.categories import KEY as COCO
from arrowseg.formats.common.writing import stuff_labels
from arrowseg.formats.satlas.tasks import KEY as SATLAS
from arrowseg.formats.satlas.tasks import published
from arrowseg.model.extras import unpack_extra
from arrowseg.model.records import Dataset

_PANOPTIC = ("seamseg", "cityscapes", "vistas", "coco-panoptic")
_CLASS_MAPS = ("png", "geotiff")
_METRIC_OF_TASK = {"segment": "iou", "bin_segment": "iou", "detect": "points"}


def task_type(truth: Dataset) -> str | None:
    kind = unpack_extra(SATLAS, truth.extra).get("type")
    return kind if isinstance(kind, str) else None


def has_frequencies(truth: Dataset) -> bool:
    return any("frequency" in unpack_extra(COCO, label.extra) for label in truth.labels)


def default_metric(truth: Dataset, kinds: Collection[str]) -> str:
    if "mask" not in kinds and "box" not in kinds and kinds:
        if "raster" in kinds:
            return "mae"
        raise UsageError(f"{truth.name!r} has only markers, which no metric scores. Compare them in SQL.")
    if metric := _METRIC_OF_TASK.get(task_type(truth) or ""):
        return metric
    if has_frequencies(truth):
        return "lvis"
    stuff = stuff_labels(truth) if "mask" in kinds else ()
    if stuff and (truth.format in (*_CLASS_MAPS, "voc") or len(stuff) == len(truth.labels)):
        return "iou"
    return "pq" if stuff or truth.format in _PANOPTIC else "ap"


def default_uncovered(truth: Dataset) -> str:
    if task_type(truth):
        kept = unpack_extra(SATLAS, truth.extra)
        task = published(str(kept.get("task")))
        return "void" if kept.get("background_invalid", task and task.background_invalid) else "background"
    if truth.format in _CLASS_MAPS and truth.void_id == 0 and len(truth.labels) == 1:
        # A map of one class on zeros. With those void, no prediction could be wrong.
        return "background"
    return "void" if stuff_labels(truth) or truth.format in (*_PANOPTIC, "voc") else "background"
