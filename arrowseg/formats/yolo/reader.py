"""Reading a YOLO dataset of boxes or polygons, or a model's predictions."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from posixpath import dirname

import numpy as np
from msgspec import Struct

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.errors import DataError
from arrowseg.formats.classmaps.class_lists import Classes
from arrowseg.formats.common.gaps import note_stranger, note_unlabelled
from arrowseg.formats.common.interface import DatasetPlan, Hints, Item, ReadContext, Source
from arrowseg.formats.common.like_ids import with_ids_of_like
from arrowseg.formats.common.pairing import Key, Pair, ids_in_splits, is_photo
from arrowseg.formats.common.reading import blame, distinct_labels, read_lines
from arrowseg.formats.coverage import with_upright
from arrowseg.formats.yolo import layout
from arrowseg.formats.yolo.config import Config, find_yamls, listed_names, read_plain_config, read_yaml_config
from arrowseg.formats.yolo.detection import dataset_folder, detect, detect_with
from arrowseg.formats.yolo.lines import BOX_NUMBERS, Line, Style, parse_lines, shows_confidence
from arrowseg.io.images.files import image_size
from arrowseg.io.volumes.location import Location
from arrowseg.masks.shapes import Rule, draw
from arrowseg.model.annotations import Annotations
from arrowseg.model.meaning import Meaning, Task
from arrowseg.model.records import Asset, Label, Sample

__all__ = ["detect", "detect_with", "plan"]

_QUIET = (".yaml", ".yml", ".cache")
# How many label files may be asked how the dataset's lines end.
_FILES_ASKED = 2000


class _Files(Struct, frozen=True):
    labels: str | None
    photo: str | None
    splits: Sequence[str]
    labelled: bool


def plan(
    source: Source,
    *,
    images: Location | None = None,
    classes: Classes | None = None,
    tracks: str | None = None,
) -> list[DatasetPlan[_Files]]:
    root, paths, config = _survey(source.path, has_names=classes is not None)
    photos = list(filter(is_photo, images.walk() if images else paths))
    are_apart, is_predicted = images not in (None, root), source.like is not None
    pairs = layout.find_pairs(root, paths, photos, are_apart=are_apart, is_predicted=is_predicted)
    places = _places(source, config, paths, pairs)
    used = {path for own in pairs.values() for path in own} | {place for _, place in places}
    for path in paths:
        if path not in used and not path.lower().endswith(_QUIET) and root / path not in config.files:
            note_stranger(source.notices, root / path)
    labels = _labels(source, config.names if classes is None else listed_names(classes))
    splits = layout.find_splits(root, places, pairs, source.notices)
    items = _items(source, _same_samples(_sized(source, root, pairs), root, images or root), pairs, splits)
    hints = Hints(islice((own.labels for own in pairs.values() if own.labels), _FILES_ASKED))
    style = Style(None if tracks is None else tracks == "yes", None, is_predicted)
    read = _Reader(
        root, images or root, {number: label.label for number, label in labels.items()}, style, hints
    )
    void_id = None if source.like else max([255, *(number + 1 for number in labels)])
    name = (source.path.parent if source.path.is_file() else source.path).name
    meaning = Meaning(Task.INSTANCES)
    return [
        DatasetPlan(
            name,
            items,
            read,
            "yolo",
            images or root,
            [*labels.values()],
            void_id,
            meaning=meaning,
            inputs=lambda item: read.files(item)[0],
        )
    ]


def _survey(path: Location, *, has_names: bool) -> tuple[Location, list[str], Config]:
    """The dataset's folder, the paths of all the files in it, and its config."""
    root = path.parent if path.is_file() else path
    if yamls := find_yamls(path):
        config = read_yaml_config(yamls)
        root = dataset_folder(root, config)
        return root, list(root.walk()), config
    paths = list(root.walk())
    return root, paths, read_plain_config(root, paths, path, has_names=has_names)


