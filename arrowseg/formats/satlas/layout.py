"""Finding the task folders in a source, whichever level of the tree the user named."""

import itertools
import os
from dataclasses import dataclass
from pathlib import Path

from arrowseg.diagnostics.errors import DataError
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.formats.common.reading import is_clutter, is_folder, list_folder, note_unknown
from arrowseg.formats.satlas.tiles import parent_tile

LOOKS_FOR = (
    "Satlas example folders (gt.png, gt.json or gt.txt) in a task folder, labels/, lowres/ or highres/"
)
LABEL_FILES = ("gt.json", "gt.txt", "gt.png")
_SPELLINGS = (*LABEL_FILES, "gt.JSON", "gt.TXT", "gt.PNG")
MODES = ("lowres", "highres")
GROUPS = ("labels", *MODES)

# How many of a folder's entries detection looks at, so that it stays quick on a million.
_GLANCE = 200


@dataclass(frozen=True)
class TaskFolder:
    path: Path

    @property
    def mode(self) -> str | None:
        return self.path.parent.name if self.path.parent.name in MODES else None

    @property
    def dataset(self) -> str:
        return f"{self.mode}_{self.path.name}" if self.mode else self.path.name

    @property
    def root(self) -> Path:
        """The folder that holds `splits/` and `configs/`. It may be above the source."""
        return self.path.parent.parent if self.path.parent.name in GROUPS else self.path.parent


def detect(path: Path) -> bool:
    try:
        if _is_task(path) or any(_is_task(folder) for folder in _glance(path)):
            return True
        tasks = [folder for group in GROUPS for folder in _glance(path / group)]
        # The export of an empty selection has task folders with nothing in them.
        empty = bool(tasks) and os.path.isdir(path / "splits") and not any(map(list_folder, tasks))
        declared = any(os.path.isfile(path / "configs" / f"{task.name}.json") for task in tasks)
        return empty or declared or any(map(_is_task, tasks))
    except (OSError, DataError):
        return False


def find_tasks(path: Path, notices: NoticeLog) -> list[TaskFolder]:
    if any(os.path.isdir(path / group) and not _is_task(path / group) for group in GROUPS):
        tasks = []
        for entry in list_folder(path):
            if entry.name in GROUPS and is_folder(entry):
                tasks += _tasks_in(Path(entry.path), notices)
            elif entry.name not in ("splits", "configs"):
                note_unknown(notices, entry.path)
    elif _is_task(path) or path.parent.name in GROUPS:
        tasks = [TaskFolder(path)] if os.path.isdir(path) else []
    else:
        tasks = _tasks_in(path, notices)
    if not tasks:
        raise DataError(f"{path} holds no Satlas task. Looked for {LOOKS_FOR}. Name a folder that has them.")
    return tasks


def usual_label_file(examples: list[str]) -> str | None:
    """The label file of a task's first labelled example."""
    found = (name.lower() for path in examples for name in _SPELLINGS if os.path.lexists(f"{path}/{name}"))
    return next(found, None)


def _tasks_in(group: Path, notices: NoticeLog) -> list[TaskFolder]:
    tasks = []
    for entry in list_folder(group):
        path = Path(entry.path)
        # Under labels/ a task is known by its place, even if it is empty or none of it is labelled.
        if is_folder(entry) and (group.name in GROUPS or _is_task(path)):
            tasks.append(TaskFolder(path))
        elif entry.name not in ("splits", "configs"):
            note_unknown(notices, path)
    return tasks


def _is_task(path: Path) -> bool:
    return any(map(_is_example, _glance(path)))


def _is_example(path: Path) -> bool:
    if any(os.path.lexists(path / name) for name in _SPELLINGS):
        return True
    return parent_tile(path.name) is not None and os.path.isdir(path / "images")


def _glance(path: Path) -> list[Path]:
    """Some of the folders in a folder."""
    try:
        with os.scandir(path) as entries:
            kept = (entry for entry in entries if not is_clutter(entry.name))
            return [Path(entry.path) for entry in itertools.islice(kept, _GLANCE) if is_folder(entry)]
    except OSError:
        return []
