"""Which samples and rows of the truth and the predictions are scored. All that is left out is counted."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from arrowseg.diagnostics.codes import Code
from arrowseg.diagnostics.errors import DataError, UsageError
from arrowseg.diagnostics.notices import NoticeLog
from arrowseg.geo.alignment import UNTURNED, Footprint
from arrowseg.geo.places import Place
from arrowseg.model.records import Sample
from arrowseg.query.bound_filter import BoundFilter
from arrowseg.query.filter_rows import select_parts
from arrowseg.query.frame_samples import select_samples
from arrowseg.scoring.interface import NONE, Flags, Numbers
from arrowseg.storage.additions import video_ids
from arrowseg.storage.files import projected
from arrowseg.storage.selections import PartSelection, RowSet, SelectedParts

_COLUMNS = ("video_id", "width", "height", "labelled", "west")


@dataclass(frozen=True)
class Scored:
    """Rows of one part, with the number that each of its samples has among all that are scored, or NONE."""

    selected: PartSelection
    numbers: Numbers
    # For each row of the part, its sample's row.
    owners: Numbers

    def within(self, span: slice) -> PartSelection | None:
        inside = (self.numbers >= span.start) & (self.numbers < span.stop)
        return self.selected.narrowed(inside, self.owners) if inside.any() else None

    def left_out(self) -> "Scored":
        """The rows of scored samples that are neither selected nor rejected."""
        others = RowSet.of((self.numbers[self.owners] != NONE) & ~self.selected.annotations.flags())
        return replace(self, selected=replace(self.selected, annotations=others & self.selected.unrejected()))

    def with_other_classes(self, labels: Collection[str]) -> "Scored":
        flags = self.selected.annotations.flags() | self.selected.other_classes(labels).flags()
        return replace(self, selected=replace(self.selected, annotations=RowSet.of(flags)))

    def with_rows(self, other: "Scored") -> "Scored":
        flags = self.selected.annotations.flags() | other.selected.annotations.flags()
        return replace(self, selected=replace(self.selected, annotations=RowSet.of(flags)))

    def row_samples(self) -> Numbers:
        return self.numbers[self.owners[self.selected.annotations.flags()]]


@dataclass(frozen=True)
class Pairing:
    video_ids: pa.Array
    truth: list[Scored]
    predicted: list[Scored]
    # Whether the predictions cover each sample.
    is_seen: Flags

    def row_counts(self, side: Sequence[Scored]) -> Numbers:
        samples = np.concatenate([np.zeros(0, np.int64), *(part.row_samples() for part in side)])
        return np.bincount(samples, minlength=len(self.video_ids))


def rows_within(side: Sequence[Scored], span: slice) -> list[PartSelection]:
    return [own for part in side if (own := part.within(span))]


def pair_samples(truth: BoundFilter, predicted: BoundFilter, name: str, notices: NoticeLog) -> Pairing:
    """Every labelled sample of the truth counts. `name` is the truth's dataset."""
    log = NoticeLog()
    ours = select_samples(truth.engine, truth.filter, log, keep_empty=True, unlabelled=False, unsearched=True)
    notices.add(
        Code.UNLABELLED,
        "Samples that the truth does not label were not scored.",
        count=log.count(Code.UNLABELLED),
    )
    samples = _samples(ours)
    if not len(samples):
        raise UsageError(f"The truth ({truth.filter}) has no labelled sample. Choose some that are.")
    ids = samples["video_id"].combine_chunks()
    theirs = select_parts(predicted.engine, predicted.filter)
    others = _samples(theirs)
    places = pc.index_in(others["video_id"], ids).fill_null(NONE).to_numpy()
    is_paired = places != NONE
    if not is_paired.any():
        example = f" Theirs are like {others['video_id'][0].as_py()!r}." if len(others) else ""
        raise DataError(
            "The predictions have none of the truth's samples, whose ids are like "
            f"{ids[0].as_py()!r}.{example} Write them with like={name!r}."
        )
    _check_sizes(samples.take(places[is_paired]), others.filter(is_paired))
    if all(side["west"].null_count < len(side) for side in (samples, others)):
        _check_places(ours, theirs, name)
    strangers = others["video_id"].filter(~is_paired)
    if len(strangers):
        snapshot = truth.engine.snapshot
        known = video_ids(snapshot.home, snapshot.manifest.dataset(name).parts).combine_chunks()
        strangers = strangers.filter(pc.invert(pc.is_in(strangers, known)))
        message = "The truth does not have these samples of the predictions, so they were not scored."
        notices.add(Code.NOT_IN_TRUTH, message, *strangers[:5].to_pylist(), count=len(strangers))
    is_seen = np.zeros(len(ids), bool)
    is_seen[places[is_paired & others["labelled"].to_numpy()]] = True
    message = (
        "The predictions do not cover these samples, so all of their truth counts as missed. "
        "If the model ran on one split, choose that split of the truth."
    )
    notices.add(Code.NOT_SEEN, message, *ids.filter(~is_seen)[:5].to_pylist(), count=int((~is_seen).sum()))
    return Pairing(ids, _numbered(ours, np.arange(len(ids))), _numbered(theirs, places), is_seen)


