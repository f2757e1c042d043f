"""What reading at random and appending cost, counted in reads."""

import os
import random

import numpy as np
import pytest

from arrowseg import DataError, Store, StoreError
from arrowseg.io.record_arrays import RecordArrays
from arrowseg.storage import blob_index, files
from tests.builders import append, photo_of, write_seamseg


@pytest.fixture
def reads(monkeypatch):
    """The columns of each row group that is read from now on."""
    found, read_group = [], files.read_group

    def noted(parquet, group, columns):
        found.append(columns)
        return read_group(parquet, group, columns)

    for module in (files, blob_index):
        monkeypatch.setattr(module, "read_group", noted)
    return found


@pytest.fixture
def embedded(tmp_path):
    scenes = write_seamseg(tmp_path / "streets", 12, photos=True)
    store = Store.create(tmp_path / "store")
    store.ingest(tmp_path / "streets", embed=True)
    return store, scenes


@pytest.mark.parametrize("is_listed", [True, False])
def test_an_embedded_photo_is_read_without_its_neighbours(
    small_files, request, monkeypatch, reads, is_listed
):
    if not is_listed:  # As in a file of an earlier release.
        monkeypatch.setattr("arrowseg.storage.blob_sums.footer_entry", lambda groups: {})
    store, scenes = request.getfixturevalue("embedded")
    reads.clear()
    for frame in store.select().frames()[::-1]:
        assert np.array_equal(frame.image(), photo_of(scenes[frame.video_id][0]))
    assert any(columns is None or "data" in columns for columns in reads) != is_listed


def test_a_damaged_embedded_photo_is_an_error(embedded, tmp_path):
    frames, [file] = embedded[0].select().frames(), tmp_path.glob("store/_data/assets/*")
    frames[0].image()
    photo = (tmp_path / "streets/img/0005.png").read_bytes()
    file.write_bytes(file.read_bytes().replace(photo, photo[:-1] + b"!"))
    with pytest.raises(StoreError, match=file.name):
        frames[5].image()


def test_rows_past_those_that_fit_in_memory_are_read_only_once(small_files, embedded, monkeypatch, reads):
    monkeypatch.setattr(blob_index, "RecordArrays", lambda in_memory: RecordArrays(20))
    store, scenes = embedded
    frames = store.select().frames()
    for epoch in range(2):
        reads.clear()
        for number in random.Random(epoch).sample(range(len(frames)), len(frames)):
            assert np.array_equal(frames[number].label_map(), scenes[frames[number].video_id][0])
        assert bool(reads) == (epoch == 0)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_and_its_parent_keep_their_own_arrays_on_disk():
    arrays, dtype = RecordArrays(0), np.dtype(np.int64)
    shared = arrays.new("shared", 4, dtype)
    shared[0:4] = np.arange(4)
    ours = arrays.new("ours", 4, dtype)
    ours[0:4] = np.full(4, 7)
    if not (child := os.fork()):
        try:
            arrays.new("theirs", 4, dtype)[0:4] = np.full(4, 9)
            os._exit(shared.take(np.array([3, 1])).tolist() != [3, 1])
        finally:
            os._exit(2)
    later = arrays.new("later", 4, dtype)
    later[0:4] = np.full(4, 8)
    assert os.waitpid(child, 0)[1] == 0
    assert (ours[1:3].tolist(), later[0:4].tolist()) == ([7, 7], [8] * 4)


def test_an_append_reads_no_more_as_appends_pile_up_and_still_knows_every_id(tmp_path, reads):
    store, costs = Store.create(tmp_path), []
    for number in range(8):
        reads.clear()
        append(store, str(number))
        costs.append(len(reads))
    assert costs[7] == costs[2]
    with pytest.raises(DataError, match="already has the sample '4'"):
        append(store, "4")
