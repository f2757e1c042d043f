"""Where a dataset of class maps keeps its maps, photos and splits. There are three ways."""

import re
from collections.abc import Collection, Mapping, Sequence
from itertools import pairwise
from posixpath import splitext
from typing import NamedTuple

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.errors import DataError
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.formats.classmaps.legend import ADE20K_CLASSES, CLASSES, IMAGES, SPLITS
from arrowseg.formats.classmaps.map_reader import MapFiles
from arrowseg.formats.common.pairing import (
    SPLIT_FOLDER,
    ids_in_splits,
    note_stranger,
    note_unlabelled,
    note_unpaired,
    photos_by_stem,
    read_split_lists,
)
from arrowseg.formats.common.reading import IMAGE_SUFFIXES, note_unknown, read_lines
from arrowseg.io.volumes.location import Location

PHOTO_FOLDERS = ("images", "image", "img", "imgs", "img_dir", "photos", "jpegimages")
_MAP_FOLDERS = ("masks", "mask", "labels", "label", "annotations", "ann_dir")
# Roboflow's list of classes, ADE20K's, and the usual names.
_CLASS_FILES = ("_classes.csv", ADE20K_CLASSES, "class_dict.csv", "classes.csv", "classes.txt")
_MASK_ENDING = re.compile(r"_(mask|label|gt|seg)$")
_GLANCE = 200


class Layout(NamedTuple):
    samples: dict[str, MapFiles]
    # The folder that the photos' paths are below. The maps' are below the source.
    photos: Location
    class_file: Location | None = None


class Pair(NamedTuple):
    """A folder of maps, and that of their photos. `split` is empty unless they lie in a split's folder."""

    maps: Location
    photos: Location | None
    split: str


def find_pairs(root: Location, suffixes: Sequence[str]) -> list[Pair]:
    """Folders like `masks/` beside `images/`, or of `x_mask.png` beside `x.jpg`: at the root or in splits."""
    if (root / CLASSES).exists():
        return []
    if own := _pairs_in(root, "", suffixes):
        return own
    splits = [name for name, is_folder in root.entries(_GLANCE) if is_folder and SPLIT_FOLDER.fullmatch(name)]
    return [pair for split in splits for pair in _pairs_in(root / split, split, suffixes)]


def _pairs_in(folder: Location, split: str, suffixes: Sequence[str]) -> list[Pair]:
    entries = folder.entries(_GLANCE)
    files = [name for name, is_folder in entries if not is_folder and name.lower().endswith(tuple(suffixes))]
    for stem in [name.removesuffix("_mask.png") for name in files if name.endswith("_mask.png")][:3]:
        if any(
            (folder / name).exists()
            for name in (_CLASS_FILES[0], f"{stem}.jpg", f"{stem}.jpeg", f"{stem}.png")
        ):
            return [Pair(folder, folder, split)]
    if files:
        return []
    photos = next(
        (folder / name for name, is_folder in entries if is_folder and name.lower() in PHOTO_FOLDERS), None
    )
    maps = [
        folder / name
        for name, _ in entries
        if name.lower() in _MAP_FOLDERS and first_files(folder / name, suffixes)
    ]
    # With no photos, only its splits tell a download from a folder that happens to have that name.
    return [Pair(own, photos, split) for own in maps if photos or split or _has_splits(own)]


def _has_splits(folder: Location) -> bool:
    return all(is_folder and SPLIT_FOLDER.fullmatch(name) for name, is_folder in folder.entries(_GLANCE))


def first_files(folder: Location, suffixes: Sequence[str], depth: int = 2) -> list[Location]:
    """A few of the files with these suffixes, from the folder or else from one of its first folders."""
    entries = folder.entries(_GLANCE)
    found = [
        folder / name
        for name, is_folder in entries
        if not is_folder and name.lower().endswith(tuple(suffixes))
    ]
    for name in [name for name, is_folder in entries if is_folder][:3] if depth else ():
        found = found or first_files(folder / name, suffixes, depth - 1)
    return found[:3]


def read_layout(
    root: Location,
    suffixes: Sequence[str],
    images: Location | None,
    splits: Sequence[Location],
    notices: NoticeLog,
    *,
    classes: object,
    by_name: bool = True,
) -> Layout:
    """Without `by_name`, the caller pairs the photos, and nothing is said of those that have no partner."""
    others = [place for place in (root / SPLITS, *splits, images, classes) if isinstance(place, Location)]
    photo_notices = notices if by_name else NoticeLog()
    if pairs := find_pairs(root, suffixes):
        layout = _paired(root, pairs, suffixes, images, others, notices, photo_notices)
    else:
        photo_root = images or root / IMAGES
        maps = _flat_maps(root, suffixes, [root / CLASSES, root / IMAGES, *others], notices)
        photos = _flat_photos(photo_root, maps, photo_notices, maps=root)
        samples = {id_: MapFiles(name, photos.get(id_)) for id_, name in maps.items()}
        layout = Layout(samples, photo_root if photos or (not by_name and photo_root.is_folder()) else root)
    ids = {files.map: id_ for id_, files in layout.samples.items()} | {
        id_.strip(): id_ for id_ in layout.samples
    }
    for id_, own in read_split_lists([root / SPLITS, *splits], ids.get, notices).items():
        files = layout.samples[id_]
        layout.samples[id_] = MapFiles(files.map, files.photo, [*files.splits, *own])
    return layout


def _names_outside(root: Location, others: Sequence[Location]) -> list[str]:
    """The files below the root, less those in the places that are read for another purpose."""
    skipped = tuple(
        f"{other.relative_to(root)}/" for other in others if other.is_within(root) and other != root
    )
    return [name for name in root.walk() if not f"{name}/".startswith(skipped)]


