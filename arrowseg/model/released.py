"""The meaning of a dataset from arrowseg 0.1 or 0.2, which recorded none and went by its format."""

from arrowseg.model.extras import unpack_extra
from arrowseg.model.meaning import Meaning, Task
from arrowseg.model.records import Dataset

_PANOPTIC = ("seamseg", "cityscapes", "vistas", "coco-panoptic")
_CLASS_MAPS = ("png", "geotiff")
_VIDEOS = ("davis", "vidlabel")
_SATLAS_TASKS = {"segment": Task.SEMANTIC, "bin_segment": Task.LAYERS, "detect": Task.POINTS}
_SATLAS_WITH_VOID = ("land_cover", "crop_type", "water_event", "flood", "cloud", "tree_cover", "dem")


def released_meaning(dataset: Dataset) -> Meaning:
    satlas = unpack_extra("satlas", dataset.extra)
    satlas_type = satlas.get("type") if isinstance(satlas.get("type"), str) else None
    stuff_by_default = dataset.format in _CLASS_MAPS or satlas_type in ("segment", "bin_segment")
    has_stuff = any(label.is_stuff(by_default=stuff_by_default) for label in dataset.labels)

    task = None
    if satlas_type in _SATLAS_TASKS:
        task = _SATLAS_TASKS[satlas_type]
    elif any("frequency" in unpack_extra("coco", label.extra) for label in dataset.labels):
        task = Task.FEDERATED
    elif has_stuff and dataset.format in (*_CLASS_MAPS, "voc"):
        task = Task.SEMANTIC
    elif dataset.format in _PANOPTIC:
        task = Task.PANOPTIC

    if satlas_type:
        name = str(satlas.get("task")).removeprefix("lowres_").removeprefix("highres_")
        has_void = bool(satlas.get("background_invalid", name in _SATLAS_WITH_VOID))
    elif dataset.format in _CLASS_MAPS and dataset.void_id == 0 and len(dataset.labels) == 1:
        has_void = False
    else:
        has_void = has_stuff or dataset.format in (*_PANOPTIC, "voc")

    return Meaning(
        task,
        stuff_by_default,
        has_void,
        hit_distance=128 if dataset.format == "satlas-raw" and satlas_type == "instance" else None,
        videos=dataset.format in _VIDEOS,
        # A dataset that was made like another took over its roots.
        family=dataset.roots[0] if dataset.roots else dataset.name,
    )
