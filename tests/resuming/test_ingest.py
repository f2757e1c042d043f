"""An ingest that was stopped goes on where it was."""

import json
import os
import random
import shutil
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from functools import partial

import pytest
from PIL import Image

from arrowseg import ConflictError, DataError, Store, StoreError
from arrowseg.ingest import resuming
from arrowseg.model.tables import SAMPLE_TABLES
from tests.builders import counts, edit_metadata, files_of, rows_of, write_seamseg
from tests.io.places import objects, pack, upload
from tests.resuming.stops import SHARDS, Inline, flip_a_byte, in_steps, interrupt, is_killed, spy

SAMPLES = 2 * SHARDS


@pytest.fixture
def source(tmp_path):
    write_seamseg(tmp_path / "streets", SAMPLES, photos=True)
    return tmp_path / "streets"


@pytest.fixture
def store(tmp_path):
    return Store.create(tmp_path / "store")


@pytest.fixture
def read(monkeypatch):
    """Gives the samples that were read since it was last called."""
    shards = spy(monkeypatch, resuming, "read_shard")

    def since():
        ids = sorted(item.video_id for shard in shards for item in shard.items)
        shards.clear()
        return ids

    return since


def numbered(*numbers):
    return [f"{number:04}" for number in numbers]


def contents(store):
    """Every row in stored order, but for when it was made."""
    store.refresh()
    tables = {table: rows_of(store, table) for table in (*SAMPLE_TABLES, "labels")}
    return {table: [row | {"created_at": None} for row in rows] for table, rows in tables.items()}


def fresh(tmp_path, source, **options):
    shutil.rmtree(tmp_path / "fresh", ignore_errors=True)
    store = Store.create(tmp_path / "fresh")
    store.ingest(source, workers=1, **options)
    return contents(store)


def assert_tidy(store):
    store.refresh()
    report = store.validate(deep=True)
    assert (report.ok, counts(report), store.vacuum(retain=timedelta(0), dry_run=True).files) == (
        True,
        {},
        (),
    )


def repaint(source, name, like):
    """Give a sample the labels of another, mirrored."""
    Image.open(source / f"msk/{like}.png").transpose(Image.FLIP_LEFT_RIGHT).save(source / f"msk/{name}.png")


@pytest.mark.parametrize("mode", ["create", "append", "replace", "sync"])
def test_only_the_rest_is_read_and_the_report_is_the_same(store, source, tmp_path, read, mode):
    (source / "img/0001.png").unlink()
    (source / "msk/0002.png").write_bytes(b"cut")
    ingest = partial(store.ingest, source, mode=mode, on_error="skip", embed=True)
    interrupt(ingest, 1)
    interrupt(ingest, 3)
    assert (store.version, read()) == (0, numbered(*range(8)))
    report = ingest(**in_steps())
    assert read() == numbered(8, 9, 10, 11)
    other = Store.create(tmp_path / "other")
    expected = other.ingest(source, mode=mode, on_error="skip", embed=True, **in_steps())
    assert (report, contents(store)) == (expected, contents(other))
    assert (len(report.skipped), counts(report)) == (1, {"no_image": 1})
    assert store.vacuum(retain=timedelta(0), dry_run=True).files == ()


@pytest.mark.parametrize("format_", ["coco", "coco-panoptic", "yolo", "png", "vidlabel", "geotiff"])
def test_other_formats_go_on_too(store, source, tmp_path, read, format_):
    first = Store.create(tmp_path / "first")
    first.ingest(source, workers=1)
    first.select().export(out := tmp_path / "out", format_)
    read()
    interrupt(partial(store.ingest, out), 3)
    store.ingest(out, **in_steps())
    assert len(read()) == SAMPLES
    assert contents(store) == fresh(tmp_path, out)