def _flat_maps(
    folder: Location, suffixes: Sequence[str], others: Sequence[Location], notices: NoticeLog
) -> dict[str, str]:
    files: dict[str, str] = {}
    strangers = []
    for name in _names_outside(folder, others):
        id_, suffix = splitext(name)
        if suffix.lower() not in suffixes:
            strangers.append(name)
        elif files.setdefault(id_, name) != name:
            raise DataError(f"{folder} has both {files[id_]} and {name}. Remove one.")
    if not files and not (folder / CLASSES).is_file():
        kind = suffixes[0][1:].upper()
        jpeg = any(name.lower().endswith((".jpg", ".jpeg")) for name in strangers)
        cause = " JPEG changes pixel values, so it cannot hold class ids." if jpeg else ""
        raise DataError(f"{folder} holds no {kind} files.{cause} Name the folder of class-id {kind}s.")
    for name in strangers:
        id_, suffix = splitext(name)
        if not (folder in others and id_ in files and suffix.lower() in IMAGE_SUFFIXES):
            note_unknown(notices, folder / name)
    return files


def _flat_photos(
    root: Location, files: Mapping[str, str], notices: NoticeLog, *, maps: Location
) -> dict[str, str]:
    names = list(root.walk())
    if root == maps:
        # The files that are no maps have been counted already.
        names = [name for name in names if files.get(splitext(name)[0]) != name]
    photos = {id_: name for id_, name in photos_by_stem(names).items() if id_ in files}
    for name in names if root != maps else ():
        if photos.get(splitext(name)[0]) != name:
            note_unknown(notices, root / name)
    lacking = [id_ for id_ in files if id_ not in photos] if root.is_folder() else []
    notices.add(
        Code.NO_IMAGE, "These class maps have no image of the same name.", *lacking[:5], count=len(lacking)
    )
    return photos


_Key = tuple[str, str]


def _paired(
    root: Location,
    pairs: Sequence[Pair],
    suffixes: Sequence[str],
    images: Location | None,
    others: Sequence[Location],
    notices: NoticeLog,
    photo_notices: NoticeLog,
) -> Layout:
    for first, second in pairwise(pairs):
        if first.split == second.split:
            raise DataError(
                f"{root} has maps in both {first.maps} and {second.maps}. "
                "Name one, with the photos as images= (--images)."
            )
    maps: dict[_Key, str] = {}
    photo_names, class_files = [], []
    folders = {pair.maps.relative_to(root): pair for pair in pairs}
    for name in _names_outside(root, others):
        folder = next((folder for folder in folders if name.startswith(f"{folder}/") or not folder), None)
        is_mixed = folder is not None and folders[folder].maps == folders[folder].photos
        if folder is not None and name.lower().endswith("_mask.png" if is_mixed else tuple(suffixes)):
            if (other := maps.setdefault(_key(name), name)) != name:
                raise DataError(f"{root} has both {other} and {name}. Remove one.")
        elif name.lower().endswith(IMAGE_SUFFIXES) and _is_in_photo_folder(
            name, is_mixed=pairs[0].maps == pairs[0].photos
        ):
            photo_names.append(name)
        elif name.rpartition("/")[2] in _CLASS_FILES:
            class_files.append(root / name)
        else:
            note_stranger(notices, root / name)
    photos = {_key(name): name for name in photos_by_stem(images.walk() if images else photo_names).values()}
    maps = _named_as_photos(maps, photos, always=pairs[0].maps == pairs[0].photos)
    if images and photos.keys().isdisjoint(maps):
        by_name = {name: path for (_, name), path in photos.items()}
        photos = {key: by_name[key[1]] for key in maps if key[1] in by_name}
    labelled_splits = {split for split, _ in maps}
    unlabelled = sorted(key for key in photos if key[0] and key[0] not in labelled_splits)
    ids = ids_in_splits([*maps, *unlabelled], notices)
    note_unlabelled([ids[key] for key in unlabelled], notices)
    note_unpaired(
        set(ids.values()), {ids.get(key, "/".join(filter(None, key))) for key in photos}, photo_notices
    )
    samples = {
        id_: MapFiles(maps.get(key), photos.get(key), key[:1] if key[0] else ()) for key, id_ in ids.items()
    }
    if len({tuple(read_lines(file)) for file in class_files if file.name == class_files[0].name}) > 1:
        raise DataError(
            f"The files {class_files[0].name} in {root} list different classes. Ingest each split alone."
        )
    return Layout(samples, images or root, class_files[0] if class_files else None)


def _is_in_photo_folder(path: str, *, is_mixed: bool) -> bool:
    return is_mixed or any(step.lower() in PHOTO_FOLDERS for step in path.split("/")[:-1][:2])


def _key(path: str) -> _Key:
    """The split and the name that a map shares with its photo."""
    *folders, stem = splitext(path)[0].split("/")
    rest = [step for step in folders[:2] if step.lower() not in (*PHOTO_FOLDERS, *_MAP_FOLDERS)] + folders[2:]
    split = rest.pop(0) if rest and SPLIT_FOLDER.fullmatch(rest[0]) else ""
    return split, "/".join([*rest, stem])


def _named_as_photos(maps: dict[_Key, str], photos: Collection[_Key], *, always: bool) -> dict[_Key, str]:
    """The maps without an ending such as `_mask`, where that is how they pair."""
    bare = {(split, _MASK_ENDING.sub("", name)): path for (split, name), path in maps.items()}
    names = {name for _, name in photos}
    pairs_better = sum(name in names for _, name in bare) > sum(name in names for _, name in maps)
    return bare if len(bare) == len(maps) and (always or pairs_better) else maps
