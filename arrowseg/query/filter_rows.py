"""The samples and rows that a filter chooses, and their order."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from arrowseg.diagnostics.errors import UsageError
from arrowseg.query.engine import Engine
from arrowseg.query.filter_sql import run_filter
from arrowseg.query.filters import Draw, Filter, Limit
from arrowseg.query.near import rows_near
from arrowseg.query.tables import OWN_PREFIX
from arrowseg.read.order import Order
from arrowseg.storage.manifest import File
from arrowseg.storage.selections import PartSelection, RowSet

_BATCH_ROWS = 1 << 17
# A row's key is the number of its selection, shifted by this, plus its number in its file.
_ROW_BITS = 32
_KEY = f"(file_index::BIGINT << {_ROW_BITS}) + file_row_number"


def count_rows(engine: Engine, filter_: Filter) -> int:
    return sum(selected.annotations.count for selected in select_parts(engine, filter_))


def count_labels(engine: Engine, filter_: Filter) -> list[tuple[str, str, int]]:
    """The number of rows of each dataset and label, commonest first."""
    counts: Counter[tuple[str, str]] = Counter()
    for selected in select_parts(engine, filter_):
        for batch in selected.batches("annotations", ["label"]):
            for found in batch["label"].value_counts().to_pylist():
                counts[selected.dataset, found["values"]] += found["counts"]
    return sorted(((*key, count) for key, count in counts.items()), key=lambda row: (-row[2], row))


def check_sql(engine: Engine, filter_: Filter) -> None:
    """Have DuckDB look at the conditions and the order, even if no row would reach them."""
    files = engine.snapshot.manifest.files("annotations")[:1]
    if not files and (filter_.conditions or filter_.order):
        raise UsageError("This store has no annotations yet, so there is nothing to filter or to sort.")
    if files:
        with engine.errors():
            order = f"ORDER BY {filter_.order}\n" if filter_.order else ""
            run_filter(engine, filter_, "annotations", files, "1", f"{order} LIMIT 0").fetchall()


def select_parts(engine: Engine, filter_: Filter) -> list[PartSelection]:
    """For each part with a chosen sample: those samples, and their rows that match."""
    snapshot, source = engine.snapshot, filter_.source
    if source is None:
        among = [
            PartSelection.everything(snapshot.home, entry.name, part)
            for entry in snapshot.manifest.datasets
            for part in entry.parts
        ]
    else:
        among = _drawn(engine, source) if isinstance(source, Draw) else _first(engine, source)
    return narrow_parts(engine, filter_, among)


def narrow_parts(engine: Engine, filter_: Filter, among: Sequence[PartSelection]) -> list[PartSelection]:
    """What passes the filter, out of rows that are chosen already. Those stand in for its `source`."""
    names = {entry.name for entry in filter_.datasets(engine.snapshot)}
    among = [selected for selected in among if selected.dataset in names]
    samples = _matches(engine, filter_, "samples", [selected.part.samples for selected in among])
    among = [replace(own, samples=own.samples & samples[own.part.samples]) for own in among]
    among = [selected for selected in among if selected.samples.count]
    if filter_.on("samples").conditions:
        among = [own.narrowed(own.samples.flags(), own.owners("annotations")) for own in among]
    if filter_.hides_rejected:
        among = [replace(own, annotations=own.annotations & own.unrejected()) for own in among]
    for circle in filter_.circles:
        among = [rows_near(own, circle) for own in among]
    files = [own.part.annotations for own in among if own.part.annotations and own.annotations.count]
    rows = _matches(engine, filter_, "annotations", files)
    return [
        replace(own, annotations=own.annotations & rows[own.part.annotations])
        if own.part.annotations in rows
        else own
        for own in among
    ]


def _matches(engine: Engine, filter_: Filter, table: str, files: list[File]) -> dict[File, RowSet]:
    """DuckDB reads only the filter's columns, and gives row numbers. Blobs are read later, by pyarrow."""
    if not files or filter_.on(table).takes_whole_datasets:
        return {file: RowSet.everything(file.rows) for file in files}
    with engine.errors():
        result = run_filter(engine, filter_, table, files, "file_index::BIGINT, file_row_number")
        starts = np.cumsum([0, *((file.rows + 7) // 8 for file in files)])
        bits = np.zeros(starts[-1], np.uint8)
        for batch in result.to_arrow_reader(_BATCH_ROWS):
            index, row = batch[0].to_numpy(), batch[1].to_numpy()
            np.add.at(bits, starts[index] + (row >> 3), (128 >> (row & 7)).astype(np.uint8))
    return {
        file: RowSet.of(np.unpackbits(bits[start:], count=file.rows).view(bool))
        for file, start in zip(files, starts, strict=False)
    }


def _drawn(engine: Engine, draw: Draw) -> list[PartSelection]:
    """The samples whose ids hash lowest, so the choice depends on nothing but the ids and the seed."""
    selections = select_parts(engine, draw.among)
    flags = [
        own.samples_with_rows() if draw.among.chooses_rows else own.samples.flags() for own in selections
    ]
    digests = b"".join(
        hashlib.blake2b(f"{draw.seed}\0{video_id}".encode(), digest_size=8).digest()
        for selected, wanted in zip(selections, flags, strict=True)
        for video_id in selected.columns("samples", ["video_id"])[0].filter(wanted).to_pylist()
    )
    hashes = np.frombuffer(digests, "<u8")
    count = round((draw.fraction or 0) * len(hashes)) if draw.count is None else draw.count
    is_drawn = np.zeros(len(hashes), bool)
    is_drawn[np.argsort(hashes, kind="stable")[:count]] = True
    drawn, start = [], 0
    for selected, wanted in zip(selections, flags, strict=True):
        stop = start + int(wanted.sum())
        if is_drawn[start:stop].any():
            wanted[wanted.nonzero()] = is_drawn[start:stop]
            drawn.append(selected.narrowed(wanted, selected.owners("annotations")))
        start = stop
    return drawn


def _first(engine: Engine, limit: Limit) -> list[PartSelection]:
    selections = select_parts(engine, limit.among)
    with_rows = [selected for selected in selections if selected.annotations.count]
    keys = np.sort(_keys_in_order(engine, limit.among, with_rows, limit.count))
    edges = np.searchsorted(keys, np.arange(len(with_rows) + 1) << _ROW_BITS)
    kept = {}
    for number, selected in enumerate(with_rows):
        flags = np.zeros(selected.annotations.size, bool)
        flags[keys[edges[number] : edges[number + 1]] - (number << _ROW_BITS)] = True
        kept[selected.part] = RowSet.of(flags)
    return [replace(own, annotations=kept.get(own.part, own.annotations)) for own in selections]


def find_order(engine: Engine, filter_: Filter, selections: Sequence[PartSelection]) -> Order | None:
    """None if it is the stored order."""
    if filter_.order is None:
        return None
    keys = _keys_in_order(engine, filter_, [own for own in selections if own.annotations.count], None)
    if len(keys) != sum(own.annotations.count for own in selections):
        raise UsageError(f"The order {filter_.order!r} must give one value for each row. Leave out unnest.")
    return Order(np.argsort(keys), () if isinstance(filter_.order, str) else filter_.order)


def _keys_in_order(
    engine: Engine, filter_: Filter, selections: Sequence[PartSelection], limit: int | None
) -> NDArray[np.int64]:
    """The keys of the first selected rows. Rows that tie stay in stored order."""
    if not isinstance(filter_.order, str) or not selections:
        keys = _stored_keys(selections, limit if filter_.order is None else None)
        if filter_.order and selections:
            ids = [
                batch[0] for selected in selections for batch in selected.batches("annotations", ["video_id"])
            ]
            places = pc.index_in(pa.chunked_array(ids), pa.array(filter_.order, pa.string()))
            keys = keys[np.argsort(places.to_numpy(), kind="stable")]
        return keys[:limit]
    chosen = Filter(tables=filter_.tables)
    if any(selected.annotations.bitmap for selected in selections):
        chosen = chosen.with_condition(f"{_KEY} IN (FROM {OWN_PREFIX}keys)", None)
        chosen = chosen.with_tables({f"{OWN_PREFIX}keys": pa.table({"key": _stored_keys(selections, None)})})
    files = [file for selected in selections if (file := selected.part.annotations)]
    tail = f"ORDER BY {filter_.order}\n, {_KEY}" + ("" if limit is None else f" LIMIT {limit}")
    with engine.errors():
        found = run_filter(engine, chosen, "annotations", files, _KEY, tail).to_arrow_table()
    return np.asarray(found[0].to_numpy())


def _stored_keys(selections: Sequence[PartSelection], enough: int | None) -> NDArray[np.int64]:
    keys, count = [np.zeros(0, np.int64)], 0
    for number, selected in enumerate(selections):
        if enough is not None and count >= enough:
            break
        keys.append(np.flatnonzero(selected.annotations.flags()) + (number << _ROW_BITS))
        count += selected.annotations.count
    return np.concatenate(keys)
