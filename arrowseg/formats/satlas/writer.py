"""Writing a dataset as a Satlas task, with a training config when its name does not say enough."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import msgspec
import pyarrow.compute as pc
from msgspec.structs import replace

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.errors import DataError
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.formats.classmaps.class_masks import PNG_VALUES, class_values, note_renumbered
from arrowseg.formats.common.interface import (
    ExportJob,
    FinishContext,
    FormatWriter,
    Rows,
    WriteContext,
    kinds_of,
)
from arrowseg.formats.coverage import own_voids
from arrowseg.formats.satlas.example_writer import ExampleWriter, Written, folder_name
from arrowseg.formats.satlas.layout import MODES
from arrowseg.formats.satlas.splits import SplitEntry, split_lists
from arrowseg.formats.satlas.tasks import (
    KEY,
    MULTI_LABEL,
    TYPES,
    Task,
    class_label,
    describe,
    first_id,
    published,
)
from arrowseg.model.extras import unpack_extra
from arrowseg.model.records import Label

_USUAL_CHIP = 512
_WITH_VERTICES = rf'"{KEY}":.*"(rings|points)":'
_BITS = range(1, 17)
_CONFIG_SPLITS = {"train": "TrainSplit", "val": "ValSplit", "test": "TestSplit"}
# SatlasPretrain's lists that go with the images that are read from it. The last that is there is taken.
_SPLIT_ENDINGS = ("_event", "_lowres", "")


class SatlasWriter(FormatWriter[None]):
    holds = frozenset({"mask", "box", "marker", "raster", "unlabelled", "splits", "georeference", "images"})
    extra_key = KEY
    shares_folder = True

    def __init__(self, job: ExportJob, rows: Rows, notices: NoticeLog) -> None:
        super().__init__(job, rows, notices)
        dataset = job.dataset
        self.kept = unpack_extra(KEY, dataset.extra) if dataset.format in ("satlas", "satlas-raw") else {}
        self.name = folder_name(dataset.name, notices)
        mode, _, rest = self.name.partition("_")
        in_mode = mode in MODES and mode == self.kept.get("mode") and rest
        self.group, task_name = (mode, rest) if in_mode else ("labels", self.name)
        task_type = _choose_type(rows, self.kept)
        indexed = TYPES[task_type] == "gt.txt"
        allowed = _BITS if task_type == "bin_segment" else PNG_VALUES[0 if indexed else 1 :]
        # Satlas trains on value 0 as a class unless it is told not to.
        has_void = dataset.meaning.has_void and TYPES[task_type] == "gt.png"
        labels, background = list(dataset.labels), None
        if has_void and task_type == "segment" and _has_samples_without_void(job.everything):
            background = dataset.meaning.background or "background"
            labels += [] if any(label.label == background for label in labels) else [Label(background)]
        self.ids = class_values(labels, allowed)
        classes = {
            self.ids[label.label] - first_id(task_type): replace(label, label_id=self.ids[label.label])
            for label in labels
            if label.label in self.ids
        }
        self.task = Task(task_name, task_type, classes, has_void)
        self.declared = not self.kept or bool(self.kept.get("declared") or background)
        self.examples = ExampleWriter(
            folder=f"{self.group}/{task_name}",
            task=self.task,
            usual_file=self.kept["file"] if task_type == self.kept.get("type") else TYPES[task_type],
            value_label=self.kept.get("task", task_name),
            declared=self.declared,
            background=self.ids.get(background or "", 0),
            has_chips=job.has_chips,
        )

    def write(self, shard: WriteContext) -> None:
        shard.spool.add("examples", msgspec.json.Encoder().encode_lines(self.examples.write(shard)))

    def finish(self, results: Sequence[None], output: FinishContext) -> None:
        folder, notices = output.folder, output.notices
        names: list[str] = []
        members: dict[str, list[str]] = defaultdict(list)
        numbered: set[str] = set()
        sizes: set[tuple[int, int]] = set()
        has_values = False
        for block in output.spooled.read("examples"):
            for example in msgspec.json.Decoder(Written).decode_lines(block):
                names.append(example.name)
                sizes.add(example.size)
                numbered.update(example.numbered)
                has_values |= example.whole_number
                for split in example.splits:
                    members[split].append(example.name)
        if not names:
            folder.make_folder(self.examples.folder)
            # `splits/` is what tells an empty Satlas root from any other folder with `labels/` in it.
            folder.make_folder("splits")
        lists = split_lists(members, names, self.kept)
        files = {split: f"splits/{self.name}_{folder_name(split, notices)}.json" for split in lists}
        for split, entries in lists.items():
            folder.write(files[split], _json(entries, indent=0))
        note_renumbered(
            [label for label in self.job.dataset.labels if label.label in numbered], self.ids, notices
        )
        if self._needs_config(numbered):
            if has_values:
                raise DataError(
                    f"{self.job.dataset.name!r} has both values and numbered classes, which Satlas's gt.txt "
                    "cannot tell apart. Select the rows of one sort by their labels."
                )
            folder.write(
                f"configs/{self.name}.json", self._config(lists, files, self._chip_size(sizes, notices))
            )

    def _chip_size(self, sizes: set[tuple[int, int]], notices: NoticeLog) -> int:
        sides = {side for size in sizes for side in size}
        if len(sides) > 1 and not self.kept:
            message = (
                "Satlas trains on squares of one size, so cut or resize these examples before it loads them."
            )
            examples = [f"{width} x {height}" for width, height in sorted(sizes)]
            notices.add(Code.CHIP_SIZES, message, *examples, count=len(sizes))
        return sides.pop() if len(sides) == 1 else _USUAL_CHIP

    def _needs_config(self, numbered: set[str]) -> bool:
        """Whether a reader would misread the PNGs or the indexes, going by the task's name alone."""
        implied = published(self.task.name) or Task(self.task.name, "segment")
        special = {"bin_segment", "regress"}
        if self.declared or {implied.type} & special != {self.task.type} & special:
            return True
        return any(
            label.label != (known.label if (known := class_label(implied, number)) else f"class_{number}")
            for number, label in self.task.classes.items()
            if label.label in numbered
        )

    def _config(self, lists: dict[str, list[SplitEntry]], files: dict[str, str], chip_size: int) -> bytes:
        task = describe(self.task)
        if any(isinstance(entry, str) for entries in lists.values() for entry in entries):
            task["TilesAreStrings"] = True
        splits = {
            key: files[split + ending]
            for split, key in _CONFIG_SPLITS.items()
            for ending in _SPLIT_ENDINGS
            if split + ending in files
        }
        entry = {"Name": self.task.name, "Task": task, "LabelDir": f"{self.group}/", **splits}
        return _json(
            {"Tasks": [entry]} | ({} if chip_size == _USUAL_CHIP else {"ChipSize": chip_size}), indent=2
        )


