import errno
import itertools
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from datetime import timedelta

import psutil
import pyarrow.parquet as pq
import pytest

from arrowseg import Store, StoreError
from arrowseg.io.volumes.disk import Disk
from tests.builders import TABLES, append, effort, files_of, large_source
from tests.resuming.stops import without_receipt

CALLS = {
    os: ("fsync", "link", "unlink", "mkdir", "symlink", "replace"),
    Disk: ("create", "read_all", "names"),
}
OPERATIONS = {
    "ingest": lambda store, source: store.ingest(source, name="again", workers=1),
    "relabel": lambda store, source: store.select(label="car").relabel("vehicle"),
    "vacuum": lambda store, source: store.vacuum(retain=timedelta(0), dry_run=False),
}


def state(path):
    store = Store.open(path)
    assert store.validate(deep=True).ok
    files = store._snapshot.manifest.files
    tables = ((pq.ParquetFile(f"{path}/{file.path}").read() for file in files(table)) for table in TABLES)
    return store.version, [[row for part in table for row in part.to_pylist()] for table in tables]


def state_without_ids(path):
    """A replace gives the same rows new ids."""
    version, tables = state(path)
    return version, [[row | {"annotation_id": None} for row in table] for table in tables]


@pytest.mark.parametrize("operation", OPERATIONS)
def test_a_full_disk_at_any_storage_call_leaves_the_old_or_the_new_version(streets, tmp_path, operation):
    streets[0].select(label="sky").delete()
    old, outcomes = state(tmp_path / "store"), []
    old_files = files_of(tmp_path / "store")
    for failing in itertools.count():
        copy = shutil.copytree(tmp_path / "store", tmp_path / f"copy{failing}", symlinks=True)
        store, calls, acknowledged = Store.open(copy), itertools.count(), True

        def breakable(function, calls=calls, failing=failing):
            def call(*arguments, **options):
                # From then on every call fails, so nothing can be cleaned up: as good as a crash.
                if f"{tmp_path}/streets" not in str(arguments) and next(calls) >= failing:
                    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
                return function(*arguments, **options)

            return call

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(os, "fsync", lambda descriptor: None)  # It can still fail, below.
            for owner, names in CALLS.items():
                for name in names:
                    patch.setattr(owner, name, breakable(getattr(owner, name)))
            try:
                OPERATIONS[operation](store, tmp_path / "streets")
            except StoreError as error:
                acknowledged = False
                assert "No space left" in str(error)  # noqa: PT017
        has_committed = (copy / f"_log/{old[0] + 1:020}.json").exists()
        is_untouched = not has_committed and old_files.items() <= files_of(copy).items()
        outcomes.append((acknowledged, old if is_untouched else state(copy)))
        if next(calls) <= failing:
            break
    new = outcomes[-1][1]
    assert new[0] == old[0] + 1
    assert len(outcomes) > 15
    assert all(found == new if acknowledged else found in (old, new) for acknowledged, found in outcomes)


def test_data_is_durable_before_the_manifest_and_the_manifest_before_the_answer(tmp_path, monkeypatch):
    store, events, fsync, link = Store.create(tmp_path), [], os.fsync, os.link
    monkeypatch.setattr(os, "fsync", lambda fd: (events.append(os.fstat(fd).st_ino), fsync(fd)))
    monkeypatch.setattr(os, "link", lambda *paths: (events.append("publish"), link(*paths)))
    append(store, "a")
    at = events.index("publish")
    before, after = events[:at], events[at:]
    files = list(tmp_path.glob("_data/*/*"))
    assert len(files) == 3
    for file in files:
        assert file.parent.stat().st_ino in before[before.index(file.stat().st_ino) :]
    for needed in (tmp_path, tmp_path / "_data", tmp_path / "_log" / f"{1:020}.json"):
        assert needed.stat().st_ino in before
    assert (tmp_path / "_log").stat().st_ino in after


