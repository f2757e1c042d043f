"""Where a YOLO dataset's label files and photos lie, and which splits they are in."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import partial
from posixpath import dirname, join, normpath, splitext

from arrowseg.diagnostics.errors import DataError
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.formats.common.pairing import (
    PHOTO_FOLDER,
    SPLIT_FOLDER,
    Key,
    Pair,
    is_in_run,
    is_photo,
    key_of,
    pair,
)
from arrowseg.formats.common.reading import read_lines
from arrowseg.formats.common.split_lists import SampleFinder, read_list
from arrowseg.formats.yolo.config import find_yamls, is_name_list
from arrowseg.formats.yolo.lines import is_label_line
from arrowseg.formats.yolo.poses import refuse_poses
from arrowseg.io.volumes.location import Location

# The folder of the samples that are in no split.
NO_SPLIT = "unsplit"
PHOTOS, LABELS = "images", "labels"

_CVAT_FOLDER = re.compile("obj_(.+)_data")
_LIST_NAME = re.compile(rf"(?:autosplit_)?({SPLIT_FOLDER.pattern})\.txt", re.IGNORECASE)
_FIRST_LINE_BYTES = 200


def is_label_file(file: Location) -> bool:
    """Whether a text file starts like one of labels."""
    with suppress(DataError, OSError):
        if file.suffix.lower() == ".txt":
            start = file.read_start(_FIRST_LINE_BYTES).replace(b"\0", b"").decode(errors="ignore")
            lines = start.strip("\ufeff \t\r\n").splitlines()
            # The last number may be cut short.
            return any(is_label_line(line.rstrip("eE+-.,")) for line in lines)
    return False


def find_pairs(
    root: Location, paths: Sequence[str], photos: Sequence[str], *, are_apart: bool, is_predicted: bool
) -> dict[Key, Pair]:
    """`are_apart` says that the photos are not below `root`. Files that look like neither are left out."""
    own_paths = paths if is_predicted else [path for path in paths if not is_in_run(path)]
    if len(own_paths) < len(paths) and any(is_label_file(root / path) for path in own_paths):
        paths, photos = own_paths, [photo for photo in photos if not is_in_run(photo)]
    texts = {
        splitext(path)[0]: path for path in paths if path.lower().endswith(".txt") and not is_name_list(path)
    }
    photo_keys, label_keys = {photo: _key(photo) for photo in photos}, dict[str, Key]()
    for photo in () if are_apart else photos:
        if own := next(filter(None, map(texts.get, _label_stems(photo))), None):
            label_keys.setdefault(own, photo_keys[photo])
    taken, mixed = set(label_keys.values()), {dirname(path) for path in label_keys}
    for path in sorted({*texts.values()} - {*label_keys}):
        is_named = LABELS in map(str.lower, (root.name, *path.split("/")[:-1][-3:]))
        is_named = is_named and not _is_list(root / path)
        if (key := _key(path)) not in taken and (
            is_named or _has_labels(root / path, is_predicted or are_apart)
        ):
            label_keys[path] = key
    if not find_yamls(root):
        refuse_poses(root / path for path in label_keys)
    pairs = pair(root, label_keys, photo_keys)
    mixed |= {dirname(own.photo) for own in pairs.values() if own.labels and own.photo}
    return {
        key: own
        for key, own in pairs.items()
        if own.labels or are_apart or dirname(own.photo or "") in mixed or _is_among_photos(own.photo or "")
    }


def _label_stems(photo: str) -> list[str]:
    """Where Ultralytics looks for a photo's labels, and then where Darknet does."""
    stem = splitext(photo)[0]
    return [f"/{LABELS}/".join(f"/{stem}".rsplit(f"/{PHOTOS}/", 1))[1:], stem]


def as_photos(path: str) -> str:
    """A path below `labels/`, as it would be below `images/`."""
    return f"/{path}/".replace(f"/{LABELS}/", f"/{PHOTOS}/", 1).strip("/")


def _is_list(file: Location) -> bool:
    return bool(_LIST_NAME.fullmatch(file.name)) and any(map(is_photo, read_lines(file)[:1]))


