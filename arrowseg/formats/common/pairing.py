"""Pairing label files with photos and split lists, and reporting what a partial download lacks.

A reader classifies its files and gives each a `Key`, calls `pair`, and reports with the `note_` functions.
A `SampleIndex` then says which sample a line of a list means.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cached_property, partial
from itertools import product
from posixpath import basename, normpath, splitext
from typing import NamedTuple
from unicodedata import normalize

from msgspec.structs import replace

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.errors import DataError
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.formats.common.interface import Item, Payload, Source
from arrowseg.formats.common.reading import IMAGE_SUFFIXES, blame, note_unknown, read_lines
from arrowseg.io.volumes.location import Location
from arrowseg.model.extras import unpack_extra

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

_RESULT_WORD = _name_with(r"pred(?:s|icted|ictions?)?|results?|out(?:put)?")
_LAST_WORD = re.compile(r"[_. -]\d*[a-z][a-z\d]*$", re.IGNORECASE)
_ELSEWHERE = re.compile(r"/|~|\.\./|\w+:/")
_LISTED_SUFFIXES = (*IMAGE_SUFFIXES, ".txt", ".json", ".xml")
_TWO_FILES = re.compile(rf"(.+?(?:{'|'.join(map(re.escape, IMAGE_SUFFIXES))}))[\s,;]", re.IGNORECASE)
_USUAL_LIST = re.compile(
    r"(?:train(?:ing|_?val)?|val(?:id|idation)?|test(?:ing)?)(?:_?(?:aug|list|ids))?\.txt", re.IGNORECASE
)
_RUN = re.compile(r"(?:^|/)runs/(?:detect|segment|obb|pose|classify|(?:train|val|predict)(?:-seg)?)/")
_PAPERWORK = re.compile(r"readme|licen[sc]e", re.IGNORECASE)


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


class SampleIndex:
    """Finds a sample by its id or by the path of one of its files, with any suffix or none.

    The longest ending that a path shares with a file decides, so a list from another machine serves too.
    """

    def __init__(self, paths: Mapping[str, Iterable[str | None]]) -> None:
        """Each id, with the paths of its label file and its photo."""
        self._paths = paths

    def find(self, line: str, split: str = "") -> str | None:
        """None if the source lacks it. Of several samples, the one in the folder of `split` is meant."""
        if line in self._paths:
            return line
        photo_then_labels = _TWO_FILES.match(line)
        for path in map(_spelled, [photo_then_labels[1], line] if photo_then_labels else [line]):
            ids = self._by_ending(path) or self._by_id.get(path) or self._by_id.get(_unsuffixed(path), [])
            if len(ids) > 1:
                ids = [own for own in ids if self._is_in(own, split)] or ids
            if len(ids) > 1:
                raise DataError(
                    f"{line!r} could be the sample {ids[0]!r} or {ids[1]!r}. Give its folder too."
                )
            if ids:
                return ids[0]
        return None

    def _is_in(self, video_id: str, split: str) -> bool:
        return any(path and split in path.split("/")[:-1] for path in self._paths[video_id])

    def _by_ending(self, path: str) -> list[str]:
        steps = path.split("/")
        for start in range(len(steps)):
            ending = "/".join(steps[start:])
            if found := self._endings.get(ending) or self._endings.get(_unsuffixed(ending)):
                # If its folders differ from the file's, it may mean a namesake that the source lacks.
                is_moved = bool(_ELSEWHERE.match(path)) and self._folders.isdisjoint(steps[:start])
                is_moved = is_moved and not SPLIT_FOLDER.fullmatch(steps[start - 1])
                return list({own: None for own, is_whole in found if is_whole or is_moved or not start})
        return []

    @cached_property
    def _by_id(self) -> dict[str, list[str]]:
        ids = defaultdict(list)
        for video_id in self._paths:
            ids[_spelled(video_id)].append(video_id)
        return ids

    @cached_property
    def _endings(self) -> dict[str, list[tuple[str, bool]]]:
        """The samples that have each ending, and whether it leaves out only folders such as `images/`."""
        endings = defaultdict(list)
        for video_id, paths in self._paths.items():
            for path in filter(None, paths):
                steps, is_whole = _spelled(path).split("/"), True
                for start, step in enumerate(steps):
                    for ending in {"/".join(steps[start:]), _unsuffixed("/".join(steps[start:]))}:
                        endings[ending].append((video_id, is_whole))
                    is_whole = is_whole and key_of(f"{step}/_") == ("", "_")
        return endings

    @cached_property
    def _folders(self) -> set[str]:
        return {step for ending in self._endings for step in ending.split("/")[:-1]}


def _spelled(path: str) -> str:
    return normpath(normalize("NFC", path.strip()).replace("\\", "/"))


def _unsuffixed(path: str) -> str:
    return splitext(path)[0] if path.lower().endswith(_LISTED_SUFFIXES) else path


def lists_in(folder: Location) -> list[Location]:
    """The files such as `train.txt` in a folder that is not one of lists alone."""
    return [
        folder / name for name, is_folder in folder.entries() if not is_folder and _USUAL_LIST.fullmatch(name)
    ]


def read_split_lists(
    places: Iterable[Location], samples: SampleIndex | Callable[[str], str | None], notices: NoticeLog
) -> dict[str, list[str]]:
    """Each id's splits, from files `<split>.txt` or folders of them. A function may read the lines."""
    splits: dict[str, list[str]] = defaultdict(list)
    for place in dict.fromkeys(places):
        is_file = place.is_file()
        for name in [place.name] if is_file else place.walk():
            split, suffix = splitext(name)
            if not is_file and suffix.lower() != ".txt":
                note_unknown(notices, place / name)
                continue
            find = partial(samples.find, split=split) if isinstance(samples, SampleIndex) else samples
            for video_id in read_list(place if is_file else place / name, find, notices):
                if split not in splits[video_id]:
                    splits[video_id].append(split)
    return splits