def start_ingest(store, source, workers, module="arrowseg"):
    """An ingest in a process group of its own, once it has begun to write."""
    before = set(store.glob("_data/*/*"))
    command = [sys.executable, "-m", module, "ingest", store, source, "--replace", "--workers", str(workers)]
    process = subprocess.Popen(
        command, start_new_session=True, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    )
    while process.poll() is None and set(store.glob("_data/*/*")) == before:
        time.sleep(0.001)
    return process


def test_a_killed_ingest_leaves_the_old_or_the_new_version(tmp_path):
    source, rng = large_source(tmp_path / "source", 30), random.Random(0)
    store = Store.create(tmp_path / "store")
    store.ingest(source)
    version, rows = state_without_ids(store.path)
    codes = []
    for attempt in range(effort(4, 10)):
        with start_ingest(tmp_path / "store", source, 1 + attempt % 2) as process:
            time.sleep(rng.random() ** 3 * 0.2)
            os.killpg(process.pid, signal.SIGKILL)
        codes.append(process.returncode)
        before, (version, found) = version, state_without_ids(store.path)
        assert (version - before in (0, 1), found) == (True, rows)
    assert -signal.SIGKILL in codes
    store.refresh()
    store.vacuum(retain=timedelta(0), dry_run=False)
    assert len(list(tmp_path.glob("store/_data/*/*"))) == len(list(store._snapshot.manifest.all_files()))


def writing_child(process):
    children = psutil.Process(process.pid).children()
    return next((c for c in children if any("/_data/" in file.path for file in c.open_files())), None)


@pytest.mark.parametrize("how", ["ctrl-c", "parent killed", "worker killed"])
def test_no_worker_outlives_an_interrupted_ingest(tmp_path, how):
    Store.create(tmp_path / "store")
    source = large_source(tmp_path / "source", 300)
    with start_ingest(tmp_path / "store", source, 2, "tests.endless") as process:
        while not (worker := writing_child(process)):
            assert process.poll() is None
            time.sleep(0.002)
        if how == "ctrl-c":
            os.killpg(process.pid, signal.SIGINT)
        elif how == "parent killed":
            process.kill()
        else:
            worker.kill()
        # Every process of the family holds this pipe, so it ends only when all have.
        errors = process.communicate(timeout=30)[1].decode()
    assert Store.open(tmp_path / "store").version == 0
    if how != "parent killed":
        assert ("Interrupted" if how == "ctrl-c" else "A worker process died") in errors
        assert "Traceback" not in errors
        assert "leaked" not in errors
        assert without_receipt(tmp_path / "store") == []


def test_a_file_that_cannot_grow_is_a_clear_error(streets, tmp_path):
    before = files_of(tmp_path / "store")
    code = "from resource import *; from arrowseg.cli import main; setrlimit(RLIMIT_FSIZE, (999, 999))"
    command = [
        sys.executable,
        "-B",
        "-c",
        f"{code}; main()",
        "ingest",
        tmp_path / "store",
        tmp_path / "streets",
    ]
    done = subprocess.run([*command, "--replace"], capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1), done.stderr
    assert "File too large" in done.stderr
    assert files_of(tmp_path / "store") == before


READ_ONLY = """
import os, sys
from arrowseg import Store, StoreError
store = Store.open(sys.argv[1])
def read():
    chosen = store.select("area > 0")
    return chosen.count(), chosen.frames()[0].masks().sum(), store.validate(deep=True).ok
expected = read()
if os.geteuid() == 0:  # Permissions do not bind root.
    os.seteuid(65534)
store = Store.open(sys.argv[1])
assert read() == expected
try:
    store.drop("streets")
except StoreError as error:
    print(error)
"""


def test_a_read_only_store_can_be_queried_and_not_changed(streets):
    with tempfile.TemporaryDirectory() as folder:
        copy = shutil.copytree(streets[0].path, f"{folder}/store", symlinks=True)
        subprocess.run(["chmod", "-R", "a=rX", folder], check=True)
        done = subprocess.run(
            [sys.executable, "-c", READ_ONLY, copy], capture_output=True, text=True, check=False
        )
        assert "a read-only store can be queried" in done.stdout, done.stderr
