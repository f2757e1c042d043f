"""Reading exported tables back, a row group at a time."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from arrowseg.diagnostics.errors import DataError
from arrowseg.formats.common.gaps import note_other_entries
from arrowseg.formats.common.interface import DatasetPlan, Item, ReadContext, Source
from arrowseg.formats.common.pairing import files_by_stem
from arrowseg.formats.common.reading import blame
from arrowseg.formats.common.stored_rows import measure, open_table, typed
from arrowseg.io.volumes.location import Location
from arrowseg.model import batches
from arrowseg.model.annotations import Annotations
from arrowseg.model.meaning import Meaning
from arrowseg.model.records import Dataset, Label, Sample
from arrowseg.model.released import released_meaning
from arrowseg.model.tables import MEANINGS_KEY, SAMPLE_TABLES, SCHEMAS


class _Span(NamedTuple):
    """Neighbouring rows of one sample, in one row group."""

    table: str
    file: str
    group: int
    start: int
    stop: int


def detect(path: Location) -> bool:
    # A store's `current/` has the same folders, and reads just as well.
    return all(
        any(entry.name.endswith(".parquet") for entry in (path / table).entries(limit=20))
        for table in ("datasets", "samples")
    )


def plan(source: Source) -> list[DatasetPlan[list[_Span]]]:
    root = source.path
    note_other_entries(root, SCHEMAS, source.notices)
    files = {
        table: list(files_by_stem(root / table, [".parquet"], source.notices).values()) for table in SCHEMAS
    }
    if absent := [table for table, names in files.items() if not names]:
        raise DataError(
            f"{root} has no Parquet files in {absent[0]}/. Copy the whole export, or export it again."
        )
    spans: dict[str, dict[str, list[_Span]]] = defaultdict(dict)
    for table in SAMPLE_TABLES:
        for name in files[table]:
            for dataset, video_id, span in _spans(root, table, name):
                if table != "samples" and video_id not in spans[dataset]:
                    raise DataError(
                        f"{root / table / name} has rows of {video_id!r}, which samples/ lacks. "
                        "Copy the whole export."
                    )
                spans[dataset].setdefault(video_id, []).append(span)
    labels: dict[str, list[Label]] = defaultdict(list)
    for row in _all_rows(root, "labels", files["labels"]):
        labels[row.pop("dataset")].append(Label(**row))
    plans = []
    meanings = _meanings(root, files["datasets"])
    for row in _all_rows(root, "datasets", files["datasets"]):
        name = row["dataset"]
        original = Dataset(
            name, row["format"], tuple(row["roots"]), row["void_id"], row["extra"], tuple(labels[name])
        )
        items = [Item(video_id, own) for video_id, own in spans.pop(name, {}).items()]
        meaning = meanings.get(name) or released_meaning(original)
        plan = DatasetPlan(name, items, _Reader(root, len(original.roots)), None, root, labels[name])
        plans.append(
            replace(plan, void_id=row["void_id"], extra=row["extra"], meaning=meaning, original=original)
        )
    if spans:
        raise DataError(
            f"{root} has samples of {next(iter(spans))!r}, which datasets/ lacks. Copy the whole export."
        )
    return plans


@contextmanager
def _opened(file: Location, table: str) -> Iterator[Any]:
    with blame(file), file.open() as stream, open_table(stream, SCHEMAS[table], table) as parquet:
        yield parquet


def _all_rows(root: Location, table: str, names: Sequence[str]) -> list[dict[str, Any]]:
    rows = []
    for name in names:
        with _opened(root / table / name, table) as parquet:
            rows += typed(parquet.read(use_threads=False), SCHEMAS[table]).to_pylist()
    return rows


def _meanings(root: Location, names: Sequence[str]) -> dict[str, Meaning]:
    meanings: dict[str, Meaning] = {}
    for name in names:
        with _opened(root / "datasets" / name, "datasets") as parquet:
            text = (parquet.schema_arrow.metadata or {}).get(MEANINGS_KEY, b"{}")
            meanings |= msgspec.json.decode(text, type=dict[str, Meaning])
    return meanings


def _spans(root: Location, table: str, name: str) -> list[tuple[str, str, _Span]]:
    found = []
    with _opened(root / table / name, table) as parquet:
        for group in range(parquet.num_row_groups):
            keys = parquet.read_row_group(group, ["dataset", "video_id"], use_threads=False)
            columns = [
                keys[column].cast(pa.string()).fill_null("").combine_chunks()
                for column in ("dataset", "video_id")
            ]
            edges = [0, *np.union1d(*(pc.run_end_encode(column).run_ends for column in columns)).tolist()]
            datasets, ids = (column.take(pa.array(edges[:-1], pa.int64())).to_pylist() for column in columns)
            spans = (_Span(table, name, group, start, stop) for start, stop in pairwise(edges))
            found += list(zip(datasets, ids, spans, strict=True))
    return found


@dataclass(frozen=True)
class _Reader:
    root: Location
    root_count: int

    def __call__(self, item: Item[list[_Span]], context: ReadContext) -> Sample:
        pieces: dict[str, list[pa.RecordBatch]] = defaultdict(list)
        for span in item.payload:
            pieces[span.table].append(self._group(span, context).slice(span.start, span.stop - span.start))
        with blame(f"{self.root}, sample {item.video_id!r}"):
            sample, *repeats = (
                sample for batch in pieces["samples"] for sample in batches.sample_records(batch)
            )
            assets = [asset for batch in pieces["assets"] for asset in batches.asset_records(batch)]
            if repeats:
                raise DataError("it is listed more than once. Keep the files of one export only.")
            if not all(
                0 <= asset.root_id < self.root_count and 0 <= asset.frame < sample.frame_count
                for asset in assets
            ):
                raise DataError("an image has a root_id or a frame that does not exist. Export it again.")
            rows = Annotations.concatenate(list(map(batches.annotation_columns, pieces["annotations"])))
            splits = [split for batch in pieces["splits"] for split in batch["split"].to_pylist()]
            return msgspec.structs.replace(
                sample, splits=splits, assets=assets, annotations=_checked(rows, context.codec)
            )

    def _group(self, span: _Span, context: ReadContext) -> pa.RecordBatch:
        """Samples come in the order of their rows, so each table's last row group is all that is kept."""
        place, rows = context.memory.get(span.table, (None, None))
        if place != (span.file, span.group):
            with _opened(self.root / span.table / span.file, span.table) as parquet:
                group = parquet.read_row_group(span.group, use_threads=False)
                [rows] = typed(group, SCHEMAS[span.table]).to_batches()
            context.memory[span.table] = (span.file, span.group), rows
        return rows


def _checked(rows: Annotations, codec: str) -> Annotations:
    """The rows, once each blob is known to be what its row says."""
    masked, stored = rows.where(rows.has_mask), []
    measured = measure([blob for blob in masked.mask if blob is not None], codec)
    for kind, given_area, given_box, (blob, area, box) in zip(
        masked.kind, masked.area, masked.box, measured, strict=True
    ):
        if area != given_area or (kind == "mask" and given_box not in (None, box)):
            raise DataError("the area or the box of a mask is not that of its pixels. Export it again.")
        stored.append(blob)
    blobs = iter(stored)
    return rows.replace(mask=[blob and next(blobs) for blob in rows.mask], mask_codec=[None] * len(rows))
