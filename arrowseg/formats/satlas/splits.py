"""Split files: lists of zoom 13 tiles, or of example folders' names."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import msgspec

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.formats.common.reading import note_unknown, read_json
from arrowseg.formats.satlas.layout import MODES, TaskFolder
from arrowseg.formats.satlas.tasks import PUBLISHED
from arrowseg.formats.satlas.tiles import Tile, parent_tile
from arrowseg.io.volumes.location import Location

SplitEntry = str | Tile
# A task's split files, each with the name of its split.
SplitFiles = list[tuple[str, Location]]

# A list's order and its entries without an example are kept in the manifest, which must stay small.
_MOST_KEPT = 1000


def find_splits(
    tasks: Sequence[TaskFolder], elsewhere: Sequence[Location], notices: NoticeLog, *, source: Location
) -> dict[TaskFolder, SplitFiles]:
    """The files in `splits/`, and those that the user named. One that names no task is for all of them."""
    found: dict[TaskFolder, SplitFiles] = {task: [] for task in tasks}
    beside = tasks[0].root / "splits"
    names = _task_names(tasks)
    for place in dict.fromkeys([*elsewhere, beside]):
        files = [place] if place.is_file() and place in elsewhere else _json_files(place, notices)
        owners = {file: _owners(file.stem, tasks, names) for file in files}
        if place in elsewhere and not any(owners.values()):
            owners = {file: _sharers(file.stem, tasks) for file in files}
        for file, pairs in owners.items():
            for task, split in pairs:
                found[task].append((split, file))
            # The files of the other tasks are no loss when the source is one task of a larger root.
            if not pairs and (place in elsewhere or place.is_within(source)):
                note_unknown(notices, file)
    return found


def read_splits(
    files: SplitFiles, examples: Sequence[str], notices: NoticeLog
) -> tuple[dict[str, list[str]], dict[str, Any]]:
    """The splits of each example, and what `split_lists` needs to write the same lists again."""
    lists: dict[str, list[SplitEntry]] = defaultdict(list)
    index = _index(examples) if files else {}
    for split, file in dict.fromkeys(files):
        entries = read_json(file, list[SplitEntry])
        lists[split] += entries
        absent = [entry for entry in entries if entry not in index]
        notices.add(
            Code.UNKNOWN_ID,
            "Split files list examples that are not there.",
            *(f"{file.name}: {msgspec.json.encode(entry).decode()}" for entry in absent[:5]),
            count=len(absent),
        )
    members = {split: _members(entries, index) for split, entries in lists.items()}
    splits: dict[str, list[str]] = defaultdict(list)
    for split, names in members.items():
        for name in names:
            splits[name].append(split)
    by_name = any(isinstance(entry, str) for entries in lists.values() for entry in entries)
    kept: dict[str, Any] = {"splits_by_name": True} if by_name else {}
    computed = split_lists({split: names for split, names in members.items() if names}, examples, kept)
    unusual = {s: e for s, e in lists.items() if e != computed.get(s) and len(e) <= _MOST_KEPT}
    return splits, kept | ({"splits": unusual, "examples": len(examples)} if unusual else {})


def split_lists(
    members: Mapping[str, Collection[str]], examples: Sequence[str], kept: Mapping[str, Any]
) -> dict[str, list[SplitEntry]]:
    """Each split's list: of tiles where those pick out exactly its members, else of names."""
    index = _index(examples) if members else {}
    lists: dict[str, list[SplitEntry]] = {
        split: [*sorted({tile for name in names if (tile := parent_tile(name))})]
        for split, names in members.items()
    }
    if kept.get("splits_by_name") or any(_members(lists[s], index) != set(members[s]) for s in members):
        lists = {split: [*sorted(names)] for split, names in members.items()}
    if kept.get("examples") == len(examples):
        for split, entries in msgspec.convert(kept["splits"], dict[str, list[SplitEntry]]).items():
            if _members(entries, index) == set(members.get(split, ())):
                lists[split] = entries
    return lists


def _index(examples: Iterable[str]) -> dict[SplitEntry, list[str]]:
    index: dict[SplitEntry, list[str]] = {}
    for name in examples:
        index[name] = [name]
        if tile := parent_tile(name):
            index.setdefault(tile, []).append(name)
    return index


def _members(entries: Iterable[SplitEntry], index: Mapping[SplitEntry, list[str]]) -> set[str]:
    return {name for entry in entries for name in index.get(entry, ())}


def _json_files(folder: Location, notices: NoticeLog) -> list[Location]:
    files = []
    for name, is_folder in folder.entries():
        if name.lower().endswith(".json") and not is_folder:
            files.append(folder / name)
        else:
            note_unknown(notices, folder / name)
    return files


def _task_names(tasks: Sequence[TaskFolder]) -> set[str]:
    """Every name that a split file may start with, also of tasks that are not being read."""
    names = {*PUBLISHED, *(task.path.name for task in tasks)}
    for group in {task.path.parent for task in tasks if task.path.parent != task.root}:
        names.update(entry.name for entry in group.entries())
    return names | {f"{mode}_{name}" for mode in MODES for name in names}


def _owners(stem: str, tasks: Sequence[TaskFolder], names: set[str]) -> list[tuple[TaskFolder, str]]:
    name = max((name for name in names if stem[:-1].startswith(f"{name}_")), key=len, default="")
    owners = [task for task in tasks if task.dataset == name] or [t for t in tasks if t.path.name == name]
    return [(task, stem[len(name) + 1 :]) for task in owners]


def _sharers(stem: str, tasks: Sequence[TaskFolder]) -> list[tuple[TaskFolder, str]]:
    """SatlasPretrain has one list for all the tasks of a mode, such as `test_lowres.json`."""
    modes = set(stem.split("_")).intersection(MODES)
    return [(task, stem) for task in tasks if not modes or task.mode in (None, *modes)]
