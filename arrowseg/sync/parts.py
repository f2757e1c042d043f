"""Putting merged samples in the places of stored ones, and taking samples out."""

from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from arrowseg.model.records import Sample
from arrowseg.model.tables import SAMPLE_TABLES, SAMPLES
from arrowseg.storage.changes import Changes, NumberedRows, changed_part
from arrowseg.storage.files import Staging, read_batches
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


def with_samples_replaced(
    staging: Staging, stored: PartSelection, new: Sequence[Part], changed: Mapping[str, Collection[str]]
) -> Part:
    """`changed` has the samples whose rows of each table are replaced. `new` has those, in the same order."""
    ids = stored.columns("samples", ["video_id"])[0].combine_chunks()

    def changes(table: str) -> Changes:
        wanted, owners = pa.array(changed[table], pa.string()), stored.owners(table)

        def inserted() -> Iterator[NumberedRows]:
            for batch in (batch for part in new for batch in read_batches(staging.home, part.file(table))):
                rows = batch.filter(pc.is_in(batch["video_id"], wanted))
                yield NumberedRows(owners.searchsorted(pc.index_in(rows["video_id"], ids).to_numpy()), rows)

        return Changes(removed=np.asarray(pc.is_in(ids, wanted), bool)[owners], inserted=inserted())

    part = changed_part(staging, stored.part, {table: changes(table) for table in changed})
    assert part is not None
    return part


def without_samples(staging: Staging, stored: PartSelection, video_ids: Collection[str]) -> Part | None:
    ids = stored.columns("samples", ["video_id"])[0].combine_chunks()
    gone = np.asarray(pc.is_in(ids, pa.array(video_ids, pa.string())), bool)
    changes = {table: Changes(removed=gone[stored.owners(table)]) for table in SAMPLE_TABLES}
    return changed_part(staging, stored.part, changes)
