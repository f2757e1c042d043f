"""A new dataset from a selection of one or several."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from arrowseg.diagnostics.errors import DataError, UsageError
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.edit.merged_labels import merged_labels, new_names
from arrowseg.formats.reshaping import without_shape
from arrowseg.masks.codecs import DEFAULT_CODEC
from arrowseg.model.annotations import DEFAULTS, Annotation, Annotations
from arrowseg.model.records import Dataset, Sample, with_root_ids
from arrowseg.query.engine import Engine
from arrowseg.query.filters import Filter
from arrowseg.query.scope import select_samples
from arrowseg.storage.additions import Addition, commit_additions
from arrowseg.storage.selections import PartSelection
from arrowseg.storage.sink import SampleSink
from arrowseg.storage.snapshot import Snapshot
from arrowseg.storage.transaction import Transaction

# A mask that is made of several has one of these only if they all do.
_SHARED = (
    "is_crowd",
    "track_id",
    "view_id",
    "origin",
    "tool",
    "tool_version",
    "author",
    "confidence",
    "status",
)


def copy(
    engine: Engine, filter_: Filter, name: str, classes: Any, *, keep_empty: bool
) -> tuple[Snapshot, int]:
    base = engine.snapshot
    selections = select_samples(engine, filter_, NoticeLog(), keep_empty=keep_empty, unlabelled=True)
    if not selections:
        raise UsageError(f"No sample matches {filter_}, so there is nothing to copy.")
    sources = {own: base.dataset(own) for own in dict.fromkeys(selected.dataset for selected in selections)}
    datasets = list(sources.values())
    names = new_names(classes, datasets, lambda label: filter_.allows("label", label))
    addition = Addition(base, _described(name, datasets, names), "create")
    stuff = {label.label for label in addition.labels if label.is_thing is False}
    shared = _shared_ids(selections) if len(sources) > 1 else set()
    with Transaction(base, "copy") as transaction:
        with SampleSink(transaction.staging, name) as sink:
            for selected in selections:
                root_ids = [addition.roots.index(root) for root in sources[selected.dataset].roots]
                for sample in selected.records():
                    if sample.video_id in shared:
                        sample = replace(sample, video_id=_prefixed(selected.dataset, sample.video_id))
                    sink.add(with_root_ids(_with_rows(sample, names, stuff), root_ids))
        addition.parts = sink.parts
        snapshot = commit_additions(transaction, [addition], f" from {', '.join(sources)}")
    return snapshot, sum(part.rows("annotations") for part in sink.parts)


def _described(name: str, datasets: Sequence[Dataset], names: Mapping[str, str]) -> Dataset:
    first = datasets[0]
    return Dataset(
        name,
        first.format if all(other.format == first.format for other in datasets) else "arrowseg",
        tuple(dict.fromkeys(root for dataset in datasets for root in dataset.roots)),
        first.void_id,
        first.extra if all(other.extra == first.extra for other in datasets) else None,
        merged_labels(datasets, names),
    )


def _prefixed(dataset: str, video_id: str) -> str:
    """An id may become a file's name, so the dataset's adds no folder to it."""
    return "_".join([dataset.replace("/", "_").replace("\\", "_"), video_id])


def _shared_ids(selections: Sequence[PartSelection]) -> set[str]:
    def samples() -> Iterator[tuple[str, str]]:
        for selected in selections:
            for batch in selected.batches("samples", ["video_id"]):
                yield from ((selected.dataset, video_id) for video_id in batch[0].to_pylist())

    counts = Counter(video_id for _, video_id in samples())
    shared = {video_id for video_id, count in counts.items() if count > 1}
    taken = counts.keys() - shared
    for dataset, video_id in samples():
        if video_id in shared:
            if (new := _prefixed(dataset, video_id)) in taken:
                raise DataError(
                    f"Several datasets have the sample {video_id!r}, and its new id {new!r} is taken too. "
                    f"Leave one of them out, or first copy {dataset!r} to another name."
                )
            taken.add(new)
    return shared


def _with_rows(sample: Sample, names: Mapping[str, str], stuff: Collection[str]) -> Sample:
    rows = sample.annotations.where(label in names for label in sample.annotations.label)
    rows = rows.replace(label=[names[label] for label in rows.label], annotation_id=[None] * len(rows))
    groups = defaultdict(list)
    for position, (label, kind, frame) in enumerate(
        zip(rows.label, rows.kind, rows.start_frame, strict=True)
    ):
        if label in stuff and kind == "mask":
            groups[label, frame].append(position)
    if several := [group for group in groups.values() if len(group) > 1]:
        each = dict(enumerate(rows.rows()))
        for first, *others in several:
            each[first] = _united([each[first], *map(each.pop, others)])
        rows = Annotations.of_rows(list(each.values()))
    return replace(sample, annotations=rows)


def _united(rows: Sequence[Annotation]) -> Annotation:
    columns, first = Annotations.of_rows(rows), rows[0]
    runs = columns.runs().unite([len(rows)])
    return replace(
        first,
        mask=runs.encode(first.mask_codec or DEFAULT_CODEC)[0],
        area=int(runs.areas[0]),
        extra=without_shape(first.extra),
        **{name: DEFAULTS[name] for name in _SHARED if len(set(columns.column(name))) > 1},
    )
