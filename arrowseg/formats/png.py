"""A folder of class maps: `<id>.png`, perhaps with `classes.json`, `images/` and `splits/` beside them."""

import os
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.errors import DataError, UsageError
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.formats.common import classmaps
from arrowseg.formats.common.interface import (
    DatasetPlan,
    ExportJob,
    Format,
    FormatWriter,
    Item,
    ReadContext,
    Reader,
    SelectedRows,
    Source,
    WriteContext,
)
from arrowseg.formats.common.photos import photo_name, place_photo
from arrowseg.formats.common.reading import (
    IMAGE_SUFFIXES,
    distinct_labels,
    is_folder,
    list_folder,
    note_unknown,
    read_json,
    read_label_map,
    read_lines,
    walk_files,
)
from arrowseg.formats.common.spool import Spool, Spooled, spooled_splits, unspool
from arrowseg.formats.common.writing import new_file, write_png
from arrowseg.model.records import Asset, Label, Sample

PathLike = str | os.PathLike[str]

_CLASSES, _IMAGES, _SPLITS = "classes.json", "images", "splits"
_MEND = "List the names as classes, from value 0 up. If a value means unlabelled, give it as void."
_Value = Annotated[int, Meta(ge=0, lt=len(classmaps.PNG_VALUES))]


class _Class(Struct, omit_defaults=True):
    id: _Value
    name: Annotated[str, Meta(min_length=1)]
    is_thing: bool | None = None
    color: Annotated[str, Meta(pattern=r"^#[0-9a-f]{6}\Z")] | None = None
    original_id: Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)] | None = None


class _Legend(Struct):
    void: _Value
    classes: list[_Class]


def detect(path: Path) -> bool:
    """Class maps directly in the folder, and nothing that suggests a larger dataset around or below them."""
    with suppress(DataError):
        read_json(path / _CLASSES, _Legend)
        return True
    with suppress(DataError):
        entries = [entry for entry in list_folder(path) if entry.name not in (_IMAGES, _SPLITS)]
        names = [entry.name for entry in entries if entry.name.lower().endswith(".png")]
        # seamseg's msk/ and Satlas's examples and captures hold grey PNGs too, but not of classes.
        foreign = os.path.exists(path.parent / "metadata.bin") or {"gt.png", "tci.png"}.intersection(names)
        if not foreign and not any(map(is_folder, entries)) and 2 * len(names) >= len(entries):
            return any(_is_class_map(path / name) for name in names[:3])
    return False


def _is_class_map(file: Path) -> bool:
    with suppress(DataError):
        read_label_map(file)
        return True
    return False


def plan(
    source: Source,
    *,
    classes: Sequence[str] | None = None,
    void: int | None = None,
    images: PathLike | None = None,
    splits: PathLike | Sequence[PathLike] = (),
) -> list[DatasetPlan]:
    folder, notices = source.path, source.notices
    labels, void = _legend(source, classes, _check_void(void))
    image_root = folder / _IMAGES if images is None else _existing(images, "images")
    places = [_existing(p, "splits") for p in ([splits] if isinstance(splits, str | os.PathLike) else splits)]
    files = _find_maps(
        folder, [folder / _CLASSES, folder / _IMAGES, folder / _SPLITS, image_root, *places], notices
    )
    photos = _find_photos(image_root, files, notices, maps=folder)
    members = _find_splits([folder / _SPLITS, *places], files, notices)
    items = [Item(id_, (file, photos.get(id_), members.get(id_, ()))) for id_, file in files.items()]
    read = _MapReader(folder, {label.label_id: label for label in labels}, void)
    return [DatasetPlan(folder.name, items, read, "png", image_root if photos else folder, labels, void)]


@dataclass(frozen=True)
class _MapReader:
    folder: Path
    labels: Mapping[int | None, Label]
    void: int

    def __call__(self, item: Item, context: ReadContext) -> Sample:
        file, image, splits = item.payload
        pixels = read_label_map(self.folder / file)
        values = [value for value in pixels.values() if value != self.void]
        labels = [
            self.labels.get(value)
            or classmaps.unnamed_label(value, value, self.labels.values(), context, mend=_MEND)
            for value in values
        ]
        rows = classmaps.class_rows(pixels.split(values), labels, context.codec)
        assets = [Asset(image)] if image else []
        return Sample(
            item.video_id, pixels.width, pixels.height, splits=splits, assets=assets, annotations=rows
        )


def _check_void(void: int | None) -> int | None:
    if void is not None and (isinstance(void, bool | float) or void not in classmaps.PNG_VALUES):
        raise UsageError(f"void is {void!r}. Give a pixel value from 0 to {classmaps.PNG_VALUES[-1]}.")
    return None if void is None else int(void)


def _existing(path: PathLike, option: str) -> Path:
    if not (os.path.isdir if option == "images" else os.path.exists)(path):
        raise UsageError(f"{option} names {path}, which is not a folder. Correct the path.")
    return Path(os.path.abspath(path))


def _legend(source: Source, classes: Sequence[str] | None, void: int | None) -> tuple[list[Label], int]:
    """The labels and the void value: from the options, else `classes.json`, else the dataset of `like`."""
    file = source.path / _CLASSES
    labels, usual_void = (list(source.like.labels), source.like.void_id) if source.like else ([], 0)
    if os.path.lexists(file) and (classes is None or void is None):
        legend = read_json(file, _Legend)
        labels = [Label(c.name, c.id, c.is_thing, c.color, c.original_id) for c in legend.classes]
        usual_void = legend.void
        if len({label.label_id for label in labels}) < len(labels):
            raise DataError(f"{file}: two classes have the same id. Give each its own.")
    if classes is not None:
        names = classmaps.check_classes(classes)
        labels = [Label(name, value) for value, name in enumerate(names)]
        if void is None and usual_void < len(names):
            classmaps.note_void_class(names[usual_void], usual_void, source.notices)
    void = usual_void if void is None else void
    return distinct_labels(label for label in labels if label.label_id != void), void


