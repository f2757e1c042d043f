"""An export that was stopped goes on where it was."""

import errno
import os
import random
import shutil
import zipfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from PIL import Image

from arrowseg import DataError, Store, StoreError
from arrowseg.export import resuming
from arrowseg.formats.catalog import WRITINGS
from tests.builders import files_of, rectangle, seamseg_store
from tests.io.places import objects
from tests.resuming.stops import SHARDS, Inline, flip_a_byte, in_steps, interrupt, is_killed, spy


@pytest.fixture
def store(tmp_path):
    return seamseg_store(tmp_path, 2 * SHARDS, photos=True)[0]


@pytest.fixture
def out(tmp_path):
    return tmp_path / "exports/out"


@pytest.fixture
def done(monkeypatch):
    return spy(monkeypatch, resuming, "write_shard")


def whole(store, tmp_path, format_="seamseg", **options):
    """The files of an export that ran through."""
    store.select().export(tmp_path / "whole", format_, overwrite=True, **in_steps(), **options)
    return files_of(tmp_path / "whole")


@pytest.mark.parametrize("format_", WRITINGS)
def test_every_format_writes_only_the_rest_and_ends_the_same(tmp_path, out, done, format_):
    store = Store.create(tmp_path / "store")
    with store.write("tiles") as writer:
        for number in range(2 * SHARDS):
            writer.add_sample(f"{number}_1", width=32, height=24, bounds=(1, 2, 3, 4), splits=["train"])
            writer.add_annotations([{"label": "car", "mask": rectangle(1, 2, 5 + number, 9)}], f"{number}_1")
    export = partial(store.select().export, out, format_)
    expected, files = export(**in_steps()), files_of(out)
    shards = len(done)
    shutil.rmtree(out)
    done.clear()
    if shards > 1:
        interrupt(export, shards - 1)
    assert not out.exists()
    assert (export(**in_steps()), files_of(out), os.listdir(out.parent)) == (expected, files, ["out"])
    assert len(done) == shards


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("seed", range(2))
def test_killed_again_and_again_it_ends_as_one_that_ran_through(store, tmp_path, out, seed):
    expected, rng, kills = whole(store, tmp_path), random.Random(seed), 0
    export = partial(store.select().export, out, "seamseg", overwrite=True)
    while is_killed(export, out.parent, rng.randrange(40 + 25 * kills)):
        kills += 1
        assert files_of(out) in ({}, expected)
    assert kills > 3
    assert (files_of(out), os.listdir(out.parent)) == (expected, ["out"])


@pytest.mark.parametrize("images", ["copy", "link"])
def test_other_workers_go_on_with_the_same_shards(store, tmp_path, out, images):
    export = partial(store.select().export, out, "vidlabel", images=images)
    interrupt(export, 4)
    kept = {path.stat().st_ino for path in out.parent.rglob("annotations.parquet")}
    export(workers=2)
    assert len(kept & {path.stat().st_ino for path in out.rglob("annotations.parquet")}) == 8
    assert files_of(out) == whole(store, tmp_path, "vidlabel", images=images)


def test_a_disk_without_hard_links_copies(store, tmp_path, out, done, monkeypatch):
    def refuse(*names):
        raise OSError(errno.EPERM, "no links")

    export = partial(store.select().export, out, "seamseg")
    interrupt(export, 4)
    monkeypatch.setattr(os, "link", refuse)
    export(**in_steps())
    assert (len(done), files_of(out)) == (SHARDS, whole(store, tmp_path))


@pytest.mark.parametrize(
    ("pattern", "harm"),
    [
        ("*/files/msk/*", flip_a_byte),
        ("*/files/img/*", os.unlink),
        ("*/files/img/*", lambda path: path.with_name("stray.png").touch()),
        ("*/scratch", flip_a_byte),
        ("receipts/*", flip_a_byte),
        ("receipts/*", lambda path: path.write_bytes(b"")),
    ],
)
def test_a_damaged_shard_is_done_again(store, tmp_path, out, done, pattern, harm):
    export = partial(store.select().export, out, "seamseg")
    interrupt(export, 4)
    harm(min(out.parent.glob(f".arrowseg-*/{pattern}")))
    export(**in_steps())
    assert (len(done), files_of(out)) == (SHARDS + 1, whole(store, tmp_path))


