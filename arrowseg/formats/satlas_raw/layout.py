"""Where the label folders lie: in `static/` and `dynamic/`, or side by side as a model's outputs do."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.formats.common.reading import note_unknown
from arrowseg.formats.satlas.tasks import PUBLISHED
from arrowseg.io.volumes.location import FolderEntry, Location

GROUPS = STATIC, DYNAMIC = ("static", "dynamic")
VECTORS = "vector.json"

_TILE = re.compile("[0-9]{1,4}_[0-9]{1,4}")
_TASK_OF_FILE = {"water": "flood"}
_GLANCE = 20


class LabelFolder(NamedTuple):
    group: str
    tile: str
    video_id: str
    path: Location
    files: Sequence[str]


def task_of(file: str) -> str | None:
    return _TASK_OF_FILE.get(file[:-4], file[:-4]) if file.lower().endswith(".png") else None


def detect(path: Location) -> bool:
    for parent in _parents(path):
        tiles = [parent / name for name, _ in parent.entries(_GLANCE) if _TILE.fullmatch(name)]
        events = [tile / name for tile in tiles for name, is_folder in tile.entries(_GLANCE) if is_folder]
        names = {name for folder in (*tiles, *events) for name, _ in folder.entries(_GLANCE)}
        tasks = set(filter(None, map(task_of, names)))
        # Under another name than a group's, any folder of tiles might be taken for one.
        if VECTORS in names or (tasks if parent.name in GROUPS else tasks.intersection(PUBLISHED)):
            return True
    return False


def root_of(path: Location) -> Location:
    """The folder that has the scenes and `metadata/`, if there are any."""
    return path.parent if path.name in GROUPS else path


def label_folders(path: Location, notices: NoticeLog, *, others: Sequence[str]) -> Iterator[LabelFolder]:
    """`others` are the names beside the tiles that are read for another purpose."""
    for parent in _parents(path):
        for tile, is_folder in parent.entries():
            if is_folder and _TILE.fullmatch(tile):
                yield from _of_tile(parent / tile, parent.name, notices)
            elif tile not in others:
                note_unknown(notices, parent / tile)


def _parents(path: Location) -> list[Location]:
    groups = [path / name for name in GROUPS if path.name not in GROUPS and (path / name).is_folder()]
    return groups or [path]


def _of_tile(tile: Location, group: str, notices: NoticeLog) -> Iterator[LabelFolder]:
    entries = tile.entries()
    events = [] if group == STATIC else [name for name, is_folder in entries if is_folder]
    own = [entry for entry in entries if entry.name not in events]
    if group == DYNAMIC:
        for entry in own:
            note_unknown(notices, tile / entry.name)
    elif own or not events:
        yield LabelFolder(STATIC, tile.name, tile.name, tile, _label_files(tile, own, notices))
    for event in events:
        files = _label_files(tile / event, (tile / event).entries(), notices)
        yield LabelFolder(DYNAMIC, tile.name, f"{tile.name}_{event}", tile / event, files)


def _label_files(folder: Location, entries: Sequence[FolderEntry], notices: NoticeLog) -> list[str]:
    files = [name for name, is_folder in entries if not is_folder and (name == VECTORS or task_of(name))]
    for entry in entries:
        if entry.name not in files:
            note_unknown(notices, folder / entry.name)
    return files