def _choose_type(rows: Rows, kept: dict[str, Any]) -> str:
    """The source's own type of task while it suits the rows, else the one that holds most of them."""
    kinds = kinds_of(rows)
    own: str | None = kept.get("type")
    if "mask" in kinds:
        if own == "regress" and "raster" in kinds:
            return own
        if own in ("segment", "bin_segment"):
            return own
        return "instance" if own in ("detect", "instance") or _are_polygons(rows) else "segment"
    if "raster" in kinds:
        return "regress"
    if own == "instance" and "box" in kinds:
        return "detect"
    if own or not kinds:
        return own or "segment"
    if "box" in kinds:
        return "detect"
    return MULTI_LABEL if _has_several_rows(rows) else "classification"


def _has_samples_without_void(rows: Rows) -> bool:
    return any(False in own_voids(batch[0]).values() for batch in rows.batches("samples", ["extra"]))


def _are_polygons(rows: Rows) -> bool:
    """Whether most masks have Satlas's vertices, as after a merge of two of its tasks."""
    lead = 0
    for batch in rows.batches("annotations", ["kind", "extra"]):
        extras = batch["extra"].filter(pc.equal(batch["kind"], "mask"))
        lead += 2 * pc.match_substring_regex(extras, _WITH_VERTICES).true_count - len(extras)
    return lead > 0


def _has_several_rows(rows: Rows) -> bool:
    """Whether any sample has more than one."""
    ids = (
        video_id for batch in rows.batches("annotations", ["video_id"]) for video_id in batch[0].to_pylist()
    )
    return any(first == second for first, second in pairwise(ids))


def _json(value: object, *, indent: int) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value), indent=indent) + b"\n"