@pytest.mark.parametrize("format_", [name for name in WRITINGS if not name.startswith("geo")])
def test_a_shard_whose_photo_has_changed_is_done_again(store, tmp_path, out, done, format_):
    export = partial(store.select().export, out, format_)
    interrupt(export, 4)
    before = whole(store, tmp_path, format_)
    Image.new("RGB", (32, 24)).save(tmp_path / "streets/img/0002.png")
    after = whole(store, tmp_path, format_)
    done.clear()
    export(**in_steps())
    assert files_of(out) == after
    assert len(done) == 2 + (before != after)


@pytest.mark.parametrize("change", ["rows", "filter", "option", "images", "release"])
def test_another_job_uses_nothing_and_clears_it(store, out, done, monkeypatch, change):
    interrupt(partial(store.select().export, out, "seamseg"), 4)
    if change == "rows":
        store.select(label="car").update(author="ann")
    if change == "release":
        monkeypatch.setattr("arrowseg.diagnostics.release.VERSION", "99")
    selection = store.select(where="area > 1 AND label != 'car'") if change == "filter" else store.select()
    options = {"option": {"flatten": True}, "images": {"images": "none"}}.get(change, {})
    interrupt(partial(selection.export, out, "seamseg", **options), 2)
    assert (len(done), len(list(out.parent.glob("*/receipts/*")))) == (6, 2)
    selection.export(out, "seamseg", **options, **in_steps())
    assert len(done) == 4 + SHARDS


def test_a_job_that_finished_no_shard_leaves_nothing(store, tmp_path, out):
    (tmp_path / "streets/img/0000.png").write_bytes(b"no photo")
    with pytest.raises(DataError, match=r"0000\.png"):
        store.select().export(out, "yolo", **in_steps())
    assert os.listdir(out.parent) == []


def test_an_archive_that_was_stopped_while_packing_writes_no_shard_again(store, tmp_path, done, monkeypatch):
    def interrupted(archive, members):
        list(members)
        raise KeyboardInterrupt

    export = partial(store.select().export, tmp_path / "a.zip", "seamseg")
    with monkeypatch.context() as patch:
        patch.setattr("arrowseg.io.volumes.archives.packing._write_zip", interrupted)
        interrupt(export, None)
    export(**in_steps())
    assert len(done) == SHARDS
    with zipfile.ZipFile(tmp_path / "a.zip") as archive:
        archive.extractall(tmp_path / "unpacked")
    assert files_of(tmp_path / "unpacked") == whole(store, tmp_path)


@pytest.mark.parametrize("place", ["disk", "bucket"])
def test_a_run_that_overtakes_another_does_it_no_harm(store, tmp_path, out, request, place):
    folder = out.parent if place == "disk" else request.getfixturevalue("bucket")
    export = partial(store.select().export, f"{folder}/out", "png", images="none", overwrite=True)

    class Overtaken(Inline):
        def submit(self, function, task):
            if task.shard.index == 4:
                export(**in_steps())
            return super().submit(function, task)

    export(executor=Overtaken(), workers=SHARDS)
    found = files_of(folder) if place == "disk" else objects(f"{folder}/")
    expected = whole(store, tmp_path, "png", images="none")
    assert {str(name): data for name, data in found.items()} == {f"out/{k}": v for k, v in expected.items()}


@pytest.mark.parametrize("key", ["/out", ""])
def test_it_goes_on_in_a_bucket(store, tmp_path, bucket, done, key):
    export = partial(store.select().export, bucket + key, "png", images="none")
    interrupt(export, 4)
    with ThreadPoolExecutor(2) as pool:
        export(executor=pool, workers=2)
    assert len(done) == SHARDS
    expected = whole(store, tmp_path, "png", images="none")
    assert objects(f"{bucket}/") == {f"{key}/{name}".lstrip("/"): data for name, data in expected.items()}


def test_a_folder_that_was_left_marked_in_a_bucket_needs_no_overwrite(store, bucket, done, monkeypatch):
    def down(*arguments):
        raise OSError("the network is down")

    export = partial(store.select().export, f"{bucket}/out", "coco", images="none")
    with monkeypatch.context() as patch:
        patch.setattr("arrowseg.io.volumes.bucket.Bucket.remove_keys", down)
        with pytest.raises(StoreError, match="is down"):
            export(**in_steps())
    assert list(objects(f"{bucket}/out/")) == ["ARROWSEG_UNFINISHED"]
    export(**in_steps())
    assert len(done) == SHARDS
    assert all(name.startswith("annotations/") for name in objects(f"{bucket}/out/"))
