"""Chosen rows of one part: small enough to send to a worker, and readable there with no SQL."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, pairwise
from typing import Any, Generic, Self, TypeVar

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import zstandard
from numpy.typing import NDArray

from arrowseg.io.volumes.location import Location
from arrowseg.model import batches
from arrowseg.model.annotations import Annotations
from arrowseg.model.records import Sample
from arrowseg.model.tables import REJECTED
from arrowseg.storage.files import may_have, read_batches, read_table, unreadable
from arrowseg.storage.manifest import DatasetEntry, Part

Flags = NDArray[np.bool_]
_Rows = TypeVar("_Rows")


@dataclass(frozen=True)
class RowSet:
    """Some of a file's rows, as a compressed bitmap. With no bitmap, it is all of them."""

    size: int
    count: int
    bitmap: bytes | None = None

    @classmethod
    def everything(cls, size: int) -> Self:
        return cls(size, size)

    @classmethod
    def of(cls, flags: Flags) -> Self:
        count = int(np.count_nonzero(flags))
        bitmap = None if count == len(flags) else zstandard.compress(np.packbits(flags).tobytes(), 1)
        return cls(len(flags), count, bitmap)

    def __and__(self, other: "RowSet") -> "RowSet":
        if self.bitmap is None or other.bitmap is None:
            return other if self.bitmap is None else self
        return RowSet.of(self.flags() & other.flags())

    def flags(self) -> Flags:
        if self.bitmap is None:
            return np.ones(self.size, bool)
        packed = np.frombuffer(zstandard.decompress(self.bitmap), np.uint8)
        return np.unpackbits(packed, count=self.size).view(bool)


@dataclass(frozen=True)
class PartSelection:
    """Samples of a part, and annotations that belong to them."""

    home: Location
    dataset: str
    part: Part
    samples: RowSet
    annotations: RowSet
    # Whether each sample has all of its labelled frames, or only those on which a chosen row starts.
    keeps_frames: bool = False

    @classmethod
    def everything(cls, home: Location, dataset: str, part: Part) -> Self:
        samples, rows = (RowSet.everything(part.rows(table)) for table in ("samples", "annotations"))
        return cls(home, dataset, part, samples, rows)

    def narrowed(self, samples: Flags, owners: NDArray[np.integer[Any]]) -> "PartSelection":
        """The selection without the other samples and their rows."""
        kept = self.annotations.flags() & samples[owners]
        chosen = RowSet.of(self.samples.flags() & samples)
        return replace(self, samples=chosen, annotations=RowSet.of(kept))

    def unrejected(self) -> RowSet:
        """The part's rows that are not rejected, chosen or not."""
        file = self.part.annotations
        if file is None or not may_have(self.home, file, "status", REJECTED):
            return RowSet.everything(self.annotations.size)
        return RowSet.of(pc.not_equal(self.columns("annotations", ["status"])[0], REJECTED).to_numpy())

    def other_classes(self, labels: Collection[str]) -> RowSet:
        """The masks of the chosen samples that have none of these labels, and are not rejected."""
        label, kind = self.columns("annotations", ["label", "kind"]).columns
        is_other = pc.and_not(pc.equal(kind, "mask"), pc.is_in(label, pa.array(labels, pa.string())))
        in_samples = self.samples.flags()[self.owners("annotations")]
        return RowSet.of(is_other.to_numpy().astype(bool) & in_samples) & self.unrejected()

    def cut(self, spans: Sequence[slice]) -> Iterator[tuple[slice, "PartSelection"]]:
        """For each span of the part's samples, the selection narrowed to it."""
        owners = self.owners("annotations")
        for span in spans:
            inside = np.zeros(self.samples.size, bool)
            inside[span] = True
            yield span, self.narrowed(inside, owners)

    def columns(self, table: str, columns: Sequence[str]) -> pa.Table:
        """Small columns of the whole part, chosen or not."""
        return read_table(self.home, self.part.file(table), table, columns)

    def owners(self, table: str) -> NDArray[np.int32]:
        """For each row of the part's table, the row number of its sample. The numbers never decrease."""
        ids = self.columns("samples", ["video_id"])[0].combine_chunks()
        runs = pc.run_end_encode(self.columns(table, ["video_id"])[0].combine_chunks())
        found: NDArray[np.int32] = pc.index_in(runs.values, ids).fill_null(-1).to_numpy()
        if (file := self.part.file(table)) and (found[0] < 0 or (np.diff(found) <= 0).any()):
            raise unreadable(self.home, file, "its rows do not follow its samples (run validate)")
        return np.repeat(found, np.diff(runs.run_ends.to_numpy(), prepend=0))

    def samples_with_rows(self) -> Flags:
        has_rows = np.zeros(self.samples.size, bool)
        if self.annotations.count:
            has_rows[self.owners("annotations")[self.annotations.flags()]] = True
        return has_rows

    def flags(self, table: str) -> Flags:
        if table == "annotations":
            return self.annotations.flags()
        if table == "samples":
            return self.samples.flags()
        if self.samples.bitmap is None:
            return np.ones(self.part.rows(table), bool)
        return self.samples.flags()[self.owners(table)]

    def batches(self, table: str, columns: Sequence[str] | None = None) -> Iterator[pa.RecordBatch]:
        if table == "annotations" and not self.annotations.count:
            return iter(())
        return read_batches(self.home, self.part.file(table), columns, self.flags(table))

    def records(self) -> Iterator[Sample]:
        """The samples, each with its splits, assets and chosen annotations."""
        splits = _Children(self.batches("splits"), lambda batch: batch["split"].to_pylist(), _list_span)
        assets = _Children(self.batches("assets"), lambda batch: [*batches.asset_records(batch)], _list_span)
        rows = _Children(self.batches("annotations"), batches.annotation_columns, Annotations.span)
        for sample in chain.from_iterable(map(batches.sample_records, self.batches("samples"))):
            yield msgspec.structs.replace(
                sample,
                splits=list(chain.from_iterable(splits.take(sample.video_id))),
                assets=list(chain.from_iterable(assets.take(sample.video_id))),
                annotations=Annotations.concatenate(rows.take(sample.video_id)),
            )
        if splits.left or assets.left or rows.left:
            raise unreadable(self.home, self.part.samples, "other tables do not follow it (run validate)")


