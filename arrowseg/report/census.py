"""A selection's samples and rows as narrow tables, which the report's SQL counts."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from enum import StrEnum

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.formats.coverage import names_by_id
from arrowseg.model.batches import BOX_COLUMNS
from arrowseg.model.records import Dataset
from arrowseg.query.engine import Engine
from arrowseg.query.filters import Filter
from arrowseg.query.frame_samples import select_samples, unsearched_samples
from arrowseg.read.frame_rows import FrameRows
from arrowseg.storage.selections import PartSelection


class Role(StrEnum):
    THING = "thing"
    STUFF = "stuff"
    BACKGROUND = "background"
    VOID = "void"


# The rows of the other roles are no objects: they say where there is none, or where nobody knows.
OBJECT_ROLES = (Role.THING, Role.STUFF)

_PLACE = ("west", "south", "east", "north")
# `class` and `sample` number the rows of those two tables, so that the long table holds no text.
_CLASSES = pa.schema(
    [
        ("class", pa.int32()),
        *((name, pa.string()) for name in ("dataset", "label", "role")),
        ("is_object", pa.bool_()),
    ]
)
_SAMPLES = pa.schema(
    [
        ("sample", pa.int32()),
        *((name, pa.string()) for name in ("dataset", "video_id")),
        *((name, pa.int32()) for name in ("width", "height")),
        *((name, pa.float64()) for name in _PLACE),
        # Those that somebody labelled.
        ("frames", pa.int32()),
    ]
)
_MEMBERS = pa.schema([("sample", pa.int32()), ("split", pa.string())])
_ROWS = pa.schema(
    [
        ("annotation_id", pa.int64()),
        *((name, pa.int32()) for name in ("sample", "frame", "class")),
        ("area", pa.int64()),
        *((name, pa.bool_()) for name in ("is_mask", "is_box", "is_crowd", "at_edge")),
    ]
)


class Census:
    """Its frames are those of `frames(keep_empty=True)`: a sample that has no chosen row is a negative.

    SQL sees `classes`, `chosen_samples`, `members`, which pairs samples with splits, and `chosen_rows`.
    """

    def __init__(self, engine: Engine, filter_: Filter) -> None:
        self.engine = engine
        selections = select_samples(engine, filter_, NoticeLog(), keep_empty=True, unlabelled=True)
        datasets = map(engine.snapshot.dataset, dict.fromkeys(selected.dataset for selected in selections))
        # Nobody looked for a label in a dataset that lacks it.
        self.datasets = {own.name: own for own in datasets if not filter_.labels or filter_.kept_labels(own)}
        self.selections = [selected for selected in selections if selected.dataset in self.datasets]
        self.classes = _classes(self.datasets.values(), filter_)
        samples, members, rows, first = [], [], [], 0
        for selected in self.selections:
            numbers = first - 1 + np.cumsum(selected.samples.flags(), dtype=np.int32)
            samples.append(_samples(selected, numbers, self.datasets[selected.dataset], filter_.labels))
            members.append(_members(selected, numbers))
            if selected.annotations.count:
                rows.append(self._rows(selected, numbers))
            first += selected.samples.count
        self.samples, self.members, self.rows = map(
            _joined, (_SAMPLES, _MEMBERS, _ROWS), (samples, members, rows)
        )

    def sql(self, query: str, **more: pa.Table) -> pa.Table:
        """`more` adds tables, or stands in for some of the four."""
        tables = {
            "classes": self.classes,
            "chosen_samples": self.samples,
            "members": self.members,
            "chosen_rows": self.rows,
        }
        with self.engine.errors(), self.engine.cursor(tables | more) as cursor:
            return cursor.sql(query).to_arrow_table().combine_chunks()

    def class_numbers(self, dataset: str, labels: pa.Array) -> NDArray[np.int32]:
        own = self.classes.filter(pc.equal(self.classes["dataset"], dataset))
        return np.asarray(own["class"].take(pc.index_in(labels, own["label"])))

    def alone(self, sample: int) -> PartSelection:
        """One sample with its chosen rows, and only the frames that those start on."""
        for selected in self.selections:
            if sample < selected.samples.count:
                break
            sample -= selected.samples.count
        row = int(np.flatnonzero(selected.samples.flags())[sample])
        [(_, piece)] = selected.cut([slice(row, row + 1)])
        return replace(piece, keeps_frames=False)

    def _rows(self, selected: PartSelection, sample_numbers: NDArray[np.int32]) -> pa.Table:
        columns = ["annotation_id", "start_frame", "label", "kind", "area", "is_crowd", *BOX_COLUMNS]
        rows = pa.Table.from_batches(selected.batches("annotations", columns)).combine_chunks()
        owners = selected.owners("annotations")[selected.annotations.flags()]
        width, height = (side.to_numpy()[owners] for side in selected.columns("samples", ["width", "height"]))
        x0, y0, x1, y1 = (rows[name].to_numpy() for name in BOX_COLUMNS)
        return pa.table(
            [
                rows["annotation_id"],
                sample_numbers[owners],
                rows["start_frame"],
                self.class_numbers(selected.dataset, rows["label"]),
                rows["area"].fill_null(0),
                pc.equal(rows["kind"], "mask"),
                pc.equal(rows["kind"], "box"),
                rows["is_crowd"],
                (x0 <= 0) | (y0 <= 0) | (x1 >= width) | (y1 >= height),
            ],
            _ROWS,
        )


def _joined(schema: pa.Schema, pieces: Sequence[pa.Table]) -> pa.Table:
    return pa.concat_tables([schema.empty_table(), *pieces])


def _classes(datasets: Collection[Dataset], filter_: Filter) -> pa.Table:
    found: list[tuple[int, str, str, str, bool]] = []
    for dataset in datasets:
        roles = dict.fromkeys(dataset.stuff(), Role.STUFF)
        roles |= dict.fromkeys(filter(None, [dataset.meaning.background]), Role.BACKGROUND)
        roles |= dict.fromkeys(dataset.meaning.void_labels, Role.VOID)
        for label in filter_.kept_labels(dataset):
            role = roles.get(label.label, Role.THING)
            found.append((len(found), dataset.name, label.label, role.value, role in OBJECT_ROLES))
    return pa.table(list(zip(*found, strict=True)), _CLASSES) if found else _CLASSES.empty_table()


def _samples(
    selected: PartSelection, numbers: NDArray[np.int32], dataset: Dataset, labels: Collection[str] | None
) -> pa.Table:
    copied = _SAMPLES.names[1:-1]
    samples = selected.columns("samples", [*copied, "frame_count", "labelled"])
    is_labelled = samples["labelled"].to_numpy() | selected.samples_with_rows()
    if labels:
        is_labelled &= ~unsearched_samples(selected, labels, names_by_id(dataset.labels))
    frames = np.bincount(
        FrameRows(selected, samples["frame_count"].to_numpy()).samples, minlength=len(samples)
    )
    columns = [numbers, *samples.select(copied), (frames * is_labelled).astype(np.int32)]
    return pa.table(columns, _SAMPLES).filter(selected.samples.flags())


def _members(selected: PartSelection, numbers: NDArray[np.int32]) -> pa.Table:
    columns = [numbers[selected.owners("splits")], selected.columns("splits", ["split"])[0]]
    return pa.table(columns, _MEMBERS).filter(selected.flags("splits"))
