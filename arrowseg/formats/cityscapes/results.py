"""A model's objects as the benchmark takes them: for each frame a text file, which lists a PNG for each."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from posixpath import basename, dirname, join, normpath

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.errors import DataError
from arrowseg.formats.cityscapes.classes import CLASSES, UNSCORED_MESSAGE, VOID
from arrowseg.formats.classmaps.layouts import first_files
from arrowseg.formats.common.interface import DatasetPlan, Item, ReadContext, Source
from arrowseg.formats.common.reading import blame, read_lines
from arrowseg.io.volumes.location import Location
from arrowseg.masks.labelmap import LabelMap
from arrowseg.masks.runs import Runs
from arrowseg.model.annotations import NO_ANNOTATIONS, Annotations
from arrowseg.model.meaning import Meaning, Task
from arrowseg.model.names import check_relative
from arrowseg.model.records import Label, Sample

_LIST = re.compile(r"(?P<id>.+?_[0-9]{6}_[0-9]{6}).*\.txt")
_NUMBER = r"[0-9]*\.?[0-9]+(?:e[-+]?[0-9]+)?"
_LINE = re.compile(
    rf"(?P<mask>\S+\.png)\s+(?P<id>[0-9]{{1,3}})(?:\.0*)?\s+(?P<score>{_NUMBER})", re.IGNORECASE
)
_FRAME_PIXELS = 2048 * 1024
_GLANCE = 200


def detect(path: Location) -> bool:
    """Most of such a folder is masks, so a list may not be among the first files."""
    files = first_files(path, [".txt"], depth=1)
    pictures = [name for name, _ in path.entries(_GLANCE) if _LIST.fullmatch(f"{name}.txt")]
    if len(pictures) == _GLANCE or any(_LIST.fullmatch(file.name) for file in files):
        with suppress(DataError):
            for name in _lists(path).values():
                if lines := read_lines(path / name):
                    return bool(_LINE.fullmatch(lines[0]))
    return False


def _lists(folder: Location) -> dict[str, str]:
    lists: dict[str, str] = {}
    for name in folder.walk():
        if (found := _LIST.fullmatch(basename(name))) and lists.setdefault(found["id"], name) != name:
            raise DataError(f"{folder} has both {lists[found['id']]} and {name} for one frame. Remove one.")
    return lists


def plan(source: Source, labels: Sequence[Label]) -> DatasetPlan[str]:
    if source.like is None:
        raise DataError(f"{source.path} holds a model's results. Name their truth with like= (--like).")
    known = [label for label in source.like.labels if label.original_id is not None] or labels
    items = [Item(id_, name, _FRAME_PIXELS) for id_, name in _lists(source.path).items()]
    read = _ResultReader(source.path, {label.original_id: label.label for label in known})
    meaning = Meaning(Task.INSTANCES)
    return DatasetPlan(source.path.name, items, read, "cityscapes", source.path, (), VOID, meaning=meaning)


@dataclass(frozen=True)
class _ResultReader:
    folder: Location
    # By Cityscapes's own ids.
    names: Mapping[int | None, str]

    def __call__(self, item: Item[str], context: ReadContext) -> Sample:
        assert context.like is not None
        size, file = (context.like.width, context.like.height), self.folder / item.payload
        masks, names, scores = [], [], []
        for line in read_lines(file):
            with blame(file):
                path, id_, score = _parse(line, dirname(item.payload))
            if id_ not in self.names:
                context.notices.add(Code.UNSCORED_CLASSES, UNSCORED_MESSAGE, CLASSES[id_].name)
                continue
            with blame(mask := self.folder / path):
                pixels = LabelMap.from_colour_png(mask.read())
                if (pixels.width, pixels.height) != size:
                    raise DataError(f"it is not {size[0]} x {size[1]}, as its truth is. Resize it.")
            masks.append(pixels.renumber({value: int(value > 0) for value in pixels.values()}).split([1]))
            names.append(self.names[id_])
            scores.append(score)
        if not masks:
            return Sample(item.video_id, *size, annotations=NO_ANNOTATIONS)
        rows = Annotations.of_masks(Runs.concatenate(masks), context.codec, names)
        return Sample(item.video_id, *size, annotations=rows.replace(confidence=scores))


def _parse(line: str, folder: str) -> tuple[str, int, float]:
    """The mask's path below the source, its class's id and its confidence."""
    if not (found := _LINE.fullmatch(line)):
        raise DataError(f"its line {line!r} is not a mask's path, a class's id and a confidence. Correct it.")
    id_ = int(found["id"])
    if id_ >= len(CLASSES) or not CLASSES[id_].has_instances:
        raise DataError(
            f"its line {line!r} has the id {id_}, which is no class of objects. Write Cityscapes's own ids, "
            "from 24 for a person, and not train ids."
        )
    path = normpath(join(folder, found["mask"].replace("\\", "/")))
    return check_relative(path, what="mask"), id_, float(found["score"])