def _places(
    source: Source, config: Config, paths: Sequence[str], pairs: Mapping[Key, Pair]
) -> list[tuple[str, str]]:
    """Each key of a split, with a path that the source has."""
    files, folders = set(paths), set[str]()
    for folder in set(map(dirname, paths)):
        while folder:
            folders.add(folder)
            folder = dirname(folder)
    # A download of labels alone has no `images/`.
    folders |= set(map(layout.as_photos, folders))
    found = [(key, place, layout.resolve(place, files, folders)) for key, place in config.places]
    missing = [f"{key}: {place}" for key, place, own in found if own is None]
    message = "The dataset's config names these places for its splits, but the source lacks them."
    source.notices.add(Code.EMPTY_SPLIT, message, *missing, count=len(missing))
    labels = {own.labels for own in pairs.values()}
    usual = [own for own in layout.usual_lists(paths) if own[1] not in labels and not config.places]
    return [(key, own) for key, _, own in found if own is not None] or usual


def _labels(source: Source, names: Mapping[int, str] | None) -> dict[int, Label]:
    """The label of each class number. Those of `like` keep their ids, and are numbered as an export does."""
    known = sorted(source.like.labels, key=lambda label: label.label_id or 0) if source.like else []
    if names is None:
        if not known:
            raise DataError(
                f"{source.path} does not name its classes. Add a data.yaml with `names`, or give classes= "
                "(--classes). For a model's predictions, name the truth with like= (--like)."
            )
        return dict(enumerate(known))
    own = distinct_labels(Label(name, number, is_thing=True) for number, name in names.items())
    by_name, taken = {label.label: label for label in known}, {label.label_id for label in known}
    return {
        number: by_name.get(label.label) or (Label(label.label, is_thing=True) if number in taken else label)
        for number, label in zip(names, own, strict=True)
    }


def _sized(source: Source, root: Location, pairs: dict[Key, Pair]) -> dict[Key, Pair]:
    """The samples whose size is known, from a photo or from `like`."""
    if source.like:
        return pairs
    mend = "Name the photos with images= (--images), or a dataset that has the sizes with like=."
    lacking = [own.labels for own in pairs.values() if not own.photo]
    if lacking and not any(map(all, pairs.values())):
        raise DataError(
            f"{root} has no photo for any of its label files, such as {lacking[0]}, and YOLO's labels are "
            f"shares of a photo's size. {mend}"
        )
    message = f"These label files have no photo to give their size, and were left out. {mend}"
    source.notices.add(Code.NO_IMAGE, message, *lacking[:5], count=len(lacking))
    return {key: own for key, own in pairs.items() if own.photo}


def _same_samples(pairs: Mapping[Key, Pair], *roots: Location) -> dict[Key, list[Key]]:
    """Each sample's first key, with all of its keys. Equal files of one name in two splits are one sample."""

    def content(key: Key) -> tuple[bytes | None, ...]:
        with blame(key.name):
            files = zip(roots, pairs[key], strict=True)
            return tuple((root / name).read() if name else None for root, name in files)

    by_name: dict[str, list[Key]] = defaultdict(list)
    for key in sorted(pairs):
        by_name[key.name].append(key)
    groups: dict[Key, list[Key]] = {}
    for same in by_name.values():
        is_one = len(same) == 1 or len(set(map(content, same))) == 1
        groups |= {same[0]: same} if is_one else {key: [key] for key in same}
    return dict(sorted(groups.items()))


def _items(
    source: Source,
    groups: Mapping[Key, Sequence[Key]],
    pairs: Mapping[Key, Pair],
    splits: Mapping[Key, Sequence[str]],
) -> list[Item[_Files]]:
    """A photo with no label file has no objects, unless none of its splits has any label file."""

    def parts(key: Key) -> Sequence[object]:
        return splits[key] or [(key.split,)]

    ids = ids_in_splits(groups, source.notices)
    labelled = {part for key, own in pairs.items() if own.labels for part in parts(key)}
    items = []
    for key, same in groups.items():
        own_splits = list(dict.fromkeys(split for other in same for split in splits[other]))
        items.append(Item(ids[key], _Files(*pairs[key], own_splits, not labelled.isdisjoint(parts(key)))))
    note_unlabelled([item.video_id for item in items if not item.payload.labelled], source.notices)
    if source.like:
        return with_ids_of_like(
            items, source, lambda item: item.payload.photo or layout.as_photos(item.payload.labels or "")
        )
    bare = [item.video_id for item in items if item.payload.labelled and not item.payload.labels]
    message = "These photos have no label file. As in Ultralytics, they count as having no objects."
    source.notices.add(Code.NO_LABEL_FILE, message, *bare[:5], count=len(bare))
    return items


