"""Reading a YOLO dataset of boxes or polygons."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from posixpath import splitext

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.errors import DataError
from arrowseg.formats.common.interface import DatasetPlan, Item, ReadContext, Source
from arrowseg.formats.common.pairing import (
    Key,
    Pair,
    SampleIndex,
    ids_in_splits,
    is_photo,
    key_of,
    note_stranger,
    note_unlabelled,
    pair,
    read_list,
    with_ids_of_like,
)
from arrowseg.formats.common.reading import blame, distinct_labels, read_lines
from arrowseg.formats.coverage import with_upright
from arrowseg.formats.yolo.layout import LABELS, NO_SPLIT, PHOTOS, find_configs, read_config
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
    pairs = _sized(source, root, _find_files(source, root, images))
    labelled_splits = {key.split for key, own in pairs.items() if own.labels}
    groups = _same_samples(pairs, root, images or root)
    ids = ids_in_splits(groups, source.notices)
    index = SampleIndex({ids[key]: [pairs[own].photo for own in same] for key, same in groups.items()})
    listed = [(role, set(read_list(file, index.find, source.notices))) for role, file in config.lists]
    items = []
    for key, same in groups.items():
        folders = [other.split for other in same if other.split not in ("", NO_SPLIT)]
        splits = [role for role, own in listed if ids[key] in own] if listed else folders
        items.append(Item(ids[key], _Files(*pairs[key], splits, key.split in labelled_splits)))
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


def _find_files(source: Source, root: Location, images: Location | None) -> dict[Key, Pair]:
    texts, photos = [], []
    for name in root.walk():
        (stem, suffix), folders = splitext(name), name.split("/")[:-1][:2]
        if suffix.lower() == ".txt" and LABELS in folders and not stem.endswith("/classes"):
            texts.append(name)
        elif is_photo(name) and PHOTOS in folders:
            photos.append(name)
        elif suffix.lower() not in _QUIET:
            note_stranger(source.notices, root / name)
    photos = list(filter(is_photo, images.walk())) if images else photos
    return pair(root, *({name: key_of(name, any_split=True) for name in own} for own in (texts, photos)))


def _sized(source: Source, root: Location, pairs: dict[Key, Pair]) -> dict[Key, Pair]:
    """The samples whose size is known, from a photo or from `like`."""
    if source.like:
        return pairs
    mend = "Name the photos with images= (--images), or a dataset that has the sizes with like=."
    lacking = [own.labels for own in pairs.values() if not own.photo]
    if pairs and len(lacking) == len(pairs):
        raise DataError(
            f"{root} has labels but no photos, and YOLO's labels are shares of a photo's size. {mend}"
        )
    message = f"These label files have no photo to give their size, and were left out. {mend}"
    source.notices.add(Code.NO_IMAGE, message, *lacking[:5], count=len(lacking))
    return {key: own for key, own in pairs.items() if own.photo}


def _same_samples(pairs: Mapping[Key, Pair], *roots: Location) -> dict[Key, list[Key]]:
    """Each sample's first key, with all of its keys. Equal files of one name in two splits are one sample."""

    def content(key: Key) -> tuple[bytes | None, ...]:
        with blame(key.name):
            return tuple(
                (root / name).read() if name else None for root, name in zip(roots, pairs[key], strict=True)
            )

    by_name: dict[str, list[Key]] = defaultdict(list)
    for key in sorted(pairs):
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
        extra = None
        if context.like:
            width, height = context.like.width, context.like.height
        else:
            header = image_size(self.photos / (files.photo or ""))
            (width, height), extra = header.upright, with_upright(None, is_turned=header.is_turned)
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
            extra=extra,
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