class _Children(Generic[_Rows]):
    """Hands out a table's rows one sample at a time, which works because both are in one order."""

    def __init__(
        self,
        stream: Iterator[pa.RecordBatch],
        convert: Callable[[pa.RecordBatch], _Rows],
        span: Callable[[_Rows, int, int], _Rows],
    ) -> None:
        def pieces() -> Iterator[tuple[str, _Rows]]:
            for batch in stream:
                rows, runs = convert(batch), pc.run_end_encode(batch["video_id"])
                edges = pairwise([0, *runs.run_ends.to_pylist()])
                for video_id, (start, stop) in zip(runs.values.to_pylist(), edges, strict=True):
                    yield video_id, span(rows, start, stop)

        self._pieces = pieces()
        self.left = next(self._pieces, None)

    def take(self, video_id: str) -> list[_Rows]:
        """A sample's rows, in a piece for each batch that has some."""
        pieces = []
        while self.left is not None and self.left[0] == video_id:
            pieces.append(self.left[1])
            self.left = next(self._pieces, None)
        return pieces


def _list_span(values: list[Any], start: int, stop: int) -> list[Any]:
    return values[start:stop]


@dataclass(frozen=True)
class SelectedParts:
    """Chosen rows of several parts, as formats see them."""

    selections: Sequence[PartSelection]

    @classmethod
    def everything(cls, home: Location, entry: DatasetEntry) -> Self:
        return cls([PartSelection.everything(home, entry.name, part) for part in entry.parts])

    def batches(self, table: str, columns: Sequence[str] | None = None) -> Iterator[pa.RecordBatch]:
        return chain.from_iterable(selected.batches(table, columns) for selected in self.selections)
