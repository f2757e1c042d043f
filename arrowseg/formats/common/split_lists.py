"""Split lists, and which sample each of their lines means."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property, partial
from posixpath import normpath, splitext
from unicodedata import normalize

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.errors import DataError
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.formats.common.pairing import SPLIT_FOLDER, key_of
from arrowseg.formats.common.reading import IMAGE_SUFFIXES, blame, note_unknown, read_lines
from arrowseg.io.volumes.location import Location

_ELSEWHERE = re.compile(r"/|~|\.\./|\w+:/")
_LISTED_SUFFIXES = (*IMAGE_SUFFIXES, ".txt", ".json", ".xml")
_TWO_FILES = re.compile(rf"(.+?(?:{'|'.join(map(re.escape, IMAGE_SUFFIXES))}))[\s,;]", re.IGNORECASE)
_USUAL_LIST = re.compile(
    r"(?:train(?:ing|_?val)?|val(?:id|idation)?|test(?:ing)?)(?:_?(?:aug|list|ids))?\.txt", re.IGNORECASE
)


class SampleFinder:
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
    places: Iterable[Location], samples: SampleFinder | Callable[[str], str | None], notices: NoticeLog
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
            find = partial(samples.find, split=split) if isinstance(samples, SampleFinder) else samples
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
