"""Pairing label files with photos. A reader gives each of its files a `Key`, and calls `pair`."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from itertools import product
from posixpath import basename, splitext
from typing import NamedTuple
from unicodedata import normalize

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.errors import DataError
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.formats.common.gaps import note_stranger
from arrowseg.formats.common.reading import IMAGE_SUFFIXES, blame
from arrowseg.io.volumes.location import Location

_SPLIT = r"(?:train|val|test)\w*?"
_PHOTO = r"(?:jpeg)?images?|imgs?|img_dir|photos?"
_LABEL = r"masks?|labels?|annotations?|anno?t?s?|ann_dir|gts?|ground[_ -]?truths?|seg(?:mentation)?s?"


def _folder_of(words: str) -> re.Pattern[str]:
    """Such a word, perhaps joined to a split's name: `masks`, `train_masks`, `masks_small_train`."""
    return re.compile(rf"(?:({_SPLIT})[_-]?)?(?:{words})(?:[_-](?:[a-z]+_)?({_SPLIT}))?", re.IGNORECASE)


def _name_with(words: str) -> re.Pattern[str]:
    """Such a word at either end of a name: `7_mask`, `mask_7`, `mask7`."""
    return re.compile(rf"[_. -](?:{words})$|(?:^|(?<=/))(?:{words})(?:[_-]|(?=\d))(?=[^/]+$)", re.IGNORECASE)


SPLIT_FOLDER = re.compile(_SPLIT, re.IGNORECASE)
PHOTO_FOLDER, LABEL_FOLDER = _folder_of(_PHOTO), _folder_of(_LABEL)
PHOTO_WORD = _name_with(rf"{_PHOTO}|sat|rgb|leftImg8bit")
LABEL_WORD = _name_with(rf"{_LABEL}|manual\d?|labelIds|target")
RESULT_WORD = _name_with(r"pred(?:s|icted|ictions?)?|results?|out(?:put)?")

_LAST_WORD = re.compile(r"[_. -]\d*[a-z][a-z\d]*$", re.IGNORECASE)
_RUN = re.compile(r"(?:^|/)runs/(?:detect|segment|obb|pose|classify|(?:train|val|predict)(?:-seg)?)/")


class Key(NamedTuple):
    """Where a file lies, less what tells labels from photos. `split` is empty outside a split's folder."""

    split: str
    name: str


class Pair(NamedTuple):
    labels: str | None
    photo: str | None


def key_of(path: str, *, any_split: bool = False) -> Key:
    """`images/val/a/1.jpg`, `val/masks/a/1.png` and `val_masks/a/1.png` all have the key (`val`, `a/1`).

    With `any_split`, the first folder is a split whatever its name.
    """
    *folders, stem = splitext(path)[0].split("/")
    for at, step in enumerate(folders):
        if found := PHOTO_FOLDER.fullmatch(step) or LABEL_FOLDER.fullmatch(step):
            folders[at : at + 1] = filter(None, found.groups())
            break
    split = folders.pop(0) if folders and (any_split or SPLIT_FOLDER.fullmatch(folders[0])) else ""
    return Key(split, "/".join([*folders, stem]))


def plain_keys(paths: Iterable[str]) -> dict[str, Key]:
    """For paths below a folder that holds one kind of file."""
    return {path: Key("", splitext(path)[0]) for path in paths}


def is_photo(path: str) -> bool:
    return path.lower().endswith(IMAGE_SUFFIXES)


def is_in_run(path: str) -> bool:
    """Whether Ultralytics or YOLOv5 saved it. Inside a dataset's folder, it is no part of that dataset."""
    return bool(_RUN.search(path))


def pair(root: Location, labels: Mapping[str, Key], photos: Mapping[str, Key]) -> dict[Key, Pair]:
    """Each label file below `root` with its photo, if it has one, and then the photos that are left.

    Equal keys pair first. Then names may differ by a word, as in `7_sat` and `7_mask`, or by the photo's
    suffix, as in `7.jpg.png`. Only if that pairs nothing may the folders differ.
    """
    own_keys = _by_key(root, labels)
    ranked = {path: photos[path] for path in sorted(photos, key=_preference)}
    found = _match(root, labels, ranked, _same_folder) or _match(root, labels, ranked, _other_folder)
    usual, pairs = _usual_spelling(labels, found), dict[Key, Pair]()
    for path, key in labels.items():
        bare, photo = found.get(path) or (Key(key.split, usual(key.name)), None)
        pairs[key if bare in own_keys or bare in pairs else bare] = Pair(path, photo)
    taken = {photos[own.photo] for own in pairs.values() if own.photo}
    for path, key in ranked.items():
        if key not in taken:
            pairs.setdefault(key, Pair(None, path))
    return pairs


_Spelling = Callable[[str], str]
_Found = dict[str, tuple[Key, str]]
# Given the keys of the photos, it says which of them a label file's key may mean.
_Search = Callable[[Collection[Key]], Callable[[Key], Sequence[Key]]]