def test_satlaspretrain_goes_on_and_sees_a_changed_tile(store, tmp_path, read):
    def tile(number, x):
        (folder := tmp_path / f"raw/static/{number}_20").mkdir(parents=True, exist_ok=True)
        point = {"Geometry": {"Type": "point", "Point": [x, 500]}}
        (folder / "vector.json").write_text(json.dumps({"wind_turbine": [point]}))

    for number in range(SHARDS):
        tile(number, 100)
    interrupt(partial(store.ingest, tmp_path / "raw"), 4)
    tile(1, 900)
    read()
    store.ingest(tmp_path / "raw", **in_steps())
    assert read() == ["1_20", "4_20", "5_20"]
    assert contents(store) == fresh(tmp_path, tmp_path / "raw")


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("seed", range(2))
def test_killed_again_and_again_it_ends_as_one_that_ran_through(store, source, tmp_path, seed):
    rng, kills = random.Random(seed), 0

    def ingest(**options):
        Store.open(store.path).ingest(source, **options)

    while not Store.open(store.path).version and is_killed(
        ingest, store.path, rng.randrange(30 + 15 * kills)
    ):
        kills += 1
        if kills == 3:
            repaint(source, "0000", "0000")
    assert kills > 3
    assert contents(store) == fresh(tmp_path, source)
    store.vacuum(retain=timedelta(0), dry_run=False)
    assert_tidy(store)


def test_a_sync_goes_on_and_keeps_the_users_edits(store, source, tmp_path, read):
    store.ingest(source, workers=1)
    store.select(label="car").update(author="ann")
    for name in numbered(*range(SAMPLES)):
        repaint(source, name, name)
    shutil.copytree(store.path, tmp_path / "other", symlinks=True)
    read()
    interrupt(partial(store.ingest, source, mode="sync"), 4)
    report = store.ingest(source, mode="sync", **in_steps())
    assert read() == numbered(*range(SAMPLES))
    other = Store.open(tmp_path / "other")
    assert (report, contents(store)) == (other.ingest(source, mode="sync", **in_steps()), contents(other))
    assert (report.changed, counts(store.validate(deep=True))) == (SAMPLES, {})


def test_a_bad_file_that_was_mended_costs_only_its_shard(store, source, tmp_path, read):
    sound = (bad := source / "msk/0009.png").read_bytes()
    bad.write_bytes(sound[:40])
    with ThreadPoolExecutor(1) as pool, pytest.raises(DataError, match=r"0009\.png"):
        store.ingest(source, executor=pool, workers=SHARDS)
    first = read()
    bad.write_bytes(sound)
    store.ingest(source, workers=1)
    assert set(read()) & set(first) == {"0008", "0009"}
    assert contents(store) == fresh(tmp_path, source)
    assert_tidy(store)


def test_samples_that_changed_came_or_went_are_read_again_with_their_shards(store, source, tmp_path, read):
    interrupt(partial(store.ingest, source), 5)
    repaint(source, "0003", "0003")
    repaint(source, "0006a", "0006")
    (source / "msk/0000.png").unlink()

    def change(metadata):
        metadata["images"].insert(7, metadata["images"][6] | {"id": "0006a"})
        del metadata["images"][0]

    edit_metadata(source, change)
    read()
    store.ingest(source, **in_steps())
    assert read() == sorted([*numbered(1, 2, 3, 6, 7, 10, 11), "0006a"])
    assert contents(store) == fresh(tmp_path, source)


@pytest.mark.parametrize("change", ["shared file", "option", "release"])
def test_all_is_read_again_after_a_change_that_all_share(store, source, tmp_path, read, monkeypatch, change):
    interrupt(partial(store.ingest, source), 4)
    read()
    if change == "shared file":
        edit_metadata(source, lambda metadata: metadata["meta"]["categories"].reverse())
    if change == "release":
        monkeypatch.setattr("arrowseg.diagnostics.release.VERSION", "99")
    options = {"embed": True} if change == "option" else {}
    store.ingest(source, **options, **in_steps())
    assert len(read()) == SAMPLES
    assert contents(store) == fresh(tmp_path, source, **options)
    assert_tidy(store)


@pytest.mark.parametrize("is_edited", [False, True])
def test_predictions_go_on_unless_their_truth_has_changed(store, source, read, is_edited):
    store.ingest(source, workers=1)
    ingest = partial(store.ingest, source, name="model", like="streets")
    interrupt(ingest, 4)
    if is_edited:
        store.select(video_id="0001").add_to_split("hard")
    read()
    ingest(**in_steps())
    assert len(read()) == (SAMPLES if is_edited else 4)
    splits = "SELECT video_id, split FROM splits WHERE dataset = '{}' ORDER BY ALL"
    assert store.sql(splits.format("model")).fetchall() == store.sql(splits.format("streets")).fetchall()


