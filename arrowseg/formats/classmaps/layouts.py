"""Where a dataset of class maps keeps its maps, photos and splits. There are three ways."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from posixpath import basename, dirname, join, splitext
from typing import NamedTuple

from arrowseg.diagnostics.errors import DataError
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.formats.classmaps.class_files import choose_class_file, class_file_beside, is_class_file
from arrowseg.formats.classmaps.legend import CLASSES, IMAGES, SPLITS, is_legend
from arrowseg.formats.classmaps.map_reader import MapFiles
from arrowseg.formats.common.gaps import note_stranger, note_unlabelled, note_unpaired
from arrowseg.formats.common.pairing import (
    LABEL_FOLDER,
    LABEL_WORD,
    PHOTO_FOLDER,
    SPLIT_FOLDER,
    Key,
    ids_in_splits,
    is_photo,
    key_of,
    pair,
    plain_keys,
)
from arrowseg.formats.common.split_lists import SampleFinder, lists_in, read_split_lists
from arrowseg.io.volumes.location import Location

_ROBOFLOW_CLASSES = "_classes.csv"
_GLANCE, _MOST_TASKS = 200, 20
# A download may have a few pictures for its README.
_STRAY_PICTURES = 8


class Layout(NamedTuple):
    samples: dict[str, MapFiles]
    # The folder that the photos' paths are below. The maps' are below the source.
    photos: Location
    class_file: Location | None = None


class Folders(NamedTuple):
    """A folder of maps, and whether their photos lie among them."""

    maps: Location
    is_mixed: bool
    # Whether it lies in the folder of a task, which is no part of a name.
    is_nested: bool = False


class _Files(NamedTuple):
    maps: dict[str, Key]
    photos: dict[str, Key]


def find_pairs(root: Location, suffixes: Sequence[str]) -> list[Folders]:
    """Folders like `masks/` beside `images/`, or of `x_mask.png` beside `x.jpg`: at the root or in splits."""
    if is_legend(root / CLASSES):
        return []
    if own := _pairs_in(root, suffixes, is_split=False):
        return own
    splits = [name for name, is_folder in root.entries(_GLANCE) if is_folder and SPLIT_FOLDER.fullmatch(name)]
    return [own for split in splits for own in _pairs_in(root / split, suffixes, is_split=True)]


def _pairs_in(folder: Location, suffixes: Sequence[str], *, is_split: bool) -> list[Folders]:
    entries = folder.entries(_GLANCE)
    folders = [name for name, is_folder in entries if is_folder]
    has_photos = any(PHOTO_FOLDER.fullmatch(name) or SPLIT_FOLDER.fullmatch(name) for name in folders)
    maps = [
        own
        for name in filter(LABEL_FOLDER.fullmatch, folders)
        for own in _maps_in(folder / name, suffixes)
        # With no photos, only its splits tell a download from a folder that happens to have that name.
        if has_photos or is_split or _has_splits(folder / name)
    ]
    pictures = [name for name, is_folder in entries if not is_folder and is_photo(name)]
    own = _maps_among(pictures, suffixes)
    if maps or not own:
        return maps if len(own) <= _STRAY_PICTURES else []
    if len(entries) == _GLANCE and len(own) < len(pictures):
        # A glance need not show a map with its own photo.
        pictures = [name for name, is_folder in folder.entries() if not is_folder and is_photo(name)]
        own = _maps_among(pictures, suffixes)
    pairs = pair(folder, plain_keys(own), plain_keys(sorted({*pictures} - {*own})))
    is_mixed = any(map(all, pairs.values()))
    return [Folders(folder, is_mixed=True)] if is_mixed or (folder / _ROBOFLOW_CLASSES).exists() else []


def _maps_in(labels: Location, suffixes: Sequence[str]) -> list[Folders]:
    """The folder itself, or else the maps of each of its tasks, as in BDD100K's `labels/sem_seg/masks/`."""
    if first_files(labels, suffixes):
        return [Folders(labels, is_mixed=False)]
    tasks = [labels / name for name, is_folder in labels.entries(_MOST_TASKS) if is_folder]
    return [
        Folders(task / name, is_mixed=False, is_nested=True)
        for task in tasks
        for name, is_folder in task.entries(_MOST_TASKS)
        if is_folder and LABEL_FOLDER.fullmatch(name) and first_files(task / name, suffixes)
    ]