def _samples(selections: Sequence[PartSelection]) -> pa.Table:
    return pa.Table.from_batches(
        SelectedParts(selections).batches("samples", _COLUMNS), projected("samples", _COLUMNS)
    )


def _check_sizes(truth: pa.Table, predicted: pa.Table) -> None:
    differs = pc.or_(*(pc.not_equal(truth[side], predicted[side]) for side in ("width", "height")))
    if wrong := predicted.filter(differs):
        ours, theirs = truth.filter(differs)[:1].to_pylist()[0], wrong[:1].to_pylist()[0]
        raise DataError(
            f"The sample {ours['video_id']!r} is {ours['width']} x {ours['height']} in the truth, but "
            f"{theirs['width']} x {theirs['height']} in the predictions, and {len(wrong):,} differ in all. "
            "Resize the predictions to the truth's frames."
        )


def _check_places(truth: Sequence[PartSelection], predicted: Sequence[PartSelection], name: str) -> None:
    ours = dict(_footprints(truth))
    for video_id, theirs in _footprints(predicted):
        if video_id in ours and theirs.turn_onto(ours[video_id]) != UNTURNED:
            raise DataError(
                f"The sample {video_id!r} lies {ours[video_id]} in the truth, but {theirs} in the "
                f"predictions. Ingest them with like={name!r}, which lines up a grid of the same ground."
            )


def _footprints(selections: Sequence[PartSelection]) -> Iterator[tuple[str, Footprint]]:
    for batch in SelectedParts(selections).batches("samples", ["video_id", *Place._fields]):
        for row in batch.to_pylist():
            if footprint := Footprint.of(Sample(**row)):
                yield row["video_id"], footprint


def _numbered(selections: Sequence[PartSelection], places: Numbers) -> list[Scored]:
    parts, start = [], 0
    for selected in selections:
        numbers, owners = (
            np.full(selected.samples.size, NONE),
            selected.owners("annotations").astype(np.int64),
        )
        numbers[selected.samples.flags()] = places[start : start + selected.samples.count]
        start += selected.samples.count
        parts.append(Scored(selected.narrowed(numbers != NONE, owners), numbers, owners))
    return parts


def count_values(side: Sequence[Scored], column: str) -> Counter[str]:
    counts: Counter[str] = Counter()
    for part in side:
        values = pa.chunked_array(
            [batch[0] for batch in part.selected.batches("annotations", [column])], pa.string()
        )
        counts.update({found["values"]: found["counts"] for found in values.value_counts().to_pylist()})
    return counts


def keep_values(
    side: Sequence[Scored], column: str, counts: Counter[str], is_kept: Callable[[str], bool]
) -> list[Scored]:
    """The side with only some kinds or labels. `counts` has all that it has."""
    kept = pa.array(filter(is_kept, counts), pa.string())
    if len(kept) == len(counts):
        return list(side)

    def narrowed(selected: PartSelection) -> PartSelection:
        flags = pc.is_in(selected.columns("annotations", [column])[0], kept).to_numpy().astype(bool)
        return replace(selected, annotations=selected.annotations & RowSet.of(flags))

    return [replace(part, selected=narrowed(part.selected)) for part in side]