@pytest.mark.parametrize(
    ("pattern", "harm"),
    [("annotations/*", flip_a_byte), ("splits/*", os.unlink), ("unfinished/*", flip_a_byte)],
)
def test_a_damaged_shard_is_done_again(store, source, tmp_path, read, pattern, harm):
    interrupt(partial(store.ingest, source), 4)
    harm(min(tmp_path.glob(f"store/_data/{pattern}")))
    store.ingest(source, **in_steps())
    assert len(read()) == SAMPLES + 2
    assert contents(store) == fresh(tmp_path, source)
    assert_tidy(store)


def test_validate_shows_unfinished_work_and_vacuum_clears_it(store, source, tmp_path, read):
    for _ in range(2):
        interrupt(partial(store.ingest, source), 2)
    report = store.validate()
    assert (report.ok, counts(report)) == (True, {"unfinished_ingest": 1})
    assert report.warnings[0].examples == (f"streets from {source}",)
    assert store.vacuum().files == ()
    store.vacuum(retain=timedelta(0), dry_run=False)
    assert (files_of(tmp_path / "store/_data"), counts(store.validate())) == ({}, {})


def test_a_job_that_finished_no_shard_and_a_dry_run_leave_nothing(store, source, tmp_path):
    interrupt(partial(store.ingest, source, dry_run=True), 3)
    (source / "msk/0000.png").write_bytes(b"cut")
    with pytest.raises(DataError):
        store.ingest(source, **in_steps())
    assert files_of(tmp_path / "store/_data") == {}


def test_the_receipts_of_a_run_that_committed_cost_its_version_nothing(store, source, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(resuming.KeptIngest, "__exit__", lambda *details: None)
        store.ingest(source, **in_steps())
    assert counts(store.validate()) == {}
    store.ingest(source, mode="replace", **in_steps())
    assert Store.open(store.path, version=1).validate(deep=True).ok


@pytest.mark.parametrize(("place", "mode"), [("disk", "create"), ("disk", "append"), ("bucket", "append")])
@pytest.mark.parametrize("lead", [0, 4])
def test_of_two_runs_at_once_one_commits_and_nothing_is_left(source, tmp_path, request, place, mode, lead):
    store = Store.create(f"{tmp_path if place == 'disk' else request.getfixturevalue('bucket')}/store")

    class Overtaken(Inline):
        def submit(self, function, task):
            if task.shard.items[0].video_id == f"{lead:04}":
                Store.open(store.path).ingest(source, mode=mode, workers=1)
            return super().submit(function, task)

    with pytest.raises(ConflictError):
        store.ingest(source, mode=mode, executor=Overtaken(), workers=3)
    assert contents(store) == fresh(tmp_path, source)
    assert_tidy(store)


def test_a_run_that_fails_because_it_was_overtaken_says_so(store, source):
    class Overtaken(Inline):
        def submit(self, function, task):
            if task.shard.items[0].video_id == "0004":
                Store.open(store.path).ingest(source, workers=1)
                raise StoreError("the file that was being written has gone")
            return super().submit(function, task)

    with pytest.raises(ConflictError, match="deleted its unfinished files"):
        store.ingest(source, executor=Overtaken(), workers=SHARDS)
    assert_tidy(store)


def test_it_goes_on_from_an_archive_in_a_bucket_to_a_store_there(source, tmp_path, bucket, read):
    archive = upload(pack(source, tmp_path / "streets.zip"), f"{bucket}/streets.zip")
    store = Store.create(f"{bucket}/store")
    interrupt(partial(store.ingest, archive), 4)
    assert counts(store.validate()) == {"unfinished_ingest": 1}
    store.ingest(archive, **in_steps())
    assert read() == numbered(*range(SAMPLES))
    assert contents(store) == fresh(tmp_path, archive)
    assert objects(f"{bucket}/store/_data/unfinished/") == {}
    assert_tidy(store)