def read_list(file: Location, find: Callable[[str], str | None], notices: NoticeLog) -> list[str]:
    """The ids of the samples that a list's lines mean."""
    lines = read_lines(file)
    with blame(file):
        ids = {line: find(line) for line in lines}
    unknown = [f"{file.name}: {line}" for line, video_id in ids.items() if video_id is None]
    message = "Listed ids that the source lacks were left out."
    notices.add(Code.UNKNOWN_ID, message, *unknown[:5], count=len(unknown))
    notices.add(Code.REPEATED_LINE, "Ids that a split repeats count once.", file, count=len(lines) - len(ids))
    notices.add(Code.EMPTY_SPLIT, "Splits that list no image were left out.", file, count=not lines)
    return [video_id for video_id in ids.values() if video_id is not None]


def with_ids_of_like(
    items: list[Item[Payload]], source: Source, path_of: Callable[[Item[Payload]], str] | None = None
) -> list[Item[Payload]]:
    """Predictions are named after the photos, which the truth's ids need not be. `path_of` gives a file."""
    if source.like is None:
        return items
    strangers = {item.video_id for item in items}
    for batch in source.like_rows.batches("samples", ["video_id"]):
        strangers.difference_update(batch[0].to_pylist())
    if not strangers:
        return items
    index, ids = SampleIndex(_photos_of_like(source)), {}
    for item in items:
        if (own := item.video_id) in strangers:
            names = [path_of(item) if path_of else own, own]
            names += [_less(word)(own) for word in (PHOTO_WORD, LABEL_WORD, _RESULT_WORD)]
            with blame(source.path):
                if found := next(filter(None, map(index.find, names)), None):
                    ids[own] = found
    message = "These files took the ids of the samples whose photos have their names."
    source.notices.add(Code.PAIRED_BY_PHOTO, message, *list(ids)[:5], count=len(ids))
    return [replace(item, video_id=ids.get(item.video_id, item.video_id)) for item in items]


def _photos_of_like(source: Source) -> dict[str, list[str]]:
    """A sample of several frames has none, since a file that is named after one frame is not of them all."""
    photos: dict[str, list[str]] = {}
    stills = set()
    for batch in source.like_rows.batches("samples", ["video_id", "frame_count", "extra"]):
        for video_id, frames, extra in zip(*(column.to_pylist() for column in batch.columns), strict=True):
            name = unpack_extra("coco", extra).get("file_name")
            photos[video_id] = [name] if isinstance(name, str) else []
            stills.update([video_id] if frames == 1 else [])
    for batch in source.like_rows.batches("assets", ["video_id", "path"]):
        for video_id, path in zip(*(column.to_pylist() for column in batch.columns), strict=True):
            photos[video_id] += [path] if video_id in stills else []
    return photos


def note_stranger(notices: NoticeLog, file: Location) -> None:
    """Count a file that is not read. A download's README and licence are no loss."""
    if not _PAPERWORK.match(file.name):
        note_unknown(notices, file)


def note_other_entries(folder: Location, known: Collection[str], notices: NoticeLog) -> None:
    for entry in folder.entries():
        if entry.name not in known:
            note_stranger(notices, folder / entry.name)


def note_unpaired(ids: Collection[str], photos: Collection[str], notices: NoticeLog) -> None:
    """Count the samples with no photo, and the photos with no sample."""
    lacking = [video_id for video_id in ids if video_id not in photos]
    message = (
        "These samples have no photo. If the photos are elsewhere, name their folder or archive with images=."
    )
    notices.add(Code.NO_IMAGE, message, *lacking[:5], count=len(lacking))
    spare = sorted(video_id for video_id in photos if video_id not in ids)
    notices.add(
        Code.NO_LABELS, "These photos have no label file, and were left out.", *spare[:5], count=len(spare)
    )


def note_unlabelled(ids: Sequence[str], notices: NoticeLog) -> None:
    message = "These photos have no labels, as in a test split. They became samples that are not labelled."
    notices.add(Code.NO_ANNOTATIONS, message, *ids[:5], count=len(ids))
