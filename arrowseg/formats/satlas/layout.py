"""Finding the task folders in a source, whichever level of the tree the user named."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from arrowseg.diagnostics.errors import DataError
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.formats.catalog import READINGS
from arrowseg.formats.common.reading import note_unknown
from arrowseg.formats.satlas.tiles import parent_tile
from arrowseg.io.volumes.location import Location

LABEL_FILES = ("gt.json", "gt.txt", "gt.png")
_SPELLINGS = (*LABEL_FILES, "gt.JSON", "gt.TXT", "gt.PNG")
MODES = ("lowres", "highres")
GROUPS = ("labels", *MODES)

# How many of a folder's entries detection looks at, so that it stays quick on a million.
_GLANCE = 200


@dataclass(frozen=True)
class TaskFolder:
    path: Location

    @property
    def mode(self) -> str | None:
        return self.path.parent.name if self.path.parent.name in MODES else None

    @property
    def dataset(self) -> str:
        return f"{self.mode}_{self.path.name}" if self.mode else self.path.name

    @property
    def root(self) -> Location:
        """The folder that holds `splits/` and `configs/`. It may be above the source."""
        return self.path.parent.parent if self.path.parent.name in GROUPS else self.path.parent


def detect(path: Location) -> bool:
    with suppress(DataError):
        if _is_task(path) or any(_is_task(folder) for folder in _glance(path)):
            return True
        tasks = [folder for group in GROUPS for folder in _glance(path / group)]
        # The export of an empty selection has task folders with nothing in them.
        empty = bool(tasks) and (path / "splits").is_folder() and not any(task.entries(1) for task in tasks)
        declared = any((path / "configs" / f"{task.name}.json").is_file() for task in tasks)
        return empty or declared or any(map(_is_task, tasks))
    return False


def find_tasks(path: Location, notices: NoticeLog) -> list[TaskFolder]:
    if any((path / group).is_folder() and not _is_task(path / group) for group in GROUPS):
        tasks = []
        for name, is_folder in path.entries():
            if name in GROUPS and is_folder:
                tasks += _tasks_in(path / name, notices)
            elif name not in ("splits", "configs"):
                note_unknown(notices, path / name)
    elif _is_task(path) or path.parent.name in GROUPS:
        tasks = [TaskFolder(path)] if path.is_folder() else []
    else:
        tasks = _tasks_in(path, notices)
    if not tasks:
        looks_for = READINGS["satlas"].looks_for
        raise DataError(f"{path} holds no Satlas task. Looked for {looks_for}. Name a folder that has them.")
    return tasks


def usual_label_file(examples: Iterable[Location]) -> str | None:
    """The label file of a task's first labelled example."""
    found = (name.lower() for path in examples for name in _SPELLINGS if (path / name).exists())
    return next(found, None)


def _tasks_in(group: Location, notices: NoticeLog) -> list[TaskFolder]:
    tasks = []
    for entry in group.entries():
        path = group / entry.name
        # Under labels/ a task is known by its place, even if it is empty or none of it is labelled.
        if entry.is_folder and (group.name in GROUPS or _is_task(path)):
            tasks.append(TaskFolder(path))
        elif entry.name not in ("splits", "configs"):
            note_unknown(notices, path)
    return tasks


def _is_task(path: Location) -> bool:
    return any(map(_is_example, _glance(path)))


def _is_example(path: Location) -> bool:
    if any((path / name).exists() for name in _SPELLINGS):
        return True
    return parent_tile(path.name) is not None and (path / "images").is_folder()


def _glance(path: Location) -> list[Location]:
    """Some of the folders in a folder."""
    with suppress(DataError):
        return [path / name for name, is_folder in path.entries(_GLANCE) if is_folder]
    return []
