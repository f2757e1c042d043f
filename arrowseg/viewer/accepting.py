"""Taking a model's shapes into the truth. Each such row says in its `extra` which prediction it was."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from arrowseg.edit.commit import Edit
from arrowseg.formats.coverage import KEY
from arrowseg.model.annotations import Annotation, Annotations
from arrowseg.model.batches import BOX_COLUMNS
from arrowseg.model.extras import extra_text, unpack_extra
from arrowseg.model.records import Label, Sample
from arrowseg.model.rules import check_sample
from arrowseg.query.filter_rows import select_parts
from arrowseg.query.filters import Filter
from arrowseg.storage.labels import merge_labels, numbered
from arrowseg.storage.selections import SelectedParts
from arrowseg.viewer.messages import Suspect
from arrowseg.write.insertion import insertions
from arrowseg.write.spool import new_spool

_ACCEPTED = "accepted_from"
# A confidence would change how the row is drawn and exported, and a model numbers its tracks its own way.
_SOURCE_COLUMNS = ("dataset", "annotation_id", "confidence", "track_id")
_COPIED = ("kind", "mask", "area", "view_id", "tool", "tool_version", "author")

_Row = dict[str, Any]


def outlines(edit: Edit, suspects: Sequence[Suspect]) -> tuple[dict[int, _Row], int]:
    """The new columns of each truth, which stays a box if it was one; and how many pairs are gone."""
    rows = _rows(edit, (id_ for own in suspects for id_ in (own.truth, own.prediction)))
    pairs = [(rows.get(own.truth), rows.get(own.prediction)) for own in suspects]
    return {
        truth["annotation_id"]: {
            **{name: found[name] for name in (BOX_COLUMNS if truth["kind"] == "box" else ["mask"])},
            "origin": "model",
            "extra": _with_source(truth["extra"], found),
        }
        for truth, found in pairs
        if truth and found
    }, sum(None in pair for pair in pairs)


def add_missing(edit: Edit, suspects: Sequence[Suspect]) -> tuple[int, int]:
    """Returns how many rows are added, and how many have lost their prediction or their sample."""
    predictions, unique = _rows(edit, (own.prediction for own in suspects)), dict.fromkeys(suspects)
    wanted: dict[str, dict[str, list[tuple[Suspect, _Row]]]] = defaultdict(lambda: defaultdict(list))
    for own in unique:
        if found := predictions.get(own.prediction):
            wanted[own.dataset][own.sample].append((own, found))
    added = present = 0
    for name, by_sample in wanted.items():
        chosen = Filter().narrowed("dataset", (name,)).narrowed("video_id", tuple(by_sample))
        for selected in select_parts(edit.engine, chosen):
            with new_spool() as spool:
                for sample in selected.records():
                    rows = _new_rows(sample, by_sample[sample.video_id])
                    spool.add_rows([(sample.video_id, rows)], None)
                    _add_labels(edit, name, rows.label)
                    added, present = added + len(rows), present + len(by_sample[sample.video_id])
                edit.change(selected, **insertions(edit.staging, edit.changed(selected), spool))
    return added, len(unique) - present


def _new_rows(sample: Sample, wanted: Sequence[tuple[Suspect, _Row]]) -> Annotations:
    """Less those that the sample has already."""
    sources = (unpack_extra(KEY, extra).get(_ACCEPTED) for extra in sample.annotations.extra)
    taken = {source.get("annotation_id") for source in sources if isinstance(source, dict)}
    rows = [_as_truth(*pair) for pair in wanted if pair[0].prediction not in taken]
    check_sample(replace(sample, annotations=(columns := Annotations.of_rows(rows))))
    return columns


def _as_truth(suspect: Suspect, found: _Row) -> Annotation:
    x0, y0, x1, y1 = (found[name] for name in BOX_COLUMNS)
    return Annotation(
        **{name: found[name] for name in _COPIED},
        label=suspect.label or found["label"],
        box=None if found["mask"] else (x0, y0, x1, y1),
        start_frame=suspect.frame,
        origin="model",
        status="approved",
        extra=_with_source(None, found),
    )


def _add_labels(edit: Edit, name: str, labels: Sequence[str]) -> None:
    dataset = edit.labels.get(name) or edit.engine.snapshot.dataset(name)
    if new := sorted(set(labels).difference(label.label for label in dataset.labels)):
        merged = merge_labels(name, dataset.labels, map(Label, new))
        edit.labels[name] = replace(dataset, labels=numbered(merged, dataset.void_id))


def _with_source(extra: str | None, found: _Row) -> str:
    source = {name: found[name] for name in _SOURCE_COLUMNS if found[name] is not None}
    # As text, since many readers of JSON would round it.
    ours = unpack_extra(KEY, extra) | {_ACCEPTED: source | {"annotation_id": str(found["annotation_id"])}}
    return extra_text(msgspec.json.decode(extra or "{}") | {KEY: ours})


def _rows(edit: Edit, ids: Iterable[str | None]) -> dict[str | None, _Row]:
    wanted = [int(id_) for id_ in ids if id_]
    parts = select_parts(edit.engine, Filter().with_ids("accepted", wanted)) if wanted else []
    batches = SelectedParts(parts).batches("annotations")
    return {str(row["annotation_id"]): row for batch in batches for row in batch.to_pylist()}
