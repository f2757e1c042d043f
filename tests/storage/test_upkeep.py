import errno
import json
import os
import time
from datetime import timedelta

import numpy as np
import pytest

from arrowseg import DataError, Store, StoreError, UsageError
from arrowseg.io.volumes.disk import Disk
from arrowseg.storage import writers
from tests.builders import append, files_of, photo_of, rows_of, seamseg_store


def data_files(store):
    return {file.path for _, file in store._snapshot.manifest.all_files()}


def test_an_edit_rewrites_only_the_files_that_it_touches(tmp_path, small_files):
    store, _ = seamseg_store(tmp_path, 12)
    rows, before = rows_of(store), data_files(store)
    chosen = store.select("segment_id = 1", video_id="0007")
    assert chosen.relabel("tram") == 1
    assert sorted(path.split("/")[1] for path in data_files(store) - before) == [
        "annotations",
        "deliveries",
        "deliveries",
        "labels",
    ]
    is_chosen = [(row["video_id"], row["segment_id"]) == ("0007", 1) for row in rows]
    assert rows_of(store) == [
        row | {"label": "tram"} if hit else row for row, hit in zip(rows, is_chosen, strict=True)
    ]
    before = data_files(store)
    assert (chosen.delete(), len(data_files(store) - before)) == (1, 1)
    assert (chosen.delete(), store.version) == (0, 3)
    assert [version.operation for version in store.history()] == ["create", "ingest", "relabel", "delete"]
    assert rows_of(Store.open(store.path, version=1)) == rows


def test_a_new_label_takes_the_next_id_and_inherits_is_thing(streets):
    store, _ = streets
    store.select().relabel({"car": "vehicle", "sky": "road"})
    assert store.sql("SELECT label_id, is_thing FROM labels WHERE label = 'vehicle'").fetchall() == [
        (4, True)
    ]
    assert {row["label"] for row in rows_of(store)} == {"vehicle", "road", "person"}
    with pytest.raises(UsageError, match="Did you mean 'person'"):
        store.select().relabel({"persons": "x"})


def test_delete_without_a_row_filter_removes_samples_from_every_table(streets):
    store, _ = streets
    store.select(split="val").delete()
    for table in ("annotations", "samples", "splits", "assets"):
        assert {row["video_id"] for row in rows_of(store, table)} == {"0001", "0002", "0004", "0005"}


def test_compact_merges_files_and_changes_codec_but_no_row(tmp_path):
    store = Store.create(tmp_path)
    for name in "cab":
        append(store, name)
    rows = rows_of(store)
    store.compact()
    assert (rows_of(store), len(data_files(store))) == (rows, 3)
    store.compact(codec="edge_delta")
    assert {row["mask_codec"] for row in rows_of(store)} == {"edge_delta"}
    store.compact(codec="bitpack_zstd")
    version = store.version
    store.compact(codec="bitpack_zstd")
    assert (rows_of(store), store.version) == (rows, version)


def test_vacuum_spares_seven_days_and_only_reports_unless_told(streets, tmp_path, monkeypatch):
    store, _ = streets
    old = data_files(store)
    store.select(label="car").delete()
    orphan, stranger = (f"_data/annotations/{name}.parquet" for name in (f"{'0' * 28}-{'0' * 12}", "mine"))
    for path in (orphan, stranger):
        (tmp_path / "store" / path).write_text("x")
    now = time.time()
    monkeypatch.setattr(time, "time", lambda: now + 6.9 * 86400)
    assert store.vacuum(dry_run=False).files == ()
    monkeypatch.setattr(time, "time", lambda: now + 7.1 * 86400)
    before = files_of(tmp_path / "store")
    assert set(store.vacuum().files) == {orphan, *(old - data_files(store))}
    assert files_of(tmp_path / "store") == before
    store.vacuum(dry_run=False)
    assert {str(path) for path in files_of(tmp_path / "store") if path.parts[0] == "_data"} == {
        stranger,
        *data_files(store),
    }
    assert [version.kept for version in store.history()] == [False, False, True, True]
    with pytest.raises(StoreError, match="vacuumed"):
        store.restore(1)


