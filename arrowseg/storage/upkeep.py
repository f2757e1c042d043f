"""Changes to whole datasets and versions: drop, restore, relocate and compact."""

from collections.abc import Iterator, Sequence
from itertools import chain

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from arrowseg.diagnostics.errors import DataError, unknown_name
from arrowseg.io.volumes.addresses import PathLike, plain_location
from arrowseg.io.volumes.location import Location
from arrowseg.masks.codecs import check_codec, headers
from arrowseg.masks.runs import Runs
from arrowseg.masks.spans import decodable_spans
from arrowseg.model.tables import SAMPLE_TABLES
from arrowseg.storage import checksums, log
from arrowseg.storage.changes import Changes, NumberedRows, changed_batches
from arrowseg.storage.deliveries import compacted, following_parts
from arrowseg.storage.files import Staging, check_file, read_batches, read_table, reading, write_file
from arrowseg.storage.manifest import DatasetEntry, File, Part
from arrowseg.storage.moves import Move
from arrowseg.storage.sink import PART_BYTES, PART_ROWS
from arrowseg.storage.snapshot import Snapshot
from arrowseg.storage.transaction import Transaction


def drop(base: Snapshot, name: str) -> Snapshot:
    samples = sum(part.samples.rows for part in base.manifest.dataset(name).parts)
    with Transaction(base, "drop") as transaction:
        summary = f"dropped {samples:,} samples"
        return transaction.commit([name], lambda newest: {name: None}, summary, removes_samples=True)


def restore(base: Snapshot, version: int) -> Snapshot:
    old = log.read_kept(base.home, version)
    Snapshot(base.home, old).check_files()
    restored: dict[str, DatasetEntry | None] = {entry.name: entry for entry in old.datasets}
    names = dict.fromkeys(entry.name for entry in (*old.datasets, *base.manifest.datasets))
    changed = [name for name in names if old.find(name) != base.manifest.find(name)]
    then, now = ({entry.name: entry.file for entry in own.tables} for own in (old, base.manifest))
    tables = {name: then.get(name) for name in (*now, *then) if then.get(name) != now.get(name)}
    with Transaction(base, "restore") as transaction:
        return transaction.commit(
            changed,
            lambda newest: restored,
            f"restored version {version}",
            tables=tables,
            removes_samples=True,
        )


def relocate(base: Snapshot, old: PathLike, new: PathLike) -> Snapshot:
    """Replace `old` with `new` in every image root and source that is `old` or lies below it."""
    move = Move(plain_location(old), plain_location(new))
    entries = base.manifest.datasets
    known = [address for entry in entries for address in (*entry.roots, *entry.sources)]
    if not any(map(move.takes, known)):
        raise unknown_name("image root or source at or below", str(move.old), known)
    moved = {entry.name: move.apply(entry) for entry in entries}
    changes: dict[str, DatasetEntry | None] = {
        entry.name: moved[entry.name]
        for entry in entries
        if moved[entry.name] != entry or any(map(move.takes, entry.roots))
    }
    if not changes and move.old != move.new:
        raise DataError(
            f"{move.new} holds no source that was in {move.old}. Give the place that it moved to."
        )
    with Transaction(base, "relocate") as transaction:
        return transaction.commit(list(changes), lambda newest: changes, f"moved {move.old} to {move.new}")


def compact(base: Snapshot, entries: Sequence[DatasetEntry], codec: str | None) -> Snapshot:
    """Merge neighbouring small parts, and encode masks again if a codec is given."""
    if codec is not None:
        check_codec(codec)
    with Transaction(base, "compact") as transaction:
        changes: dict[str, DatasetEntry | None] = {}
        before = after = 0
        for entry in entries:
            groups = list(_neighbours(entry.parts))
            parts = tuple(_merge(transaction.staging, group, codec) for group in groups)
            if parts != entry.parts:
                delivery = entry.delivery and compacted(
                    transaction.staging, following_parts(entry.delivery, zip(groups, parts, strict=True))
                )
                changes[entry.name] = msgspec.structs.replace(entry, parts=parts, delivery=delivery)
                before, after = before + len(entry.parts), after + len(parts)
        if not changes:
            return base
        summary = f"rewrote {before:,} parts as {after:,}" + (f" with {codec}" if codec else "")
        return transaction.commit(list(changes), lambda newest: changes, summary)


def _neighbours(parts: Sequence[Part]) -> Iterator[list[Part]]:
    group: list[Part] = []
    rows = size = 0
    for part in parts:
        files = [file for table in SAMPLE_TABLES if (file := part.file(table))]
        part_rows, part_size = max(file.rows for file in files), sum(file.bytes for file in files)
        if group and (rows + part_rows > PART_ROWS or size + part_size > PART_BYTES):
            yield group
            group, rows, size = [], 0, 0
        group.append(part)
        rows, size = rows + part_rows, size + part_size
    if group:
        yield group


def _merge(staging: Staging, parts: list[Part], codec: str | None) -> Part:
    home = staging.home

    def merged(table: str) -> File | None:
        files = [file for part in parts if (file := part.file(table))]
        own_codec = codec if table == "annotations" else None
        if len(files) == 1 and not own_codec:
            return _with_checksum(staging, files[0])
        streams = (
            changed_batches(home, file, Changes([_recoded(home, file, own_codec)] if own_codec else ()))
            for file in files
        )
        new = write_file(staging, table, chain.from_iterable(streams))
        is_same = new and [file.sha256 for file in files] == [new.sha256]
        return _with_checksum(staging, files[0]) if is_same else new

    return msgspec.structs.replace(
        parts[0],
        **{table: merged(table) for table in SAMPLE_TABLES},
        max_segment_id=max(part.max_segment_id for part in parts),
        max_sample_rows=max(part.max_sample_rows for part in parts),
    )


def _with_checksum(staging: Staging, file: File) -> File:
    """A file that arrowseg 0.1 listed has only its SHA-256, so all of it must be read to check any of it."""
    if file.crc32_without_blobs is not None:
        return file
    check_file(staging.home, file)
    with reading(staging.home, file):
        crc = checksums.crc32_without_blobs(staging.home, file)
    return msgspec.structs.replace(file, crc32_without_blobs=crc)


def _recoded(home: Location, file: File, codec: str) -> Iterator[NumberedRows]:
    is_mask = pc.equal(read_table(home, file, "annotations", ["kind"])[0], "mask").to_numpy()
    numbers = np.flatnonzero(is_mask)
    for batch in read_batches(home, file, ["mask"], is_mask):
        for span in decodable_spans(headers(batch[0]).crop_pixels):
            runs = Runs.decode(batch[0][span])
            values = {"mask": pa.array(runs.encode(codec), pa.large_binary()), "area": runs.areas}
            yield NumberedRows(numbers[span], pa.record_batch(values))
        numbers = numbers[len(batch) :]
