"""Reading a YOLO dataset of boxes or polygons."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from posixpath import splitext

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.errors import DataError
from arrowseg.formats.common.interface import DatasetPlan, Item, ReadContext, Source
from arrowseg.formats.common.pairing import (
    ids_in_splits,
    note_stranger,
    note_unlabelled,
    photos_by_stem,
    with_ids_of_like,
)
from arrowseg.formats.common.reading import IMAGE_SUFFIXES, blame, distinct_labels, read_lines
from arrowseg.formats.yolo.layout import LABELS, NO_SPLIT, PHOTOS, Key, find_configs, key_of, read_config
from arrowseg.io.images.files import image_size
from arrowseg.io.volumes.location import Location
from arrowseg.masks.shapes import Rule, draw
from arrowseg.model.annotations import Annotations
from arrowseg.model.meaning import Meaning, Task
from arrowseg.model.records import Asset, Label, Sample

_BOX_NUMBERS = 4
# A share of the frame may lie a little outside it. Far outside, the numbers are pixels.
_FARTHEST_SHARE = 2
_QUIET = (".yaml", ".yml", ".cache", ".txt")


class _Files(Struct, frozen=True):
    labels: str | None
    photo: str | None
    splits: Sequence[str]
    labelled: bool


def detect(path: Location) -> bool:
    try:
        configs = find_configs(path)
    except DataError:
        return False
    root = path.parent if path.is_file() else path
    folders = (
        [root, *(root / name for name, is_folder in root.entries(limit=20) if is_folder)] if configs else []
    )
    has_files = any((folder / name).is_folder() for folder in folders for name in (LABELS, PHOTOS))
    # The export of an empty selection has nothing but its YAML file.
    return has_files or (bool(configs) and [entry.name for entry in root.entries(limit=2)] == ["data.yaml"])


def plan(source: Source, *, images: Location | None = None) -> list[DatasetPlan[_Files]]:
    root = source.path.parent if source.path.is_file() else source.path
    if not (configs := find_configs(source.path)):
        raise DataError(f"{source.path} has no data.yaml. Add one with `names`, the list of the classes.")
    config = read_config(configs[0])
    texts, photos = _find_files(source, root, images)
    keys = _sized(source, root, texts, photos)
    labelled_splits = {key.split for key in texts}
    groups = _same_samples(
        keys, lambda key: (root, texts.get(key)), lambda key: (images or root, photos.get(key))
    )
    ids = ids_in_splits(groups, source.notices)
    items = []
    for key, same in groups.items():
        folders = [other.split for other in same if other.split not in ("", NO_SPLIT)]
        splits = config.listed.get(key.name.rpartition("/")[2], []) if config.listed else folders
        items.append(
            Item(ids[key], _Files(texts.get(key), photos.get(key), splits, key.split in labelled_splits))
        )
    note_unlabelled([item.video_id for item in items if not item.payload.labelled], source.notices)
    if not source.like:
        bare = [item.video_id for item in items if item.payload.labelled and not item.payload.labels]
        message = "These photos have no label file. As in Ultralytics, they count as having no objects."
        source.notices.add(Code.NO_LABEL_FILE, message, *bare[:5], count=len(bare))
    items = with_ids_of_like(items, source)
    labels = distinct_labels(Label(name, number, is_thing=True) for number, name in config.names.items())
    read = _Reader(root, images or root, {label.label_id: label.label for label in labels})
    void = max([255, *(number + 1 for number in config.names)])
    void_id, meaning = None if source.like else void, Meaning(Task.INSTANCES)
    return [DatasetPlan(root.name, items, read, "yolo", images or root, labels, void_id, meaning=meaning)]


def _find_files(
    source: Source, root: Location, images: Location | None
) -> tuple[dict[Key, str], dict[Key, str]]:
    names, texts = list(root.walk()), {}
    for name in names:
        suffix = splitext(name)[1].lower()
        if suffix == ".txt" and (key := key_of(name, LABELS)) and key.name != "classes":
            texts[key] = name
        elif suffix not in _QUIET and not (suffix in IMAGE_SUFFIXES and key_of(name, PHOTOS)):
            note_stranger(source.notices, root / name)
    photos = {}
    for name in photos_by_stem(images.walk() if images else names).values():
        key = key_of(name, PHOTOS)
        if images and key is None:
            key = key_of(f"{PHOTOS}/{name}", PHOTOS)
        if key:
            photos[key] = name
    if images and photos.keys().isdisjoint(texts):
        # The photos are not in the labels' split folders, so only their names can pair them.
        by_name = {key.name: name for key, name in photos.items()}
        photos = {key: by_name[key.name] for key in texts if key.name in by_name}
    return texts, photos


def _sized(source: Source, root: Location, texts: Mapping[Key, str], photos: Mapping[Key, str]) -> list[Key]:
    """The samples whose size is known, from a photo or from `like`."""
    if source.like:
        return sorted({*texts, *photos})
    mend = "Name the photos with images= (--images), or a dataset that has the sizes with like=."
    if texts and not photos:
        raise DataError(
            f"{root} has labels but no photos, and YOLO's labels are shares of a photo's size. {mend}"
        )
    lacking = [name for key, name in texts.items() if key not in photos]
    message = f"These label files have no photo to give their size, and were left out. {mend}"
    source.notices.add(Code.NO_IMAGE, message, *lacking[:5], count=len(lacking))
    return sorted(photos)


def _same_samples(
    keys: Sequence[Key], *finders: Callable[[Key], tuple[Location, str | None]]
) -> dict[Key, list[Key]]:
    """Each sample's first key, with all of its keys. Equal files of one name in two splits are one sample."""

    def content(key: Key) -> tuple[bytes | None, ...]:
        with blame(key.name):
            return tuple(
                (folder / name).read() if name else None for folder, name in (find(key) for find in finders)
            )

    by_name: dict[str, list[Key]] = defaultdict(list)
    for key in keys:
        by_name[key.name].append(key)
    groups: dict[Key, list[Key]] = {}
    for same in by_name.values():
        is_one = len(same) == 1 or len(set(map(content, same))) == 1
        groups |= {same[0]: same} if is_one else {key: [key] for key in same}
    return dict(sorted(groups.items()))


