"""A sync reads only what has changed, wherever the source is."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np
import pytest

from arrowseg import Store
from tests.benchmarks.deliveries import LAYOUTS, change, opened_files, write_folder
from tests.builders import seamseg_store
from tests.sync.sources import picture, put, tables


def synced(store, source, files, **options):
    with opened_files() as opened:
        report = store.ingest(source, name="d", mode="sync", **options)
    return report.is_committed, report.changed, [file for file in files if str(file) in opened]


@pytest.mark.parametrize("format_", LAYOUTS)
def test_only_changed_label_files_are_opened(tmp_path, format_):
    store, source = Store.create(tmp_path / "store"), tmp_path / "source"
    files = write_folder(source, format_, 12)
    store.ingest(source, name="d")
    assert synced(store, source, files) == (False, 0, [])
    change(files[3::5], format_, 0)
    assert synced(store, source, files) == (True, 2, files[3::5])
    files[1].touch()
    assert synced(store, source, files) == (False, 0, files[1:2])
    store.compact(codec="edge_delta")
    store.relocate(source, moved := source.rename(tmp_path / "moved"))
    assert synced(store, moved, [moved / file.relative_to(source) for file in files]) == (False, 0, [])


@pytest.mark.parametrize("format_", ["png", "vidlabel", "coco", "coco-panoptic", "parquet", "geotiff"])
def test_other_formats_follow_their_files(tmp_path, format_):
    (origin, _), source = seamseg_store(tmp_path, photos=format_ != "geotiff"), tmp_path / "out"
    store = Store.create(tmp_path / "synced")
    origin.select().export(source, format_)
    store.ingest(source, name="d")
    assert synced(store, source, []) == (False, 0, [])
    origin.select("segment_id = 1", video_id="0002").update({"mask": "mask_erode(mask, 1)"})
    origin.select().export(source, format_, overwrite=True)
    assert synced(store, source, [])[:2] == (True, 1)
    store.ingest(source, name="fresh")
    assert tables(store) == tables(store, "fresh")


def test_a_change_to_vocs_map_of_objects_alone_is_seen(tmp_path):
    store, source = Store.create(tmp_path / "store"), tmp_path / "source"
    classes, halves = np.ones((16, 16), np.uint8), np.repeat(np.uint8([1, 2]), 128).reshape(16, 16)
    for name, folder in product("ab", ("SegmentationClass", "SegmentationObject")):
        put(source / f"{folder}/{name}.png", picture(classes, has_palette=True))
    store.ingest(source, name="d")
    assert synced(store, source, [])[:2] == (False, 0)
    put(source / "SegmentationObject/a.png", picture(halves, has_palette=True))
    assert synced(store, source, sorted(source.glob("*/b.png"))) == (True, 1, [])
    assert store.select(video_id="a").count() == 2


def test_a_source_that_numbers_its_objects_anew_meets_no_conflict(tmp_path):
    store, file = Store.create(tmp_path / "store"), tmp_path / "source/building/1_7/gt.json"
    rings = [[[x, 0], [x + 9, 0], [x + 9, 9], [x, 9], [x, 0]] for x in (0, 20)]

    def deliver(ids, order):
        put(file, json.dumps([[ids[at], [rings[at]], "ms_building", {}] for at in order]).encode())
        report = store.ingest(tmp_path / "source", mode="sync")
        rows = "SELECT annotation_id, status, extra->>'$.satlas.id' FROM annotations ORDER BY x0"
        return report.conflicts, store.sql(rows).fetchall()

    _, before = deliver([1, 2], [0, 1])
    store.select().update(status="approved")
    assert deliver([8, 7], [1, 0]) == ((), [(before[0][0], "approved", "8"), (before[1][0], "approved", "7")])


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar"])
def test_an_archive_that_is_packed_again(tmp_path, kind):
    store, files = Store.create(tmp_path / "store"), write_folder(tmp_path / "source", "seamseg", 5)
    for changed, expected in (([], (True, 0)), ([], (False, 0)), (files[:1], (True, 1))):
        change(changed, "seamseg", 0)
        archive = shutil.make_archive(tmp_path / "packed", kind, tmp_path / "source")
        assert synced(store, archive, [])[:2] == expected
    store.ingest(archive, name="fresh")
    assert tables(store) == tables(store, "fresh")


def test_a_source_and_a_store_in_a_bucket_with_an_executor(tmp_path, bucket):
    import s3fs

    remote, files = s3fs.S3FileSystem(skip_instance_cache=True), write_folder(tmp_path / "in", "seamseg", 10)
    remote.put(str(tmp_path / "in"), source := f"{bucket}/source", recursive=True)
    store = Store.create(f"{bucket}/store")
    store.ingest(source, name="d")
    store.select(video_id="0_0").update(status="approved")
    assert synced(store, source, [])[:2] == (False, 0)
    change(files[:2], "seamseg", 0)
    for file in files[:2]:
        remote.put(str(file), f"{source}/msk/{file.name}")
    with ThreadPoolExecutor(2) as executor:
        report = store.ingest(source, name="d", mode="sync", executor=executor)
    assert (report.changed, {conflict.video_id for conflict in report.conflicts}) == (2, {"0_0"})
    assert store.validate(deep=True).ok