def _find_maps(folder: Path, others: Sequence[Path], notices: NoticeLog) -> dict[str, str]:
    """Each id's file. `others` are the files and folders that are read for another purpose."""
    inside = (other.relative_to(folder).as_posix() for other in others if folder in other.parents)
    skipped = tuple(f"{name}/" for name in inside)
    files: dict[str, str] = {}
    strangers = []
    for name in walk_files(folder):
        id_, suffix = os.path.splitext(name)
        if f"{name}/".startswith(skipped):
            continue
        if suffix.lower() != ".png":
            strangers.append(name)
        elif files.setdefault(id_, name) != name:
            raise DataError(f"{folder} has both {files[id_]} and {name}. Remove one.")
    if not files and not os.path.isfile(folder / _CLASSES):
        jpeg = any(name.lower().endswith((".jpg", ".jpeg")) for name in strangers)
        cause = " JPEG changes pixel values, so it cannot hold class ids." if jpeg else ""
        raise DataError(f"{folder} holds no PNG files.{cause} Name the folder of class-id PNGs.")
    for name in strangers:
        id_, suffix = os.path.splitext(name)
        if not (folder in others and id_ in files and suffix.lower() in IMAGE_SUFFIXES):
            note_unknown(notices, folder / name)
    return files


def _find_photos(root: Path, ids: Collection[str], notices: NoticeLog, *, maps: Path) -> dict[str, str]:
    # Where the photos lie among the class maps, a PNG is a map, and other files were counted already.
    apart = root != maps
    rank = {suffix: n for n, suffix in enumerate(IMAGE_SUFFIXES) if apart or suffix != ".png"}
    photos: dict[str, str] = {}
    for name in sorted(walk_files(root), key=lambda name: rank.get(os.path.splitext(name)[1].lower(), 0)):
        id_, suffix = os.path.splitext(name)
        if id_ in ids and suffix.lower() in rank and id_ not in photos:
            photos[id_] = name
        elif apart:
            note_unknown(notices, root / name)
    if os.path.isdir(root):
        lacking = [id_ for id_ in ids if id_ not in photos]
        notices.add(
            Code.NO_IMAGE,
            "These class maps have no image of the same name.",
            *lacking[:5],
            count=len(lacking),
        )
    return photos


def _find_splits(
    places: Sequence[Path], files: Mapping[str, str], notices: NoticeLog
) -> dict[str, list[str]]:
    """Each id's splits. A line of `<split>.txt` is an id, or the name of its file."""
    ids = {name: id_ for id_, name in files.items()} | {id_.strip(): id_ for id_ in files}
    splits: dict[str, list[str]] = defaultdict(list)
    for place in dict.fromkeys(places):
        alone = os.path.isfile(place)
        for name in [place.name] if alone else walk_files(place):
            split, suffix = os.path.splitext(name)
            if not alone and suffix.lower() != ".txt":
                note_unknown(notices, place / name)
                continue
            for line in read_lines(place if alone else place / name):
                if line not in ids:
                    notices.add(
                        Code.UNKNOWN_ID, "Listed ids without a class map were left out.", f"{name}: {line}"
                    )
                elif split not in splits[ids[line]]:
                    splits[ids[line]].append(split)
    return splits


class PngWriter(FormatWriter[Spooled]):
    holds = frozenset({"mask", "splits", "images"})

    def __init__(
        self, job: ExportJob, rows: SelectedRows, notices: NoticeLog, *, void: int | None = None
    ) -> None:
        super().__init__(job, rows, notices)
        chosen = _check_void(void)
        self.void = job.dataset.void_id if chosen is None else chosen
        self.values = classmaps.class_values(job.dataset.labels, classmaps.PNG_VALUES, void=self.void)
        classmaps.note_renumbered(job.dataset.labels, self.values, notices)

    def write(self, shard: WriteContext) -> Spooled:
        spool = Spool(shard.scratch)
        for sample in shard.samples():
            id_ = sample.video_id
            if id_.startswith((f"{_IMAGES}/", f"{_SPLITS}/")):
                raise DataError(
                    f"the id {id_!r} starts with a folder that the format reserves. Choose another format."
                )
            pixels = classmaps.class_map(
                sample, sample.annotations, self.values, shard.notices, void=self.void
            )
            write_png(new_file(shard.folder, f"{id_}.png"), pixels)
            place_photo(shard, sample, f"{_IMAGES}/{photo_name(sample)}")
            for split in sample.splits:
                if "\n" in id_ or "\r" in id_:
                    shard.notices.add(Code.SPLITS_LOST, "A split cannot list an id with a line break.", id_)
                else:
                    spool.add((_SPLITS, split), f"{id_}\n".encode())
        return spool.flush()

    def finish(self, results: Sequence[Spooled], notices: NoticeLog) -> None:
        for split in spooled_splits(results, _SPLITS):
            with new_file(self.job.folder, f"{_SPLITS}/{split}.txt").open("wb") as stream:
                stream.writelines(unspool(results, (_SPLITS, split)))
        classes = [
            _Class(self.values[label.label], label.label, label.is_thing, label.color, label.original_id)
            for label in self.job.dataset.labels
            if label.label in self.values
        ]
        legend = msgspec.json.format(msgspec.json.encode(_Legend(self.void, classes)))
        new_file(self.job.folder, _CLASSES).write_bytes(legend + b"\n")


FORMAT = Format("png", Reader(plan, detect, "a folder of class-id PNGs"), PngWriter)