def test_relocate_mends_a_moved_source(streets, tmp_path):
    store, scenes = streets
    os.rename(tmp_path / "streets", tmp_path / "moved")
    with pytest.raises(DataError, match="not a folder"):
        store.relocate(tmp_path / "streets", tmp_path / "typo")
    with pytest.raises(UsageError, match="no image root"):
        store.relocate(tmp_path / "street", tmp_path / "moved")
    store.relocate(tmp_path / "streets", tmp_path / "moved")
    assert np.array_equal(store.select().frames()[0].image(), photo_of(scenes["0000"][0]))


def test_restore_brings_back_the_order_of_the_datasets(streets):
    store, _ = streets
    append(store, "a")
    rows = rows_of(store)
    store.drop("streets")
    store.restore(np.int64(2))
    assert rows_of(store) == rows


def test_a_store_that_needs_a_newer_writer_is_read_but_not_changed(streets, tmp_path):
    manifest = tmp_path / "store/_log" / f"{1:020}.json"
    later = json.loads(manifest.read_text()) | {"writer_version": 99, "later": True}
    del later["checksum"]
    manifest.write_text(json.dumps(later))
    store = Store.open(tmp_path / "store")
    assert store.select().count() == streets[0].select().count()
    with pytest.raises(StoreError, match="Upgrade arrowseg to write"):
        store.drop("streets")


def test_vacuum_shrinks_the_log_and_keeps_every_number_and_the_history(tmp_path):
    store = Store.create(tmp_path / "store")
    for number in range(40):
        append(store, str(number))
    store.compact()
    before = [(version.version, version.summary) for version in store.history()]
    store.vacuum(retain=timedelta(0), dry_run=False)
    outside = [file.lstat().st_size for file in tmp_path.glob("store/_[!d]*/**/*") if not file.is_dir()]
    assert sum(outside) < 1000 * store.version
    assert [(version.version, version.summary) for version in store.history()[:-1]] == before
    append(store, "more")
    assert (store.version, store.select().count(), store.validate(deep=True).ok) == (43, 41, True)
    max(tmp_path.glob("store/_log/*.json")).write_text("{")
    with pytest.raises(StoreError, match="vacuumed"):
        Store.open(store.path, 20)


def test_one_fast_clock_neither_stops_vacuum_nor_dates_later_versions(tmp_path, monkeypatch):
    store = Store.create(tmp_path / "store")
    append(store, "a")
    with monkeypatch.context() as patch:
        patch.setattr(
            "arrowseg.storage.transaction._commit_time", lambda previous: previous + timedelta(days=999)
        )
        store.drop("boxes")
    append(store, "b")
    assert store.history()[-1].time - store.history()[0].time < timedelta(minutes=1)
    assert store.vacuum().files == ()
    assert store.vacuum(retain=timedelta(0), dry_run=False).oldest_version == 3


def test_vacuum_makes_room_on_a_full_disk(tmp_path, monkeypatch):
    store = Store.create(tmp_path / "store")
    append(store, "a")
    store.drop("boxes")
    create = Disk.create

    def while_there_is_room(*given, **options):
        if any(tmp_path.glob("store/_data/*/*")):
            raise OSError(errno.ENOSPC, "No space left on device")
        return create(*given, **options)

    monkeypatch.setattr(Disk, "create", while_there_is_room)
    with writers.writing(store._snapshot.home), pytest.raises(StoreError, match="No space"):
        store.vacuum(retain=timedelta(0), dry_run=False)
    assert len(store.vacuum(retain=timedelta(0), dry_run=False).files) == 3
    assert Store.open(store.path).history()[-1].operation == "vacuum"


def test_truth_and_predictions_give_a_new_name_one_id_together_or_in_turn(streets):
    store, _ = streets
    with store.write("model", like="streets") as writer:
        writer.add_annotations([{"label": label, "box": (0, 0, 1, 1)} for label in ("person", "own")], "0000")
    store.select().relabel({"car": "auto", "person": "human"})
    for dataset in ("model", "streets"):
        store.select(dataset=dataset).relabel({"road": "way", "human": "walker"})
    found = store.sql("SELECT label, list(DISTINCT label_id), count(*) FROM labels GROUP BY ALL").fetchall()
    assert {label: (len(ids), count) for label, ids, count in found if label in ("human", "walker")} == {
        "human": (1, 2),
        "walker": (1, 2),
    }
    assert len({ids[0] for _, ids, _ in found}) == len(found)
