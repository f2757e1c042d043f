"""Planning a Satlas source: one dataset per task, with what is known of its classes and splits."""

from collections.abc import Sequence

from arrowseg.diagnostics.errors import DataError, UsageError, unknown_name
from arrowseg.formats.classmaps.class_lists import Classes, read_classes
from arrowseg.formats.common.interface import DatasetPlan, Item, Source
from arrowseg.formats.common.reading import note_unknown
from arrowseg.formats.satlas.examples import ExampleReader
from arrowseg.formats.satlas.layout import TaskFolder, detect, find_tasks, usual_label_file
from arrowseg.formats.satlas.splits import SplitFiles, find_splits, read_splits
from arrowseg.formats.satlas.tasks import KEY, TYPES, Task, declare, first_id, published, read_config
from arrowseg.formats.satlas.vanished import vanished_tasks
from arrowseg.io.volumes.location import Location
from arrowseg.model.extras import pack_extra, unpack_extra
from arrowseg.model.meaning import is_void_name
from arrowseg.model.records import Dataset, Label

__all__ = ["detect", "plan"]

# An item's payload is its splits.
_Plan = DatasetPlan[tuple[str, ...]]

_USUAL_TYPES = {"gt.png": "segment", "gt.json": "detect", "gt.txt": "classification"}


def plan(
    source: Source,
    *,
    splits: Sequence[Location] = (),
    config: Location | None = None,
    task_type: str | None = None,
    classes: Classes | None = None,
) -> list[_Plan]:
    if task_type is not None and task_type not in TYPES:
        raise unknown_name("task_type", task_type, TYPES)
    names = None if classes is None else read_classes(classes).names()
    folders = find_tasks(source.path, source.notices)
    split_files = find_splits(folders, splits, source.notices, source=source.path)
    declared = _configured(folders, config, source)
    chosen = _task_for_options(folders, declared) if task_type or names else None
    plans = []
    for folder in folders:
        name = folder.path.name
        examples = _examples(folder, source)
        file = usual_label_file(folder.path / example for example in examples)
        task = declared.get(folder) or published(name) or _like(name, source.like)
        task = task or Task(name, _USUAL_TYPES[file or "gt.png"])
        if name == chosen:
            task = _override(task, task_type, names)
        file = file or TYPES[task.type]
        plans.append(_plan_task(source, folder, task, file, examples, split_files[folder]))
    return plans + vanished_tasks(source, plans)


def _plan_task(
    source: Source, folder: TaskFolder, task: Task, file: str, examples: list[str], split_files: SplitFiles
) -> _Plan:
    splits, kept = read_splits(split_files, examples, source.notices)
    kept |= {"task": task.name, "type": task.type, "file": file}
    if folder.mode:
        kept["mode"] = folder.mode
    if task not in (published(task.name), Task(task.name, _USUAL_TYPES[file])):
        kept["declared"] = True
        if task.background_invalid or published(task.name):
            kept["background_invalid"] = task.background_invalid
    labels = task.labels()
    if TYPES[task.type] == "gt.json" and task == published(task.name):
        labels = _around(labels, source.labels_in_use(folder.dataset))
    return DatasetPlan(
        name=folder.dataset,
        items=[Item(name, tuple(splits.get(name, ()))) for name in examples],
        read=ExampleReader(source.path, folder.path, task, file),
        tool="satlas",
        root=source.path,
        labels=labels,
        void_id=task.void_id or None,
        extra=pack_extra(KEY, kept),
        meaning=task.meaning(),
        inputs=lambda item: [folder.path / item.video_id],
    )


def _around(labels: Sequence[Label], in_use: Sequence[Label]) -> list[Label]:
    """Vector files name their classes, so Satlas's numbers can give way to a dataset's own."""
    names, ids = {label.label for label in in_use}, {label.label_id for label in in_use}
    return [label for label in labels if label.label not in names and label.label_id not in ids]


def _examples(folder: TaskFolder, source: Source) -> list[str]:
    examples = []
    for name, is_folder in folder.path.entries():
        if is_folder:
            examples.append(name)
        else:
            note_unknown(source.notices, folder.path / name)
    return examples


def _configured(
    folders: Sequence[TaskFolder], config: Location | None, source: Source
) -> dict[TaskFolder, Task]:
    """The tasks that the user's config declares, or else `configs/<dataset>.json`, which export writes."""
    given = {} if config is None else read_config(config)
    if config is not None and not any(folder.path.name in given for folder in folders):
        raise UsageError(
            f"{config} describes {', '.join(given) or 'no task'}, and the source has "
            f"{', '.join(folder.path.name for folder in folders)}. Correct its Name, or leave out config=."
        )
    declared = {}
    beside = {folder.root / "configs" / f"{folder.dataset}.json": folder for folder in folders}
    for file, folder in beside.items():
        tasks = read_config(file) if folder.path.name not in given and file.exists() else given
        if folder.path.name in tasks:
            declared[folder] = tasks[folder.path.name]
        elif tasks and tasks is not given:
            raise DataError(
                f"{file} describes {', '.join(map(repr, tasks))}, and not {folder.path.name!r}. "
                "Correct its Name, or remove it."
            )
    for entry in (source.path / "configs").entries():
        if (file := source.path / "configs" / entry.name) not in beside:
            note_unknown(source.notices, file)
    return declared


def _task_for_options(folders: Sequence[TaskFolder], declared: dict[TaskFolder, Task]) -> str:
    """`task_type` and `classes` describe the source's only task, or else its only unknown one."""
    names = {folder.path.name for folder in folders}
    unknown = {f.path.name for f in folders if f not in declared and not published(f.path.name)}
    for candidates in (names, unknown):
        if len(candidates) == 1:
            return candidates.pop()
    raise UsageError(
        f"task_type and classes describe one task, but the source has {', '.join(sorted(unknown or names))}. "
        "Ingest that task's folder alone, or declare each task in a training config and pass it as config."
    )


def _override(task: Task, task_type: str | None, names: list[str] | None) -> Task:
    task_type = task_type or task.type
    if names is None:
        return task if task_type == task.type else Task(task.name, task_type)
    if task_type == "regress":
        raise UsageError(f"{task.name!r} is a regress task, which has no classes. Leave classes out.")
    # Satlas calls the background of some tasks invalid, so for those the name says nothing.
    known = published(task.name)
    has_void = task_type == "segment" and (
        known.background_invalid if known and names[0] == "invalid" else is_void_name(names[0])
    )
    return declare(task.name, task_type, names, has_void=has_void)


def _like(name: str, like: Dataset | None) -> Task | None:
    """Predictions under a name of their own are read as the dataset that they are `like`."""
    if like is None:
        return None
    kept = unpack_extra(KEY, like.extra)
    task_type = kept.get("type", "segment")
    if task_type == "regress":
        return Task(kept["task"], task_type)
    if TYPES[task_type] == "gt.txt" and not kept.get("declared"):
        return Task(kept["task"], task_type)
    offset = first_id(task_type)
    return Task(name, task_type, {(label.label_id or 0) - offset: label for label in like.labels})
