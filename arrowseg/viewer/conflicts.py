"""The conflicts that syncs have left, as a list to review, and settling them in the user's favour."""

from collections.abc import Collection, Iterator

import msgspec

from arrowseg.edit.commit import Edit
from arrowseg.model.records import Dataset
from arrowseg.query.bound_filter import BoundFilter
from arrowseg.query.calls import Call
from arrowseg.query.filter_rows import select_parts
from arrowseg.selection import bound_filter
from arrowseg.storage import deliveries
from arrowseg.storage.deliveries import DISPUTES, Dispute, Remembered
from arrowseg.storage.manifest import DatasetEntry
from arrowseg.storage.marks import Record, label_sum
from arrowseg.storage.selections import SelectedParts
from arrowseg.storage.snapshot import Snapshot
from arrowseg.sync.conflicts import ABOUT_SPLITS, Cause, open_disputes
from arrowseg.viewer.viewed import Comparison, Plain
from arrowseg.viewer.worklist import Case, Tile, Worklist

_ABOUT = "Both you and the source changed these. Yours stands until you decide."
_OTHER_WAY = "To take the source's side, sync with --prefer source once you have kept all that should stay."
# What a conflict is about, and what else settles it.
_SUBJECTS = {
    (Cause.CHANGED, Cause.REMOVED, Cause.DIFFERS, Cause.ONLY_STORED): ("object", "any decision on it"),
    (Cause.DELETED,): ("deleted object", None),
    (Cause.ONLY_IN_SOURCE,): ("new object", None),
    (Cause.SPLITS, Cause.SPLITS_DIFFER): ("splits", "a change of its splits"),
    (Cause.MISSING_SAMPLE, Cause.UNKNOWN_SAMPLE, Cause.RESIZED): ("sample", "any edit in it"),
    (Cause.DELETED_SAMPLE,): ("deleted sample", None),
}


def conflict_lists(viewed: Plain | Comparison) -> dict[str, Worklist]:
    """Those of the selection's rows and samples, and of deleted samples of its datasets."""
    chosen = bound_filter(selection := viewed.selection(""))
    snapshot = chosen.engine.snapshot
    entries = [own for own in chosen.filter.datasets(snapshot) if own.delivery and own.delivery.conflicts]
    tiles = [tile for entry in entries for tile in _tiles(snapshot, entry)]
    cases = {tile["row"]: tile["case"] for tile in tiles if "row" in tile}
    rows = selection.where(annotation_id=list(map(int, cases)))
    ids = rows.to_arrow(["annotation_id"])[0].to_pylist() if cases else []
    rowless = _within(chosen, [tile for tile in tiles if "row" not in tile])
    found = Worklist(
        "Sync conflicts",
        _ABOUT,
        len(ids) + len(rowless),
        rows,
        viewed.python("").then(Call("where", (), {"annotation_id": ids})),
        snapshot.manifest.version,
        cases=lambda wanted: [cases.get(tile.get("row")) for tile in wanted],
        rowless=rowless,
    )
    return {"conflicts": found}


def settle(edit: Edit, keys: Collection[str]) -> int:
    """Forget these conflicts, as prefer="store" forgets them all. Returns how many were stored."""
    snapshot, count = edit.engine.snapshot, 0
    for entry in snapshot.manifest.datasets if keys else ():
        stored = deliveries.read_disputes(snapshot.home, entry.delivery) if entry.delivery else []
        left = [dispute for dispute in stored if _key(entry.name, dispute) not in keys]
        if entry.delivery and len(left) < len(stored):
            files = deliveries.write_batches(edit.staging, DISPUTES, deliveries.as_batches(DISPUTES, left))
            edit.deliveries[entry.name] = msgspec.structs.replace(entry.delivery, conflicts=files)
            count += len(stored) - len(left)
    return count


def _within(chosen: BoundFilter, tiles: list[Tile]) -> list[Tile]:
    named = chosen.filter.narrowed("video_id", tuple(tile["sample"] for tile in tiles))
    parts = SelectedParts(select_parts(chosen.engine, named) if tiles else [])
    batches = parts.batches("samples", ["dataset", "video_id"])
    samples = {(row["dataset"], row["video_id"]) for batch in batches for row in batch.to_pylist()}
    return [tile for tile in tiles if tile["isGone"] or (tile["dataset"], tile["sample"]) in samples]


def _key(dataset: str, dispute: Dispute) -> str:
    """That of a row's conflict is the row's id."""
    if dispute.annotation_id is not None:
        return str(dispute.annotation_id)
    return msgspec.json.encode([dataset, dispute.video_id, dispute.cause]).decode()


def _tiles(snapshot: Snapshot, entry: DatasetEntry) -> Iterator[Tile]:
    remembered, dataset = Remembered(snapshot.home, entry), snapshot.dataset(entry.name)
    disputes = open_disputes(remembered)
    records = remembered.records(disputes)
    for video_id, own in disputes.items():
        for dispute in own:
            case = _case(dataset, dispute, records.get(video_id))
            tile = {"dataset": entry.name, "sample": video_id, "case": case}
            if dispute.annotation_id is not None and dispute.objects:
                yield tile | {"row": str(dispute.annotation_id)}
            else:
                frame = case["theirs"]["frame"] if case["theirs"] else 0
                is_gone = video_id not in remembered.stored
                yield tile | {"conflict": case["key"], "frame": frame, "isGone": is_gone}


def _case(dataset: Dataset, dispute: Dispute, record: Record | None) -> Case:
    """`record` is of the sample as the source has it now."""
    reason = (cause := Cause[dispute.cause]).value
    text, theirs = f"{reason[0].upper()}{reason[1:]}.", None
    marks = (own for own in (record.marks() if record else ()) if own.annotation_id == dispute.annotation_id)
    if (mark := next(marks, None)) and not mark.is_withdrawn:
        label = next((own.label for own in dataset.labels if label_sum(own.label) == mark.label), "object")
        theirs = {"label": label, "box": mark.box, "frame": mark.start_frame}
        text += f" The dashed box is the source's {label}."
    if record and dispute.cause in ABOUT_SPLITS:
        yours, delivered = (", ".join(own) or "none" for own in (dispute.splits, record.splits))
        text += f" Yours: {yours}. The source's: {delivered}."
    title, edit = next(words for causes, words in _SUBJECTS.items() if cause in causes)
    return {
        "key": _key(dataset.name, dispute),
        "title": title,
        "text": text,
        "keeps": f"keeps yours in {dataset.name}, and settles it{f'. So does {edit}' if edit else ''}",
        "hint": _OTHER_WAY,
        "theirs": theirs,
    }
