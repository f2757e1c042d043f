"""Putting merged samples in the places of stored ones, and taking samples out."""

from collections import defaultdict
from collections.abc import Collection, Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from arrowseg.model.annotations import Annotations
from arrowseg.model.batches import Span, annotations_batch, sample_batches
from arrowseg.model.records import Sample
from arrowseg.model.tables import SAMPLE_TABLES, SAMPLES
from arrowseg.storage.changes import Changes, NumberedRows, changed_part
from arrowseg.storage.files import GROUP_ROWS, Staging
from arrowseg.storage.manifest import Part
from arrowseg.storage.selections import PartSelection


def differing_tables(old: Sample, new: Sample) -> list[str]:
    differs = {
        "samples": _own_columns(old) != _own_columns(new),
        "annotations": old.annotations is not new.annotations
        and list(old.annotations.rows()) != list(new.annotations.rows()),
        "splits": list(old.splits) != list(new.splits),
        "assets": list(old.assets) != list(new.assets),
    }
    return [table for table in SAMPLE_TABLES if differs[table]]


def _own_columns(sample: Sample) -> list[object]:
    return [getattr(sample, name) for name in SAMPLES.names[1:]]


class Replacements:
    """New rows for some samples of one part, which come in its order. They are held as Arrow batches."""

    def __init__(self, dataset: str) -> None:
        self._dataset = dataset
        self._ids: dict[str, list[str]] = defaultdict(list)
        self._batches: dict[str, list[pa.RecordBatch]] = defaultdict(list)
        self._waiting: dict[str, list[Sample]] = defaultdict(list)
        self._waiting_rows = 0

    def add(self, sample: Sample, tables: Iterable[str]) -> None:
        for table in tables:
            self._ids[table].append(sample.video_id)
            self._waiting[table].append(sample)
            self._waiting_rows += 1 + len(sample.annotations)
        if self._waiting_rows >= GROUP_ROWS:
            self._flush()

    def _flush(self) -> None:
        for table, samples in self._waiting.items():
            if table != "annotations":
                self._batches[table].append(sample_batches(self._dataset, samples)[table])
            elif rows := Annotations.concatenate([own.annotations for own in samples]):
                spans = [Span(own.video_id, own.frame_count - 1, 0, len(own.annotations)) for own in samples]
                # Every row has its id already.
                self._batches[table].append(annotations_batch(self._dataset, rows, spans, id_seed=""))
        self._waiting.clear()
        self._waiting_rows = 0

    def applied(self, staging: Staging, stored: PartSelection) -> Part | None:
        self._flush()
        ids = stored.columns("samples", ["video_id"])[0].combine_chunks()

        def changes(table: str) -> Changes:
            owners = stored.owners(table)
            inserted = [
                NumberedRows(owners.searchsorted(pc.index_in(rows["video_id"], ids).to_numpy()), rows)
                for rows in self._batches[table]
            ]
            is_replaced = np.asarray(pc.is_in(ids, pa.array(self._ids[table], pa.string())), bool)
            return Changes(removed=is_replaced[owners], inserted=inserted)

        return changed_part(staging, stored.part, {table: changes(table) for table in self._ids})


def without_samples(staging: Staging, stored: PartSelection, video_ids: Collection[str]) -> Part | None:
    ids = stored.columns("samples", ["video_id"])[0].combine_chunks()
    gone = np.asarray(pc.is_in(ids, pa.array(video_ids, pa.string())), bool)
    changes = {table: Changes(removed=gone[stored.owners(table)]) for table in SAMPLE_TABLES}
    return changed_part(staging, stored.part, changes)
