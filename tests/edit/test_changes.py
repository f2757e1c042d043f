"""The one way to change rows, against the same changes made to lists."""

from itertools import pairwise

import numpy as np
import pyarrow as pa
import pytest

from arrowseg import Store, masks
from arrowseg.model.tables import ANNOTATIONS
from arrowseg.storage.changes import Changes, NumberedRows, changed_part
from arrowseg.storage.files import read_table
from arrowseg.storage.snapshot import open_snapshot
from arrowseg.storage.transaction import Transaction
from tests.builders import rectangle, rows_of


def boxes(folder, count):
    store = Store.create(folder / "store")
    with store.write("a") as writer:
        writer.add_sample("s", width=32, height=24)
        writer.add_annotations([{"label": "x", "box": (0, 0, 1, 1)}] * count, "s")
    return store


def applied(store, changes):
    base = open_snapshot(store.path, None)
    with Transaction(base, "test") as transaction:
        part = changed_part(transaction.staging, base.manifest.datasets[0].parts[0], {"annotations": changes})
        return part, read_table(base.home, part.annotations, "annotations").to_pylist()


def stream(random, numbers, values):
    """In batches of any size, some of them empty."""
    batch = pa.RecordBatch.from_pylist(values, pa.schema(map(ANNOTATIONS.field, values[0])))
    edges = [0, *np.sort(random.integers(0, len(numbers), 4)).tolist(), len(numbers)]
    return (NumberedRows(numbers[a:b], batch[a:b]) for a, b in pairwise(edges))


@pytest.mark.parametrize("seed", range(6))
def test_rows_are_set_removed_and_inserted_at_once(tmp_path, small_files, seed):
    random, store = np.random.default_rng(seed), boxes(tmp_path, 30)
    rows = rows_of(store)
    removed = random.random(30) < 0.3
    masked, moved = map(np.sort, np.split(random.permutation(np.flatnonzero(~removed))[:12], 2))
    places = np.sort([0, 30, 30, *random.integers(0, 31, 8)])
    new = [rows[0] | {"annotation_id": n, "segment_id": 500 + n} for n in range(len(places))]
    blobs = [{"mask": masks.encode(rectangle(1, 2, n + 2, 5))} for n in masked.tolist()]
    corners = [{"x1": n + 0.5, "y1": 3.0} for n in moved.tolist()]
    assigned = [stream(random, masked, blobs), stream(random, moved, corners)]
    part, found = applied(store, Changes(assigned, removed, stream(random, places, new)))

    for n, blob in zip(masked.tolist(), blobs, strict=True):
        rows[n] |= blob | {"kind": "mask", "mask_codec": "bitpack_zstd", "area": 3 * (n + 1)}
        rows[n] |= {"x0": 1, "y0": 2, "x1": n + 2, "y1": 5}
    for n, own in zip(moved.tolist(), corners, strict=True):
        rows[n] |= own | {"area": round(3 * n + 1.5)}
    expected = []
    for n in range(31):
        expected += [row for place, row in zip(places, new, strict=True) if place == n]
        expected += [rows[n]] if n < 30 and not removed[n] else []
    assert found == expected
    assert (part.max_segment_id, part.max_sample_rows) == (510, max(30, len(expected)))


def test_a_file_that_nothing_changes_is_kept(tmp_path):
    store = boxes(tmp_path, 3)
    part, _ = applied(store, Changes([iter(())], np.zeros(3, bool), iter(())))
    assert part == open_snapshot(store.path, None).manifest.datasets[0].parts[0]


def test_a_long_value_takes_room_only_in_the_rows_that_get_it(tmp_path):
    store = boxes(tmp_path, 4096)
    # For every row of the group, this would be past the 2 GiB that a column of text holds.
    assert store.select().limit(1).update(extra={"notes": "x" * 600_000}) == 1
    assert store.select("length(extra) > 600000").count() == 1
