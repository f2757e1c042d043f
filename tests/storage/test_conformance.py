"""What every volume must do: the local disk, and S3 as moto serves it."""

import pickle
import subprocess
import sys
import time
from datetime import timedelta

import numpy as np
import pytest

from arrowseg import ConflictError, DataError, Store, StoreError
from arrowseg.io.volumes.addresses import store_home
from tests.builders import append, effort, photo_of, rows_of, run, write_seamseg

RACER = """
import sys
from arrowseg import Store
from tests.builders import append
store, name = Store.open(sys.argv[1]), sys.argv[2]
for number in range(int(sys.argv[3])):
    append(store, f"{name}{number}", label=name)
"""


def test_files_are_created_listed_read_and_deleted(location):
    home = store_home(location)
    with (home / "a/one").create(durable=True) as file:
        file.write(b"0123456789")
    published = [home.writable.publish(f"{home}/a/two", data, f"{home}/lock") for data in (b"first", b"next")]
    assert published == [True, False]
    assert ((home / "a/two").read(), (home / "a/one").read_range(2, 3)) == (b"first", b"234")
    assert [sorted((home / folder).names()) for folder in ("a", "", "b")] == [["one", "two"], ["a"], []]
    assert [(entry.path, entry.size) for entry in home.files("a", "o")] == [("a/one", 10)]
    for _ in range(2):
        (home / "a/one").delete()
    with pytest.raises(FileNotFoundError):
        pickle.loads(pickle.dumps(home / "a/one")).read()


def test_a_stores_whole_life(location, tmp_path):
    scenes = write_seamseg(tmp_path / "streets", photos=True)
    store = Store.create(location)
    store.ingest(tmp_path / "streets", workers=2, embed=True)
    rows = rows_of(store)
    for frame in pickle.loads(pickle.dumps(Store.open(location).select(split="train").frames())):
        assert np.array_equal(frame.label_map(), scenes[frame.video_id][0])
        assert np.array_equal(frame.image(), photo_of(scenes[frame.video_id][0]))
    assert store.select().export(tmp_path / "out", "coco", workers=2).annotations == len(rows)
    store.select(label="car").delete()
    store.compact(codec="edge_delta")
    assert sum(mask.array.sum() for mask in store.select().masks()) == sum(
        r["area"] for r in rows if r["label"] != "car"
    )
    store.restore(1)
    assert store.vacuum(retain=timedelta(0), dry_run=False).files
    assert rows_of(Store.open(location)) == rows
    assert run("validate", location, "--deep").exit_code == 0
    with pytest.raises(StoreError, match="vacuumed"):
        Store.open(location, 2)


def test_a_reader_keeps_the_version_that_it_opened(location):
    writer = Store.create(location)
    append(writer, "a")
    reader = Store.open(location)
    append(writer, "b")
    writer.drop("boxes")
    assert [mask.video_id for mask in reader.select().masks()] == ["a"]
    reader.refresh()
    assert (reader.version, reader.select().count()) == (3, 0)


CHANGES = {
    "append": lambda store: append(store, "new", label="second"),
    "append elsewhere": lambda store: append(store, "other", label="third"),
    "other dataset": lambda store: append(store, "new", "more"),
    "delete": lambda store: store.select(dataset="boxes").delete(),
    "relabel": lambda store: store.select().relabel("renamed"),
    "drop": lambda store: store.drop("boxes"),
    "restore": lambda store: store.restore(0),
}


@pytest.mark.parametrize(
    ("first", "second", "conflict"),
    [
        ("append", "append elsewhere", False),
        ("delete", "other dataset", False),
        ("append", "append", True),
        ("append", "delete", True),
        ("relabel", "append", True),
        ("drop", "relabel", True),
        ("restore", "other dataset", True),
        ("other dataset", "restore", True),
    ],
)
def test_a_stale_writer_merges_or_gets_a_conflict(location, first, second, conflict):
    append(Store.create(location), "old")
    winner, stale = Store.open(location), Store.open(location)
    CHANGES[first](winner)
    if conflict:
        with pytest.raises(ConflictError, match="Nothing was committed"):
            CHANGES[second](stale)
        assert rows_of(Store.open(location)) == rows_of(winner)
    else:
        CHANGES[second](stale)
        assert rows_of(stale)[:-1] == rows_of(winner)
    assert Store.open(location).version == 3 - conflict
    assert Store.open(location).validate(deep=True).ok


def test_racing_processes_lose_no_commit_beside_a_reader_and_a_vacuum(location):
    names, commits = ("ab", effort(3, 6)) if location.startswith("s3") else ("abcd", effort(8, 100))
    # S3 cannot tell that a writer is at work, so there a vacuum that spares nothing would abort them.
    retain = timedelta(hours=location.startswith("s3"))
    store = Store.create(location)
    racers = [subprocess.Popen([sys.executable, "-c", RACER, location, name, str(commits)]) for name in names]
    try:
        seen = 0
        while any(racer.poll() is None for racer in racers):
            store.refresh()
            count = store.sql("SELECT count(*) FROM annotations JOIN samples USING (video_id)").fetchall()[0][
                0
            ]
            assert (
                seen
                <= count
                == sum(part.samples.rows for e in store._snapshot.manifest.datasets for part in e.parts)
            )
            seen = count
            store.vacuum(retain=retain, dry_run=False)
            time.sleep(0.3)
    finally:
        for racer in racers:
            racer.kill()
    assert [racer.wait() for racer in racers] == [0] * len(names)
    store.refresh()
    expected = sorted((f"{name}{number}", name) for name in names for number in range(commits))
    assert store.sql("SELECT video_id, label FROM annotations ORDER BY ALL").fetchall() == expected
    report = store.validate(deep=True)
    assert (report.ok, report.warnings) == (True, ())


def test_a_failed_ingest_leaves_no_file(location, tmp_path):
    write_seamseg(tmp_path / "streets")
    (tmp_path / "streets/msk/0005.png").write_text("broken")
    with pytest.raises(DataError):
        Store.create(location).ingest(tmp_path / "streets", workers=2)
    assert [store_home(location).files(f"_data/{table}") for table in ("annotations", "samples")] == [[], []]


def test_a_missing_data_file_is_named(location):
    append(Store.create(location), "a")
    [entry] = store_home(location).files("_data/annotations")
    (store_home(location) / entry.path).delete()
    for read in (
        lambda s: s.sql("FROM annotations"),
        lambda s: list(s.select().masks()),
        lambda s: s.select().frames(),
    ):
        with pytest.raises(StoreError, match=f"{entry.path} cannot be read: it is missing"):
            read(Store.open(location))


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b'{"format', "is damaged"), (b"", "is damaged"), (b'{"format_version": 99}', "Upgrade")],
)
def test_a_damaged_or_newer_manifest_is_an_error_and_not_a_step_back(location, content, cause):
    store = Store.create(location)
    append(store, "a")
    with (store_home(location) / f"_log/{2:020}.json").create() as file:
        file.write(content)
    for attempt in (lambda: Store.open(location), lambda: append(store, "b"), store.vacuum):
        with pytest.raises(StoreError, match=cause):
            attempt()
    assert (Store.open(location, 1) if "damaged" in cause else store).select().count() == 1