@dataclass(frozen=True)
class _Reader:
    root: Location
    photos: Location
    names: Mapping[int | None, str]

    def __call__(self, item: Item[_Files], context: ReadContext) -> Sample:
        files = item.payload
        if context.like:
            width, height = context.like.width, context.like.height
        else:
            width, height = image_size(self.photos / (files.photo or "")).upright
        rows = Annotations()
        if files.labels:
            lines = read_lines(file := self.root / files.labels)
            with blame(file):
                rows = self._rows(lines, width, height, context.codec)
        assets = [Asset(files.photo)] if files.photo else []
        return Sample(
            item.video_id,
            width,
            height,
            labelled=files.labelled,
            splits=files.splits,
            assets=assets,
            annotations=rows,
        )

    def _rows(self, lines: Sequence[str], width: int, height: int, codec: str) -> Annotations:
        labels, confidences, polygons = [], [], []
        boxes: list[tuple[float, ...] | None] = []
        for line in lines:
            number, shares, confidence = _parse(line)
            if number not in self.names:
                raise DataError(
                    f"its class {number} is not among the `names` of the YAML file. Add it there."
                )
            points = shares.reshape(-1, 2) * (width, height)
            labels.append(self.names[number])
            confidences.append(confidence)
            if len(shares) == _BOX_NUMBERS:
                centre, size = points
                boxes.append(tuple(np.concatenate([centre - size / 2, centre + size / 2]).tolist()))
            else:
                boxes.append(None)
                polygons.append([points.ravel().tolist()])
        runs = draw(polygons, Rule.COCO_POLYGONS, height, width)
        masks = zip(runs.encode(codec), runs.areas.tolist(), strict=True)
        drawn = [(None, None) if box else next(masks) for box in boxes]
        return Annotations(
            labels,
            kind=["box" if box else "mask" for box in boxes],
            box=boxes,
            mask=[blob for blob, _ in drawn],
            area=[area for _, area in drawn],
            confidence=confidences,
        )


def _parse(line: str) -> tuple[int, NDArray[np.float64], float | None]:
    """A class, its pairs of shares, and the confidence that a model's prediction has at its end."""
    try:
        number, *values = map(float, line.split())
    except ValueError:
        raise DataError(
            f"its line {line[:60]!r} is not numbers with spaces between them. Correct it."
        ) from None
    confidence = values.pop() if len(values) % 2 else None
    shares = np.array(values)
    if not number.is_integer() or len(values) < _BOX_NUMBERS:
        raise DataError(f"its line {line[:60]!r} is not a class and then a box or a polygon. Correct it.")
    if not (abs(shares) < _FARTHEST_SHARE).all() or not 0 <= (confidence or 0) <= 1:
        raise DataError(
            f"its line {line[:60]!r} has numbers that are no shares from 0 to 1. "
            "Divide pixels by the photo's "
            "width and height. A pose file, with keypoints, cannot be read."
        )
    return int(number), shares, confidence