def _maps_among(pictures: Sequence[str], suffixes: Sequence[str]) -> list[str]:
    """Beside photos, the maps are those that are named so, or else all that have the right suffix."""
    maps = [name for name in pictures if name.lower().endswith(tuple(suffixes))]
    stems = {name: splitext(basename(name))[0] for name in maps}
    return [name for name, stem in stems.items() if LABEL_WORD.search(stem) or is_photo(stem)] or maps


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
    is_sidecar: Callable[[str], bool] = lambda name: False,
) -> Layout:
    """Without `by_name`, the caller pairs the photos, and nothing is said of those that have no partner."""
    lists = [root / SPLITS, *lists_in(root), *splits]
    others = [place for place in (*lists, images, classes) if isinstance(place, Location)]
    if folders := find_pairs(root, suffixes):
        names, photo_root = _names_outside(root, others), images or root
        files = _in_folders(root, folders, names, suffixes, images)
    else:
        names, photo_root = (
            _names_outside(root, [root / IMAGES, *others]),
            images or root / IMAGES,
        )
        files = _flat(root, names, suffixes, photo_root)
        photo_root = photo_root if files.photos or (not by_name and photo_root.is_folder()) else root
    class_file = None
    if classes is None and not is_legend(root / CLASSES):
        class_file = choose_class_file(root / name for name in names if is_class_file(basename(name)))
        class_file = class_file or class_file_beside(root)
    names = [name for name in names if not is_class_file(basename(name))]
    for name in names:
        if (
            name not in files.maps
            and not (photo_root == root and name in files.photos)
            and not is_sidecar(name)
        ):
            note_stranger(notices, root / name)
    pairs = pair(root, *files)
    if folders and folders[0].is_mixed and not files.photos:
        pairs = {key._replace(name=LABEL_WORD.sub("", key.name)): own for key, own in pairs.items()}
    labelled = {"", *(key.split for key in files.maps.values())}
    ids = ids_in_splits(
        [key for key, own in pairs.items() if own.labels or key.split not in labelled], notices
    )
    note_unlabelled([id_ for key, id_ in ids.items() if not pairs[key].labels], notices)
    if by_name and (folders or files.photos or images):
        photos = {ids.get(key) or own.photo for key, own in pairs.items() if own.photo}
        note_unpaired(dict.fromkeys(ids.values()), photos, notices)
    index = SampleFinder({id_: pairs[key] for key, id_ in ids.items()})
    listed = read_split_lists(lists, index, notices)
    samples = {
        id_: MapFiles(*pairs[key], list(dict.fromkeys(filter(None, [key.split, *listed.get(id_, ())]))))
        for key, id_ in ids.items()
    }
    return Layout(samples, photo_root, class_file)


def _names_outside(root: Location, others: Sequence[Location]) -> list[str]:
    """The files below the root, less those in the places that are read for another purpose."""
    skipped = tuple(
        f"{other.relative_to(root)}/" for other in others if other.is_within(root) and other != root
    )
    return [name for name in root.walk() if not f"{name}/".startswith(skipped)]


def _flat(root: Location, names: Sequence[str], suffixes: Sequence[str], photo_root: Location) -> _Files:
    maps = plain_keys(name for name in names if name.lower().endswith(tuple(suffixes)))
    if not maps and not (root / CLASSES).is_file():
        kind = suffixes[0][1:].upper()
        jpeg = any(name.lower().endswith((".jpg", ".jpeg")) for name in names)
        cause = " JPEG changes pixel values, so it cannot hold class ids." if jpeg else ""
        raise DataError(f"{root} holds no {kind} files.{cause} Name the folder of class-id {kind}s.")
    photos = (
        name for name in photo_root.walk() if is_photo(name) and not (photo_root == root and name in maps)
    )
    return _Files(maps, plain_keys(photos))


def _in_folders(
    root: Location,
    folders: Sequence[Folders],
    names: Sequence[str],
    suffixes: Sequence[str],
    images: Location | None,
) -> _Files:
    places = {own.maps.relative_to(root): own.is_mixed for own in folders}
    tasks = [f"{own.maps.parent.relative_to(root)}/" for own in folders if own.is_nested]

    def map_key(path: str) -> Key:
        task = next(filter(path.startswith, tasks), "")
        # The task's folder is two steps, which may lie in that of a split.
        return key_of(join(dirname(dirname(dirname(task))), path.removeprefix(task)))

    for first, second in pairwise(sorted(places, key=lambda place: map_key(f"{place}/_"))):
        if map_key(f"{first}/_") == map_key(f"{second}/_"):
            raise DataError(
                f"{root} has maps in both {root / first} and {root / second}. "
                "Name one, with the photos as images= (--images)."
            )
    pictures, maps = list(filter(is_photo, names)), []
    for place, is_mixed in places.items():
        own = [name for name in pictures if not place or name.startswith(f"{place}/")]
        maps += (
            _maps_among(own, suffixes)
            if is_mixed
            else [n for n in own if n.lower().endswith(tuple(suffixes))]
        )
    if images:
        photos = [name for name in images.walk() if is_photo(name)]
    else:
        # As in CamVid, where `val/` lies beside `valannot/`.
        bare = any(key_of(f"{place}/_").split for place in places if "/" not in place)
        photos = [name for name in pictures if any(places.values()) or _is_in_photo_folder(name, bare=bare)]
    keys = {name: map_key(name) for name in maps}
    return _Files(
        keys, {name: key_of(name) for name in photos if name not in keys or images not in (None, root)}
    )


def _is_in_photo_folder(path: str, *, bare: bool) -> bool:
    """As `images/` or `val/images/`, and with `bare` also `val/`."""
    steps = dirname(path).split("/")
    is_split = len(steps) == 1 and SPLIT_FOLDER.fullmatch(steps[0]) and not LABEL_FOLDER.fullmatch(steps[0])
    return bool(bare and is_split) or any(map(PHOTO_FOLDER.fullmatch, steps[:2]))