def _has_labels(file: Location, may_be_bare: bool) -> bool:
    """With no photo beside it, a file may also be empty, or have only a model's empty outlines."""
    if is_label_file(file):
        return True
    if not may_be_bare or _LIST_NAME.fullmatch(file.name):
        return False
    return not re.search(rb"[a-df-zA-Z]", file.read_start(_FIRST_LINE_BYTES))


def _is_among_photos(photo: str) -> bool:
    steps = photo.split("/")[:-1]
    return any(map(PHOTO_FOLDER.fullmatch, steps)) or any(map(_split_of_folder, steps[:1]))


def _split_of_folder(name: str) -> str:
    found = _CVAT_FOLDER.fullmatch(name)
    return found[1] if found else name if SPLIT_FOLDER.fullmatch(name) else ""


def _key(path: str) -> Key:
    """In Ultralytics's layout any folder is a split. Darknet's `data/` and `obj/` are no part of a name."""
    steps = path.split("/")
    top = steps[:-1][:2]
    if (PHOTOS in top or LABELS in top) and (
        top[0] in (PHOTOS, LABELS) or not any(map(_split_of_folder, steps[1:-1]))
    ):
        return key_of(path, any_split=True)
    while len(steps) > 1 and steps[0] in ("data", "obj"):
        del steps[0]
    key = key_of("/".join(steps))
    *folders, stem = key.name.split("/")
    for at, folder in enumerate(() if key.split else folders):
        if split := _split_of_folder(folder):
            return Key(split, "/".join([*folders[:at], *folders[at + 1 :], stem]))
    return key


def usual_lists(paths: Sequence[str]) -> list[tuple[str, str]]:
    """Lists such as `train.txt` at the top, for a source that does not say where its splits are."""
    return [(found[1], path) for path in paths if (found := _LIST_NAME.fullmatch(path.removeprefix("data/")))]


def resolve(place: str, paths: Collection[str], folders: Collection[str]) -> str | None:
    """The file or folder of the source that a config's path means: the one with its longest ending."""
    steps = normpath(place).split("/")
    for start, step in enumerate(steps):
        ending = "/".join(steps[start:])
        if ending in paths or ending in folders:
            return ending
        below = [own for own in folders if own.endswith(f"/{ending}")]
        if len(below) == 1:
            return below[0]
        if _split_of_folder(step) and start == len(steps) - 2 and PHOTO_FOLDER.fullmatch(steps[-1]):
            return None
    return "" if steps == ["."] else None


def find_splits(
    root: Location,
    places: Sequence[tuple[str, str]],
    pairs: Mapping[Key, Pair],
    notices: NoticeLog,
) -> dict[Key, list[str]]:
    """Each sample's splits. `places` are the config's keys, each with a list, a photo or a folder."""
    keys = {"/".join(filter(None, key)): key for key in pairs}
    index = SampleFinder({name: pairs[key] for name, key in keys.items()})
    splits: dict[Key, list[str]] = defaultdict(list)
    listed_folders = set()
    for role, place in places:
        if _is_file(place):
            find = partial(_find_listed, index, dirname(place), role)
            names = [index.find(place)] if is_photo(place) else read_list(root / place, find, notices)
            for key in (keys[name] for name in names if name):
                splits[key].append(role)
                listed_folders.add(key.split)
    folders = [(role, place) for role, place in places if not _is_file(place)]
    # Ultralytics needs a `val`, so a dataset that has none names its training folder again.
    folders = [(role, place) for role, place in folders if role == "train" or ("train", place) not in folders]
    starts = [(role, f"{place}/".lstrip("/")) for role, place in folders]
    for key, own in pairs.items():
        paths = (own.photo or "", as_photos(own.labels or ""))
        roles = [role for role, start in starts if any(path.startswith(start) for path in paths)]
        if key.split != NO_SPLIT:
            # A folder such as `valid` or `train2017` gives its split its own name.
            folder = [key.split] if key.split and (roles or key.split not in listed_folders) else []
            splits[key] += folder + [role for role in roles if not key.split.lower().startswith(role.lower())]
    return splits


def _is_file(place: str) -> bool:
    return place.lower().endswith(".txt") or is_photo(place)


def _find_listed(index: SampleFinder, folder: str, role: str, line: str) -> str | None:
    """A line that starts with `./` is relative to its list."""
    return index.find(join(folder, line) if line.startswith(("./", ".\\")) else line, role)