def _has_confidence(files: Iterable[Location]) -> bool | None:
    """What the first file that shows it says. That is nearly always the first that has a line."""
    for file in files:
        with suppress(DataError):
            if (found := shows_confidence(read_lines(file))) is not None:
                return found
    return None


@dataclass(frozen=True)
class _Reader:
    root: Location
    photos: Location
    names: Mapping[int, str]
    style: Style
    hints: Hints

    def __call__(self, item: Item[_Files], context: ReadContext) -> Sample:
        files, extra, rows = item.payload, None, Annotations()
        if context.like:
            width, height = context.like.width, context.like.height
        else:
            header = image_size(self.photos / (files.photo or ""))
            (width, height), extra = header.upright, with_upright(None, is_turned=header.is_turned)
        if files.labels:
            texts = read_lines(file := self.root / files.labels)
            with blame(file):
                lines = _shapes(parse_lines(texts, self._style(texts, context)), files.labels, context)
                rows = self._rows(lines, width, height, context.codec)
        return Sample(
            item.video_id,
            width,
            height,
            labelled=files.labelled,
            extra=extra,
            splits=files.splits,
            assets=[Asset(files.photo)] if files.photo else [],
            annotations=rows,
        )

    def files(self, item: Item[_Files]) -> list[tuple[Location | None, Location | None]]:
        labels, photo = item.payload.labels, item.payload.photo
        return [(self.root / labels if labels else None, self.photos / photo if photo else None)]

    def is_label_file(self, file: Location) -> bool:
        return layout.is_label_file(file)

    def _style(self, texts: Sequence[str], context: ReadContext) -> Style:
        """Other files are opened only for one whose own lines leave it open whether they have confidences."""
        if not texts:
            return self.style
        if (has_confidence := shows_confidence(texts)) is None:
            if "confidence" not in context.memory:
                context.memory["confidence"] = _has_confidence(self.root / name for name in self.hints)
            has_confidence = context.memory["confidence"]
        return self.style._replace(has_confidence=has_confidence)

    def _rows(self, lines: Sequence[Line], width: int, height: int, codec: str) -> Annotations:
        polygons = []
        boxes: list[tuple[float, ...] | None] = []
        for line in lines:
            if line.number not in self.names:
                raise DataError(
                    f"its class {line.number} is not among the dataset's {len(self.names)} classes. "
                    "Add it to their list, or give another with classes= (--classes)."
                )
            points = np.reshape(line.shares, (-1, 2)) * (width, height)
            if len(line.shares) == BOX_NUMBERS:
                centre, size = points
                if (size < 0).any():
                    raise DataError("a box has a negative width or height. Correct it.")
                boxes.append(tuple(np.concatenate([centre - size / 2, centre + size / 2]).tolist()))
            else:
                boxes.append(None)
                polygons.append([points.ravel().tolist()])
        runs = draw(polygons, Rule.COCO_POLYGONS, height, width)
        masks = zip(runs.encode(codec), runs.areas.tolist(), strict=True)
        drawn = [(None, None) if box else next(masks) for box in boxes]
        return Annotations(
            [self.names[line.number] for line in lines],
            kind=["box" if box else "mask" for box in boxes],
            box=boxes,
            mask=[blob for blob, _ in drawn],
            area=[area for _, area in drawn],
            confidence=[line.confidence for line in lines],
            track_id=[line.track for line in lines],
        )


def _shapes(lines: Sequence[Line], name: str, context: ReadContext) -> list[Line]:
    """The lines that have a shape. As in Ultralytics, a dataset's repeated line counts once."""
    whole = [line for line in lines if len(line.shares) >= BOX_NUMBERS]
    message = "Lines with no outline, which Ultralytics writes for an empty mask, were left out."
    context.notices.add(Code.EMPTY_SHAPES, message, name, count=len(lines) - len(whole))
    kept = whole if any(line.confidence is not None for line in whole) else list(dict.fromkeys(whole))
    message = "Lines that a label file repeats count once, as in Ultralytics."
    context.notices.add(Code.REPEATED_LINE, message, name, count=len(whole) - len(kept))
    return kept