def _match(root: Location, labels: Mapping[str, Key], photos: Mapping[str, Key], search: _Search) -> _Found:
    """The shared key and the photo of each label file that has one."""
    found: _Found = {}
    last_words = _less_last_word(labels), _less_last_word(photos)
    ways = product([str, _less(LABEL_WORD), last_words[0]], [str, None, _less(PHOTO_WORD), last_words[1]])
    for of_label, of_photo in ways:
        # Two words that we do not know, as in `7_may` and `7_june`, may be two captures.
        if not labels or not photos or (of_label, of_photo) == last_words:
            continue
        spelled: dict[Key, str] = {}
        for path, key in photos.items():
            name = of_photo(key.name) if of_photo else key.name + splitext(path)[1]
            spelled.setdefault(Key(key.split, normalize("NFC", name)), path)
        near, claims = search(spelled), defaultdict[str, list[str]](list)
        for path, (split, name) in labels.items():
            name = of_label(name)
            if len(keys := near(Key(split, normalize("NFC", name)))) == 1:
                claims[photo := spelled[keys[0]]].append(path)
                found[path] = Key(split, name if of_photo else splitext(name)[0]), photo
        for photo, paths in claims.items():
            with blame(root):
                if len(paths) > 1 and len({(root / path).read() for path in paths}) > 1:
                    raise DataError(f"both {paths[0]} and {paths[1]} could label {photo}. Remove one.")
        labels = {path: key for path, key in labels.items() if path not in found}
        taken = {photos[photo] for photo in claims}
        photos = {path: key for path, key in photos.items() if key not in taken}
    return found


def _same_folder(photos: Collection[Key]) -> Callable[[Key], Sequence[Key]]:
    return lambda key: [key] if key in photos else []


def _other_folder(photos: Collection[Key]) -> Callable[[Key], Sequence[Key]]:
    """One side may lack the other's folders, or spell a split otherwise. `train` is never `val`."""
    by_name = defaultdict(list)
    for photo in photos:
        by_name[photo.name].append(photo)
        if "/" in photo.name:
            by_name[basename(photo.name)].append(photo)

    def near(key: Key) -> list[Key]:
        named = by_name.get(key.name) or [own for own in by_name[basename(key.name)] if "/" not in own.name]
        return [own for own in named if len({k.split[:3].lower() for k in (key, own) if k.split}) < 2]

    return near


def _less(word: re.Pattern[str]) -> _Spelling:
    return lambda name: word.sub("", name, count=1)


def _less_last_word(files: Mapping[str, Key]) -> _Spelling:
    """Takes off a word that ends every name, such as CamVid's `_L`."""
    word = _LAST_WORD.search(next((key.name for key in files.values()), ""))
    ending = word[0] if word and all(key.name.endswith(word[0]) for key in files.values()) else ""
    return lambda name: name.removesuffix(ending)


def _usual_spelling(labels: Mapping[str, Key], found: _Found) -> _Spelling:
    """A label file with no photo is named as the others are, so its id is the same once the photo comes."""
    for path, (key, _) in found.items():
        head, _, tail = labels[path].name.partition(key.name)
        return lambda name: name.removeprefix(head).removesuffix(tail) or name
    return str


def _preference(path: str) -> tuple[str, int]:
    stem, suffix = splitext(path)
    return stem, IMAGE_SUFFIXES.index(suffix.lower())


def _by_key(root: Location, files: Mapping[str, Key]) -> dict[Key, str]:
    paths: dict[Key, str] = {}
    for path, key in files.items():
        if paths.setdefault(key, path) != path:
            raise DataError(f"{root} has both {paths[key]} and {path}. Remove one.")
    return paths


def files_by_stem(
    folder: Location, suffixes: Sequence[str], notices: NoticeLog, *, quiet: Sequence[str] = ()
) -> dict[str, str]:
    """The label files below a folder, by their paths less the suffix. Others are counted, unless `quiet`."""
    names = []
    for name in folder.walk():
        if (suffix := splitext(name)[1].lower()) in suffixes:
            names.append(name)
        elif suffix not in quiet:
            note_stranger(notices, folder / name)
    return {key.name: name for key, name in _by_key(folder, plain_keys(names)).items()}


def photos_by_stem(names: Iterable[str]) -> dict[str, str]:
    """The photos among these paths. Of two with one stem, the first in `IMAGE_SUFFIXES` is taken."""
    photos: dict[str, str] = {}
    for name in names:
        stem, suffix = splitext(name)
        if suffix.lower() in IMAGE_SUFFIXES:
            photos[stem] = min(photos[stem], name, key=_preference) if stem in photos else name
    return photos


def ids_in_splits(keys: Collection[Key], notices: NoticeLog) -> Mapping[Key, str]:
    """The `video_id` of each split folder and name. If a name comes twice, ids start with the split."""
    if len({key.name for key in keys}) == len(keys):
        return {key: key.name for key in keys}
    notices.add(Code.PREFIXED_IDS, "Two splits use one name, so each video_id starts with its split.")
    return {key: "_".join(filter(None, key)) for key in keys}
