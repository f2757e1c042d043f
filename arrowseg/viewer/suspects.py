"""An evaluation's suspects as lists to review, and the store's table of those that were dismissed."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from arrowseg.diagnostics.errors import UsageError
from arrowseg.edit.commit import Edit
from arrowseg.model.given_columns import typed_column
from arrowseg.query.calls import Call
from arrowseg.query.filters import Filter
from arrowseg.query.tables import as_table
from arrowseg.selection import Selection, head_of
from arrowseg.storage.files import FileWriter, read_batches
from arrowseg.storage.manifest import USER_TABLES
from arrowseg.storage.snapshot import Snapshot
from arrowseg.viewer.calls import Python
from arrowseg.viewer.messages import Suspect
from arrowseg.viewer.viewed import Comparison, python_of_store
from arrowseg.viewer.worklist import Case, Tile, Worklist

_DISMISSED = "dismissed_suspects"
# What a suspect is known by: a missing object by its prediction's id, and any other by its truth's.
_KEYS = pa.schema([("kind", pa.string()), ("annotation_id", pa.int64())])
_TITLES = {
    "": "Suspects",
    "missing": "Missing objects",
    "label": "Wrong labels",
    "outline": "Bad outlines",
    "spurious": "Spurious objects",
}
_ABOUT = "Where the model suggests that the truth is at fault, likeliest first."
_QUEUE = "SELECT kind, coalesce(truth_id, prediction_id) AS id, row_number() OVER () AS place FROM suspects"
_IN_QUEUE = "annotation_id IN (SELECT id FROM queue)"
_QUEUE_ORDER = "(SELECT place FROM queue WHERE id = annotation_id)"
# What is suspected, and what accepting it does.
_WORDS = {
    "missing": ("The truth may lack this {label}.", "adds the model's {shape} to {truth}"),
    "label": (
        "This {was} may have the wrong label: the model says {label}.",
        "relabels it as {label} in {truth}",
    ),
    "outline": (
        "The outline of this {was} may be wrong.",
        "replaces its {shape} in {truth} with the model's",
    ),
    "spurious": ("This {was} may be no object, or repeat another.", "rejects it in {truth}"),
}


def given_suspects(given: Any, found: pa.Table) -> pa.Table:
    """The result's own rows for those that the user has chosen, in the user's order."""
    table = as_table(given, "suspects")
    if lacking := [name for name in ("kind", "truth_id", "prediction_id") if name not in table.column_names]:
        raise UsageError(f"suspects has no column {lacking[0]}. Give some rows of result.suspects.")
    ids = {
        name: typed_column("annotation_id", table[name].combine_chunks())
        for name in ("truth_id", "prediction_id")
    }
    places = _places(_keys(pa.table({"kind": table["kind"], **ids})), _keys(found))
    if places.null_count:
        raise UsageError(
            f"{places.null_count:,} of the given suspects are not in result.suspects. Leave them out."
        )
    return found.take(places.unique())


def suspect_lists(comparison: Comparison) -> dict[str, Worklist]:
    """One of all the kinds, and one of each. Of those that the user chose, only what is still suspected."""
    scoring, found = comparison.scoring, comparison.result.suspects
    if comparison.suspects is not None:
        found = found.take(_places(_keys(comparison.suspects), _keys(found)).drop_null())
    dismissed = _dismissed(head_of(scoring.truth).snapshot)
    found = found.filter(_places(_keys(found), dismissed).is_null())
    lists = {}
    # One selection cannot hold rows of two stores.
    for kind in filter(lambda kind: kind or scoring.is_one_store, _TITLES):
        own = found.filter(pc.equal(found["kind"], kind)) if kind else found
        everything = Selection(head_of(scoring.predictions if kind == "missing" else scoring.truth), Filter())
        queue = {"id": _keys(own)["annotation_id"], "place": np.arange(len(own))}
        lists[f"suspects:{kind}" if kind else "suspects"] = Worklist(
            _TITLES[kind],
            _ABOUT,
            len(own),
            everything.where(_IN_QUEUE, tables={"queue": queue}).order_by(_QUEUE_ORDER),
            _python(comparison, everything, kind, dismissed),
            scoring.version,
            cases=partial(_cases, comparison, own),
        )
    return lists


def dismiss(edit: Edit, suspects: Sequence[Suspect]) -> int:
    """Add them to the table, so that they are not asked about again. Returns how many it lacked."""
    if not suspects:
        return 0
    stored = _dismissed(edit.engine.snapshot)
    pairs = dict.fromkeys((own.kind, int(own.truth or own.prediction or 0)) for own in suspects)
    new = pa.table(list(zip(*pairs, strict=True)), schema=_KEYS)
    if len(new := new.filter(_places(new, stored).is_null())):
        with FileWriter(edit.staging, USER_TABLES, _KEYS) as writer:
            for batch in pa.concat_tables([stored, new]).to_batches():
                writer.write(batch)
        assert writer.file is not None
        edit.tables[_DISMISSED] = writer.file
    return len(new)


def _dismissed(snapshot: Snapshot) -> pa.Table:
    file = next((entry.file for entry in snapshot.manifest.tables if entry.name == _DISMISSED), None)
    batches = list(read_batches(snapshot.home, file))
    if batches and batches[0].schema.names != _KEYS.names:
        raise UsageError(f"The viewer needs the name {_DISMISSED} for a table of its own. Rename yours.")
    return pa.Table.from_batches([batch.cast(_KEYS) for batch in batches], _KEYS)


def _keys(suspects: pa.Table) -> pa.Table:
    ids = pc.coalesce(suspects["truth_id"], suspects["prediction_id"])
    return pa.table([suspects["kind"], ids], schema=_KEYS)


def _places(keys: pa.Table, among: pa.Table) -> pa.Array:
    own, others = (
        pc.binary_join_element_wise(table[0], table[1].cast(pa.string()), " ").combine_chunks()
        for table in (keys, among)
    )
    return pc.index_in(own, others)


def _python(comparison: Comparison, everything: Selection, kind: str, dismissed: pa.Table) -> Python:
    conditions = [f"kind = '{kind}'"] if kind else []
    conditions += [f"(kind, id) NOT IN (FROM {_DISMISSED})"] if len(dismissed) else []
    query = f"{_QUEUE} WHERE {' AND '.join(conditions)}" if conditions else _QUEUE
    opening = comparison.python("").opening
    lines = [
        opening if "Store.open" in opening else f"{python_of_store(everything).opening}\n{opening}",
        "suspects = result.suspects"
        if comparison.suspects is None
        else "# `suspects` is what view() was given.",
        f"queue = store.sql({query!r}, tables={{'suspects': suspects}})",
    ]
    start = f"store.select({_IN_QUEUE!r}, tables={{'queue': queue}})"
    return Python("\n".join(lines), start, [Call("order_by", (_QUEUE_ORDER,))])


def _cases(comparison: Comparison, suspects: pa.Table, tiles: Sequence[Tile]) -> list[Case]:
    scoring, ids = comparison.scoring, pa.array([int(tile["row"]) for tile in tiles], pa.int64())
    own = suspects.take(pc.index_in(ids, _keys(suspects)["annotation_id"].combine_chunks()))
    predictions = Selection(head_of(scoring.predictions), Filter()).where(dataset=scoring.report.predictions)
    boxes = predictions.where(annotation_id=own["prediction_id"], kind="box").to_arrow(["annotation_id"])[0]
    are_boxes = pc.is_in(own["prediction_id"], boxes.combine_chunks()).to_pylist()
    return [
        _case(scoring.report.truth, row, tile, is_box=is_box)
        for row, tile, is_box in zip(own.to_pylist(), tiles, are_boxes, strict=True)
    ]


def _case(dataset: str, row: dict[str, Any], tile: Tile, *, is_box: bool) -> Case:
    """`is_box` is about the prediction. The tile is of the truth, unless that is what is missing."""
    shape = "box" if is_box or tile["kind"] == "box" else "mask"
    names = {"label": row["label"], "was": tile["label"], "shape": shape, "truth": dataset}
    text, accepts = (words.format(**names) for words in _WORDS[row["kind"]])
    would_lose_mask = row["kind"] == "outline" and is_box and tile["kind"] == "mask"
    truth, prediction = (
        None if row[name] is None else str(row[name]) for name in ("truth_id", "prediction_id")
    )
    return {
        "title": f"{row['kind']} {row['score']:.2f}",
        "text": text + " The model gives only a box, which cannot take a mask's place." * would_lose_mask,
        "accepts": None if would_lose_mask else accepts,
        "keeps": f"keeps {dataset} as it is",
        "suspect": Suspect(
            row["kind"], dataset, row["video_id"], row["frame"], truth, prediction, row["label"]
        ),
    }
